"""Stand-ins for the private classes of earlier releases."""

from typing import Any


class Relic:
    """Holds an old object's attributes, or the `arguments` that it was called with, as data."""

    arguments: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
