"""Whatever a `Trainer` counts, a resumed run takes the steps of an uninterrupted one."""

import logging

import pytest
import torch
from torch.utils.data import Subset

from hvd_data import Loader
from tests.streams.sources import Shuffled

lightning = pytest.importorskip("lightning")
pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "lightning.pytorch")


class Model(lightning.LightningModule):
    def __init__(self, sizes):
        super().__init__()
        self.layer, self.sizes, self.steps = torch.nn.Linear(1, 1), sizes, []

    def train_dataloader(self):
        return [
            Loader(Subset(range(99), range(length)), batch_size, seed=seed, num_workers=0)
            for seed, (length, batch_size) in enumerate(self.sizes)
        ]

    def training_step(self, batches):
        self.steps.append([batch.tolist() for batch in batches])
        return self.layer(torch.ones(1)).sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(folder, checkpoint=None, sizes=((8, 2),), validates=False, **options):
    """Checkpoints are called step4 or end4, by when they were taken."""
    saving = {"dirpath": folder, "save_top_k": -1, "auto_insert_metric_name": False}
    kind = lightning.pytorch.callbacks.ModelCheckpoint
    savers = [
        kind(filename="step{step}", every_n_train_steps=1, **saving),
        kind(filename="end{step}", **saving),
    ]
    trainer = lightning.Trainer(accelerator="cpu", callbacks=savers, **QUIET, **options)
    val = Loader(range(2), mode="val", num_workers=0) if validates else None
    trainer.fit(
        model := Model(sizes), val_dataloaders=val, ckpt_path=checkpoint and f"{checkpoint}.ckpt"
    )
    return model.steps


def step_of(name):
    return int(name.removeprefix("step").removeprefix("end"))


@pytest.mark.parametrize(
    ("options", "stops"),
    [
        ({"max_epochs": 3}, ["step4", "step5", "step8", "step10"]),
        ({"max_epochs": 3, "validates": True}, ["step4", "step10"]),
        ({"max_epochs": 3}, ["step2", "end4", "end8"]),
        ({"max_steps": 12}, ["end4", "step5", "step8", "step10"]),
        ({"max_steps": 12}, ["step4", "end8"]),
        ({"max_steps": 12, "validates": True}, ["end4", "end8"]),
        ({"max_epochs": 3, "limit_train_batches": 3}, ["step2", "end3", "step6"]),
        ({"max_epochs": 3, "sizes": [(6, 2), (10, 2)]}, ["step3", "end5", "step7", "step10"]),
        ({"max_epochs": 3, "sizes": [(10, 2), (4, 2)]}, ["step5", "step7"]),
        ({"max_epochs": 3, "reload_dataloaders_every_n_epochs": 1}, ["step4", "step6"]),
    ],
    ids=str,
)
def test_one_resume_after_another(tmp_path, options, stops):
    whole = fit(folder := tmp_path / "whole", **options)
    for stop in stops:
        assert fit(tmp_path / stop, folder / stop, **options) == whole[step_of(stop) :], stop
        folder = tmp_path / stop


def test_a_cycled_loader_never_repeats_an_order(tmp_path):
    steps = fit(tmp_path, sizes=[(12, 6), (12, 2)], max_epochs=3)
    assert len({str(steps[at][0] + steps[at + 1][0]) for at in range(0, 18, 2)}) == 9


def test_a_run_that_would_end_without_some_of_its_data_is_refused(tmp_path):
    fit(tmp_path, sizes=[(24, 2)], max_steps=24)
    for stop, batch_size, steps in [("end12", 2, {"max_steps": 24}), ("step3", 4, {})]:
        with pytest.raises(ValueError, match="would end without some of its data"):
            fit(tmp_path, tmp_path / stop, [(24, batch_size)], max_epochs=2, **steps)


@pytest.mark.parametrize(("batch_size", "limit"), [(1, {"max_epochs": 2}), (4, {"max_steps": 14})])
def test_another_global_batch_gives_each_sample_once_an_epoch(tmp_path, batch_size, limit):
    whole = fit(tmp_path / "whole", sizes=[(24, 2)], max_epochs=2)
    rest = fit(tmp_path, tmp_path / "whole/step3", [(24, batch_size)], **limit)
    assert [one for (batch,) in rest for one in batch] == [
        one for (batch,) in whole[3:] for one in batch
    ]


def test_a_stream_resumes_although_lightning_reads_it_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(
        Model, "train_dataloader", lambda _: [Loader(Shuffled(range(8)), 2, seed=0)]
    )
    whole = fit(tmp_path, max_steps=12)
    for stop in ("step1", "step6"):
        assert fit(tmp_path / "again", tmp_path / stop, max_steps=12) == whole[step_of(stop) :]
