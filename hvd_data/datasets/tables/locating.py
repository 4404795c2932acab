"""From a name in a label file to the image on disk."""

import os
import unicodedata

from hvd_data.datasets.classes import composed
from hvd_data.datasets.scanning import EXTENSIONS


def has_extension(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def tidy_path(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./")


class Locator:
    """Lists each folder once: on a network disk that is far cheaper than asking for each file."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._listings: dict[tuple[str, bool], tuple[str, dict[str, tuple[str, ...]]]] = {}

    def find(self, name: str) -> list[str]:
        """The paths from the root that `name` can mean. It may lack its extension."""
        folder, slash, base = tidy_path(name).rpartition("/")
        key = folder + slash, has_extension(base)
        if key not in self._listings:
            self._listings[key] = self._list(*key)
        prefix, files = self._listings[key]
        found = files.get(composed(base), ())
        return [prefix + file for file in ((base,) if base in found else found)]

    def _list(self, folder: str, with_extension: bool) -> tuple[str, dict[str, tuple[str, ...]]]:
        spellings = (folder, composed(folder), unicodedata.normalize("NFD", folder))
        files: dict[str, tuple[str, ...]] = {}
        for spelling in dict.fromkeys(spellings):
            if os.path.isdir(path := os.path.join(self.root, spelling)):
                with os.scandir(path) as entries:
                    names = [entry.name for entry in entries if not entry.is_dir()]
                for name in names:
                    is_id = not with_extension and has_extension(name)
                    key = composed(name.rpartition(".")[0] if is_id else name)
                    files[key] = (*files.get(key, ()), name)
                return spelling, files
        return folder, files
