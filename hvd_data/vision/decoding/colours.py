"""From any of Pillow's 8-bit modes to RGB, and the colours that users name."""

from numbers import Integral
from typing import Any

from PIL import Image, ImageColor

Colour = tuple[int, int, int]


def as_colour(keyword: str, colour: Any) -> Colour:
    """From a name, "#ff8000", a grey or three numbers."""
    try:
        if isinstance(colour, str):
            colour = ImageColor.getrgb(colour)
        red, green, blue = (colour,) * 3 if isinstance(colour, Integral) else colour
        if all(isinstance(part, Integral) and part in range(256) for part in (red, green, blue)):
            return int(red), int(green), int(blue)
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f'{keyword}= has {colour!r}, which is no colour; give one like "white" or (255, 128, 0)'
    )


def without_alpha(image: Image.Image, background: Colour | None) -> Image.Image:
    """Without a `background`, alpha is dropped, as by Pillow's `convert`."""
    if "transparency" not in image.info and not {"A", "a"} & set(image.getbands()[-1:]):
        # `_new` gives a plain image, as `convert` does, without its copy.
        return image._new(image.im) if image.mode == "RGB" else image.convert("RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    if background is not None:
        ground = Image.new("RGB", image.size, background)
        ground.paste(layer, mask=layer)
        return ground
    flat = layer.convert("RGB")
    if flat.getcolors(1) and not layer.getchannel("A").getcolors(1):
        raise ValueError(
            "the picture lies wholly in its alpha channel, and would be one flat colour without "
            'it; give the dataset the colour to lay it on, such as background="white"'
        )
    return flat
