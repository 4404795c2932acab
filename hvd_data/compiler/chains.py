"""Recognising as much of a chain of transforms as possible, from its start."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from hvd_data.compiler.translations import TRANSLATIONS, Unrecognised, maybe, need
from hvd_data.native.program import Code, Form, Op

# Each maps a channel's bytes one by one, so running it on all 256 gives its whole effect.
# By name, since torchvision means to remove some.
_CONVERSIONS = {
    getattr(api, name, None)
    for api in (v1, v2)
    for name in (
        "ToTensor",
        "PILToTensor",
        "ToImage",
        "ToPureTensor",
        "ConvertImageDtype",
        "ToDtype",
        "Normalize",
    )
}
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_ALL_BYTES = bytes(value for value in range(256) for _ in range(3))


@dataclass
class Chain:
    """The core runs `head`. `tail` is the rest, which `obstacle` begins."""

    head: list[Any] = field(default_factory=list)
    tail: list[Any] = field(default_factory=list)
    obstacle: str | None = None
    ops: list[Op] = field(default_factory=list)
    form: Form = field(default_factory=lambda: Form(Image.Image, torch.uint8))


def recognise_chain(transform: Any, *, on_pairs: bool = False) -> Chain:
    chain = Chain(tail=list(flattened(transform)))
    ramp: Any = Image.frombytes("RGB", (256, 1), _ALL_BYTES)
    while chain.tail:
        step = chain.tail[0]
        try:
            if on_pairs:
                need(chain.form.kind is not torch.Tensor, "plain tensors, of which it changes one")
            if is_conversion(step):
                ramp, chain.form = _convert(step, ramp, chain.form)
            else:
                chain.ops += _translate(step, chain.form)
        except Unrecognised as reason:
            chain.obstacle = f"{name_of(step)} is not recognised" + (
                f" with {reason}" if reason.args else ""
            )
            break
        chain.head.append(chain.tail.pop(0))
    chain.ops.append(Op(Code.LOOK_UP, (chain.form.dtype.itemsize,), _table(ramp, chain.form)))
    return chain


def flattened(transform: Any) -> Iterator[Any]:
    if type(transform) in (v1.Compose, v2.Compose, torch.nn.Sequential) and _is_plain(transform):
        for step in getattr(transform, "transforms", transform):
            yield from flattened(step)
    else:
        yield transform


def is_conversion(step: Any) -> bool:
    return type(step) in _CONVERSIONS and _is_plain(step)


def is_all_v2(transform: Any) -> bool:
    """Only v2's transforms take a pair, and give both images the same draws."""
    parts = getattr(transform, "transforms", ())
    return isinstance(transform, v2.Transform) and all(map(is_all_v2, parts))


def name_of(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def is_unpatched(function: Any) -> bool:
    """Whether its code is the libraries' own. Its `__module__` could have been copied."""
    module = getattr(function, "__globals__", {}).get("__name__", "")
    return module.partition(".")[0] in ("torch", "torchvision", "hvd_data")


def _is_plain(step: Any) -> bool:
    """Whether it does what its class does: no hooks, and no method replaced."""
    own = getattr(step, "__dict__", {})
    replaced = any(callable(getattr(type(step), name, None)) for name in own)
    replaced |= not is_unpatched(getattr(step, "forward", type(step).__call__))
    return not (replaced or own.get("_forward_hooks") or own.get("_forward_pre_hooks"))


def _translate(step: Any, form: Form) -> list[Op]:
    is_random_apply = type(step) in (v1.RandomApply, v2.RandomApply)
    if not is_random_apply and type(step) not in TRANSLATIONS:
        raise Unrecognised
    need(_is_plain(step), "hooks or a replaced method")
    need(form.dtype.itemsize != 2, "half-precision input")
    try:
        if not is_random_apply:
            return TRANSLATIONS[type(step)](step, form)
        ops = [op for part in step.transforms for op in _translate_part(part, form)]
        return maybe(step.p, ops, or_equal=type(step) is v1.RandomApply)
    except (AttributeError, TypeError, ValueError, ArithmeticError) as error:
        raise Unrecognised(f"these arguments ({error})") from error


def _translate_part(part: Any, form: Form) -> list[Op]:
    try:
        return [op for step in flattened(part) for op in _translate(step, form)]
    except Unrecognised as reason:
        raise Unrecognised(f"{name_of(part)} inside") from reason


def _convert(step: Any, ramp: Any, form: Form) -> tuple[Any, Form]:
    try:
        result = step(ramp.clone() if isinstance(ramp, torch.Tensor) else ramp)
    except Exception as error:  # the transform will raise it again, for each sample
        raise Unrecognised(f"this input ({error})") from error
    if isinstance(result, Image.Image):
        return result, form
    need(type(result) in (torch.Tensor, tv_tensors.Image), f"a {type(result).__name__}")
    need(result.shape == (3, 1, 256) and result.is_cpu, "other than one value a channel")
    need(not result.requires_grad, "a gradient")
    need(result.dtype in _FLOATS or result.dtype == form.dtype, str(result.dtype))
    values = result.double()
    grey_level = float((values[..., -1] - values[..., 0]).abs().max()) / 255
    return result, Form(type(result), result.dtype, grey_level)


def _table(ramp: Any, form: Form) -> bytes | None:
    if form.dtype == torch.uint8:
        return None
    return bytes(ramp.as_subclass(torch.Tensor).contiguous().view(torch.uint8).numpy().tobytes())
