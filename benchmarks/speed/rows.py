"""The table: what is raced against what, and the targets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    target: float
    # Rows with one baseline are timed together. It names a function of baselines.py.
    baseline: str
    ours: str  # a function of ours.py


@dataclass(frozen=True)
class Peer:
    name: str  # a function of peers.py
    label: str
    row: str
    caveat: str = ""
    # Whether it converts the photographs to a format of its own.
    converts: bool = False
    # Whether more workers than cores may help. FFCV refuses them, and TurboLoader ignores them.
    tunable: bool = False


ROWS = (
    Row("jpeg", "Crop to 224, flip, normalise, from JPEG files", 3.2, "crop", "crop"),
    Row("cached", "The same, cached", 12, "crop", "cached_crop"),
    Row("get-loader", "`get_loader`'s training pipeline at 256", 3, "translation", "translation"),
    Row("augment", "Crop to 224, `TrivialAugmentWide`, `RandomErasing`", 1.4, "augment", "augment"),
    Row("multi-crop", "Multi-crop: 2 views of 224, 6 of 96", 6, "multi_crop", "multi_crop"),
    Row("pairs", "`Data` on GoPro pairs, augmented, with pyramid", 2, "pairs", "pairs"),
    Row("pairs-cached", "GoPro pairs, cached", 20, "pairs", "cached_pairs"),
    Row("horovod", "Crop to 224 under `horovodrun -np 2`", 3, "sharded_crop", "crop"),
    Row("general", "Crop to 224 on the general path", 0.95, "crop", "general_crop"),
)

_FFCV_CAVEAT = "own format, at most 500 pixels; OpenCV's area resize; channels last"
PEERS = (
    Peer("torchvision_v2", "torchvision v2", "jpeg", tunable=True),
    Peer("dali", "DALI on the CPU", "jpeg", tunable=True),
    Peer("grain", "Grain", "jpeg", "no labels", tunable=True),
    Peer("turboloader_tar", "TurboLoader, tar", "jpeg", "a tar file; no labels", converts=True),
    Peer("ffcv_jpeg", "FFCV, JPEG", "jpeg", _FFCV_CAVEAT, converts=True),
    Peer("ffcv_raw", "FFCV, raw", "cached", _FFCV_CAVEAT, converts=True),
    Peer(
        "turboloader_decoded",
        "TurboLoader, pre-decoded",
        "cached",
        "crops from stored 256 x 256 squares; no antialiasing; no labels",
        converts=True,
    ),
)
