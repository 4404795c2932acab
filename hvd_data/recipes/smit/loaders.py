"""The loader interface of SMIT."""

import os
from collections.abc import Callable
from typing import Any

from hvd_data.arguments import checked_seed, whole_number
from hvd_data.datasets.base import Transform
from hvd_data.datasets.scanning import existing_folder, image_folders, subfolders
from hvd_data.datasets.split_names import are_splits, is_split_name, role_of
from hvd_data.integrations.loader import Loader
from hvd_data.recipes.smit.datasets import READERS, AttributeDataset, SmitFolder
from hvd_data.recipes.smit.transform import smit_transform
from hvd_data.recipes.user_datasets import find_user_dataset, seeded_alike
from hvd_data.runtime.world import init, init_horovod_if_imported


def get_loader(
    mode_data: str,
    image_size: int,
    batch_size: int,
    dataset: str | os.PathLike[str] | Callable[..., Any] = "BP4D",
    mode: str = "train",
    shuffling: bool = False,
    num_workers: int | None = 0,
    HOROVOD: bool = False,
    *,
    builtin: bool = False,
    **kwargs: Any,
) -> Loader[Any]:
    """Build SMIT's loader, which gives square images with values from -1 to 1.

    In training it augments them and divides them among the ranks. In any other mode, every rank
    gets all of them, in order.

    Args:
        mode_data: "faces" for aligned faces, which are resized but never cropped.
        image_size: The side of each image.
        batch_size: Images per rank and step.
        dataset: The name of a class in your module `datasets.<Name>` or of a built-in (BP4D,
            CelebA, EmotionNet, RafD); such a class; or the path of a folder per class.
        mode: "train", or any other name for evaluation.
        shuffling: Handed to your dataset class, which always gets True in training.
        num_workers: As in `Loader`.
        HOROVOD: Has no effect: the launcher decides.
        builtin: Use the built-in dataset even where the project has a module `datasets.<Name>`.
        **kwargs: For the dataset (built-ins take `root`, `cache`, `exif` and `reduce_to`), except
            `loader_options`, a dict for `Loader`.
    """
    init_horovod_if_imported()
    image_size = whole_number("image_size", image_size, 1)
    training = mode == "train"
    options = {
        "mode": "train" if training else "eval",
        "num_workers": num_workers,
        "persistent_workers": False,
        **(kwargs.pop("loader_options", None) or {}),
    }
    name = dataset if isinstance(dataset, str) else getattr(dataset, "__name__", "")
    transform = smit_transform(
        image_size, crop=training and mode_data != "faces", flip=training and name != "RafD"
    )

    users: object = dataset
    if isinstance(dataset, str):
        users = None if builtin else find_user_dataset("datasets", name, name)
    is_folder = isinstance(dataset, str | os.PathLike) and os.path.isdir(dataset)
    if builtin and (callable(dataset) or not (name in READERS or is_folder)):
        raise ValueError(
            f"builtin=True, but dataset={dataset!r} is no folder and none of the built-in "
            f"{', '.join(READERS)}; leave builtin out for a class of your own"
        )
    if callable(users):
        if options["persistent_workers"]:
            raise ValueError(
                "persistent_workers=True would hide dataset.shuffle() from the workers; "
                "leave it out of loader_options"
            )
        verbose = training and (options.get("world") or init()).rank == 0
        with seeded_alike(checked_seed(options.get("seed", 0))):
            samples = users(
                image_size,
                mode_data,
                transform,
                mode,
                shuffling=shuffling or training,
                verbose=verbose,
                **kwargs,
            )
    elif name in READERS:
        root = existing_folder(kwargs.pop("root", None) or os.path.join("data", name))
        found = READERS[name](root, mode_data=mode_data, mode=mode, image_size=image_size, **kwargs)
        samples = AttributeDataset(found, transform, **_given(kwargs))
    else:
        samples = _folder(dataset, mode, transform, kwargs)
    return Loader(samples, batch_size, **options)


def _given(kwargs: dict[str, Any], *more: str) -> dict[str, Any]:
    return {
        key: kwargs[key]
        for key in ("exif", "cache", "reduce_to", "background", "bits", *more)
        if key in kwargs
    }


def _folder(path: object, mode: str, transform: Transform, kwargs: dict[str, Any]) -> SmitFolder:
    """A folder per class, in `path` itself or in `path/<mode>`."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"dataset={path!r} must be a name, a class or a folder; "
            "give a dataset that is already built to hvd_data.Loader"
        )
    if isinstance(path, str) and path.isidentifier() and not os.path.isdir(path):
        raise ValueError(
            f"dataset={path!r} is not a module datasets/{path}.py, a folder, or one of the "
            f"built-in {', '.join(READERS)}; check the name and the working directory"
        )
    root = existing_folder(path)
    options = _given(kwargs, "classes")
    splits = _splits(root, mode)
    if not splits:
        return SmitFolder(root, transform, **options)
    chosen = _split_for(mode, splits)
    if chosen is None:
        raise FileNotFoundError(
            f"{root} has the splits {', '.join(splits)}, and mode={mode!r} is not one of them; "
            "choose one as mode=, or give its own folder as dataset="
        )
    if (training := _split_for("train", splits)) and training != chosen:
        options.setdefault("classes", subfolders(os.path.join(root, training)) or None)
    return SmitFolder(os.path.join(root, chosen), transform, **options)


def _splits(root: str, mode: str) -> list[str]:
    """The folders in `root` if they are splits, and none if they are classes."""
    folders = image_folders(root)
    if len(folders) > 1 and are_splits(folders):
        return folders
    # A class may be called "train" too, but it holds images where a split holds folders.
    named = [name for name in folders if name == mode or is_split_name(name)]
    return [name for name in named if subfolders(os.path.join(root, name))]


def _split_for(mode: str, splits: list[str]) -> str | None:
    if mode in splits:
        return mode
    alike = [name for name in splits if role_of(name) == role_of(mode) is not None]
    return alike[0] if len(alike) == 1 else None
