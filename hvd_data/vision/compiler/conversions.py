"""Steps that map a channel's bytes one by one, so that trying all 256 gives their whole effect."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from hvd_data.native.ops import Struct, struct
from hvd_data.native.program import Form
from hvd_data.vision.compiler.obstacles import Unrecognised, need
from hvd_data.vision.compiler.steps import full_name, is_plain

# By name, since torchvision means to remove some.
_CONVERSIONS = {
    *(
        getattr(api, name, None)
        for api in (v1, v2)
        for name in (
            *("ToTensor", "PILToTensor", "ToImage", "ToPureTensor"),
            *("ConvertImageDtype", "ToDtype", "Normalize"),
        )
    ),
    "timm.data.transforms.MaybeToTensor",
    "timm.data.transforms.MaybePILToTensor",
}
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_MASK_TYPES = (torch.uint8, torch.int16, torch.int32, torch.int64)
_BYTES, _ENTRIES = 256, 264  # the entries past the bytes are for erased patches


def is_conversion(step: Any) -> bool:
    return not _CONVERSIONS.isdisjoint((type(step), full_name(type(step)))) and is_plain(step)


@dataclass(frozen=True)
class ByteTable:
    """A one-row image of every byte, as the conversions so far have left it, and a mask's form."""

    image: Any
    form: Form
    mask: Form | None = None
    used: int = _BYTES
    has_noise: bool = False

    @classmethod
    def of(cls, form: Form, mask: Form | None) -> "ByteTable":
        values = (np.arange(_ENTRIES) % _BYTES).astype(np.uint8)
        row = values.repeat(form.channels or 1).reshape(1, _ENTRIES, -1)
        return cls(form.of(torch.from_numpy(row).permute(2, 0, 1)), form, mask)

    def converted(self, step: Any) -> "ByteTable":
        image, mask = self._copy(), self.mask
        try:
            if mask is None:
                image = step(image)
            else:
                image, probe = step(image, mask.of(torch.ones(1, _ENTRIES, dtype=mask.dtype)))
                is_wider = probe.dtype in _MASK_TYPES and probe.itemsize >= mask.dtype.itemsize
                need(is_wider and probe.eq(1).all(), f"a mask of {probe.dtype}")
                mask = mask._replace(kind=type(probe), dtype=probe.dtype)
        except Unrecognised:
            raise
        except Exception as error:  # the transform will raise it again, for each sample
            raise Unrecognised(f"this input ({error})") from error
        if isinstance(image, Image.Image):
            return replace(self, mask=mask)
        need(type(image) in (torch.Tensor, tv_tensors.Image), f"a {type(image).__name__}")
        is_table = image.shape == (self.form.channels, 1, _ENTRIES) and image.is_cpu
        need(is_table, "other than one value a channel")
        need(not image.requires_grad, "a gradient")
        need(image.dtype in _FLOATS or image.dtype == self.form.dtype, str(image.dtype))
        need(image.dtype == torch.float32 or not self.has_noise, f"noise as {image.dtype}")
        values = image.double()
        grey_level = float((values[..., _BYTES - 1] - values[..., 0]).abs().max()) / 255
        form = Form(type(image), image.dtype, grey_level, self.form.channels)
        return replace(self, image=image, form=form, mask=mask)

    def in_one_channel(self) -> "ByteTable":
        is_pillow = isinstance(self.image, Image.Image)
        image = self.image.convert("L") if is_pillow else self.form.of(self.image[:1])
        return replace(self, image=image, form=self.form._replace(channels=1))

    def with_patch(self, colour: list[float] | None) -> "ByteTable":
        """Later conversions apply to an erased patch too. Noise is tried as a 0 and a 1."""
        need(isinstance(self.image, torch.Tensor), "a Pillow image")
        need(colour is not None or self.form.dtype == torch.float32, f"noise as {self.form.dtype}")
        values = torch.tensor([[0.0, 1.0]] if colour is None else [[one] for one in colour])
        need(len(values) in (1, self.form.channels), f"value={colour}")
        end, image = self.used + values.shape[1], self._copy()
        need(end <= _ENTRIES, "so many of its kind")
        image[:, 0, self.used : end] = values
        return replace(self, image=image, used=end, has_noise=self.has_noise or colour is None)

    def ending(self) -> Struct:
        table = b""
        if isinstance(self.image, torch.Tensor):
            dense = self.image.as_subclass(torch.Tensor).contiguous()
            table = dense.view(torch.uint8).numpy().tobytes()
        return struct(
            writing="look_up",
            channels=self.form.channels,
            element_bytes=self.form.dtype.itemsize,
            channels_last=self.form.channels_last,
            table=table,
            entries=_ENTRIES if table else 0,
        )

    def _copy(self) -> Any:
        return self.image.clone() if isinstance(self.image, torch.Tensor) else self.image
