"""Checks of `loader/loops.py` that need no torch: `python FILE` runs them on any interpreter."""

import asyncio
import contextlib
import runpy
import threading
from pathlib import Path

loops = runpy.run_path(str(Path(__file__).parents[2] / "hvd_data" / "loader" / "loops.py"))


class Items:
    def __init__(self, drops=None):
        self.left, self.drops, self.site = 3, drops, None

    def __iter__(self):
        return self

    def __next__(self):
        self.site = self.site or loops["CallSite"]()
        self.left -= 1
        if self.left < 0:
            raise StopIteration

    def __del__(self):
        if self.drops is not None:
            self.drops.append(self.site.loop().name == "ENDING")

    @property
    def driver(self):
        return self.site.loop().name


def bar(items):
    with contextlib.nullcontext():
        for item in items:  # noqa: UP028
            yield item


def delegate(items):
    yield from items


WRAPPERS = (iter, enumerate, bar, delegate)


def check_a_loop_runs_until_it_is_left():
    for wrap in WRAPPERS:
        items = Items()
        kept = wrap(items)
        for _ in kept:
            assert items.driver == "IN_BODY"
            assert [items.driver for _ in Items()] == ["IN_BODY"] * 3
            break
        assert items.driver == "LEFT", wrap


def check_a_long_body():
    body = "    abs(1)\n" * 300
    source = f"for _ in items:\n{body}    seen.append(items.driver)\nseen.append(items.driver)"
    names = {"items": Items(), "seen": []}
    exec(source, names)
    assert names["seen"] == ["IN_BODY"] * 3 + ["LEFT"]


def check_a_running_loop_is_never_gone():
    items = Items()
    for _ in items:
        for attempt in range(2):
            try:
                1 / attempt
                break
            except ZeroDivisionError:
                assert items.driver == "IN_BODY"
            assert items.driver == "IN_BODY"
        with contextlib.suppress(KeyError):
            raise KeyError
        assert items.driver == "IN_BODY"


def check_a_loop_that_raised_is_gone():
    def fail(items):
        for _ in items:
            raise KeyError

    items = Items()
    try:
        fail(items)
    except KeyError:
        assert items.driver == "LEFT"


def check_next_is_no_loop_even_in_a_generator_that_a_loop_drives():
    def train(items):
        next(items)
        yield items.driver

    items = Items()
    for inside in train(items):
        assert inside == items.driver == "NONE"


def check_a_coroutine():
    async def train(items):
        for _ in items:
            await asyncio.sleep(0)
            assert items.driver == "IN_BODY"
        assert items.driver == "LEFT"

    asyncio.run(train(Items()))


def check_another_thread_sees_no_loop():
    items, seen = Items(), []
    for _ in items:
        thread = threading.Thread(target=lambda: seen.append(items.driver))
        thread.start()
        thread.join()
    assert seen == ["NONE"] * 3


def check_the_end_of_a_zip_is_no_break():
    for wrap in WRAPPERS:
        drops = []
        for _ in zip(range(3), wrap(Items(drops)), strict=False):
            pass
        for step, _ in enumerate(wrap(Items(drops))):
            if step == 2:
                break
        assert drops == [True, False], (wrap, drops)


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]

if __name__ == "__main__":
    for check in CHECKS:
        check()
    print(len(CHECKS), "checks passed")
