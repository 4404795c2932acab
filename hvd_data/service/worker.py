"""What runs on a serving host: a Ray actor that belongs to one rank."""

import os
import pickle
import socket
from collections.abc import Callable
from typing import Any

from hvd_data.service.access import ServiceError
from hvd_data.service.node import REAL_HOME
from hvd_data.service.versions import check_versions

Function = Callable[[bytes], list[Any]]


class Worker:
    """A parcel is a pickle of library versions and of a function, from a request to buffers."""

    def __init__(self) -> None:
        self._functions: dict[str, Function] = {}
        if REAL_HOME in os.environ:
            os.environ["HOME"] = os.environ[REAL_HOME]

    def prepare(self, key: str, parcel: Any) -> str | None:
        """Returns why it cannot, if so."""
        try:
            versions, function = pickle.loads(parcel)
            check_versions(versions)
            self._functions[key] = pickle.loads(function)
        except ServiceError as error:
            return f"The service's host {socket.gethostname()} {error}"
        except Exception as error:
            return (
                f"The service's host {socket.gethostname()} cannot load the dataset "
                f"({type(error).__name__}: {error}). Give it this host's packages and files."
            )
        return None

    def compute(self, key: str, request: Any) -> list[Any]:
        return self._functions[key](request)

    def forget(self, key: str) -> None:
        self._functions.pop(key, None)
