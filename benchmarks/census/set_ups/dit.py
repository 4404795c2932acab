"""DiT, whose function resizes with Pillow and crops in NumPy."""

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

SIDE = 256


def square(image):
    while min(image.size) >= 2 * SIDE:
        image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
    factor = SIDE / min(image.size)
    size = round(image.width * factor), round(image.height * factor)
    pixels = np.array(image.resize(size, Image.Resampling.BICUBIC))
    top, left = ((length - SIDE) // 2 for length in pixels.shape[:2])
    return Image.fromarray(pixels[top : top + SIDE, left : left + SIDE])


def loader(root, workers):
    normalise = T.Normalize([0.5] * 3, [0.5] * 3, inplace=True)
    transform = T.Compose([T.Lambda(square), T.RandomHorizontalFlip(), T.ToTensor(), normalise])
    dataset = ImageFolder(root / "images", transform)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers, drop_last=True)
