"""Super-resolution, which shrinks each crop."""

from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T
from torchvision.transforms import functional as F


class Patches(Dataset):
    def __init__(self, folder):
        self.paths = sorted(folder.glob("*/*"))
        self.crop = T.RandomCrop(96, pad_if_needed=True)
        self.shrink = T.Resize(24, interpolation=T.InterpolationMode.BICUBIC)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        large = self.crop(Image.open(self.paths[index]).convert("RGB"))
        return F.to_tensor(self.shrink(large)), F.to_tensor(large)


def loader(root, workers):
    dataset = Patches(root / "images")
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
