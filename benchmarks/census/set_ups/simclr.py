"""SimCLR."""

from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder


class Views:
    def __init__(self, view, count):
        self.view, self.count = view, count

    def __call__(self, image):
        return [self.view(image) for _ in range(self.count)]


def loader(root, workers):
    view = T.Compose(
        [
            T.RandomResizedCrop(224),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            T.RandomGrayscale(p=0.2),
            T.RandomApply([T.GaussianBlur(23)], p=0.5),
            T.ToTensor(),
        ]
    )
    # becomes: transform = hvd_data.transforms.MultiView(view, view)
    transform = Views(view, 2)
    dataset = ImageFolder(root / "images", transform)
    return DataLoader(dataset, 8, shuffle=True, num_workers=workers, drop_last=True)
