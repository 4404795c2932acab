"""Lightning's Trainer and Fabric with default settings: `python FILE FOLDER PROCESSES`.

Lightning starts the other processes. Each run resumes the checkpoints of all runs so far.
"""

import json
import logging
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import BasePredictionWriter, ModelCheckpoint
from torch.utils.data import ConcatDataset, Subset
from torchvision import transforms

from hvd_data import ImageFolder, Loader, ShardedSampler
from hvd_data.samplers import GroupedBatchSampler, MixtureSampler

FOLDER, PROCESSES = Path(sys.argv[1]), int(sys.argv[2])
EPOCHS = 3
AUGMENT = transforms.Compose([transforms.RandomCrop(4), transforms.ToTensor()])
PICTURES = ImageFolder(FOLDER / "pictures", AUGMENT)  # each is a class of its own
ODD = Subset(PICTURES, range(11))
COUNT = len(PICTURES)
logging.disable(logging.INFO)


def training():
    return Loader(PICTURES, global_batch_size=4, fast=True)


def evaluations():
    groups = GroupedBatchSampler([number % 2 for number in range(11)], 2)
    return [
        Loader(ODD, 2, mode="test", fast=True),
        Loader(ODD, 2, mode="test", fast=True, shard=True),
        Loader(ODD, 2, mode="test", fast=True, shard=True, pad=True),
        Loader(ODD, 2, mode="test", fast=True, sampler=ShardedSampler(ODD)),
        Loader(ODD, mode="test", fast=True, batch_sampler=groups),
        Loader(ODD, 2, mode="test", fast=True, shard=False),
    ]


def described(batch):
    images, labels = batch
    return list(zip(labels.tolist(), (images.sum((1, 2, 3)) * 255).round().tolist(), strict=True))


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.steps, self.seen = torch.nn.Linear(1, 1), [], {}

    def training_step(self, batch, number):
        self.steps.append([self.current_epoch, described(batch)])
        return self.layer(torch.ones(1)).sum()

    def validation_step(self, batch, number, dataloader_idx=0):
        self.seen.setdefault(dataloader_idx, []).extend(batch[1].tolist())

    test_step = predict_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)


class WithHooks(Model):
    def predict_dataloader(self):
        self.loaders = evaluations()
        return self.loaders


class Writer(BasePredictionWriter):
    def write_on_epoch_end(self, trainer, model, predictions, batch_indices):
        model.written = [[index for batch in one for index in batch] for one in batch_indices]


def trainer(*callbacks, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    strategy = "ddp" if PROCESSES > 1 else "auto"
    place = {"accelerator": "cpu", "devices": PROCESSES, "strategy": strategy}
    options = {"max_epochs": EPOCHS, "enable_checkpointing": saves, **options}
    return lightning.Trainer(callbacks=list(callbacks), **place, **quiet, **options)


SETUPS = ("plain", "validated")


def fit(setup, *callbacks, checkpoint=None):
    model = Model()
    val = Loader(ODD, 2, mode="val", fast=True) if setup == "validated" else None
    trainer(*callbacks).fit(model, training(), val, ckpt_path=checkpoint)
    return model.steps


def fitting(report):
    for setup in SETUPS:
        saving = {"dirpath": FOLDER / setup, "save_top_k": -1}
        at_steps = ModelCheckpoint(
            filename=f"step{PROCESSES}-{{step}}", every_n_train_steps=1, **saving
        )
        at_ends = ModelCheckpoint(filename=f"end{PROCESSES}-{{step}}", **saving)
        report["whole"][setup] = fit(setup, at_steps, at_ends)
        for path in sorted((FOLDER / setup).glob("*=[3456].ckpt")):
            report["resumed"][f"{setup}/{path.stem}"] = fit(setup, checkpoint=path)
    model, both = Model(), ConcatDataset([ODD, Subset(PICTURES, [11])])
    mixed = Loader(both, 2, sampler=MixtureSampler(both, [11, 1]), num_workers=0)
    trainer(max_epochs=1).fit(model, mixed)
    report["mixed"] = [label for _, batch in model.steps for label, _ in batch]


def evaluating(report):
    for call in ("validate", "test", "predict", "predict from a hook"):
        if call.endswith("hook"):
            trainer(Writer("epoch")).predict(model := WithHooks())
            loaders = model.loaders
        else:
            getattr(trainer(Writer("epoch")), call)(model := Model(), loaders := evaluations())
        seen = list(model.seen.values())
        assert "predict" not in call or model.written == seen
        gathered = [loader.gather(own) for loader, own in zip(loaders, seen, strict=True)]
        report["evaluated"][call] = {"seen": seen, "gathered": gathered}


def with_fabric(report):
    fabric = lightning.Fabric(accelerator="cpu", devices=PROCESSES)
    fabric.launch()

    def run(checkpoint=None):
        own, steps = training(), []
        loader = fabric.setup_dataloaders(own)
        if checkpoint is not None:
            fabric.load(checkpoint, {"loader": loader})

        def save(name):
            if checkpoint is None:
                path = FOLDER / "fabric" / f"{name}{PROCESSES}-step={len(steps)}.ckpt"
                fabric.save(path, {"loader": loader})

        while own.epoch < EPOCHS:
            for batch in loader:
                steps.append([own.epoch, described(batch)])
                save("step")
            save("end")
        return steps

    report["whole"]["fabric"] = run()
    for path in sorted((FOLDER / "fabric").glob("*.ckpt")):
        report["resumed"][f"fabric/{path.stem}"] = run(path)
    loaders = fabric.setup_dataloaders(*evaluations())
    seen = [[label for _, labels in loader for label in labels.tolist()] for loader in loaders]
    gathered = [loader.gather(own) for loader, own in zip(loaders, seen, strict=True)]
    report["evaluated"]["fabric"] = {"seen": seen, "gathered": gathered}
    return fabric.global_rank


if __name__ == "__main__":
    lightning.seed_everything(0, workers=True)
    report = {"whole": {}, "resumed": {}, "evaluated": {}}
    fitting(report)
    evaluating(report)
    rank = with_fabric(report)
    (FOLDER / str(PROCESSES) / f"rank{rank}.json").write_text(json.dumps(report))
