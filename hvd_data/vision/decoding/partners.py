"""Keeping a mask, or the other half of a pair, over a picture that EXIF turns."""

from PIL import Image

from hvd_data.vision.decoding.pictures import TO_UPRIGHT, ImageError

Size = tuple[int, int]


def checked_untagged(untagged: str | None) -> str | None:
    if untagged not in (None, "stored", "upright"):
        raise ValueError(f'untagged={untagged!r}: give "stored" or "upright"')
    return untagged


def turned_with(
    partner: Image.Image, upright: Size, orientation: int, untagged: str | None, name: str
) -> Image.Image:
    """`partner` has no orientation of its own. Its picture has one, and is `upright` in size."""
    turned = partner.transpose(TO_UPRIGHT[orientation])
    if turned.size != upright or partner.size != upright:  # the sizes tell, or nothing fits
        return turned if turned.size == upright else partner
    if untagged is None and turned.tobytes() != partner.tobytes():
        raise ImageError(
            f"{name} has no EXIF orientation, but the picture that it belongs to has "
            f"{orientation}, and the sizes cannot tell whether it must turn too. Give the dataset "
            'untagged="upright" if it was made from the picture as viewers show it, or '
            'untagged="stored" if from its stored pixels'
        )
    return turned if untagged == "stored" else partner
