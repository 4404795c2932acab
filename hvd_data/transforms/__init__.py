"""What torchvision's transforms lack."""

from hvd_data.compiler.compiled import compile
from hvd_data.images.multi_view import MultiView

__all__ = ["MultiView", "compile"]
