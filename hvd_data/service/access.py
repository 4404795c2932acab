"""What it takes to reach a service: Ray, an address and the token."""

import importlib.util
import os
import secrets
import socket
from pathlib import Path
from urllib.parse import urlsplit

AUTO = "auto"
TOKEN_CURE = (
    "Copy ~/.ray/auth_token from the service's first host, or name a copy in RAY_AUTH_TOKEN_PATH."
)
_SECONDS_TO_CONNECT = 10


class ServiceError(RuntimeError):
    """The service cannot be used as it is. The message has the cure."""


def chosen_address(service: object) -> str | None:
    """From a loader's argument."""
    if service is None and (address := os.environ.get("HVD_DATA_SERVICE", "").strip()):
        return checked_address(address, "HVD_DATA_SERVICE")
    return None if service is None or service is False else checked_address(service, "service=")


def checked_address(address: object, name: str) -> str:
    if address == AUTO:
        return AUTO
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address and "@" not in parts.netloc:
            return parts.netloc
    except ValueError:
        pass
    # The value is not shown, since it may be the token, pasted in the wrong place.
    raise ValueError(
        f"{name} is no address of a service. Give the HOST:PORT that `hvd-data serve` prints, "
        'or "auto" inside a Ray job.'
    )


def require_ray() -> None:
    if not all(map(importlib.util.find_spec, ("ray", "cloudpickle"))):
        raise ServiceError("The service needs Ray: pip install 'hvd_data[ray]'")


def own_address_towards(address: str) -> str:
    """This host's IP address, as the service sees it."""
    parts = urlsplit(f"//{address}")
    try:
        with socket.create_connection((parts.hostname, parts.port or 0), _SECONDS_TO_CONNECT) as to:
            return str(to.getsockname()[0])
    except OSError as error:
        raise ServiceError(
            f"No service answers at {address} ({error}). Start `hvd-data serve` there, and give "
            "the address that it prints."
        ) from None


def token_path() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray/auth_token").absolute()


def make_token() -> None:
    """Unless there is one."""
    if os.environ.get("RAY_AUTH_TOKEN") or token_path().exists():
        return
    token_path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(token_path(), "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(secrets.token_hex(32))


def token_environment(is_required: bool) -> dict[str, str]:
    """For Ray's processes. A job may do without, for a cluster that someone else left open."""
    if not is_required and os.environ.get("RAY_AUTH_MODE") == "disabled":
        return {}
    if os.environ.get("RAY_AUTH_TOKEN"):
        return {"RAY_AUTH_MODE": "token"}
    if not token_path().is_file() or not token_path().read_bytes().strip():
        raise ServiceError(f"The service needs a token, and {token_path()} has none. {TOKEN_CURE}")
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(token_path())}
