"""Taking secrets out of what a store's client says."""

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from hvd_data.storage.addresses import login_of, split_query

_HARMLESS = re.compile(r"endpoint|region|profile", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|GCS|HF|FSSPEC)_.*(KEY|SECRET|TOKEN|STRING)")
_URL_SECRETS = re.compile(
    r"(?<=://)[^/\s@]*@|\?[^\s=]*=\S*|\b(?:signature|sig|token|credential)=\S+"
    r"|\b(?:bearer|basic|sharedkey) \S{8,}",
    re.IGNORECASE,
)
_KEY_FIELD = re.compile(r"(?:AccountKey|SharedAccessSignature)=([^;]+)")
_SHORTEST = 4


def redacted(text: str, address: str, options: Mapping[str, object]) -> str:
    login = login_of(address)
    secrets = {
        *_texts(options),
        *_texts([value for name, value in os.environ.items() if _SECRET_VARIABLE.match(name)]),
        *(login, unquote(login.partition(":")[2]), split_query(address)[1]),
    }
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***").replace(repr(secret)[1:-1], "***")
    return _URL_SECRETS.sub("", text)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        # The token of "Bearer token" too, and the key in a connection string.
        yield from (value, *value.split()[1:], *_KEY_FIELD.findall(value))
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            if not _HARMLESS.search(str(name)):
                yield from _texts(inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _texts(inner)
