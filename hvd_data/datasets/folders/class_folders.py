"""Whether a root's folders are its classes, and how they are numbered. Needs no torch."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

from hvd_data.datasets.classes import check_no_twins, check_numbered_alike
from hvd_data.datasets.folders.pairing import named_like_masks
from hvd_data.datasets.messages import some
from hvd_data.datasets.refusals import refuse
from hvd_data.datasets.roots import Found, Root, open_root
from hvd_data.datasets.split_names import are_splits, role_of, training_twin
from hvd_data.storage.addresses import scheme_of
from hvd_data.storage.packed import PackedStrings

_CONFIRM = "If the folders are the classes after all, list them in classes="
_TABLES = (".csv", ".tsv", ".csv.gz", ".jsonl", ".xlsx", ".parquet", ".mat")
_PERHAPS_TABLES = (".txt", ".json")


def scan_classes(
    root: Root, given: list[str] | None = None, only: Collection[str] | None = None
) -> tuple[Found, dict[str, int]]:
    """Every image's path, class by class, and the number in each class folder."""
    folders, loose = root.entries()
    if not folders:
        holds = f"{len(loose):,} images but no class folders" if loose else "no images"
        raise FileNotFoundError(
            f"{root.name} holds {holds}. Put each image in "
            f"{os.path.join(root.name, '<class>', '')}, or list the labels in a file for "
            "ImageTable; tar or Parquet shards are for ImageShards"
        )
    if loose and given is None and only is None:
        refuse(
            ValueError(
                f"{root.name} has images that are in no class folder: {some(loose, 3)}. Move "
                "them, or list the classes in classes= to leave them out"
            )
        )
    folders = [name for name in folders if only is None or name in only]
    found, counts = root.images(folders)
    if not any(counts) and only is None:
        raise FileNotFoundError(f"{root.name} has only folders without images: {some(folders)}")
    return found, dict(zip(folders, counts, strict=True))


def found_classes(root: Root, paths: PackedStrings, counts: dict[str, int]) -> list[str]:
    """The classes of a root that was given none, unless something speaks against them."""
    if empty := [name for name, count in counts.items() if not count]:
        refuse(
            FileNotFoundError(
                f"{root.name} has class folders without images: {some(empty)}. Fill or remove "
                "them, or fix the numbering with classes="
            )
        )
    classes = [name for name, count in counts.items() if count]
    if doubt := _doubt(root, classes, paths):
        refuse(ValueError(f"the folders of {root.name} are {some(classes)}, {doubt}. {_CONFIRM}"))
    check_no_twins(classes, root.name)
    if training := _training_split(root.name):
        check_numbered_alike(classes, root.name, training[1], training[0])
    return classes


def _doubt(root: Root, classes: list[str], paths: PackedStrings) -> str | None:
    if len(classes) > 1 and are_splits(classes):
        return f"which look like splits; give one, such as {os.path.join(root.name, classes[0])}"
    if len(classes) == 2 and named_like_masks(classes):
        return "which look like images and their masks; read those with ImageList(..., masks=)"
    if len(classes) != 1:
        return None
    # A folder's own images come before those of the folders in it.
    first, last = os.path.dirname(paths[0]), os.path.dirname(paths[-1])
    if first != last and not last.startswith(f"{first}/"):
        return f"with more folders inside; give {root.name}/{os.path.commonpath([first, last])}"
    if table := _label_file(root, paths):
        return f"so every label would be 0; give {table!r}, which lies there too, to ImageTable"
    return None


def _label_file(root: Root, paths: PackedStrings) -> str | None:
    """Text may be a README, so it counts only if it names some of the images."""
    images = (os.path.basename(paths[row]) for row in {0, len(paths) // 2, len(paths) - 1})
    stems = [re.escape(os.fsencode(os.path.splitext(name)[0])) for name in images]
    for name in sorted(name for name in root.files("") if not name.startswith(".")):
        if name.lower().endswith(_TABLES):
            return name
        if name.lower().endswith(_PERHAPS_TABLES):
            with suppress(OSError):
                text = root.part(Found(PackedStrings([name]))).value(0)
                if all(re.search(rb"(?<![\w.])%b(?!\w)" % stem, text) for stem in stems):
                    return name
    return None


def _training_split(address: str) -> tuple[str, list[str]] | None:
    """The one beside this split, with its classes. A bucket is not listed for that."""
    parent, name = os.path.split(os.path.abspath(address))
    if scheme_of(address) or os.path.isfile(address) or role_of(name) in (None, "train"):
        return None
    with suppress(OSError, ValueError):  # whatever is wrong with it is its own dataset's to say
        beside = os.listdir(parent) if os.path.isdir(parent) else open_root(parent).entries()[0]
        if twin := training_twin(name, sorted(beside)):
            return (path := os.path.join(parent, twin)), open_root(path).entries()[0]
    return None
