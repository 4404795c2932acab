"""A `Dataset` with `Image.open` and torchvision's usual steps."""

from torch.utils.data import DataLoader

from benchmarks.speed.baselines import OwnDataset, crop_transform


def loader(root, workers):
    dataset = OwnDataset(root, crop_transform())
    # add: dataset = hvd_data.ImageList(dataset.paths, dataset.labels, dataset.transform)
    return DataLoader(dataset, 64, shuffle=True, num_workers=workers)
