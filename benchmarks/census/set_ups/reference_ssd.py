"""torchvision's detection preset for SSD."""

import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from benchmarks.census.set_ups.reference_detection import Detection, in_columns


def loader(root, workers):
    transform = v2.Compose(
        [
            v2.RandomPhotometricDistort(),
            v2.RandomZoomOut(fill=(123, 117, 104)),
            v2.RandomIoUCrop(),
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
