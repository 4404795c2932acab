"""Pictures that are already decoded, in one array."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hvd_data.datasets.pickling import Plain
from hvd_data.native.inputs import Decoded, Inputs
from hvd_data.order.keys import Indices

_PICTURES_HASHED = 32


@dataclass(eq=False)
class ArrayImages:
    """The `Images` of (n, h, w, 3), or of grey (n, h, w, 1)."""

    pictures: NDArray[np.uint8]
    root: str = "an array"

    def __len__(self) -> int:
        return len(self.pictures)

    def plain(self) -> Plain:
        return {"pictures": self.pictures}

    def path(self, index: int) -> str:
        return f"row {index}"

    def digest(self) -> str:
        """Of the shape and a few pictures, since the array may be a file larger than memory."""
        digest = hashlib.sha256(repr(self.pictures.shape).encode())
        for picture in self.pictures[:: max(1, len(self) // _PICTURES_HASHED)]:
            digest.update(picture.tobytes())
        return digest.hexdigest()[:16]

    def load(self, index: int) -> Image.Image:
        picture = self.pictures[index]
        return Image.fromarray(picture if picture.shape[2] == 3 else picture[..., 0]).convert("RGB")

    def fetch(self, indices: Indices) -> Inputs:
        planes = self.pictures.transpose(0, 3, 1, 2)  # as torchvision's CIFAR lies in memory
        if self.pictures[0].flags.c_contiguous:
            return Inputs(Decoded(self.pictures, indices))
        if planes[0].flags.c_contiguous:
            return Inputs(Decoded(planes, indices, planar=True))
        return Inputs(
            Decoded(np.ascontiguousarray(self.pictures[indices]), np.arange(len(indices)))
        )
