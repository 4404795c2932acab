"""From a name in a label file to the image on disk."""

import os
import unicodedata

from hvd_data.datasets.classes import composed
from hvd_data.datasets.roots import FolderRoot, Root
from hvd_data.datasets.scanning import EXTENSIONS
from hvd_data.datasets.tables.numerals import without_zero_fraction
from hvd_data.storage.stores.access import Stores


def has_extension(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def tidy_path(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./")


def on_disk(name: str) -> str:
    """File names are UTF-8, even where the locale tells Python otherwise."""
    return os.fsdecode(name.encode("utf-8", "surrogateescape"))


def as_text(name: str) -> str:
    """The inverse of `on_disk`, with accents composed."""
    return composed(os.fsencode(name).decode("utf-8", "surrogateescape"))


class Locator:
    """Lists each folder once: on a network disk that is far cheaper than asking for each file."""

    def __init__(self, root: str | Root) -> None:
        self._place = FolderRoot(root, Stores(), None) if isinstance(root, str) else root
        self.root = self._place.name
        self._listings: dict[tuple[str, bool], tuple[str, dict[str, tuple[str, ...]]]] = {}

    def has(self, name: str) -> bool:
        """A look at one file, for when a huge folder is not worth listing."""
        path, is_file = on_disk(tidy_path(name)), self._place.is_file
        endings = ("",) if has_extension(name) else ("", *EXTENSIONS)
        return any(is_file(path + e) or is_file(path + e.upper()) for e in endings)

    def has_only_under_root(self, names: list[str]) -> bool:
        """Whether these look absolute, but name images only when read as paths from the root."""
        slashed = [name for name in map(tidy_path, names) if name.startswith("/")]
        return not any(map(self.has, slashed)) and any(self.has(n.lstrip("/")) for n in slashed)

    def find(self, name: str) -> list[str]:
        """The paths from the root that `name` can mean. It may lack its extension."""
        folder, slash, base = tidy_path(name).rpartition("/")
        key = folder + slash, has_extension(base)
        if key not in self._listings:
            self._listings[key] = self._list(*key)
        prefix, files = self._listings[key]
        found = files.get(composed(base)) or files.get(without_zero_fraction(base), ())
        if len(found) > 1 and on_disk(base) in found:
            found = (on_disk(base),)
        return [prefix + file for file in found]

    def _list(self, folder: str, with_extension: bool) -> tuple[str, dict[str, tuple[str, ...]]]:
        spellings = (folder, composed(folder), unicodedata.normalize("NFD", folder))
        files: dict[str, tuple[str, ...]] = {}
        for spelling in dict.fromkeys(map(on_disk, spellings)):
            if self._place.is_folder(spelling):
                for name in self._place.files(spelling):
                    is_id = not with_extension and has_extension(name)
                    key = as_text(name.rpartition(".")[0] if is_id else name)
                    files[key] = (*files.get(key, ()), name)
                return spelling, files
        return folder, files
