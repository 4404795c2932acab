"""timm's `ImageDataset`, with RandAugment and erasing."""

from timm.data import ImageDataset, create_transform
from torch.utils.data import DataLoader


def loader(root, workers):
    transform = create_transform(
        224,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="random",
        re_prob=0.2,
        re_mode="pixel",
    )
    # becomes: dataset = hvd_data.ImageFolder(root / "images", transform)
    dataset = ImageDataset(str(root / "images"), transform=transform)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
