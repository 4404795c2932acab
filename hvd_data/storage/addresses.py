"""An address is a local path or a URL. Only its `shown` form may be printed or stored."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes

Address = str | os.PathLike[str]

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]*)://")
# A password may hold slashes, where it cannot be taken for a port.
_URL_IN_TEXT = re.compile(r"\b[a-zA-Z][a-zA-Z0-9]{1,7}://\S+")
_WEB_LOGIN = re.compile(r"(?<=://)(?:[^/]*|[^/:\[]*:(?!\d*/)[^@]*)(?=@)")
_STORE_LOGIN = re.compile(r"(?<=://)[^/:]*:.*(?=@)")  # a secret key may hold slashes
# Any other question mark belongs to a name or a glob.
_QUERY = re.compile(r"\?(?=[^?/]*=)|(?<=\.\w{3})\?(?=[\w%-]{8,}$)")
# The fields by which S3, CloudFront, Google, Azure, Alibaba and most others sign a URL.
_SIGNING = re.compile(
    r"(x-(amz|goog|oss)-.*|(aws|oss)accesskeyid|googleaccessid|key-pair-id|keyname|policy"
    r"|signature|sig|expires?|exp|hmac|(access_|security-)?token)=",
    re.IGNORECASE,
)
_AZURE_SIGNING = re.compile(r"(s[a-z]{1,2}|s(k|a|u|du)oid|sktid|scid)=")

_HUB = re.compile(
    r"hf://(?:(dataset|space|model)s/|(?!(?:dataset|space|model|bucket)s/))([^/@]+/[^/@]+)"
    r"(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?(?:/(.*))?"
)


class HubPath(NamedTuple):
    """What an hf:// address names."""

    kind: str
    repository: str
    revision: str
    path: str

    @classmethod
    def of(cls, address: str) -> "HubPath":
        if (match := _HUB.fullmatch(address)) is None:
            raise ValueError(f"{shown(address)} must read hf://datasets/OWNER/NAME[@REVISION]/PATH")
        return cls(match[1] or "model", match[2], unquote(match[3] or "main"), match[4] or "")

    def __str__(self) -> str:
        return f"hf://{self.kind}s/{self.repository}@{self.revision}/{self.path}"


def scheme_of(address: str) -> str:
    """Empty for a local path."""
    match = _SCHEME.match(address)
    return match[1].lower() if match else ""


def is_web(address: str) -> bool:
    return scheme_of(address) in ("http", "https")


def normalised(address: Address) -> str:
    """As the user gave it, less `~`, `file://` and a URL's last slash."""
    text = os.fspath(address)
    if not isinstance(text, str):
        raise TypeError(f"a path or URL must be text, not {type(text).__name__}")
    if scheme := scheme_of(text):
        base, query = split_query(scheme + text[len(scheme) :])
        return text[len("file://") :] if scheme == "file" else base.rstrip("/") + query
    if re.match(r"(s3|gs|az|abfss?|hf|https?):/", text) and not os.path.exists(text):
        raise ValueError(
            f"{shown(text.replace(':/', '://', 1))} has lost one of its first two slashes, as a "
            "URL does in a pathlib.Path; give it as a string"
        )
    return os.path.expanduser(text)


def absolute(address: str) -> str:
    return address if scheme_of(address) else str(Path(address).absolute())


def split_query(address: str) -> tuple[str, str]:
    match = _QUERY.search(address) if scheme_of(address) else None
    return (address[: match.start()], address[match.start() :]) if match else (address, "")


def joined(folder: str, name: str) -> str:
    """`name` may itself be a whole address."""
    if not name or not folder or scheme_of(name):
        return name or folder
    if not scheme_of(folder):
        return os.path.join(folder, name)
    base, query = split_query(folder)
    return f"{base}/{quote(os.fsencode(name)) if is_web(folder) else name}{query}"


def parent_and_name(address: str) -> tuple[str, str]:
    base, query = split_query(address)
    return (os.path.dirname(base) or ".") + query, os.path.basename(path_of(address))


def login_of(address: str) -> str:
    """The `user:password` before a URL's host."""
    if not scheme_of(address):
        return ""
    match = (_WEB_LOGIN if is_web(address) else _STORE_LOGIN).search(split_query(address)[0])
    return match[0] if match else ""


def shown(address: str) -> str:
    """Without a login or a query, which may hold a signature."""
    return split_query(_without_login(address))[0]


def without_secrets(text: str) -> str:
    """Any text, such as a table's cell in a message, with each URL in it as it may be `shown`."""
    return _URL_IN_TEXT.sub(lambda url: shown(url[0]), text)


def unsigned(address: str) -> str:
    """Less what changes when a URL is signed anew. The rest of a query may choose the file."""
    base, query = split_query(_without_login(address))
    fields = query[1:].split("&")
    if any(field.startswith("sig=") for field in fields):
        fields = [field for field in fields if not _AZURE_SIGNING.match(field)]
    rest = "&".join(field for field in fields if not _SIGNING.match(field))
    return f"{base}?{rest}" if rest else base


def path_of(address: str) -> str:
    """`shown`, with names as they are in a folder or an index."""
    return os.fsdecode(unquote_to_bytes(shown(address))) if is_web(address) else shown(address)


def digest_of(address: str) -> str:
    """Tells addresses apart in stored names, and gives no secret away."""
    name = unsigned(address) if scheme_of(address) else os.path.realpath(address)
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


def _without_login(address: str) -> str:
    login = login_of(address)
    return address.replace(f"{login}@", "", 1) if login else address
