"""Packing what a serving worker needs, with the user's own code in it."""

import contextlib
import io
import mmap
import os
import pickle
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import torch
from PIL import Image, ImageFile

from hvd_data.pipeline.board import Board
from hvd_data.pipeline.executors.service.remote import RemoteReader, Surroundings
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.reading import Reader
from hvd_data.runtime.world import worker_name
from hvd_data.service.versions import versions_of

_ALWAYS_COMPARED = ("hvd_data", "numpy", "PIL", "torch", "torchvision")
_INSTALLED = {"site-packages", "dist-packages"}
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


@dataclass(frozen=True)
class Parcel:
    content: bytes
    classes: list[type]  # that went by value. Answers name them by their place here.


def packed(reader: Reader, options: Options, is_fast: bool) -> Parcel:
    """The modules in the script's folder go by value, with their globals as they are now."""
    options = replace(
        options,
        num_workers=1,
        prefetch_factor=1,
        pin_memory=False,
        persistent_workers=False,
        multiprocessing_context=None,
        batch_transform=None,
    )
    folder = _script_folder()
    surroundings = Surroundings(
        os.getcwd(),
        str(folder),
        worker_name(),
        torch.get_default_dtype(),
        Image.MAX_IMAGE_PIXELS,
        ImageFile.LOAD_TRUNCATED_IMAGES,
    )
    with _by_value(folder) as own:
        pickler = _Pickler(stream := io.BytesIO(), own)
        pickler.dump((reader.anew(board=Board()), options))
        classes = list(pickler.classes)
        pickler.dump(classes)  # a second pickle, which refers to the objects of the first
    libraries = {*_ALWAYS_COMPARED, *pickler.modules}
    if "albumentations" in libraries:
        libraries.add("cv2")
    function = pickle.dumps(_Call(RemoteReader, surroundings, stream.getvalue(), is_fast))
    return Parcel(pickle.dumps((versions_of(libraries), function)), classes)


class _Call:
    """It is unpickled as the result."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, own: set[str]) -> None:
        super().__init__(stream, protocol=5)
        self._own = own
        self.classes: list[type] = []
        self.modules: set[str] = set()  # that the serving host must have

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap) and value.mode == "r":
            order = "F" if np.isfortran(value) else "C"
            return np.memmap, (value.filename, value.dtype, "r", value.offset, value.shape, order)
        if isinstance(value, torch.Tensor):
            if not value.is_cpu:
                raise TypeError(f"it holds a tensor on {value.device}")
            if type(value) is torch.Tensor and not vars(value):
                # torch's own pickle has addresses in it, so it would seem to change.
                with contextlib.suppress(TypeError, RuntimeError):
                    return _tensor, (value.numpy(),)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.classes.append(value)
        elif isinstance(value, type | types.FunctionType | types.ModuleType):
            name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
            if (library := str(name).partition(".")[0]) not in self._own:
                self.modules.add(library)
        return reduced


def _tensor(array: Any) -> torch.Tensor:
    return torch.from_numpy(array.copy(order="K"))


def _script_folder() -> Path:
    main = sys.modules["__main__"]
    is_script = getattr(main, "__spec__", None) is None and hasattr(main, "__file__")
    return Path(str(main.__file__)).resolve().parent if is_script else Path.cwd()


@contextlib.contextmanager
def _by_value(folder: Path) -> Iterator[set[str]]:
    """Yields the names of the user's modules and packages."""
    own = {"__main__"}
    with contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if _is_in(folder, name, module):
                own.add(name.partition(".")[0])
                if name not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield own


def _is_in(folder: Path, name: str, module: Any) -> bool:
    if type(module) is not types.ModuleType or vars(module).get("__name__") != name:
        return False
    library, file = name.partition(".")[0], str(vars(module).get("__file__"))
    if library == "hvd_data" or not file.endswith(".py") or file.startswith(_STANDARD_LIBRARY):
        return False
    if not os.path.isabs(file) or any(part in file for part in _INSTALLED):
        return False
    return Path(file).resolve().is_relative_to(folder)
