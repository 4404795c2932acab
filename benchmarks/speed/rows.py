"""The table: what is raced against what, and the ratios under which the console complains."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from benchmarks.speed import fresh
from benchmarks.speed.contenders import (
    STOCK,
    Contender,
    albumentations,
    converting,
    none_or_some,
    one_a_core,
    peer,
    stock,
)

AHEAD = 1


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    ours: Contender
    targets: Mapping[Contender, float | None]  # the least ratio of our rate to each one's
    race: str = ""  # another row's name, to be timed with that one
    shows_serial_time: bool = False

    @property
    def is_close(self) -> bool:
        """Whether a few per cent decide it."""
        return any(0.9 <= (t or 0) <= 1 and c.caveat is None for c, t in self.targets.items())


_CROP = stock("crop")
_FOLDER = Contender("ours.crop", label="hvd_data's `ImageFolder`")
_FIRST_EPOCH = Contender("ours.first_epoch", "fresh_photos", before_turn=fresh.renew)
_CAMERA = stock("camera", "mosaics")
_DRAFTED = stock("drafted_camera", "mosaics", label="`DataLoader`, Pillow's `draft`")
_OWN = stock("own_dataset", "annotated", needs=("pandas",))
_PAIRS = stock("pairs", "pairs", needs=("skimage",))
_FFCV = "own format, at most 500 pixels; OpenCV's area resize; channels last"
_SQUARES = "crops from stored 256 x 256 squares; no antialiasing; no labels"

ROWS = (
    Row(
        "jpeg",
        "Crop to 224, flip, normalise, from JPEG files",
        Contender("ours.second_epoch"),
        {
            _CROP: 10,
            peer("torchvision_v2", "torchvision v2", "", start="fork"): AHEAD,
            albumentations("crop", "annotated"): AHEAD,
            peer("dali", "DALI on the CPU", ""): AHEAD,
            peer("grain", "Grain", "no labels"): AHEAD,
            converting("turboloader_tar", "TurboLoader, tar", "a tar file; no labels"): AHEAD,
            converting("ffcv_jpeg", "FFCV, JPEG", _FFCV): 3,
        },
        shows_serial_time=True,
    ),
    Row(
        "cached",
        "Crop to 224, cached",
        Contender("ours.cached_crop"),
        {
            _CROP: 12,
            converting("ffcv_raw", "FFCV, raw", _FFCV): AHEAD,
            converting("turboloader_decoded", "TurboLoader, pre-decoded", _SQUARES): AHEAD,
        },
        race="jpeg",
        shows_serial_time=True,
    ),
    Row("first-epoch", "Crop to 224, in the first epoch", _FIRST_EPOCH, {_CROP: 6.5}),
    Row(
        "image-list",
        "Crop to 224, `ImageList` from a DataFrame",
        Contender("ours.image_list", "annotated", needs=("pandas",)),
        {_FOLDER: 0.95},
    ),
    *(
        Row(
            name,
            f"Crop to 224, {work}",
            Contender(f"ours.{build}"),
            {_FOLDER: target},
            "image-list",
        )
        for name, work, build, target in (
            ("concat", "`ConcatDataset`", "concatenation", 0.95),
            ("split", "a part of `split`", "split", 0.95),
            ("channels-last", "`channels_last=True`", "channels_last", None),
        )
    ),
    Row("general", "Crop to 224, `fast=False`", Contender("ours.general_crop"), {_CROP: 0.95}),
    Row(
        "horovod",
        "Crop to 224 under `horovodrun -np 2 --mpi`",
        Contender("ranks.ours", start="horovodrun"),
        {
            Contender("ranks.stock", label=STOCK, workers=none_or_some, start="horovodrun"): 3,
            replace(_FOLDER, label="hvd_data in one process"): 0.95,
        },
    ),
    Row(
        "mixup",
        "Crop to 224, MixUp or CutMix",
        Contender("ours.mixup"),
        {stock("mixup"): 6},
    ),
    Row(
        "augment",
        "Crop to 224, `TrivialAugmentWide`, `RandomErasing`",
        Contender("ours.augment"),
        {stock("augment"): 5},
    ),
    Row(
        "timm",
        "timm's training recipe, with RandAugment and erasing",
        Contender("ours.timm", needs=("timm",)),
        {stock("timm", needs=("timm",)): 4.5},
    ),
    Row(
        "own",
        "Your own `Dataset`, unchanged",
        Contender("ours.own_dataset", "annotated", needs=("pandas",)),
        {_OWN: 4.5},
    ),
    Row(
        "compile-plain",
        "Your own `Dataset` with `compile`, in a `DataLoader`",
        Contender("ours.compiled_plain", "annotated", workers=one_a_core, needs=("pandas",)),
        {_OWN: 3},
        race="own",
    ),
    Row(
        "cifar",
        "CIFAR-10: pad, crop, flip",
        Contender("ours.cifar", "cifar"),
        {stock("cifar", "cifar"): 15, albumentations("cifar", "cifar", ""): AHEAD},
        shows_serial_time=True,
    ),
    Row(
        "masks",
        "Segmentation: crop to 224, flip, PNG masks",
        Contender("ours.segmentation", "annotated", needs=("pandas",)),
        {
            stock("segmentation", "annotated", needs=("pandas",)): 4,
            albumentations("segmentation", "annotated"): AHEAD,
        },
    ),
    Row(
        "camera",
        "12-megapixel JPEGs, `reduce_to=512`",
        Contender("ours.camera", "mosaics"),
        {_CAMERA: None, _DRAFTED: 2},
    ),
    Row(
        "camera-cached",
        "12-megapixel JPEGs, `reduce_to=512`, cached",
        Contender("ours.cached_camera", "mosaics"),
        {_CAMERA: None, _DRAFTED: 30},
        race="camera",
    ),
    Row(
        "get-loader",
        "`get_loader`'s training pipeline at 256",
        Contender("ours.translation", workers=one_a_core),
        {stock("translation"): 3},
    ),
    Row(
        "multi-crop",
        "Multi-crop: 2 views of 224, 6 of 96",
        Contender("ours.multi_crop"),
        {stock("multi_crop"): 6},
    ),
    Row(
        "pairs",
        "`Data` on GoPro pairs, augmented, with pyramid",
        Contender("ours.pairs", "pairs", workers=one_a_core),
        {_PAIRS: 2},
    ),
    Row(
        "pairs-cached",
        "GoPro pairs, cached",
        Contender("ours.cached_pairs", "pairs", workers=one_a_core),
        {_PAIRS: 20},
        race="pairs",
    ),
)
