"""What a failed request means: try again, or tell the user what to mend."""

import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from hvd_data.storage.errors import AccessDenied, StorageError

PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
# By the names of their classes, since each library may be absent.
_MISTAKES = {"ParamValidationError", "InvalidURL", "NonHttpUrlClientError", "TypeError"}
_NO_KEYS = {"NoCredentialsError", "ClientAuthenticationError", "NonRetryableError"}
_KEYS_CURES = {
    "s3": "a public bucket needs {'anon': True}",
    "gs": "a public bucket needs {'token': 'anon'}",
    "az": "a public container needs {'anon': True}",
    "hf": "for a gated dataset, accept its terms and run `hf auth login`",
    "http": "a signed URL may have expired",
}


class Unfit(Exception):
    """An answer that asking again would not change. The text follows the address in a message."""


class Refused(Exception):
    def __init__(self, status: int, reason: str, headers: Mapping[str, str]) -> None:
        super().__init__(f"{status} {reason}")
        self.status, self.headers = status, headers


def no_bucket() -> Unfit:
    return Unfit("is in a bucket that does not exist; check its name")


def status_of(error: BaseException) -> int | None:
    """The HTTP status, wherever each library puts it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        return status
    names = ("status", "status_code", "code")
    found = (getattr(holder, name, None) for holder in (error, response) for name in names)
    return next((value for value in found if isinstance(value, int) and value >= 300), None)


def asked_pause(error: BaseException) -> float:
    """The seconds for which the server asked to be left alone, or 0."""
    response = getattr(error, "response", error)
    if isinstance(response, dict):
        headers = response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    else:
        headers = getattr(response, "headers", None) or {}
    if (text := headers.get("retry-after", "")).isdecimal():
        return float(text)
    with suppress(ValueError):
        return parsedate_to_datetime(text).timestamp() - time.time()
    window = re.search(r"\br=0\s*;\s*t=(\d+)", headers.get("ratelimit", ""))  # the Hub's
    return float(window[1]) if window else 0.0


def lasting(error: Exception, scheme: str, address: str, cause: str) -> OSError | None:
    """What to raise, or None if the fault may pass."""
    status, code = status_of(error), _code_of(error)
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if code in ("NoSuchBucket", "ContainerNotFound"):
        error = no_bucket()
    if isinstance(error, Unfit):
        return StorageError(f"{address} {error}")
    if any(isinstance(link, ssl.SSLCertVerificationError) for link in _chain(error)):
        return StorageError(
            f"the certificate of {address} is not trusted: {cause}. Name its authority's file in "
            + ("AWS_CA_BUNDLE" if scheme == "s3" else "SSL_CERT_FILE")
        )
    if isinstance(error, FileNotFoundError) or status in (404, 410):
        return FileNotFoundError(f"{address} does not exist")
    if status == 407:
        return StorageError(f"the proxy to {address} wants a login: {cause}. Put it in its URL")
    if isinstance(error, PermissionError) or status in (401, 403) or kinds & _NO_KEYS:
        return AccessDenied(
            f"access to {address} was denied: {cause}. Check the keys in storage_options or the "
            f"environment, and what they may read; {_KEYS_CURES.get(scheme, 'they may be old')}"
        )
    if status in PASSING_STATUSES or code == "RequestTimeout":
        return None
    if (status is not None and 300 <= status < 500) or kinds & _MISTAKES:
        return StorageError(f"cannot use {address}: {cause}. Check it, and storage_options")
    return None


def _code_of(error: Exception) -> object:
    """The service's own name for the fault."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("Error", {}).get("Code")
    return getattr(error, "error_code", None)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
