import itertools

import pytest
from accelerate import skip_first_batches

from hvd_data import LengthBatchSampler, Loader
from hvd_data.integrations.transformers import STATE_FILE, Trainer
from tests.jobs.transformers_job import Rows, Stock, predicted, rows, trained, trainer
from tests.launching import ROOT, launch, reports


def flat(batches):
    return list(itertools.chain(*batches))


class ByLength(Trainer):
    def get_train_dataloader(self):
        batches = LengthBatchSampler([1, 2] * 5, 4)
        return Loader(self.train_dataset, batch_sampler=batches, num_workers=0)


@pytest.mark.parametrize(
    ("dataset", "changes"),
    [
        ([{**row, "unused": "text"} for row in rows(10)], {"gradient_accumulation_steps": 2}),
        (rows(10), {"kind": ByLength}),
        (Rows(), {"max_steps": 6, "per_device_train_batch_size": 5}),
    ],
)
def test_every_checkpoint_resumes_exactly(tmp_path, dataset, changes):
    whole, weight = trained(tmp_path, dataset, **changes)
    count = 20 if isinstance(dataset, Rows) else 10
    assert sorted(flat(whole)[:count]) == list(range(count))
    for step in range(1, len(list(tmp_path.glob("checkpoint-*")))):
        rest, resumed_weight = trained(tmp_path, dataset, step, **changes)
        assert rest == whole[-len(rest) :]
        assert resumed_weight == weight


def test_a_checkpoint_that_cannot_be_followed_is_refused(tmp_path):
    trained(tmp_path, rows(12), max_steps=2)
    with pytest.raises(ValueError, match=r"stopped at step.*ignore_data_skip"):
        trained(tmp_path, rows(12), 2, per_device_train_batch_size=4)
    (tmp_path / "checkpoint-2" / STATE_FILE).unlink()
    with pytest.raises(ValueError, match="unknown which samples are left"):
        trained(tmp_path, rows(12), 2)
    assert len(trained(tmp_path, rows(12), 2, ignore_data_skip=True, max_steps=3)[0]) == 1


def test_metrics_by_the_batch_learn_of_the_last(tmp_path):
    ends = []

    def metrics(results, compute_result):
        ends.append(compute_result)
        return {}

    trainer(tmp_path, metrics=metrics, batch_eval_metrics=True).evaluate(rows(9))
    assert ends == [False, False, True]


def test_the_stock_trainer_predicts_in_one_process_and_refuses_to_skip(tmp_path):
    assert predicted(tmp_path, rows(9), kind=Stock)[0] == list(range(9))
    trained(tmp_path, rows(8), kind=Stock, max_steps=1)
    with pytest.raises(TypeError, match=r"integrations\.transformers\.Trainer"):
        trained(tmp_path, rows(8), 1, kind=Stock)
    with pytest.raises(TypeError, match="load_state_dict"):
        skip_first_batches(Loader(range(8), 2), 1)


@pytest.mark.launch
def test_two_processes_train_resume_and_predict_as_one_does(tmp_path):
    launch("torchrun", 2, [ROOT / "tests/jobs/transformers_job.py", tmp_path])
    job = reports(tmp_path)
    options = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}
    whole, weight = trained(tmp_path / "alone", rows(20), **options)
    together = zip(*(report["whole"][0] for report in job), strict=True)
    assert [flat(zip(*step, strict=True)) for step in together] == whole
    for report in job:
        assert report["whole"][1] == pytest.approx(weight)
        for done, (rest, resumed_weight) in zip((4, 5, 7), report["resumed"], strict=True):
            assert [rest, resumed_weight] == [report["whole"][0][done:], report["whole"][1]]
        results = [*report["predicted"], report["predicted stream"]]
        for count, (labels, predictions, loss) in zip((21, 17, 5, 1, 20), results, strict=True):
            assert labels == predictions == list(range(count))
            assert loss == pytest.approx((count - 1) / 2)
        assert "integrations.transformers.Trainer" in report["stock"]
    assert trained(tmp_path, rows(20), 2, **options)[0] == whole[4:]
