"""CLIP's zero-shot evaluation, with a function among its steps."""

from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder


def to_rgb(image):
    return image.convert("RGB")


def loader(root, workers):
    transform = T.Compose(
        [
            T.Resize(224, interpolation=T.InterpolationMode.BICUBIC),
            T.CenterCrop(224),
            # remove
            to_rgb,
            T.ToTensor(),
            T.Normalize((0.481, 0.458, 0.408), (0.269, 0.261, 0.276)),
        ]
    )
    dataset = ImageFolder(root / "images", transform)
    return DataLoader(dataset, 32, shuffle=False, num_workers=workers)
