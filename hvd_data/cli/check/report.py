"""The result of `check`, for a reader. Long lists are cut, but never the list of faults."""

from collections.abc import Sequence

from hvd_data.cli.check.findings import Result
from hvd_data.cli.output import print_table, say
from hvd_data.datasets.messages import some

_MOST_CLASSES = 20
_MOST_SHOWN = 5


def print_report(result: Result) -> None:
    splits = result["splits"]
    print_table(
        ("Data", "Read as", "Images"),
        [(split["path"], split["description"], f"{split['images']:,}") for split in splits],
    )
    _classes([split for split in splits if split["classes"]])
    if result["sizes"]:
        _sizes(result["sizes"])
        say()
        rows = [(mode["format"], mode["mode"], f"{mode['images']:,}") for mode in result["modes"]]
        print_table(("Format", "Mode", "Images"), rows)
    _section("Warnings", result["warnings"], "yellow")
    _section("Classes differ", list(map(_difference, result["class_differences"])), "yellow")
    _groups("Duplicates", "more than once", result["duplicates"])
    _groups("Leaks", "in more than one split", result["leaks"])
    unreadable = [f"{file['path']}: {file['reason']}" for file in result["unreadable"]]
    _section("Unreadable", unreadable, "red")
    _section("Faults", result["faults"], "red")
    say()
    say(_verdict(result), "green" if result["ok"] else "bold red")


def _count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def _classes(splits: Sequence[Result]) -> None:
    if not splits:
        return
    first = splits[0]["classes"]
    names = list(dict.fromkeys(name for split in splits for name in split["classes"]))
    rows = [[name, *(f"{split['classes'].get(name, 0):,}" for split in splits)] for name in names]
    if len(rows) > _MOST_CLASSES:
        rows.sort(key=lambda row: -first.get(row[0], 0))
        between = f"({len(rows) - 2 * _MOST_SHOWN:,} more)"
        rows[_MOST_SHOWN:-_MOST_SHOWN] = [[between, *[""] * len(splits)]]
    say()
    print_table(("Class", *(split["name"] or "Images" for split in splits)), rows)
    least, most = min(first.values()), max(first.values())
    spread = f"{least:,} to {_count(most, 'image')}" if least < most else _count(most, "image")
    where = f" in {splits[0]['name']}" if splits[0]["name"] else ""
    say(f"{_count(len(first), 'class', 'es')}{where}, of {spread} each.")


def _sizes(sizes: Sequence[Result]) -> None:
    def spelled(size: Result) -> str:
        return f"{size['width']} x {size['height']}"

    say()
    rows = [(spelled(size), f"{size['images']:,}") for size in sizes[:_MOST_SHOWN]]
    print_table(("Size", "Images"), rows)
    if len(sizes) > _MOST_SHOWN:
        by_area = sorted(sizes, key=lambda size: size["width"] * size["height"])
        say(f"{len(sizes):,} sizes in all, from {spelled(by_area[0])} to {spelled(by_area[-1])}.")


def _difference(difference: Result) -> str:
    split, other = difference["split"], difference["compared_with"]
    sentences = []
    if difference["missing"]:
        sentences.append(f"{split} lacks {some(difference['missing'])}, which {other} has.")
    if difference["extra"]:
        sentences.append(f"{split} has {some(difference['extra'])}, which {other} lacks.")
    return " ".join(sentences)


def _groups(title: str, where: str, groups: Sequence[Sequence[Result]]) -> None:
    lines = []
    for group in groups[:_MOST_SHOWN]:
        line = " = ".join(file["path"] for file in group[:3])
        if len(group) > 3:
            line += f" and {len(group) - 3:,} more"
        if len({file["class"] for file in group} - {None}) > 1:
            line += " (in different classes)"
        lines.append(line)
    if len(groups) > _MOST_SHOWN:
        lines.append(f"and {len(groups) - _MOST_SHOWN:,} more; --json lists all")
    _section(f"{title}: {_count(len(groups), 'image')} found {where}", lines, "yellow")


def _section(title: str, lines: Sequence[str], colour: str) -> None:
    if lines:
        say()
        say(title, f"bold {colour}")
    for line in lines:
        say(f"  {line}")


def _verdict(result: Result) -> str:
    images = sum(split["images"] for split in result["splits"])
    counts = [f"{len(result['unreadable']):,} unreadable"]
    if result["faults"]:
        counts.append(_count(len(result["faults"]), "fault"))
    counts.append(f"{len(result['duplicates']):,} duplicated")
    if len(result["splits"]) > 1:
        counts.append(f"{len(result['leaks']):,} leaked between splits")
    return f"{_count(images, 'image')}: {', '.join(counts)}."
