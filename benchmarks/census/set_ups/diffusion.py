"""A diffusion model's `Dataset` of unlabelled files."""

from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T


class Pictures(Dataset):
    def __init__(self, folder, size):
        self.paths = sorted(folder.glob("*/*"))
        steps = [T.Resize(size), T.RandomHorizontalFlip(), T.CenterCrop(size), T.ToTensor()]
        self.transform = T.Compose(steps)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")) * 2 - 1


def loader(root, workers):
    dataset = Pictures(root / "images", 256)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
