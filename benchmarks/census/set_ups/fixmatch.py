"""FixMatch's weak and strong views."""

from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from benchmarks.speed.baselines import MEAN, STD


class WeakAndStrong:
    def __init__(self):
        geometry = [
            T.Resize(256),
            T.RandomHorizontalFlip(),
            T.RandomCrop(224, 28, padding_mode="reflect"),
        ]
        to_tensor = [T.ToTensor(), T.Normalize(MEAN, STD)]
        self.weak = T.Compose([*geometry, *to_tensor])
        self.strong = T.Compose([*geometry, T.RandAugment(2, 10), *to_tensor, T.RandomErasing(1)])

    def __call__(self, image):
        return self.weak(image), self.strong(image)


def loader(root, workers):
    views = WeakAndStrong()
    # add: views = hvd_data.transforms.MultiView(views.weak, views.strong)
    dataset = ImageFolder(root / "images", views)
    return DataLoader(dataset, 16, shuffle=True, num_workers=workers)
