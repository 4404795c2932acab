"""The transforms that the core knows, each translated to its ops.

A translation gets the transform and what it is applied to. It raises `Unrecognised` for any
argument with which the core would not give the transform's own result, or its own error.
"""

from hvd_data.vision.compiler.translations import (
    auto_augment,
    choices,
    colour,
    geometry,
    timm,
    warps,
)
from hvd_data.vision.compiler.translations.registry import Subject, translate

__all__ = ["Subject", "auto_augment", "choices", "colour", "geometry", "timm", "translate", "warps"]
