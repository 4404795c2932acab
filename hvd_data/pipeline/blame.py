"""What an exception from `dataset[index]` is blamed on: a file, the user's code or the machine."""

import os
import traceback
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageFile

from hvd_data.datasets.composed.identity import sample_path
from hvd_data.pipeline.diagnosis import blames_the_machine, is_out_of_memory

_COLLATING_CURES = {
    "or lists; found <class 'PIL.": (
        "Pillow images cannot be batched. Give the dataset a transform that ends in ToTensor()."
    ),
    "stack expects each tensor to be equal size": (
        "If the samples differ in size, resize and crop them in the transform, or pass a "
        "collate_fn that pads them."
    ),
}


@dataclass(frozen=True)
class SampleError:
    """A sample that failed, as `Loader.errors` lists it."""

    index: Any
    path: str | None
    message: str
    is_unreadable: bool  # or else the user's code raised

    def __str__(self) -> str:
        if not self.is_unreadable:
            return f"The dataset's code or transform raised {self.message} (at sample {self.index})"
        where = "" if self.path is None or self.path in self.message else f" ({self.path})"
        return f"Sample {self.index}{where} could not be read: {self.message}"


def blamed(dataset: Any, index: Any, error: Exception, is_tolerated: bool) -> SampleError:
    """Raises, unless it is the sample's own fault and such faults are tolerated."""
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    if is_out_of_memory(error):
        advice = (
            f"Memory ran out while {sample_name(dataset, index)} was read ({message}). If it is "
            "huge, or so thin that resizing makes it huge, shrink or remove it. Otherwise lower "
            "num_workers, prefetch_factor or the dataset's cache=."
        )
        is_plain = isinstance(error, MemoryError)
        raise (MemoryError(advice) if is_plain else _of_same_type(error, advice)) from error
    if blames_the_machine(error):
        raise error
    path = _path(dataset, index)
    is_unreadable = _is_failure_to_read(error, path)
    if path is None and is_unreadable:
        path = _file_in_pillow(error)
    bad = SampleError(index, path, message, is_unreadable)
    if is_tolerated:
        return bad
    cure = ". Repair or remove it, or pass max_errors= to the loader to tolerate a few."
    raise _of_same_type(error, f"{bad}{cure * is_unreadable}") from error


def with_collating_cure(error: Exception) -> Exception | None:
    """For torch's two errors that come of an unfinished transform. A worker sends only text."""
    for sign, cure in _COLLATING_CURES.items():
        if sign in str(error):
            return _of_same_type(error, f"{error}\n{cure}")
    return None


def sample_name(dataset: Any, index: Any) -> str:
    path = _path(dataset, index)
    return f"sample {index}" + ("" if path is None else f" ({path})")


def _path(dataset: Any, index: Any) -> str | None:
    return sample_path(dataset, index) if isinstance(index, int) else None


def _file_in_pillow(error: Exception) -> str | None:
    """A dataset of the user's own tells no paths, but the picture that failed knows its own."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if isinstance(picture := frame.f_locals.get("self"), ImageFile.ImageFile):
            name = picture.filename or getattr(picture.fp, "name", None)
            return os.fsdecode(name) if isinstance(name, str | bytes) else None
    return None


def _is_failure_to_read(error: Exception, path: str | None) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [frame.f_globals.get("__name__", "") for frame in frames]
    if isinstance(error, OSError):  # unless the user's code wanted a file of its own
        is_another = path is not None and error.filename not in (None, path)
        return not is_another or modules[-1].startswith("hvd_data.")
    # Pillow's decoders raise all sorts.
    is_decoder = modules[-1].startswith("PIL.") and modules[-1].endswith(("Plugin", "ImageFile"))
    return is_decoder or isinstance(error, Image.DecompressionBombError)


def _of_same_type(error: Exception, message: str) -> Exception:
    """The user's `except` clauses keep working; only a StopIteration would end the loop quietly."""
    try:
        rebuilt = type(error)(message)
        if not isinstance(error, StopIteration) and message in map(str, rebuilt.args):
            if isinstance(rebuilt, OSError) and isinstance(error, OSError):
                rebuilt.errno = error.errno
            return rebuilt
    except Exception:
        pass
    return RuntimeError(message)
