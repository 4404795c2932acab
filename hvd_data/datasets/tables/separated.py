"""Cutting lines of text into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import dropwhile

from hvd_data.datasets.scanning import EXTENSIONS
from hvd_data.datasets.tables.grid import Row
from hvd_data.datasets.tables.locating import Locator, has_extension
from hvd_data.datasets.tables.source import line_error

SPACES = " "
# Commas may be decimal marks, and spaces turn up in any file, so those two come last.
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_PATH_TAB_NUMBERS = re.compile(r"[^\t]+\t *[-+\d.,]+( +[-+\d.,]+)+\s*")
LEADING_PATH = re.compile(
    rf"\s*(\S.*?(?:{'|'.join(map(re.escape, EXTENSIONS))}))(?![^\s,;])", re.IGNORECASE
)


@dataclass(frozen=True)
class Splitter:
    """With `path_first`, spaces before a line's first image extension belong to the path."""

    separator: str
    path_first: bool = False

    def rows(self, lines: Iterable[str], path: str) -> Iterator[Row]:
        """The rows that hold anything."""
        if self.separator == SPACES:
            rows = enumerate(map(self.split, lines), 1)
            yield from (row for row in rows if any(row[1]))
            return
        # The strict reader, which notices a quote left open, refuses spaces after a closed one.
        padding = re.compile(rf'" +(?={re.escape(self.separator)}|$)')
        lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        number = 1
        try:
            for cells in reader:
                if any(cells := list(map(str.strip, cells))):
                    yield number, cells
                number = reader.line_num + 1
        except csv.Error as error:
            raise line_error(path, number, f"{error}; check its quotation marks") from None

    def split(self, line: str) -> list[str]:
        """One line by itself, leniently."""
        if self.separator != SPACES:
            start = line[: csv.field_size_limit()]
            cells = next(csv.reader([start], delimiter=self.separator, skipinitialspace=True), [])
            return list(map(str.strip, cells))
        if '"' in line:
            return [word or quoted.replace('""', '"') for quoted, word in _WORD.findall(line)]
        words = line.split()
        if not (self.path_first and words) or has_extension(words[0]):
            return words
        match = LEADING_PATH.match(line)
        return [match[1], *line[match.end() :].split()] if match else words


def choose_splitter(sample: list[str], locator: Locator) -> Splitter:
    """The separator that sets image names apart or, failing that, gives even rows."""
    body = [line for line in sample if re.search(r"\w", line)]
    if body and not body[-1].startswith("#"):
        body = list(dropwhile(lambda line: line.startswith("#"), body))
    body = body[len(body) // 2 :]  # titles and headers are above

    candidates = {
        splitter: [cells for cells in map(splitter.split, body) if sum(map(bool, cells)) > 1]
        for splitter in map(Splitter, _SEPARATORS)
    }

    def sets_names_apart(splitter: Splitter) -> bool:
        named = sum(any(map(has_extension, cells)) for cells in candidates[splitter])
        return 2 * named >= len(body)

    def merit_with_ids(splitter: Splitter) -> tuple[bool, bool]:
        rows = candidates[splitter]
        ids = sum(bool(locator.find(cell)) for cell in set().union(*rows) if cell)
        even = max(Counter(map(len, rows)).values(), default=0)
        return 2 * ids > len(body), 2 * even >= len(body)

    best = next(filter(sets_names_apart, candidates), None) or max(candidates, key=merit_with_ids)
    if not candidates[best]:  # the labels are blank
        best = max(candidates, key=lambda each: sum(each.separator in line for line in body))
    if best.separator == "\t" and all(map(_PATH_TAB_NUMBERS.fullmatch, body)):
        best = Splitter(SPACES)
    if best.separator != SPACES:
        return best
    paths = [match[1] for match in map(LEADING_PATH.match, sample) if match]
    # "my cat.jpg" is one name, unless the disk shows that "my" is a column of its own.
    whole = any(len(path.split()) == 1 or locator.has(path) for path in paths)
    return Splitter(SPACES, whole or not any(locator.has(path.split()[-1]) for path in paths))
