"""Files that pick out some of a dataset's samples, one to a line."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

from hvd_data.datasets.classes import composed
from hvd_data.datasets.tables.locating import as_text, has_extension, tidy_path
from hvd_data.datasets.tables.separated import LEADING_PATH
from hvd_data.datasets.tables.source import TableError, TableFile, line_error

Entry = tuple[int, str]  # the line's number, and the name or index on it

# The second form is how `numpy.savetxt` writes whole numbers. With leading zeros it is a name.
_INDEX = re.compile(r"-?(0|[1-9]\d*)(\.0+)?|\d\.\d+e\+\d+")


def read_subset(
    path: str | os.PathLike[str], length: int, sample_paths: Callable[[], Iterable[str]]
) -> list[int]:
    """The sorted indices that the file lists. `sample_paths` is called if it lists names."""
    text = TableFile(path)
    entries = _without_titles(_without_comments(list(_entries(text))))
    if not entries:
        raise TableError(f"{text.path} is empty; list one file name or index on each line")
    if 2 * sum(bool(_INDEX.fullmatch(entry)) for _, entry in entries) > len(entries):
        return sorted({_index(text.path, line, entry, length) for line, entry in entries})
    return _named(text.path, entries, sample_paths())


def _entries(text: TableFile) -> Iterator[Entry]:
    for number, line in enumerate(text.lines(), 1):
        entry = line.strip().strip(",; \t").replace('"', "")
        match = LEADING_PATH.match(entry)
        if match and not LEADING_PATH.search(entry[match.end() :]):
            entry = match[1]  # a label may follow
        if entry:
            yield number, composed(tidy_path(entry))


def _without_comments(entries: list[Entry]) -> list[Entry]:
    """A file's name may start with "#" too, but an index or a whole name cannot be mistaken."""
    others = [entry for entry in entries if not entry[1].startswith("#") or has_extension(entry[1])]
    certain = others and (has_extension(others[-1][1]) or _INDEX.fullmatch(others[-1][1]))
    return others if certain else entries


def _without_titles(entries: list[Entry]) -> list[Entry]:
    """Drop a title or a header, where the entries have a form that sets them apart from it."""
    if entries and has_extension(entries[-1][1]):
        first = next(place for place, (_, entry) in enumerate(entries) if has_extension(entry))
        # A name that merely lacks its extension has digits among its letters, and no spaces.
        while first and re.fullmatch(r"(?=.*\d)(?=.*\D)\S+", entries[first - 1][1]):
            first -= 1
        return entries[first:]
    if entries and _INDEX.fullmatch(entries[-1][1]):
        first = next(place for place, (_, entry) in enumerate(entries) if re.match(r"-?\d", entry))
        return entries[first:]
    return entries


def _index(path: str, line: int, entry: str, length: int) -> int:
    value = float(entry) if _INDEX.fullmatch(entry) else -1.0
    if not (value.is_integer() and 0 <= value < length):
        problem = f"{entry!r} is not an index from 0 to {length - 1}; is the list for this dataset?"
        raise line_error(path, line, problem)
    return int(value)


def _named(path: str, entries: list[Entry], sample_paths: Iterable[str]) -> list[int]:
    """An entry is the end of a sample's path, with or without the extension."""
    matches: dict[str, list[tuple[int, str]]] = {entry: [] for _, entry in entries}
    depths = {entry.count("/") + 1 for entry in matches}
    for index, sample in enumerate(sample_paths):
        parts = as_text(sample).split("/")
        for ending in {"/".join(parts[-depth:]) for depth in depths}:
            for key in {ending, os.path.splitext(ending)[0]} & matches.keys():
                matches[key].append((index, sample))
    for line, entry in entries:
        found = matches[entry]
        if not found:
            lost = sum(not others for others in matches.values())
            problem = (
                f"the dataset has no image called {entry!r} (it lacks {lost:,} of the "
                f"{len(matches):,} listed); list one file name or index on each line"
            )
            raise line_error(path, line, problem)
        if len(found) > 1:
            problem = f"{entry!r} could be {found[0][1]} or {found[1][1]}; write its folder too"
            raise line_error(path, line, problem)
    return sorted({found[0][0] for found in matches.values()})
