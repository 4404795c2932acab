"""Loading the compiled core. The structures mirror native/src/interface.h. Needs no torch."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_void_p
from enum import IntEnum
from pathlib import Path

INTERFACE_VERSION = 4
LIBRARY_PATH = Path(__file__).parent / "libcore.abi3.so"
_CURE = (
    "install a C++ compiler and libjpeg-turbo's headers "
    "(apt-get install g++ libjpeg-dev), then install hvd_data again"
)


class Status(IntEnum):
    DONE = 0
    NEEDS_PIXELS = 1
    OTHER_SIZE = 2
    DECLINED = 3
    STOPPED = 4


class COp(ctypes.Structure):
    _fields_ = (("code", c_int64), ("table", c_char_p), ("arguments", c_double * 12))


class CFileList(ctypes.Structure):
    _fields_ = (
        ("root", c_char_p),
        ("names", c_void_p),
        ("offsets", c_void_p),
        ("indices", c_void_p),
        ("exif", c_int64),
        ("max_pixels", c_int64),
        ("cache", c_void_p),
        ("cache_size", c_int64),
        ("cache_descriptor", c_int64),
    )


class CShape(ctypes.Structure):
    _fields_ = (("height", c_int64), ("width", c_int64))


class CGivenPixels(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("shape", CShape))


class COutput(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("slot_bytes", c_int64), ("shape", CShape))


class CRequest(ctypes.Structure):
    _fields_ = (
        ("ops", POINTER(COp)),
        ("op_count", c_int64),
        ("files", CFileList * 2),
        ("source_count", c_int64),
        ("seeds", c_void_p),
        ("stamps", c_void_p),
        ("draws", c_void_p),
        ("first_draw", c_int64),
        ("count", c_int64),
        ("outputs", POINTER(COutput)),
        ("output_count", c_int64),
        ("started", c_int64),
        ("unfinished", c_int64),
    )


_SIGNATURES = {
    "hvd_has_libjpeg": (c_int, ()),
    "hvd_use_libjpeg": (None, (c_void_p,)),
    "hvd_uses_vectors": (c_int, ()),
    "hvd_allow_vectors": (None, (c_int,)),
    "hvd_renderer_new": (c_void_p, ()),
    "hvd_renderer_free": (None, (c_void_p,)),
    "hvd_prepare": (c_int, (c_void_p, c_void_p, c_int64, c_void_p, c_void_p)),
    "hvd_render": (c_int, (c_void_p, c_void_p)),
    "hvd_is_fresh": (c_int, (c_void_p,)),
    "hvd_queue_new": (c_void_p, ()),
    "hvd_queue_free": (None, (c_void_p,)),
    "hvd_submit": (None, (c_void_p, c_void_p)),
    "hvd_work": (c_int, (c_void_p, c_void_p, c_void_p, c_void_p)),
    "hvd_finish": (None, (c_void_p, c_void_p)),
    "hvd_wait": (c_int, (c_void_p, c_void_p, c_int)),
    "hvd_cancel": (None, (c_void_p, c_void_p)),
    "hvd_stop": (None, (c_void_p,)),
}


@functools.cache
def _load() -> ctypes.CDLL | str:
    if not LIBRARY_PATH.exists():
        return f"the compiled core was not built: {_CURE}"
    try:
        loaded = ctypes.CDLL(str(LIBRARY_PATH))
    except OSError as error:
        return f"the compiled core does not load ({error}): {_CURE}"
    if loaded.hvd_interface_version() != INTERFACE_VERSION:
        return "the compiled core is out of date: run `make native`, or install hvd_data again"
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    with contextlib.suppress(OSError):  # Pillow then decodes the rarer kinds of JPEG
        companion = ctypes.CDLL(str(LIBRARY_PATH.with_name("libwith_jpeg.abi3.so")))
        loaded.hvd_use_libjpeg(companion.hvd_decode_with_libjpeg)
    return loaded


def problem() -> str | None:
    """Why there is no core, with the cure; None if there is one."""
    loaded = _load()
    return loaded if isinstance(loaded, str) else None


def library() -> ctypes.CDLL:
    loaded = _load()
    if isinstance(loaded, str):
        raise RuntimeError(loaded)
    return loaded


def features() -> str:
    """Such as "AVX2, libjpeg-turbo"."""
    code = "AVX2" if library().hvd_uses_vectors() else "portable code"
    return f"{code}, {'' if library().hvd_has_libjpeg() else 'no '}libjpeg-turbo"


def owned_by(owner: object, pointer: int | None, free: Callable[[int], None]) -> int:
    """`pointer`, which is freed with its owner."""
    if not pointer:
        raise MemoryError
    weakref.finalize(owner, _free_in, os.getpid(), free, pointer).atexit = False
    return pointer


def _free_in(pid: int, free: Callable[[int], None], pointer: int) -> None:
    # A fork has these objects as threads that it lacks left them: locked, or half changed.
    if os.getpid() == pid:
        free(pointer)
