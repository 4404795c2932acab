"""Loading the compiled core. Needs no torch."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from enum import IntEnum
from pathlib import Path

from hvd_data.native.declarations import Declarations

INTERFACE_VERSION = 9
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


_SIGNATURES = {
    "hvd_program_declarations": (c_char_p, ()),
    "hvd_request_declarations": (c_char_p, ()),
    "hvd_has_libjpeg": (c_int, ()),
    "hvd_use_libjpeg": (None, (c_void_p,)),
    "hvd_keep_seek_tables_in": (None, (c_int, c_int64)),
    "hvd_is_known_sound": (c_bool, (c_char_p, c_int64)),
    "hvd_note_as_sound": (None, (c_char_p, c_int64)),
    "hvd_widen": (None, (c_void_p, c_int64, c_void_p, c_void_p, c_int64)),
    "hvd_vector_bits": (c_int, ()),
    "hvd_limit_vectors": (None, (c_int,)),
    "hvd_time_first_byte": (c_double, (c_char_p, c_int64, c_void_p)),
    "hvd_renderer_new": (c_void_p, ()),
    "hvd_renderer_free": (None, (c_void_p,)),
    "hvd_prepare": (c_int, (c_void_p, c_void_p, c_int64, c_void_p, c_void_p)),
    "hvd_render": (c_int, (c_void_p, c_void_p)),
    "hvd_queue_new": (c_void_p, ()),
    "hvd_queue_free": (None, (c_void_p,)),
    "hvd_submit": (None, (c_void_p, c_void_p, c_bool)),
    "hvd_work": (c_int, (c_void_p, c_void_p, c_void_p, c_void_p)),
    "hvd_finish": (None, (c_void_p, c_void_p, c_int64)),
    "hvd_wait": (c_int, (c_void_p, c_void_p, c_int)),
    "hvd_cancel": (None, (c_void_p, c_void_p)),
    "hvd_dismiss_one": (None, (c_void_p,)),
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


@functools.cache
def declarations() -> Declarations:
    text: bytes = library().hvd_program_declarations() + library().hvd_request_declarations()
    return Declarations(text.decode())


def features() -> str:
    """Such as "AVX2, libjpeg-turbo"."""
    code = {0: "portable code", 256: "AVX2", 512: "AVX-512"}[library().hvd_vector_bits()]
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
