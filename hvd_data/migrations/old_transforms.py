"""Transforms that versions 0.1 and 0.2 pickled. They have only moved."""

_PHOTOMETRIC = ("RandomRadiusBlur", "RandomThresholdSolarize")

NAMES: dict[str, dict[str, str | None]] = {
    "compiler.compiled": {"Compiled": "vision.compiler.compiled"},
    "images.multi_view": {"MultiView": "vision.transforms.multi_view"},
    "images.photometric": dict.fromkeys(_PHOTOMETRIC, "vision.transforms.photometric"),
    "transforms.deblur": {"DeblurTransform": "recipes.deblur.transform"},
    "transforms.multi_view": {"MultiView": "vision.transforms.multi_view"},
    "transforms.photometric": dict.fromkeys(_PHOTOMETRIC, "vision.transforms.photometric"),
}
