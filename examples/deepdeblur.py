"""DeepDeblur's loader interface: learns a sharpening filter from GoPro pairs, at three scales.

horovodrun -np 2 python examples/deepdeblur.py [--data_root FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

import horovod.torch as hvd
import numpy as np
import torch
from PIL import Image, ImageFilter

import hvd_data


def generate(data_root):
    """Coloured squares, in GOPRO_Large's layout."""
    random = np.random.default_rng(0)
    for mode, count in [("train", 32), ("test", 5)]:
        for number in range(count):
            squares = Image.fromarray(random.integers(0, 256, (12, 12, 3), dtype=np.uint8))
            sharp = squares.resize((48, 48), Image.Resampling.NEAREST)
            sides = {"sharp": sharp, "blur_gamma": sharp.filter(ImageFilter.GaussianBlur(1))}
            for side, image in sides.items():
                folder = data_root / "GOPRO_Large" / mode / "scene" / side
                folder.mkdir(parents=True, exist_ok=True)
                image.save(folder / f"{number:06}.png")
    return data_root


@torch.no_grad()
def psnr(restore, loader):
    """Each rank scores its own shard; `gather` joins them with no image repeated or dropped."""
    errors = []
    for blur, sharp, *_ in loader:
        errors += (restore(blur[0]) - sharp[0]).square().mean((1, 2, 3)).tolist()
    return -10 * np.log10(loader.gather(errors)).mean()


def main(data_root):
    hvd.init()
    args = argparse.Namespace(
        data_root=data_root,
        data_train="GOPRO_Large",
        data_test="GOPRO_Large",
        do_train=True,
        do_test=True,
        batch_size=8,
        patch_size=32,
        augment=True,
        gaussian_pyramid=True,
        rgb_range=1,
    )
    loaders = hvd_data.Data(args, builtin=True).get_loader()

    detail = torch.nn.Conv2d(3, 3, 5, padding=2, padding_mode="replicate", groups=3, bias=False)
    torch.nn.init.zeros_(detail.weight)
    optimizer = torch.optim.SGD(detail.parameters(), lr=0.1, momentum=0.9)
    optimizer = hvd.DistributedOptimizer(optimizer, detail.named_parameters())

    def restore(image):
        return image + detail(image - 0.5)

    before = psnr(restore, loaders["test"])
    for _epoch in range(8):
        for blur, sharp, _pad_width, _index, _path in loaders["train"]:
            optimizer.zero_grad()
            levels = zip(blur, sharp, strict=True)
            sum((restore(image) - target).square().mean() for image, target in levels).backward()
            optimizer.step()
    after = psnr(restore, loaders["test"])
    if hvd.rank() == 0:
        print(f"deepdeblur: psnr_before={before:.2f} psnr_after={after:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_root", help="a folder with GOPRO_Large/ (default: generate one)")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().data_root or generate(Path(scratch)))
