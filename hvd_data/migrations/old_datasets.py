"""Datasets that versions 0.1 and 0.2 pickled."""

NAMES: dict[str, dict[str, str | None]] = {
    "datasets.cache": {"PixelCache": "vision.decoding.cache"},
    "datasets.deblur": {"DeblurDataset": "recipes.deblur.datasets"},
    "datasets.packed": {"PackedStrings": "storage.packed"},
    "datasets.smit": dict.fromkeys(("AttributeDataset", "SmitFolder"), "recipes.smit.datasets"),
    "datasets.views": {"FlatViews": "recipes.paws.views"},
    "images.cache": {"PixelCache": "vision.decoding.cache"},
}
