"""A loader's `device`, `channels_last` and `batch_transform`."""

from dataclasses import replace
from typing import Any

from hvd_data.engines.contract import Finishing, ReadOptions
from hvd_data.engines.device import checked_device


class FinishingOptions:
    """Only those that were given become attributes: older subclasses use these names themselves."""

    def __init__(self, loader: Any, **arguments: Any) -> None:
        given = {
            name: one for name, one in arguments.items() if one is not None and one is not False
        }
        vars(loader).update(given)
        self.given = tuple(given)

    def added_to(self, options: ReadOptions, loader: Any) -> ReadOptions:
        if not self.given:
            return options
        finishing = _checked(**{name: getattr(loader, name) for name in self.given})
        is_for_cuda = finishing.device is not None and finishing.device.type == "cuda"
        return replace(options, finishing=finishing, pin_memory=options.pin_memory or is_for_cuda)


def _checked(
    device: Any = None, channels_last: Any = False, batch_transform: Any = None
) -> Finishing:
    if channels_last not in (True, False):
        raise TypeError(f"channels_last={channels_last!r}: pass True or False")
    if batch_transform is not None and not callable(batch_transform):
        raise TypeError(
            f"batch_transform={batch_transform!r:.80} cannot be called; pass a function of the "
            "batch, or join several with torchvision's v2.Compose or v2.RandomChoice"
        )
    found = None if device is None else checked_device(device)
    return Finishing(found, bool(channels_last), batch_transform)
