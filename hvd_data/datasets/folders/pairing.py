"""Matching each input image with its target."""

import os
from collections import Counter
from collections.abc import Sequence

from hvd_data.datasets.classes import composed
from hvd_data.datasets.messages import some
from hvd_data.datasets.refusals import refuse
from hvd_data.datasets.roots import Root, open_root
from hvd_data.storage.packed import PackedStrings

Side = dict[str, str]  # from the name that both sides share to the path under the root

_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_MASK_FOLDERS = ("masks", "mask", "segmentationclass", "labels", "label", "annotations", "seg")


def named_like_masks(folders: list[str]) -> tuple[str, str] | None:
    """The folders of images and of masks, to go by their names."""
    spelled = {name.lower(): name for name in folders}
    images, masks = (
        next(filter(None, map(spelled.get, known)), None)
        for known in (_IMAGE_FOLDERS, _MASK_FOLDERS)
    )
    return (images, masks) if images and masks else None


def find_pairs(
    place: str | Root, input: str, target: str, skip_lone_inputs: bool = False
) -> tuple[PackedStrings, PackedStrings]:
    """Paths from `place` that differ only in a folder's name, `input` or `target`.

    Those two folders lie in `place`, or else beside each other at any depth (one pair per scene).
    """
    if os.path.normpath(input) == os.path.normpath(target):
        raise ValueError(f"input and target are both {input!r}; name two different folders")
    place = open_root(place)
    root = place.name
    if place.is_folder(input) and place.is_folder(target):
        inputs, targets = (
            {composed(path): os.path.join(name, path) for path in place.inside(name).all_images()}
            for name in (input, target)
        )
    else:
        paths = place.all_images()
        inputs, targets = _nested_side(paths, input), _nested_side(paths, target)
    for name, side in ((input, inputs), (target, targets)):
        if not side:
            raise FileNotFoundError(
                f"{root} has no images in any folder named {name!r}; pairs lie in "
                f"{input}/ and {target}/, or in <scene>/{input}/ and <scene>/{target}/"
            )

    partners = _match(list(inputs), list(targets))
    taken = set(partners.values())
    if partners and skip_lone_inputs:
        inputs = {key: path for key, path in inputs.items() if key in partners}
    lone_inputs = [path for key, path in inputs.items() if key not in partners]
    lone_targets = [path for key, path in targets.items() if key not in taken]
    if lone_inputs or lone_targets:
        error = FileNotFoundError(
            f"images under {root} lack their partners. With none in {target}/: "
            f"{some(lone_inputs)}. With none in {input}/: {some(lone_targets)}. "
            "Add the missing files, or remove these"
        )
        if not partners:
            raise error
        refuse(error)
    keys = [key for key in inputs if key in partners]
    return PackedStrings(map(inputs.__getitem__, keys)), PackedStrings(
        targets[partners[key]] for key in keys
    )


def _nested_side(paths: PackedStrings, name: str) -> Side:
    side = {}
    for path in paths:
        scene, found, rest = f"/{path}".rpartition(f"/{os.path.normpath(name)}/")
        if found:
            side[composed(f"{scene}//{rest}")] = path
    return side


def _match(inputs: Sequence[str], targets: Sequence[str]) -> dict[str, str]:
    """By name, or else by name without the extension where that leaves no choice."""
    partners = {key: key for key in set(inputs).intersection(targets)}
    if len(partners) < len(inputs):
        by_stem = _by_unique_stem(targets)
        for stem, key in _by_unique_stem(inputs).items():
            if stem in by_stem:
                partners[key] = by_stem[stem]
    return partners


def _by_unique_stem(keys: Sequence[str]) -> dict[str, str]:
    stems = [os.path.splitext(key)[0] for key in keys]
    counts = Counter(stems)
    return {stem: key for stem, key in zip(stems, keys, strict=True) if counts[stem] == 1}
