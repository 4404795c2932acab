import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hvd_data.order.blocks import BlockOrder, Layout

layouts = st.builds(Layout.even, st.integers(1, 30_000), st.integers(0, 10**7)) | st.builds(
    lambda lengths, size: Layout.given(np.cumsum([0, 1, *lengths]), size),
    st.lists(st.integers(0, 300), max_size=120),
    st.integers(0, 10**9),
)
seeds = st.integers(0, 2**64 - 1)


def epoch_of(layout, seed=0, epoch=0):
    return BlockOrder(layout, seed).at(np.arange(layout.length), layout.length, epoch)


def block_of(layout, samples):
    return np.searchsorted(layout.bounds, samples, side="right") - 1


@given(layouts, seeds, st.integers(0, 1000))
def test_an_epoch_holds_every_sample_once_however_it_is_looked_up(layout, seed, epoch):
    whole = epoch_of(layout, seed, epoch)
    assert np.array_equal(np.sort(whole), np.arange(layout.length))
    order, some = BlockOrder(layout, seed), np.arange(layout.length)[::-7]
    for other in range(3):
        order.at(some, layout.length, other)
    assert np.array_equal(order.at(some, layout.length, epoch), whole[some])
    assert 1 <= layout.lanes <= min(768, len(layout.bounds) - 1)


@given(layouts, seeds)
def test_a_lane_keeps_its_samples_and_has_two_blocks_open(layout, seed):
    first, second = epoch_of(layout, seed, 0), epoch_of(layout, seed, 1)
    for lane in {0, layout.lanes // 2, layout.lanes - 1}:
        own = first[lane :: layout.lanes]
        assert set(own) == set(second[lane :: layout.lanes])
        blocks = block_of(layout, own)
        open_blocks = np.zeros(len(own), int)
        for block in set(blocks):
            uses = np.flatnonzero(blocks == block)
            open_blocks[uses[0] : uses[-1] + 1] += 1
            assert (uses[-1] - uses[0]) * layout.lanes < layout.span
        assert open_blocks.max() <= 2


@pytest.mark.parametrize("size", [8, 24, 64, 256])
def test_ranks_need_different_blocks(size):
    layout = Layout.even(500_000, 110_000)
    blocks = block_of(layout, epoch_of(layout))
    needed = sum(len(np.unique(blocks[rank::size])) for rank in range(size))
    assert needed < len(layout.bounds) + layout.lanes


def test_batches_of_data_sorted_by_class_are_mixed_like_a_full_shuffle():
    layout = Layout.even(1_280_000, 110_000)
    classes = BlockOrder(layout, 0).at(np.arange(256_000), layout.length, 3) // 1280
    assert np.mean([len(set(batch)) for batch in classes.reshape(-1, 256)]) > 220  # of 226


def test_a_sample_is_as_likely_in_any_place_of_its_window():
    layout = Layout.even(10, 1)
    order, counts = BlockOrder(layout, 0), np.zeros((10, 10))
    for epoch in range(1000):
        counts[np.arange(10), order.at(np.arange(10), 10, epoch)] += 1
    assert ((counts - 100) ** 2 / 100).sum() < 150  # chi-squared with 81 degrees of freedom


@pytest.mark.parametrize(
    ("layout", "block", "lanes"),
    [
        (Layout.even(1_281_167, 110_000), 32, 768),
        (Layout.even(50_000, 900), 128, 384),
        (Layout.even(100, 10**8), 1, 96),
        (Layout.given(np.arange(0, 10**6, 100), 11 * 10**6), 100, 192),
        (Layout.given(np.arange(0, 10**6, 1000), 10**9), 1000, 24),
    ],
    ids=str,
)
def test_layouts(layout, block, lanes):
    assert (layout.bounds[1], layout.lanes) == (block, lanes)


def test_another_length_is_refused_and_none_is_allowed():
    with pytest.raises(ValueError, match="now has 11 samples"):
        BlockOrder(Layout.even(10, 1), 0).at(np.arange(3), 11, 0)
    assert len(epoch_of(Layout.even(0, 1))) == 0


@pytest.mark.parametrize(
    ("layout", "seed", "epoch", "name", "digest"),
    [
        (
            Layout.even(24, 900),
            0,
            0,
            "blocks(seed=0, 1 blocks in 1 lanes, layout 86df2682)",
            "5612c326d4a7",
        ),
        (
            Layout.even(100_003, 110_000),
            7,
            2,
            "blocks(seed=7, 3126 blocks in 768 lanes, layout 73411615)",
            "fa56a4d0f2ab",
        ),
        (
            Layout.given(np.arange(60) ** 2, 10**7),
            -1,
            5,
            "blocks(seed=-1, 59 blocks in 48 lanes, layout 5cbbfce1)",
            "0d45e93de04d",
        ),
    ],
)
def test_the_order_is_pinned_for_saved_states(layout, seed, epoch, name, digest):
    assert BlockOrder(layout, seed).name == name
    samples = epoch_of(layout, seed, epoch).astype("<i8")
    assert hashlib.sha256(samples.tobytes()).hexdigest()[:12] == digest
