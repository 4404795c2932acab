"""Listing the images under a folder.

Names stay bytes throughout, so that their order does not depend on the locale.
"""

import errno
import os
import re
from collections.abc import Iterator
from itertools import chain

from hvd_data.datasets.refusals import refuse
from hvd_data.runtime.progress import Progress
from hvd_data.storage.packed import PackedStrings

MAX_DEPTH = 64

# HEIC needs a Pillow plugin, but an error for such a photograph is better than passing it over.
EXTENSIONS = (
    *(".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".mpo", ".jpe", ".jfif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
_DOT = ord(".")
_ENDINGS = tuple(extension.encode() for extension in EXTENSIONS)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0", re.DOTALL
)
_SYSTEM_FOLDERS = frozenset(
    b"__MACOSX|__pycache__|@eaDir|$RECYCLE.BIN|System Volume Information|lost+found".split(b"|")
)


class ImageSieve:
    """Which files are images, in a folder as in an archive or a bucket."""

    def enters(self, folder_name: bytes) -> bool:
        return not folder_name.startswith(b".") and folder_name not in _SYSTEM_FOLDERS

    def by_name(self, name: bytes) -> bool | None:
        if b"." not in name:
            return None
        return not name.startswith(b".") and name.lower().endswith(_ENDINGS)

    def by_content(self, head: bytes) -> bool:
        return _SIGNATURE.match(head) is not None

    def scan(self, root: str) -> tuple[list[bytes], list[bytes]]:
        folders: list[bytes] = []
        images: list[bytes] = []
        with Progress(f"scanning {root}", "files") as progress:
            for folder, names in _walk(os.fsencode(root), b"", (), progress):
                folders.append(folder)
                images += _joined(folder, names)
        return folders, images


IMAGES = ImageSieve()


def existing_folder(path: str | os.PathLike[str]) -> str:
    """`path` with `~` expanded, or an error if it is no folder."""
    folder = os.path.expanduser(path)
    if os.path.isdir(folder):
        return folder
    if os.path.exists(folder):
        raise NotADirectoryError(f"{folder} is a file; give the folder that holds the images")
    where = "" if os.path.isabs(folder) else f" (the working directory is {os.getcwd()})"
    raise FileNotFoundError(f"the folder {folder!r} does not exist{where}; check the path")


def list_images(root: str | os.PathLike[str]) -> PackedStrings:
    """The path from `root` of every image under it, by folder and then by name."""
    folder = existing_folder(root)
    with Progress(f"scanning {folder}", "files") as progress:
        return PackedStrings(images_under(os.fsencode(folder), b"", progress))


def subfolders(root: str | os.PathLike[str]) -> list[str]:
    """The sorted names of the folders in `root`, without hidden and system ones."""
    folder = existing_folder(root)
    with Progress(f"scanning {folder}", "files") as progress:
        return [os.fsdecode(name) for name in read_folder(os.fsencode(folder), progress)[0]]


def image_folders(root: str) -> list[str]:
    """The `subfolders` that hold an image at any depth."""
    top = os.fsencode(root)
    with Progress(f"scanning {root}", "files") as progress:
        return [
            os.fsdecode(name)
            for name in read_folder(top, progress)[0]
            if any(images for _, images in _walk(top, name, (_identity(top),), progress))
        ]


def read_folder(folder: bytes, progress: Progress) -> tuple[list[bytes], list[bytes]]:
    """The sorted names of the folders and of the images in one folder."""
    folders, images = [], []
    with os.scandir(folder) as entries:
        for entry in progress.counted(entries):
            name = entry.name
            if name[0] == _DOT:
                continue
            try:
                is_folder = entry.is_dir()
            except OSError as error:
                if error.errno == errno.ELOOP:
                    raise _loop_error(entry.path) from None
                raise
            if is_folder:
                if name not in _SYSTEM_FOLDERS:
                    folders.append(name)
            elif name.lower().endswith(_ENDINGS) or _is_unmarked_image(entry):
                images.append(name)
    return sorted(folders), sorted(images)


def images_under(root: bytes, start: bytes, progress: Progress) -> Iterator[bytes]:
    """The path from `root` of every image under `root/start`, in torchvision's order."""
    ancestors = (_identity(root),) if start else ()
    found = sorted(_walk(root, start, ancestors, progress))
    return chain.from_iterable(_joined(folder, names) for folder, names in found)


def _joined(folder: bytes, names: bytes) -> list[bytes]:
    prefix = os.path.join(folder, b"")
    return [prefix + name for name in names.split(b"/")] if names else []


def _walk(
    root: bytes, folder: bytes, ancestors: tuple[tuple[int, int], ...], progress: Progress
) -> Iterator[tuple[bytes, bytes]]:
    """Each folder, and its images' names, joined by slashes to save memory."""
    path = os.path.join(root, folder)
    identity = _identity(path)
    if identity in ancestors:
        raise _loop_error(path)
    if len(ancestors) > MAX_DEPTH:
        raise ValueError(
            f"{os.fsdecode(path)} lies more than {MAX_DEPTH} folders deep; move its images up"
        )
    folders, images = read_folder(path, progress)
    yield folder, b"/".join(images)
    for name in folders:
        yield from _walk(root, os.path.join(folder, name), (*ancestors, identity), progress)


def _identity(path: bytes) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _loop_error(path: bytes) -> ValueError:
    return ValueError(
        f"there is a link loop at {os.fsdecode(path)}, which leads back to "
        f"{os.fsdecode(os.path.realpath(path))}; remove the link"
    )


def _is_unmarked_image(entry: os.DirEntry[bytes]) -> bool:
    """Whether a file without an extension starts as an image does."""
    if b"." in entry.name:
        return False
    if entry.is_file():
        with open(entry.path, "rb") as file:
            return _SIGNATURE.match(file.read(12)) is not None
    if entry.is_symlink() and not os.path.exists(entry.path):
        # It may have been a whole class, on a disk that is not mounted.
        refuse(
            FileNotFoundError(
                f"{os.fsdecode(entry.path)} is a link to {os.fsdecode(os.readlink(entry.path))}, "
                "which does not exist; restore that, or remove the link"
            )
        )
    return False
