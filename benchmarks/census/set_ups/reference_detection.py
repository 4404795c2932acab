"""torchvision's detection preset: a flip, and a `collate_fn`."""

import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2


class Detection(Dataset):
    def __init__(self, root, transform):
        self.paths = [root / name for name in pd.read_csv(root / "labels.csv")["image"]]
        self.transform = transform
        # What an annotation file would hold.
        files = {path.name: path for path in self.paths}
        self.sizes = {name: Image.open(path).size for name, path in files.items()}

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        width, height = self.sizes[self.paths[index].name]
        shares = torch.tensor([[0.1, 0.2, 0.6, 0.9], [0.4, 0.1, 0.9, 0.6], [0.3, 0.4, 0.7, 0.7]])
        corners = shares * torch.tensor([width, height, width, height])
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(height, width))
        image = Image.open(self.paths[index]).convert("RGB")
        return self.transform(image, {"boxes": boxes, "labels": torch.tensor([1, 2, 3])})


def in_columns(samples):
    return tuple(zip(*samples, strict=True))


def loader(root, workers):
    transform = v2.Compose(
        [
            v2.RandomHorizontalFlip(),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.ConvertBoundingBoxFormat("XYXY"),
            v2.SanitizeBoundingBoxes(),
            v2.ToPureTensor(),
        ]
    )
    dataset = Detection(root, transform)
    return DataLoader(dataset, 4, shuffle=True, num_workers=workers, collate_fn=in_columns)
