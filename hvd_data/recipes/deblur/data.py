"""The loader interface of DeepDeblur."""

import os
from typing import Any

from hvd_data.arguments import checked_seed, whole_number
from hvd_data.integrations.loader import Loader
from hvd_data.order.plan import ceil_div
from hvd_data.pipeline.pinning import has_accelerator
from hvd_data.recipes.deblur.datasets import NAMES, DeblurDataset
from hvd_data.recipes.deblur.transform import DeblurTransform
from hvd_data.recipes.ranks import refuse_unless_the_jobs
from hvd_data.recipes.user_datasets import find_user_dataset, seeded_alike
from hvd_data.runtime.world import init, resolve_world

_SWITCHES = {"train": "do_train", "val": "do_validate", "test": "do_test", "demo": "demo"}


class Data:
    """DeepDeblur's `Data`: it builds the loaders that `args` asks for, one for each mode.

    Args:
        args: DeepDeblur's options. The built-in datasets read `cache`, `exif`, `reduce_to` too.
        builtin: Use the built-in datasets even where the project has modules `data.<name>`.
        **loader_options: Further keywords of `Loader`, for all of them.
    """

    def __init__(self, args: Any, *, builtin: bool = False, **loader_options: Any) -> None:
        if not any(hasattr(args, switch) for switch in _SWITCHES.values()):
            raise TypeError(
                f"args, a {type(args).__name__}, has none of the attributes "
                f"{', '.join(_SWITCHES.values())}; give an argparse.Namespace that sets one"
            )
        self.args = args
        self.modes = list(_SWITCHES)
        self.action = {mode: self._option(switch, False) for mode, switch in _SWITCHES.items()}
        self.dataset_name = {
            mode: "Demo" if mode == "demo" else self._option(f"data_{mode}", None)
            for mode in self.modes
        }

        job = loader_options.pop("world", None) or init()
        size = self._option("world_size", job.size)
        self._distributed = bool(self._option("distributed", max(size, job.size) > 1))
        self._world = job
        if self._distributed:
            rank = self._option("rank", job.rank)
            self._world = job if (rank, size) == (job.rank, job.size) else resolve_world(rank, size)
            if self.action["train"]:
                cure = "Set args.rank and args.world_size to None for the job's."
                refuse_unless_the_jobs(self._world, job, cure)
        elif job.size > 1 and self.action["train"] and loader_options.get("shard") is None:
            raise ValueError(
                f"args.distributed is false in a job of {job.size} ranks, so every rank would "
                "train on the same batches. Set args.distributed, args.rank, args.world_size and "
                "args.n_GPUs to None, which gives the job's. If you mean it, pass shard=False."
            )

        self.loaders: dict[str, Loader[Any] | None] = dict.fromkeys(self.modes)
        for mode in filter(self.action.get, self.modes):
            options = {**self._loader_options(mode), **loader_options}
            if "global_batch_size" in options:
                del options["batch_size"]
            dataset = self._dataset(mode, builtin, checked_seed(options.get("seed", 0)))
            loader = self.loaders[mode] = Loader(dataset, **options)
            if mode == "train":
                # DeepDeblur's default, -1, leaves the epoch to be found later.
                loader.set_epoch(max(self._option("start_epoch", 0), 0))
            if self._world.rank == 0:
                name = self.dataset_name[mode]
                print(f"Loaded the {mode} dataset {name}: {len(dataset)} samples\n", end="")

    def get_loader(self) -> dict[str, Loader[Any] | None]:
        """The loader of each of "train", "val", "test" and "demo", or None where it is off."""
        return self.loaders

    def _option(self, name: str, default: Any) -> Any:
        value = getattr(self.args, name, None)
        return default if value is None else value

    def _required(self, name: str, mode: str) -> Any:
        if (value := self._option(name, "")) == "":
            raise ValueError(f"args.{_SWITCHES[mode]} is on, but args.{name} is not set; set it")
        return value

    def _count(self, name: str, default: int) -> int:
        return whole_number(f"args.{name}", self._option(name, default), 1)

    def _loader_options(self, mode: str) -> dict[str, Any]:
        devices = self._count("n_GPUs", self._world.local_size)
        sharers = devices if self._distributed else 1
        total = devices
        if mode == "train":
            total = whole_number("args.batch_size", self._required("batch_size", mode), 1)
        if total < sharers:
            raise ValueError(
                f"args.batch_size={total} is shared by this host's {sharers} ranks (n_GPUs), "
                f"which leaves them none; make it at least {sharers}"
            )
        workers = self._option("num_workers", None)
        if workers is not None:
            workers = ceil_div(whole_number("args.num_workers", workers, 0), sharers)
        return {
            "batch_size": total // sharers,
            "mode": mode,
            "shard": self._distributed,
            "drop_last": mode == "train",
            "num_workers": workers,
            "pin_memory": has_accelerator(),
            "world": self._world,
        }

    def _dataset(self, mode: str, builtin: bool, seed: int) -> Any:
        name = "Demo" if mode == "demo" else self._required(f"data_{mode}", mode)
        if not builtin and (users := find_user_dataset("data", name.lower(), name)):
            with seeded_alike(seed):
                return users(self.args, mode)
        if name not in NAMES:
            others = "" if builtin else f", and there is no module data/{name.lower()}.py"
            raise ValueError(
                f"args.data_{mode}={name!r} is none of the built-in {', '.join(NAMES)}{others}; "
                "check the name and the working directory"
            )
        if name == "Demo":
            root = self._required("demo_input_dir", mode)
        else:
            root = os.path.join(self._required("data_root", mode), name, mode)
        options = {key: self._option(key, None) for key in ("cache", "reduce_to")}
        exif = self._option("exif", True)
        return DeblurDataset(name, root, mode, self._transform(mode), exif=exif, **options)

    def _transform(self, mode: str) -> DeblurTransform:
        scales = self._count("n_scales", 3)
        rgb_range = self._option("rgb_range", 255)
        if not rgb_range > 0:
            raise ValueError(f"args.rgb_range={rgb_range!r} must be above 0, such as 1 or 255")
        return DeblurTransform(
            patch_size=self._count("patch_size", 256) if mode == "train" else None,
            augment=mode == "train" and bool(self._option("augment", False)),
            pad_multiple=2 ** (scales - 1) if mode == "demo" else None,
            pyramid_levels=scales if self._option("gaussian_pyramid", False) else None,
            rgb_range=rgb_range,
        )
