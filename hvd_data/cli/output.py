"""Results on stdout, progress on stderr: styled on a terminal and plain in a pipe.

Every string is shown as text. Neither rich's markup nor a terminal's control codes take effect.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_PLAIN_PROGRESS_LINES = 5


def printable(text: str) -> str:
    """Spell out control characters, and the bytes of a file name that are not UTF-8."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(line: str = "", style: str = "") -> None:
    """Print one line of the result."""
    _print(Console(), line, style)


def note(line: str, style: str = "") -> None:
    """Print one line that is not part of the result."""
    _print(Console(stderr=True), line, style)


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def styled(text: str, style: str) -> Text:
    """A table's cell with a style, such as "red"."""
    return Text(printable(text), style=style)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. In a pipe each row is one line, however long."""
    cells = [
        [cell if isinstance(cell, Text) else styled(str(cell), "") for cell in row] for row in rows
    ]
    if not sys.stdout.isatty():
        lines = [list(map(printable, columns)), *([cell.plain for cell in row] for row in cells)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            say("  ".join(map(str.ljust, line, widths)).rstrip())
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(styled(column, ""), overflow="fold")
    for row in cells:
        table.add_row(*row)
    Console().print(table)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a task's progress, and yield a function that takes how much is done so far."""
    if not sys.stderr.isatty():
        note(description)
        yield _plain_progress(description, total)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda done: bar.update(task, completed=done)


def _plain_progress(description: str, total: int | None) -> Callable[[int], None]:
    shown = 0

    def report(done: int) -> None:
        nonlocal shown
        if total and (due := done * _PLAIN_PROGRESS_LINES // total) > shown:
            shown = due
            note(f"{description}: {100 * done // total}%")

    return report


def _print(console: Console, line: str, style: str) -> None:
    if console.is_terminal:
        console.print(styled(line, style), soft_wrap=True)
    else:
        print(printable(line), file=console.file, flush=True)
