import pytest

from hvd_data.cli.allreduce import allreduce_fault
from hvd_data.cli.processes import Outcome

GOOD = "[1,1]<stdout>:rank 1 of 2 got 11\n[1,0]<stdout>:rank 0 of 2 got 11\n"


def test_both_ranks_with_the_sum_are_a_success():
    assert allreduce_fault(Outcome(0, GOOD)) is None


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [
        (Outcome(0, "rank 0 of 1 got 1\n" * 2), "rank 0 of 1 got 1"),
        (Outcome(0, "rank 0 of 2 got 11\n"), "should each get 11"),
        (Outcome(None, GOOD), "did not end"),
        (Outcome(1, GOOD + "ImportError: libmpi\nRuntimeError: lost"), "ImportError: libmpi"),
        (Outcome(1, "------\nThere are not enough slots\n"), "There are not enough slots"),
        (Outcome(1, "[0]<stderr>:Segmentation fault\nRuntimeError: lost"), "Segmentation fault"),
        (Outcome(-9, ""), "status -9"),
    ],
)
def test_anything_else_is_a_fault_with_its_reason(outcome, reason):
    assert reason in allreduce_fault(outcome)
