"""From a name in a label file to the image on disk."""

import os
import re
import unicodedata

from hvd_data.datasets.classes import composed
from hvd_data.datasets.roots import Root, open_root
from hvd_data.datasets.scanning import EXTENSIONS, MAX_DEPTH
from hvd_data.datasets.tables.numerals import without_zero_fraction
from hvd_data.storage.addresses import scheme_of, split_query


def has_extension(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS) or (
        "?" in name and split_query(name)[0].lower().endswith(EXTENSIONS)
    )


def tidy_path(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./")


def is_absolute(name: str) -> bool:
    return re.match(r"[/\\]|[A-Za-z]:[/\\]", name) is not None


def on_disk(name: str) -> str:
    """File names are UTF-8, even where the locale tells Python otherwise."""
    return os.fsdecode(name.encode("utf-8", "surrogateescape"))


def as_text(name: str) -> str:
    """The inverse of `on_disk`, with accents composed."""
    return composed(os.fsencode(name).decode("utf-8", "surrogateescape"))


class Locator:
    """Lists each folder once: on a network disk that is far cheaper than asking for each file."""

    def __init__(self, root: str | Root, is_given: bool = False) -> None:
        """`is_given` if the user named the root, which then settles another machine's paths."""
        self.place = open_root(root)
        self.root, self._is_given = self.place.name, is_given
        self._listings: dict[tuple[str, bool], tuple[str, dict[str, tuple[str, ...]]]] = {}

    def has(self, name: str) -> bool:
        """A look at one file, for when a huge folder is not worth listing."""
        if scheme_of(name):  # a whole URL is not asked for before it is read
            return has_extension(name)
        path, is_file = on_disk(tidy_path(name)), self.place.is_file
        endings = ("",) if has_extension(name) else ("", *EXTENSIONS)
        return any(is_file(path + e) or is_file(path + e.upper()) for e in endings)

    def foreign_start(self, names: list[str]) -> str:
        """What to cut from absolute paths that lead nowhere, so that they start at the root.

        Places365 and others write "/a/1.jpg" for a path from the root.
        """
        paths = [name for name in map(tidy_path, names) if is_absolute(name)]
        if any(map(self.has, paths)):
            return ""
        for depth in range(1, MAX_DEPTH if self._is_given else 2):  # the longest end wins
            for path in paths:
                *start, end = path.split("/", depth)
                if len(start) == depth and self.has(end):
                    return path.removesuffix(end)
        return ""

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
            if self.place.is_folder(spelling):
                for name in self.place.files(spelling):
                    is_id = not with_extension and has_extension(name)
                    key = as_text(name.rpartition(".")[0] if is_id else name)
                    files[key] = (*files.get(key, ()), name)
                return spelling, files
        return folder, files
