"""What torchvision's transforms lack."""

from hvd_data.transforms.multi_view import MultiView

__all__ = ["MultiView"]
