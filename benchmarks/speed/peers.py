"""The first row's work through other loaders, each set up as its own docs advise.

Each peer is imported where it is used, so that one that is missing costs only its own line, and
Grain's workers start light.
"""

import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hvd_data.cli.bench.runner import Feed

# As in baselines.py, which would bring torch into every process.
BATCH = 64
MEAN, STD = 255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])
_FFCV_REPEATS = 16


def _files(root: Path) -> list[Path]:
    return [file for folder in sorted(root.iterdir()) for file in sorted(folder.iterdir())]


def torchvision_v2(root: Path, workers: int) -> Feed:
    import torch
    from torchvision.datasets import ImageFolder
    from torchvision.io import ImageReadMode, decode_image, read_file
    from torchvision.transforms import v2

    from benchmarks.speed import baselines

    transform = v2.Compose(
        [
            v2.RandomResizedCrop(224, antialias=True),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(baselines.MEAN, baselines.STD, inplace=True),
        ]
    )
    dataset = ImageFolder(
        root, transform, loader=lambda path: decode_image(read_file(path), ImageReadMode.RGB)
    )
    return Feed(baselines.stock_loader(dataset, BATCH, workers))


def dali(root: Path, workers: int) -> Feed:
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=BATCH, num_threads=workers, device_id=None)
    def graph() -> Any:
        encoded, labels = fn.readers.file(file_root=str(root), random_shuffle=True)
        crops = fn.decoders.image_random_crop(encoded, device="cpu", output_type=types.RGB)
        resized = fn.resize(crops, size=(224, 224), antialias=True)
        images = fn.crop_mirror_normalize(
            resized, mirror=fn.random.coin_flip(), mean=list(MEAN), std=list(STD), dtype=types.FLOAT
        )
        return images, labels

    def batches() -> Iterator[Any]:
        pipeline = graph()
        pipeline.build()
        while True:  # Views of DALI's own buffers: its PyTorch iterator would add a copy.
            yield [np.asarray(output.as_tensor()) for output in pipeline.run()]

    return Feed(batches())


def ffcv_jpeg(root: Path, workers: int) -> Feed:
    return _ffcv(root, workers, "jpg")


def ffcv_raw(root: Path, workers: int) -> Feed:
    return _ffcv(root, workers, "raw")


def _ffcv(root: Path, workers: int, write_mode: str) -> Feed:
    from ffcv import DatasetWriter, Loader, fields, transforms
    from ffcv.fields import decoders
    from ffcv.loader import OrderOption
    from torchvision.datasets import ImageFolder

    dataset = ImageFolder(root)
    converted = root.with_name(f"{write_mode}.beton")
    if not converted.exists():
        image = fields.RGBImageField(write_mode, max_resolution=500, jpeg_quality=90)
        DatasetWriter(
            str(converted), {"image": image, "label": fields.IntField()}, num_workers=workers
        ).from_indexed_dataset(dataset)
    pipelines = {
        "image": [
            decoders.RandomResizedCropRGBImageDecoder((224, 224)),
            transforms.RandomHorizontalFlip(),
            transforms.NormalizeImage(MEAN, STD, np.float32),
            transforms.ToTensor(),
            transforms.ToTorchImage(),
        ],
        "label": [decoders.IntDecoder(), transforms.ToTensor()],
    }
    # FFCV allocates its buffers anew in each epoch, so its epochs are made long too.
    indices = np.tile(np.arange(len(dataset)), _FFCV_REPEATS)
    loader = Loader(
        str(converted),
        BATCH,
        num_workers=workers,
        os_cache=True,
        order=OrderOption.RANDOM,
        indices=indices,
        pipelines=pipelines,
    )
    return Feed(loader, warm_up_images=len(dataset))


def turboloader_tar(root: Path, workers: int) -> Feed:
    return _turboloader(_tar(root), workers)


def turboloader_decoded(root: Path, workers: int) -> Feed:
    import turboloader

    converted = root.with_name("photos.tbl")
    if not converted.exists():
        # It stores squares of one size, "a little larger than you train at".
        turboloader.preprocess_to_tbl(str(_tar(root)), str(converted), image_size=256)
    return _turboloader(converted, workers)


def _tar(root: Path) -> Path:
    archive = root.with_name("photos.tar")
    if not archive.exists():
        with tarfile.open(archive, "w", format=tarfile.USTAR_FORMAT) as tar:
            for number, file in enumerate(_files(root)):
                tar.add(file, f"{number:06}.jpg")
    return archive


def _turboloader(file: Path, workers: int) -> Feed:
    import turboloader

    loader = turboloader.DataLoader(
        str(file),
        batch_size=BATCH,
        num_workers=workers,
        image_size=224,
        output_format="pytorch",
        transform=turboloader.ImageNetNormalize(),
        shuffle=True,
        train_aug=True,
        antialias=True,
    )
    return Feed(loader)


def _grain_sample(path: Path, rng: np.random.Generator) -> np.ndarray:
    """Grain has no image operations, so this is the baseline's work in Pillow and NumPy."""
    image = Image.open(path).convert("RGB")
    box = (0, 0, *image.size)
    for _ in range(10):
        area = image.width * image.height * rng.uniform(0.08, 1.0)
        ratio = np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3)))
        width, height = round(np.sqrt(area * ratio)), round(np.sqrt(area / ratio))
        if 0 < width <= image.width and 0 < height <= image.height:
            left, top = rng.integers((image.width - width + 1, image.height - height + 1))
            box = (left, top, left + width, top + height)
            break
    pixels = np.asarray(image.resize((224, 224), Image.Resampling.BILINEAR, box))
    planes = pixels[:, :: rng.choice((1, -1))].transpose(2, 0, 1).astype(np.float32, order="C")
    planes -= MEAN.astype(np.float32)[:, None, None]
    planes /= STD.astype(np.float32)[:, None, None]
    return planes


def grain(root: Path, workers: int) -> Feed:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    dataset = (
        grain.MapDataset.source(_files(root))
        .seed(0)
        .shuffle()
        .repeat()
        .random_map(_grain_sample)
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
        .batch(BATCH)
        .mp_prefetch(grain.MultiprocessingOptions(num_workers=workers))
    )
    return Feed(dataset, warm_up_images=2 * workers * BATCH)
