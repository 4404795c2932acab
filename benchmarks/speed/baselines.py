"""Each row's work as a user of torchvision, Pillow and scikit-image writes it: no hvd_data here."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch.utils.data import DataLoader, Dataset, DistributedSampler, default_collate
from torchvision import transforms as T
from torchvision import tv_tensors
from torchvision.datasets import CIFAR10, ImageFolder
from torchvision.transforms import v2

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH = 64
MULTI_CROP_BATCH = 16
PAIR_BATCH = CAMERA_BATCH = 8
CIFAR_BATCH = 128
REDUCE_TO = 512


def stock_loader(dataset: Dataset, batch_size: int, workers: int, **order: Any) -> DataLoader:
    order = order or {"shuffle": True}
    return DataLoader(
        dataset, batch_size, num_workers=workers, persistent_workers=workers > 0, **order
    )


def crop_transform() -> T.Compose:
    return T.Compose(
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)]
    )


def augment_transform() -> T.Compose:
    crop, flip, *to_tensor = crop_transform().transforms
    return T.Compose([crop, flip, T.TrivialAugmentWide(), *to_tensor, T.RandomErasing()])


def crop(root: Path, workers: int) -> DataLoader:
    return stock_loader(ImageFolder(root, crop_transform()), BATCH, workers)


def augment(root: Path, workers: int) -> DataLoader:
    return stock_loader(ImageFolder(root, augment_transform()), BATCH, workers)


def timm_transform() -> T.Compose:
    from timm.data import create_transform

    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    return create_transform(224, is_training=True, interpolation="bicubic", **policy)


def timm(root: Path, workers: int) -> DataLoader:
    return stock_loader(ImageFolder(root, timm_transform()), BATCH, workers)


def mixing() -> v2.Transform:
    return v2.RandomChoice([v2.MixUp(num_classes=1000), v2.CutMix(num_classes=1000)])


def mixup(root: Path, workers: int) -> DataLoader:
    mix = mixing()
    options = {"shuffle": True, "collate_fn": lambda samples: mix(*default_collate(samples))}
    return stock_loader(ImageFolder(root, crop_transform()), BATCH, workers, **options)


def table_of(root: Path) -> Any:
    import pandas as pd

    return pd.read_csv(root / "labels.csv")


class OwnDataset(Dataset):
    def __init__(self, root: Path, transform: Any) -> None:
        table = table_of(root)
        self.paths = [str(root / name) for name in table["image"]]
        self.mask_paths = [str(root / name) for name in table["mask"]]
        self.labels, self.transform = table["label"].tolist(), transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.transform(Image.open(self.paths[index]).convert("RGB")), self.labels[index]


def own_dataset(root: Path, workers: int) -> DataLoader:
    return stock_loader(OwnDataset(root, crop_transform()), BATCH, workers)


class WithMasks(OwnDataset):
    def __getitem__(self, index: int) -> tuple[Any, Any]:
        mask = tv_tensors.Mask(np.array(Image.open(self.mask_paths[index])))
        return self.transform(Image.open(self.paths[index]).convert("RGB"), mask)


def segmentation_transform() -> v2.Compose:
    types = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}
    geometry = v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()
    return v2.Compose(
        [*geometry, v2.ToImage(), v2.ToDtype(types, scale=True), v2.Normalize(MEAN, STD)]
    )


def segmentation(root: Path, workers: int) -> DataLoader:
    return stock_loader(WithMasks(root, segmentation_transform()), BATCH, workers)


class ScratchCIFAR10(CIFAR10):
    """torchvision's class, less the checksums of the published files."""

    train_list = [[name, None] for name, _ in CIFAR10.train_list]  # noqa: RUF012
    test_list = []  # noqa: RUF012
    meta = {**CIFAR10.meta, "md5": None}  # noqa: RUF012


def cifar_dataset(root: Path) -> CIFAR10:
    _, *flip_and_convert = crop_transform().transforms
    return ScratchCIFAR10(root, transform=T.Compose([T.RandomCrop(32, 4), *flip_and_convert]))


def cifar(root: Path, workers: int) -> DataLoader:
    return stock_loader(cifar_dataset(root), CIFAR_BATCH, workers)


def camera(root: Path, workers: int) -> DataLoader:
    return stock_loader(ImageFolder(root, crop_transform()), CAMERA_BATCH, workers)


def drafted(path: str) -> Image.Image:
    image = Image.open(path)
    image.draft("RGB", (REDUCE_TO, REDUCE_TO))
    return image.convert("RGB")


def drafted_camera(root: Path, workers: int) -> DataLoader:
    return stock_loader(ImageFolder(root, crop_transform(), loader=drafted), CAMERA_BATCH, workers)


def sharded_crop(root: Path, workers: int, rank: int, size: int) -> DataLoader:
    dataset = ImageFolder(root, crop_transform())
    return stock_loader(dataset, BATCH, workers, sampler=DistributedSampler(dataset, size, rank))


def translation(root: Path, workers: int) -> DataLoader:
    transform = T.Compose(
        [
            T.Resize((281, 281), T.InterpolationMode.LANCZOS),
            T.RandomResizedCrop(256, scale=(0.7, 1.0), ratio=(0.8, 1.2)),
            T.RandomHorizontalFlip(),
            T.ToTensor(),
            T.Normalize((0.5,) * 3, (0.5,) * 3),
        ]
    )
    return stock_loader(ImageFolder(root, transform), BATCH, workers)


def _blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def _view(size: int, scale: tuple[float, float]) -> T.Compose:
    return T.Compose(
        [
            T.RandomResizedCrop(size, scale=scale),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            T.RandomGrayscale(p=0.2),
            T.RandomApply([_blur], p=0.5),
            T.ToTensor(),
            T.Normalize(MEAN, STD),
        ]
    )


def multi_crop(root: Path, workers: int) -> DataLoader:
    views = [_view(224, (0.14, 1.0))] * 2 + [_view(96, (0.05, 0.14))] * 6
    dataset = ImageFolder(root, lambda image: [view(image) for view in views])
    return stock_loader(dataset, MULTI_CROP_BATCH, workers)


class GoProPairs(Dataset):
    """The same 256-pixel patch of both frames, augmented alike, as pyramids of three levels."""

    PATCH = 256

    def __init__(self, root: Path) -> None:
        scenes = sorted((root / "GOPRO_Large/train").iterdir())
        self.blurred = [path for scene in scenes for path in sorted(scene.glob("blur_gamma/*"))]

    def __len__(self) -> int:
        return len(self.blurred)

    def __getitem__(self, index: int) -> list[list[torch.Tensor]]:
        from skimage.transform import pyramid_gaussian

        path = self.blurred[index]
        frames = [Image.open(path), Image.open(path.parent.with_name("sharp") / path.name)]
        left, top = (random.randint(0, side - self.PATCH) for side in frames[0].size)
        box = (left, top, left + self.PATCH, top + self.PATCH)
        blurred, sharp = self._augment([np.asarray(f.crop(box).convert("RGB")) for f in frames])
        sigma = abs(random.gauss(0, 2))
        blurred = (blurred + sigma * torch.randn(blurred.shape).numpy()).clip(0, 255)
        return [
            [
                torch.from_numpy(level).permute(2, 0, 1).contiguous()
                for level in pyramid_gaussian(patch, max_layer=2, channel_axis=-1)
            ]
            for patch in (blurred, sharp)
        ]

    @staticmethod
    def _augment(patches: list[np.ndarray]) -> list[np.ndarray]:
        from skimage.color import hsv2rgb, rgb2hsv

        rows, columns = random.choice((1, -1)), random.choice((1, -1))
        axes = random.choice(((0, 1, 2), (1, 0, 2)))
        channels = random.sample(range(3), 3)
        saturation = random.uniform(0.5, 1.5)
        augmented = []
        for patch in patches:
            hsv = rgb2hsv(patch[::rows, ::columns, channels].transpose(axes) / np.float32(255))
            hsv[..., 1] *= saturation
            augmented.append(hsv2rgb(hsv).clip(0, 1) * np.float32(255))
        return augmented


def pairs(root: Path, workers: int) -> DataLoader:
    return stock_loader(GoProPairs(root), PAIR_BATCH, workers)
