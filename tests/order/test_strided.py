import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from hvd_data.order.orders import Shuffled
from hvd_data.order.strided import StridedPlan, Tail


def by_the_book(order, start, width, size, tail):
    """Each step's global batch, with lists."""
    batches = [order[first : first + width] for first in range(start, len(order), width)]
    if batches and len(batches[-1]) < width:
        if tail is Tail.DROP:
            batches.pop()
        elif tail is Tail.PAD:
            batches[-1] += (order * size)[: -len(batches[-1]) % size]
    return batches


@given(
    st.integers(1, 80),
    st.integers(1, 9),
    st.integers(0, 12),
    st.sampled_from(Tail),
    st.floats(0, 1),
)
@example(20_001, 2, 5, Tail.PAD, 0.1)
@example(1, 8, 0, Tail.PAD, 0)
def test_steps_match_plain_slicing(length, size, extra, tail, fraction):
    width, start = size + extra, int(length * fraction)
    order = Shuffled(3).at(np.arange(length), length, 2).tolist()
    expected = by_the_book(order, start, width, size, tail)
    padding = 0
    for rank in range(size):
        plan = StridedPlan(Shuffled(3), length, width, rank, size, tail, stop=length)
        steps = list(plan.steps(2, start))
        # A short exact tail is cut anew, which tests/loader/test_sharding.py checks.
        if tail is not Tail.EXACT or not expected or len(expected[-1]) >= size:
            assert [s.indices.tolist() for s in steps] == [b[rank::size] for b in expected]
        assert plan.step_count(start) == len(steps)
        assert plan.sample_count() == sum(len(step.indices) for step in plan.steps(2, 0))
        assert [s.last for s in steps] == [n == len(expected) - 1 for n in range(len(steps))]
        assert tail is Tail.EXACT or len(steps) == len(expected)
        padding += sum(step.padding for step in steps)
    assert padding == max(0, sum(map(len, expected)) - (length - start))
