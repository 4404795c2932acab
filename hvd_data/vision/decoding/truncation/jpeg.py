"""At a marker that comes too early libjpeg makes up the rest, and Pillow drops its warning.

So each scan is handed over without the marker that ends it, to see whether libjpeg wants more.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from PIL import Image, ImageFile

from hvd_data.vision.decoding.truncation import jpeg_scans

# libjpeg reads up to eight bytes ahead. These are all ones, which is no Huffman code.
_READ_AHEAD = b"\xff\0" * 8


def load(image: ImageFile.ImageFile, file: BinaryIO) -> bool:
    """Whether the picture was whole."""
    file.seek(0)
    data = file.read()
    if data.endswith(b"\0"):  # a download may have stopped in a file of the full size
        data = data.rstrip(b"\0") + _READ_AHEAD
    with _feeding(image) as feed:
        given, whole = 0, False
        for scan in jpeg_scans.scans(data):
            if scan.too_short:
                return False
            whole = scan.all_components_seen
            # Arithmetic coding may rightly end early, and its decoder cannot pause for more.
            if scan.huffman and scan.end < len(data):
                feed.give(memoryview(data)[given : scan.end], _READ_AHEAD)
                given = scan.end
                if feed.finished or not feed.awaits_marker():
                    return feed.finished
        feed.give(memoryview(data)[given:])
        return whole and feed.finished


class _Feed:
    """Hands bytes to the image's decoder, and keeps those that it cannot use yet."""

    def __init__(self, image: ImageFile.ImageFile, decoder: Any) -> None:
        self._image, self._decoder = image, decoder
        self._unused: bytes | None = None
        self.finished = False

    def give(self, *parts: bytes | memoryview) -> None:
        if self._unused is None:  # only now, so that a hopeless file takes no memory
            self._image.load_prepare()
            self._decoder.setimage(self._image.im, (0, 0, *self._image.size))
        data = b"".join((self._unused or b"", *parts))
        used, status = self._decoder.decode(data)
        if status < 0:
            raise OSError("its data is damaged")
        self.finished, self._unused = used < 0, data[used:] if used >= 0 else b""

    def awaits_marker(self) -> bool:
        """After a scan libjpeg drops each stray byte at once. In one it takes several or none."""
        for _ in range(2):
            self.give(b"\0")
            if self._unused or self.finished:
                return False
        return True


@contextmanager
def _feeding(image: ImageFile.ImageFile) -> Iterator[_Feed]:
    """What `ImageFile.load` does around a decoder, which it would not let us watch."""
    ((name, _, _, arguments),) = image.tile
    decoder = Image._getdecoder(image.mode, name, arguments, image.decoderconfig)
    try:
        yield _Feed(image, decoder)
    finally:
        decoder.cleanup()
    image.tile, image.readonly = [], 0
