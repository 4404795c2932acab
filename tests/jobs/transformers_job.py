"""transformers' Trainer on two processes. The tests also run these functions in one."""

import json
import sys
from pathlib import Path

import torch
import transformers

import hvd_data
from hvd_data.integrations.transformers import Trainer


class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        torch.nn.init.constant_(self.weight, 1), torch.nn.init.zeros_(self.bias)
        self.seen = []

    def forward(self, x, labels):
        self.seen.append(labels.tolist())
        y = super().forward(x)
        return {"loss": y.mean(), "logits": y}


def rows(count):
    return [{"x": torch.tensor([float(n)]), "labels": n} for n in range(count)]


class Rows(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield from rows(20)


def trainer(folder, dataset=None, kind=Trainer, metrics=None, **changes):
    options = {
        "num_train_epochs": 2,
        "per_device_train_batch_size": 2,
        "per_device_eval_batch_size": 4,
        "save_steps": 1,
        "logging_strategy": "no",
        "ddp_backend": "gloo" if hvd_data.init().size > 1 else None,
        **changes,
    }
    arguments = transformers.TrainingArguments(
        str(folder), use_cpu=True, report_to=[], disable_tqdm=True, **options
    )
    return kind(Model(), arguments, train_dataset=dataset, compute_metrics=metrics)


def trained(folder, dataset, checkpoint=None, **changes):
    one = trainer(folder if checkpoint is None else folder / "again", dataset, **changes)
    one.train(checkpoint and str(folder / f"checkpoint-{checkpoint}"))
    return one.model.seen, one.model.weight.item()


def predicted(folder, dataset, **changes):
    result = trainer(folder, **changes).predict(dataset)
    labels, predictions = result.label_ids.tolist(), result.predictions.ravel().tolist()
    return labels, predictions, result.metrics["test_loss"]


class Stock(transformers.Trainer):
    def get_train_dataloader(self):
        return hvd_data.Loader(self.train_dataset, 2, num_workers=0)

    def get_test_dataloader(self, dataset):
        return hvd_data.Loader(dataset, 4, mode="val", num_workers=0)


if __name__ == "__main__":
    folder, accumulating = Path(sys.argv[1]), {"gradient_accumulation_steps": 2}
    report = {
        "whole": trained(folder, rows(20), **accumulating),
        "resumed": [trained(folder, rows(20), step, **accumulating) for step in (2, 3, 4)],
        "predicted": [
            predicted(folder, rows(count), per_device_eval_batch_size=size)
            for count, size in [(21, 4), (17, 4), (5, 1), (1, 4)]
        ],
        "predicted stream": predicted(folder, Rows(), per_device_eval_batch_size=3),
    }
    try:
        trainer(folder, kind=Stock).predict(rows(4))
    except TypeError as error:
        report["stock"] = str(error)
    (folder / f"rank{hvd_data.init().rank}.json").write_text(json.dumps(report))
    torch.distributed.destroy_process_group()
