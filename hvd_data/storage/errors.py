"""Faults of the storage, as opposed to faults of one sample.

Each takes its message as its one argument, since that is how torch rebuilds a worker's error.
"""


class StorageError(OSError):
    """It would strike sound samples too, so `max_errors` does not cover it."""


class Outage(StorageError):
    """The store went on failing for longer than we wait."""


class AccessDenied(StorageError, PermissionError):
    pass


class MissingFile(StorageError, FileNotFoundError):
    """An archive, shard or index."""


class StaleIndex(StorageError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. Write the index again with `hvd-data index PLACE -o FILE`")
