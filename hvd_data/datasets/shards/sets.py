"""Whether the shards that a folder or a glob took in are one whole dataset, by their names.

A list or a brace range says exactly what is meant, and is never questioned.
"""

import re
from collections import defaultdict

from hvd_data.datasets.messages import some
from hvd_data.datasets.split_names import role_of
from hvd_data.storage.places.patterns import Sweep, stem_of

# As in train-00002-of-00004.parquet, perhaps with a hash of the export before the extension.
_OF = re.compile(r"(.*?)(\d{1,7})([-_]of[-_])(\d{1,6})(\D[^/]*)?")
_NUMBERED = re.compile(r"(.*?)(\d{2,7})(\.[^/\d]*2?)")
_CURE = "or give a list of the files that you mean"


def check_set(sweep: Sweep) -> None:
    _check_splits(sweep)
    by_stem: dict[str, str] = {}
    for name in sweep.names:
        if (other := by_stem.setdefault(stem_of(name), name)) != name:
            raise _two_exports(sweep, other, name)
    _check_counted(sweep)
    _check_numbered(sweep)


def _check_splits(sweep: Sweep) -> None:
    """One `train.tar` among tars of other classes is no split."""
    roles = [role for role in map(role_of, sweep.names) if role]
    if len(set(roles)) > 1 and 2 * len(roles) >= len(sweep.names):
        raise ValueError(
            f"{sweep} has shards of several splits ({some(sorted(set(roles)))}). Choose one with "
            f"a glob such as train-*, {_CURE}"
        )


def _check_counted(sweep: Sweep) -> None:
    """Names that tell how many shards there are."""
    sets: dict[str, dict[int, re.Match[str]]] = defaultdict(dict)
    for match in filter(None, map(_OF.fullmatch, sweep.names)):
        own = sets[match[1]]
        other = own.get(int(match[2])) or next(iter(own.values()), match)
        if int(match[2]) in own or int(other[4]) != int(match[4]):
            raise _two_exports(sweep, other[0], match[0])
        own[int(match[2])] = match
    for own in sets.values():
        match = next(iter(own.values()))
        first = 1 if int(match[4]) in own and 0 not in own else 0  # some count from 1
        for number in range(first, first + int(match[4])):
            name = f"{match[1]}{number:0{len(match[2])}}{match[0][match.end(2) :]}"
            if number not in own and sweep.takes(name):
                raise _gap(sweep, name)


def _check_numbered(sweep: Sweep) -> None:
    """Numbers with leading zeros, most of which follow each other. Spark skips empty parts."""
    sets: dict[tuple[str, int, str], list[tuple[str, int]]] = defaultdict(list)
    for name in sweep.names:
        folder, slash, own = name.rpartition("/")
        match = _NUMBERED.fullmatch(own)
        if match and not _OF.fullmatch(own) and not own.startswith("part-") and "=" not in folder:
            sets[match[1], len(match[2]), match[3]].append((folder + slash, int(match[2])))
    for (start, width, end), shards in sets.items():
        by_folder = defaultdict(set)
        is_spread = len({number for _, number in shards}) == len(shards)  # one set, in any folders
        for folder, number in shards:
            by_folder[shards[0][0] if is_spread else folder].add(number)
        for folder, numbers in by_folder.items():
            whole = range(min(numbers), max(numbers) + 1)
            if whole.start < 10 ** (width - 1) and 2 * len(numbers) > len(whole):
                names = (f"{folder}{start}{n:0{width}}{end}" for n in whole if n not in numbers)
                for name in filter(sweep.takes, names):
                    raise _gap(sweep, name)


def _gap(sweep: Sweep, name: str) -> ValueError:
    return ValueError(f"{sweep} is incomplete: {name} is missing. Copy it there, {_CURE}")


def _two_exports(sweep: Sweep, one: str, other: str) -> ValueError:
    return ValueError(
        f"{sweep} holds two exports of the same data, such as {one} and {other}, so samples "
        f"would come twice. Remove the older one, {_CURE}"
    )
