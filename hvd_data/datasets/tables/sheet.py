"""A label file as rows of cells, one column of which names images."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from hvd_data.datasets.messages import some
from hvd_data.datasets.tables.formats import open_grid
from hvd_data.datasets.tables.grid import SAMPLE_ROWS, Row
from hvd_data.datasets.tables.header import (
    column_names,
    first_data_row,
    folded,
    names_paths,
    trimmed,
    usual_width,
)
from hvd_data.datasets.tables.locating import Locator, has_extension, is_absolute, tidy_path
from hvd_data.datasets.tables.numerals import is_number
from hvd_data.datasets.tables.separated import SPACES
from hvd_data.datasets.tables.source import TableError, TableFile, line_error
from hvd_data.runtime.progress import Progress

Column = str | int


class Sheet:
    """The layout is judged from the first rows, and then enforced on all of them.

    Args:
        fixed: Whether the user has no keywords to choose columns with, so that none are advised.
        tags, sheet: As for `ImageTable`.

    Attributes:
        names: Each column's name, or "" where it has none.
        sample: The first rows of data, padded to the same width.
        top_line: The header's line, or else the first row's.
    """

    def __init__(
        self,
        file: TableFile,
        locator: Locator,
        path_column: Column | None = None,
        *,
        fixed: bool = False,
        tags: str | None = None,
        sheet: str | int | None = None,
    ) -> None:
        self._grid = open_grid(file, locator, sheet)
        self._empty: list[int] = []
        self.fixed = fixed
        self.path = file.path
        self.locator = locator
        self.separator = self._grid.separator
        rows, comments = self._first_rows()
        counts = self._images_by_column(rows)
        self._header_cells: list[str] | None = None
        self._label_runs_on = False
        if self._grid.names is None:
            data = self._find_header(rows, comments, counts, tags)
        else:
            self.names, data = self._grid.names, [cells for _, cells in rows]
            self.top_line = self._first_line = rows[0][0]
        self.sample = [cells + [""] * (len(self.names) - len(cells)) for cells in data]
        self.path_column = (
            self._choose_path_column(counts)
            if path_column is None
            else self.column(path_column, "path_column=")
        )
        self._foreign = locator.foreign_start([row[self.path_column] for row in self.sample])

    def check_root(self) -> None:
        """A wrong `root=` should not wait for the first batch to show."""
        names = [row[self.path_column] for row in self.sample if row[self.path_column]]
        if self._foreign or any(map(self.locator.has, names)) or any(map(self.locator.find, names)):
            return
        cure = "give the folder that these paths start from as root="
        if names and is_absolute(names[0]):
            cure = "if they are another machine's, give a folder that has their ends as root="
        raise FileNotFoundError(
            f"none of the first images in {self.path} ({some(names, 3)}) is in "
            f"{self.locator.root}; {cure}"
        )

    def expect_empty(self, places: list[int]) -> None:
        """These columns are passed over for being empty so far: `rows` checks that they stay so."""
        self._empty = places

    def rows(self) -> Iterator[Row]:
        """Every row of data. Each has a cell for every column, and a path."""
        width = len(self.names)
        with Progress(f"reading {self.path}", "rows") as progress:
            for row in progress.counted(self._grid.rows()):
                line, cells = row
                if line < self._first_line or cells == self._header_cells:
                    continue
                if cells[0].startswith("#") and self._is_comment(cells):
                    continue
                if len(cells) != width:
                    row = line, cells = line, self._fitted(line, cells)
                if not cells[self.path_column]:
                    raise self.error(line, "the image's name is missing; add it or delete the row")
                for place in self._empty:
                    if cells[place]:
                        problem = f"holds {cells[place]!r}, but is empty in the first rows"
                        raise self.cell_error(line, place, problem)
                if self._foreign:
                    cells[self.path_column] = self._from_root(line, cells[self.path_column])
                yield row

    def locate(self, line: int, name: str) -> str | None:
        """The path from the root of the image that a row names, if it exists."""
        found = self.locator.find(name)
        if len(found) > 1:
            raise self.error(
                line, f"{name!r} could be any of {some(sorted(found))}; write its extension too"
            )
        return found[0] if found else None

    def column(self, wanted: Column, asker: str) -> int:
        """A column's position, from its name or its position."""
        if isinstance(wanted, str):
            places = [place for place, name in enumerate(self.names) if name == wanted] or [
                place
                for place, name in enumerate(self.names)
                if name and folded(name) == folded(wanted)
            ]
        else:
            places = [place for place in range(len(self.names)) if place == wanted]
        if len(places) != 1:
            problem = "is ambiguous" if places else "is not among them"
            raise self.error(
                self.top_line,
                f"the columns are {self.describe()}, and {wanted!r} ({asker}) {problem}",
            )
        return places[0]

    def title(self, place: int) -> Column:
        """What a user would call the column."""
        return self.names[place] or place

    def describe(self, places: list[int] | None = None) -> str:
        return some([self.title(place) for place in places or range(len(self.names))], limit=50)

    def error(self, line: int, problem: str) -> TableError:
        return line_error(self.path, line, problem)

    def cell_error(self, line: int, place: int, problem: str, option: str = "") -> TableError:
        """`option` is another keyword that would help, with its comma."""
        choice = f"{option}, or choose among {self.describe()} with label_columns="
        choice = "" if self.fixed else choice
        return self.error(line, f"column {self.title(place)!r} {problem}; correct it{choice}")

    def _from_root(self, line: int, name: str) -> str:
        path = tidy_path(name).removeprefix(self._foreign)
        if is_absolute(path) and not self.locator.has(path):
            problem = f"{name!r} does not exist, nor start with {self._foreign!r} as the others do"
            raise self.error(line, f"{problem}; write the paths from root=")
        return path

    def _first_rows(self) -> tuple[list[Row], list[Row]]:
        """Those that are not comments, and those that are."""
        sample = list(islice(self._grid.rows(), SAMPLE_ROWS))
        if not sample:
            raise TableError(f"{self.path} is empty; it needs a line for each image")
        last = [cells[0].startswith("#") for _, cells in sample[-max(3, len(sample) // 4) :]]
        self._has_comments = self._grid.names is None and not all(last)
        comments = [row for row in sample if self._is_comment(row[1])]
        return [row for row in sample if row not in comments] or sample, comments

    def _is_comment(self, cells: list[str]) -> bool:
        """Files and labels may start with "#" too, so a row that names an image is data."""
        if not (self._has_comments and cells[0].startswith("#")):
            return False
        if self.separator != SPACES and any(map(has_extension, cells[1:])):
            return False
        return not any(self.locator.has(cell) for cell in cells if cell)

    def _find_header(
        self, rows: list[Row], comments: list[Row], counts: dict[int, int], tags: str | None
    ) -> list[list[str]]:
        """Set the names and the first line of data, and return the first rows of data."""
        # Row numbers in the first column can pass for the ids in the second.
        likeliest = max(counts, key=lambda place: (counts[place], place == 1))
        by_id = not any(has_extension(cell) for _, cells in rows for cell in cells)
        first = first_data_row(rows, likeliest, self.locator.find if by_id else self.locator.has)
        self._first_line = rows[first][0]
        data = [trimmed(cells) for _, cells in rows[first:]]
        line, above = rows[first - 1] if first else (0, None)
        spaced, width = self.separator == SPACES, usual_width(data)
        if above is None or len(trimmed(above)) < width:  # the header may be written as a comment
            for comment in comments:
                if line < comment[0] < self._first_line and len(trimmed(comment[1])) == width:
                    line, above = comment

        # Only a header can tell of more columns, where a label may hold the separator.
        if likeliest == 0 and not self.fixed and self.separator:
            names = trimmed(above) if above and (not spaced or names_paths(above[0])) else []
            are_words = spaced and 2 * sum(is_number(row[1]) for row in data if row[1:]) < len(data)
            self._label_runs_on = (tags == self.separator and len(trimmed(above or [])) <= 2) or (
                are_words and len(names or [""] * width) == 2
            )
        data = list(map(self._rejoined, data))
        header = column_names(above, data, likeliest, spaced) if above else None
        self._header_cells = above if header else None
        self.top_line = line if header else self._first_line
        self.names = header or [""] * self._width_without_header(rows[first:], data)
        return data

    def _width_without_header(self, rows: list[Row], data: list[list[str]]) -> int:
        """Where every row has as many separators, a short one merely ends in blanks."""
        even = self.separator is None or len({len(cells) for _, cells in rows}) == 1
        return max(map(len, data)) if even else usual_width(data)

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        """A row of another length than the header's."""
        cells, width = self._rejoined(cells), len(self.names)
        if self.separator is None:
            cells = cells + [""] * (width - len(cells))
        if len(cells) < width or any(cells[width:]):
            raise self._width_error(line, trimmed(cells))
        return cells

    def _rejoined(self, cells: list[str]) -> list[str]:
        """The image and one label, unless two rows seem to have run together."""
        if not self._label_runs_on or len(cells) == 2 or any(map(has_extension, cells[2:])):
            return cells
        return [cells[0], (self.separator or "").join(cells[1:])]

    def _images_by_column(self, sample: list[Row]) -> dict[int, int]:
        """How many different images each column names. A file name outweighs any bare ids."""
        cells = {(place, cell) for _, row in sample for place, cell in enumerate(row) if cell}
        places = [place for place, cell in cells if has_extension(cell)]
        if 2 * len(places) < len(sample):
            places = [
                place for place, cell in cells if has_extension(cell) or self.locator.find(cell)
            ]
        if not places:
            line, last = sample[-1]
            raise self.error(
                line,
                f"no row so far names an image in {self.locator.root} (this one has "
                f"{some(trimmed(last), 4)}); check the file, and root=",
            )
        return dict(sorted(Counter(places).items()))

    def _choose_path_column(self, counts: dict[int, int]) -> int:
        most = max(counts.values())
        places = [p for p, count in counts.items() if 2 * count > most and p < len(self.names)]
        if len(places) > 1:
            named = [place for place in places if self.names[place]]
            places = [place for place in named if names_paths(self.names[place])] or named or places
        if len(places) > 1 and not any(self.names):
            places = [place for place in places if counts[place] == most]
        if len(places) != 1:
            raise self.error(
                self.top_line,
                f"the images' names could be in any of the columns {self.describe(places)}; "
                "choose one with path_column=",
            )
        return places[0]

    def _width_error(self, line: int, cells: list[str]) -> TableError:
        cure = (
            "add what is missing, or delete the row"
            if len(cells) < len(self.names)
            else "remove what is extra, or put quotes around a value that holds the separator"
        )
        if self.separator == SPACES and not self.fixed and not all(map(is_number, cells[1:])):
            cure += " (as class names with spaces do)" * (len(cells) > len(self.names))
        return self.error(
            line,
            f"it has {len(cells)} values ({some(cells)}) for the {len(self.names)} columns "
            f"{self.describe()}; {cure}",
        )
