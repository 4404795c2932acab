"""Images without labels, which the library has no dataset for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.datasets.base import ImageDataset, Transform
from hvd_data.datasets.encoded import image_files
from hvd_data.datasets.options import Options
from hvd_data.datasets.roots import Root


class FlatFolder(ImageDataset):
    def __init__(self, root: Root, transform: Transform) -> None:
        super().__init__(image_files(root, root, root.images()[0], Options()), transform)

    def item(self, index: int, image: Any) -> tuple[Any]:
        return (image,)

    def columns(self, indices: NDArray[np.int64]) -> list[Any]:
        return []
