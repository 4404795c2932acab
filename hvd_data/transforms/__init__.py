"""What torchvision's transforms lack."""

from hvd_data.vision.compiler.compiled import compile
from hvd_data.vision.transforms.multi_view import MultiView

__all__ = ["MultiView", "compile"]
