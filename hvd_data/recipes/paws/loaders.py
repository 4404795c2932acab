"""The loader interfaces of PAWS and SuNCEt."""

from typing import Any

from PIL import Image

from hvd_data.arguments import whole_number
from hvd_data.datasets.base import Transform
from hvd_data.datasets.composed.walk import resolve_subsets
from hvd_data.integrations.loader import Loader
from hvd_data.order.keys import Purpose, derive
from hvd_data.order.plan import ceil_div
from hvd_data.pipeline.pinning import has_accelerator
from hvd_data.recipes.paws.labelled import label_source, labelled_part
from hvd_data.recipes.paws.transforms import paws_transforms
from hvd_data.recipes.paws.views import FlatViews
from hvd_data.recipes.ranks import refuse_unless_the_jobs
from hvd_data.recipes.user_datasets import seeded_alike
from hvd_data.runtime.world import init, resolve_world
from hvd_data.samplers import ClassStratifiedSampler
from hvd_data.vision.transforms.multi_view import MultiView


def finetune_loader(
    dataset: Any,
    batch_size: int,
    *,
    labelled: Any = None,
    split_seed: int | None = 0,
    stratify: bool = False,
    classes_per_batch: int = 1,
    unique_classes: bool = False,
    drop_last: bool | None = None,
    mode: str = "train",
    world_size: int | None = None,
    rank: int | None = None,
    seed: int = 0,
    **loader_options: Any,
) -> tuple[Loader[Any], Any]:
    """Build PAWS's loader for fine-tuning, over any dataset.

    Args:
        dataset: Any dataset with indices. It keeps its own transform.
        batch_size: The images in one rank's batch or, with `stratify`, those of each class.
        labelled: The part of the dataset to keep, as in `semi_supervised_loaders`. None keeps all.
        split_seed: Decides which images a fraction in `labelled` keeps.
        stratify: Whether a training batch holds equally many images of a few classes.
        classes_per_batch: The classes in a batch, with `stratify`.
        unique_classes: Whether the ranks get different classes in a step, with `stratify`.
        drop_last: Whether to drop a short last batch. The default is to do so in training.
            `stratify` ignores it.
        mode: "train" shuffles and divides the data. "val" and the like give every rank all of it,
            in order.
        world_size: The number of ranks. The default is the job's.
        rank: This process's rank. The default is the job's.
        seed: Decides the order and the random draws.
        **loader_options: Further keywords of `Loader`.

    Returns:
        The loader and its sampler.
    """
    training = mode == "train"
    options = _shared_options(rank, world_size, loader_options, training)
    if labelled is not None:
        dataset = labelled_part(dataset, labelled, split_seed)
    if stratify and training:
        sampler = _stratified(dataset, batch_size, classes_per_batch, unique_classes, seed, options)
        return Loader(dataset, batch_sampler=sampler, seed=seed, **options), sampler
    drop_last = training if drop_last is None else drop_last
    loader = Loader(dataset, batch_size, mode=mode, drop_last=drop_last, seed=seed, **options)
    return loader, loader.sampler


def semi_supervised_loaders(
    dataset: Any,
    batch_size: int,
    images_per_class: int,
    *,
    labelled: Any,
    classes_per_batch: int,
    unique_classes: bool = False,
    labelled_views: int = 1,
    small_views: int = 0,
    preset: str = "imagenet",
    jitter: float = 1.0,
    transform: Transform | None = None,
    small_transform: Transform | None = None,
    labelled_transform: Transform | None = None,
    split_seed: int | None = 0,
    seed: int = 0,
    world_size: int | None = None,
    rank: int | None = None,
    **loader_options: Any,
) -> tuple[Loader[Any], Any, Loader[Any] | None, ClassStratifiedSampler | None]:
    """Build PAWS's two training loaders, over any dataset. Both give `[*views, labels]`.

    Args:
        dataset: Gives (Pillow image, label). It is not changed.
        batch_size: The unlabelled images in one rank's batch.
        images_per_class: The images of each class in a labelled batch.
        labelled: The labelled images, as a fraction of each class, a file of file names or of
            indices, a list of indices, or a dataset.
        classes_per_batch: The classes in a labelled batch.
        unique_classes: Whether the ranks get different classes in a step.
        labelled_views: The views of each labelled image.
        small_views: The small crops that follow each unlabelled image's two large views.
        preset: Whose augmentation to use: "imagenet" or "cifar10".
        jitter: The strength of the preset's colour changes.
        transform: Replaces the preset's transform for the large views.
        small_transform: Replaces the preset's transform for the small views.
        labelled_transform: For the labelled views. The default is that of the large views.
        split_seed: Decides which images a fraction in `labelled` chooses.
        seed: Decides the order and the random draws.
        world_size: The number of ranks. The default is the job's.
        rank: This process's rank. The default is the job's.
        **loader_options: Further keywords of `Loader`, for both loaders.

    Returns:
        The unlabelled loader, its sampler, the labelled loader and its sampler. The last two are
        None if `images_per_class` or `classes_per_batch` is 0.
    """
    options = _shared_options(rank, world_size, loader_options)
    small_views = whole_number("small_views", small_views, 0)
    large, small = paws_transforms(preset, jitter, multi_crop=small_views > 0)
    if transform is None:
        _require_pillow_images(dataset)
    large, small = transform or large, small_transform or small
    views = FlatViews(dataset, MultiView(large, large, *[small] * small_views))
    unlabelled = Loader(views, batch_size, seed=seed, **{"drop_last": True, **options})

    images_per_class = whole_number("images_per_class", images_per_class, 0)
    if not images_per_class or not whole_number("classes_per_batch", classes_per_batch, 0):
        return unlabelled, unlabelled.sampler, None, None

    part = labelled_part(dataset, labelled, split_seed)
    if transform is None and labelled_transform is None:
        _require_pillow_images(part)
    own_seed = derive(Purpose.RECIPE, seed) >> 33
    sampler = _stratified(
        part, images_per_class, classes_per_batch, unique_classes, own_seed, options
    )
    sampler.set_inner_epochs(ceil_div(len(unlabelled), len(sampler)))
    copies = [labelled_transform or large] * whole_number("labelled_views", labelled_views, 1)
    options.pop("drop_last", None)
    loader = Loader(
        FlatViews(part, MultiView(*copies)), batch_sampler=sampler, seed=own_seed, **options
    )
    return unlabelled, unlabelled.sampler, loader, sampler


def _shared_options(
    rank: int | None, size: int | None, given: dict[str, Any], training: bool = True
) -> dict[str, Any]:
    options = {"pin_memory": has_accelerator(), **given}
    if "world" not in options:
        options["world"] = resolve_world(rank, size)
        if training and options.get("shard") is not False:
            cure = 'Leave both out for the job\'s; to validate, pass finetune_loader mode="val".'
            refuse_unless_the_jobs(options["world"], init(), cure)
    return options


def _stratified(
    dataset: Any, per_class: int, classes: int, unique: bool, seed: int, options: dict[str, Any]
) -> ClassStratifiedSampler:
    world = options["world"]
    return ClassStratifiedSampler(
        label_source(dataset.dataset if isinstance(dataset, FlatViews) else dataset),
        world.size,
        world.rank,
        batch_size=per_class,
        classes_per_batch=classes,
        seed=seed,
        unique_classes=unique,
    )


def _require_pillow_images(dataset: Any) -> None:
    if not len(dataset) or getattr(resolve_subsets(dataset)[0], "transform", None) is None:
        return
    with seeded_alike(0):
        image = dataset[0][0]
    if not isinstance(image, Image.Image):
        raise TypeError(
            f"the dataset's own transform gives a {type(image).__name__}, but the views are made "
            "from a Pillow image; build the dataset without it, or pass it as transform="
        )
