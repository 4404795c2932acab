"""What Python still spells out for itself agrees with the core's declarations, field by field."""

import ctypes
import random
from typing import get_args

import numpy as np
import pytest
import torch

from hvd_data.native import core
from hvd_data.native.generators import GeneratorStates
from hvd_data.native.inputs import Turning
from hvd_data.native.ops import Lowered, op, struct
from hvd_data.native.program import LIBRARIES
from hvd_data.vision.decoding import cache_table
from tests.native.support import needs_core  # noqa: F401


def test_enums():
    enums = core.declarations().enums
    assert enums["Status"] == {status.name.lower(): status for status in core.Status}
    assert tuple(enums["Turning"]) == get_args(Turning)
    assert tuple(enums["Library"]) == LIBRARIES


def test_the_caches_entry():
    entry = core.declarations().types["CacheEntry"](
        key=(1, 2, 3, 4, 5, 6), height=7, width=8, ready=9
    )
    assert ctypes.sizeof(entry) == cache_table._HEADER.size
    assert cache_table._HEADER.unpack(bytes(entry)) == tuple(range(1, 10))


def test_a_misspelt_argument_is_an_error():
    with pytest.raises(KeyError, match="hieght"):
        Lowered("ViewProgram", [struct(ops=[op("resize", hieght=3)])])
    with pytest.raises(AttributeError, match="colour"):
        core.declarations().types["Inputs"](colour=1)


@pytest.mark.parametrize("draws_before", [0, 1, 623, 624, 625])
def test_the_generators_states_are_laid_out_as_assumed(draws_before):
    """NumPy's twister, set to each state that was taken, must draw that library's next word."""
    random.seed(1), np.random.seed(2), torch.manual_seed(3)
    (
        random.getrandbits(32 * draws_before),
        np.random.bytes(4 * draws_before),
        torch.rand(draws_before),
    )
    states = GeneratorStates(1, [True] * 3)
    assert states.take()

    def next_words():
        return [random.getrandbits(24), np.random.randint(2**24), int(torch.rand(()) * 2**24)]

    expected, words = next_words(), []
    for twister in states.array["twisters"][0]:
        other = np.random.MT19937()
        key, position = twister["words"][:624], twister["position"]
        other.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}
        words.append(int(other.random_raw()))
    assert [words[0] >> 8, words[1] % 2**24, words[2] % 2**24] == expected
    states.undo()
    assert next_words() == expected
