"""Hugging Face's `with_transform`."""

import datasets
import pandas as pd
from torch.utils.data import DataLoader
from torchvision import transforms as T

from benchmarks.speed.baselines import MEAN, STD


def loader(root, workers):
    transform = T.Compose(
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)]
    )

    def preprocess(rows):
        pixels = [transform(image.convert("RGB")) for image in rows["image"]]
        return {"pixel_values": pixels, "label": rows["label"]}

    table = pd.read_csv(root / "labels.csv")
    columns = {"image": [f"{root}/{name}" for name in table["image"]], "label": table["label"]}
    dataset = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    dataset = dataset.with_transform(preprocess)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
