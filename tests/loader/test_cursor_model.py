"""Random scripts, with real `for` statements, against a model that knows what each one meant."""

import contextlib
import queue
import threading
from dataclasses import dataclass

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from hvd_data.order.orders import Shuffled
from tests.probes import alone

STEPS = 3


def progress_bar(batches):
    for batch in batches:  # noqa: UP028
        yield batch


def unwrapped(loader):
    return zip(loader, range(STEPS + 1), strict=False)


STYLES = {
    "plain": lambda loader: loader,
    "zipped": unwrapped,
    "behind a generator": progress_bar,
    "zipped and kept in a variable": unwrapped,
}


class Script(threading.Thread):
    """Runs each order where the script then stands: inside as many loops as are open."""

    def __init__(self, loader):
        super().__init__(daemon=True)
        self.loader, self.kept = loader, []
        self.orders, self.answers = queue.SimpleQueue(), queue.SimpleQueue()
        self.start()

    def order(self, order):
        self.orders.put(order)
        answer = self.answers.get(timeout=60)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def run(self):
        while self.block() != "end":
            pass
        self.answers.put(None)

    def block(self):
        while True:
            order = self.orders.get()
            if callable(order):
                try:
                    self.answers.put(order(self.loader))
                except Exception as error:
                    self.answers.put(error)
            elif order in STYLES:
                with contextlib.suppress(KeyError):
                    self.loop(order)
                self.answers.put(None)
            else:
                return order

    def loop(self, style):
        for item in self.iterable(style):
            self.answers.put(int(item[0]))
            order = self.block()
            if order == "break":
                break
            if order == "raise":
                raise KeyError

    def iterable(self, style):
        batches = STYLES[style](self.loader)
        if "kept" in style:
            self.kept.append(batches)
        return batches


@dataclass
class Walk:
    """The outermost pass."""

    epoch: int
    step: int
    then: int  # the epoch after it
    counted: bool = False
    redirected: bool = False


class Model:
    """The manual's rules. Passes inside a loop do not exist for it."""

    def __init__(self):
        self.next = (0, 0)
        self.loaded = self.stopped = self.walk = None
        self.peeks = 0

    def begin(self):
        epoch, step = self.next
        self.walk = Walk(epoch, step, epoch + 1)
        return self.give(counts=False)

    def give(self, counts=True):
        """The next sample, if any."""
        walk = self.walk
        if counts or walk.step == STEPS:
            walk.counted, self.next = True, (walk.then, 0)
            self.loaded, self.stopped, self.peeks = None, None, 0
        if walk.step == STEPS:
            self.walk = None
            return None
        walk.step += 1
        return int(Shuffled(0).at(walk.step - 1, STEPS, walk.epoch))

    def leave(self):
        walk, self.walk = self.walk, None
        if walk.counted:
            self.stopped = walk.epoch, walk.step
        elif not walk.redirected:
            self.peek()

    def peek(self):
        self.peeks += 1
        if self.peeks > 3:
            self.next = divmod(self.next[0] * STEPS + self.next[1] + 1, STEPS)
            self.loaded = self.stopped = None

    def set_epoch(self, epoch):
        self.next = self.loaded if self.loaded and self.loaded[0] == epoch else (epoch, 0)
        self.stopped, self.peeks = None, 0
        if self.walk:
            self.walk.then, self.walk.redirected = epoch, True

    def place(self):
        return (self.walk.epoch, self.walk.step) if self.walk else self.next

    def saved(self):
        return self.place() if self.walk or not self.stopped else self.stopped


class Scripts(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.script, self.model = Script(alone(range(STEPS), 1)), Model()
        self.depth = 0
        self.by_hand = []

    def teardown(self):
        for _ in range(self.depth):
            self.script.order("break")
        self.script.order("end")

    @precondition(lambda self: self.depth < 3 and not self.by_hand)
    @rule(style=st.sampled_from(list(STYLES)))
    def enter_a_loop(self, style):
        sample = self.script.order(style)
        assert self.depth or sample == self.model.begin()
        self.depth += sample is not None

    @precondition(lambda self: self.depth)
    @rule(steps=st.integers(1, STEPS))
    def go_on(self, steps):
        for _ in range(steps):
            sample = self.script.order("continue")
            assert self.depth > 1 or sample == self.model.give()
            if sample is None:
                self.depth -= 1
                break

    @precondition(lambda self: self.depth)
    @rule(how=st.sampled_from(["break", "raise"]))
    def leave_a_loop(self, how):
        self.script.order(how)
        self.depth -= 1
        if not self.depth:
            self.model.leave()

    @precondition(lambda self: not self.by_hand)
    @rule()
    def run_a_whole_pass(self):
        samples = self.script.order(lambda loader: [int(batch) for batch in loader])
        if not self.depth:
            expected = [self.model.begin()]
            while expected[-1] is not None:
                expected.append(self.model.give())
            assert samples == expected[:-1]

    @precondition(lambda self: self.model.next[1] < STEPS and not self.by_hand)
    @rule()
    def peek(self):
        self.script.order(lambda loader: next(iter(loader), None))
        if not self.depth:
            self.model.peek()

    @precondition(lambda self: not self.depth)
    @rule()
    def call_next(self):
        expected = self.model.give() if self.by_hand else self.model.begin()
        if not self.by_hand:
            self.script.order(lambda loader: self.by_hand.append(iter(loader)))
        batch = self.script.order(lambda _: next(self.by_hand[0], None))
        assert expected == (None if batch is None else int(batch))
        if batch is None:
            self.by_hand.clear()

    @precondition(lambda self: self.by_hand)
    @rule()
    def delete_the_iterator(self):
        self.script.order(lambda _: self.by_hand.clear())
        self.model.leave()

    @precondition(lambda self: not self.depth and not self.by_hand)
    @rule(steps=st.integers(1, 2 * STEPS))
    def stream(self, steps):
        assert len(self.script.order(lambda loader: list(loader.stream(steps)))) == steps
        model = self.model
        model.next = divmod(model.next[0] * STEPS + model.next[1] + steps, STEPS)
        model.loaded, model.stopped, model.peeks = None, None, 0

    @precondition(lambda self: not (self.depth and self.model.loaded))
    @rule(epoch=st.integers(0, 3))
    def set_epoch(self, epoch):
        self.script.order(lambda loader: loader.set_epoch(epoch))
        self.model.set_epoch(epoch)

    @precondition(lambda self: not self.depth and not self.by_hand)
    @rule(epoch=st.integers(0, 3), step=st.integers(0, STEPS))
    def load(self, epoch, step):
        place = {"epoch": epoch, "position": step, "ended": step == STEPS}
        self.script.order(lambda loader: loader.load_state_dict(loader.state_dict() | place))
        self.model.next = self.model.loaded = epoch, step
        self.model.stopped, self.model.peeks = None, 0

    @invariant()
    def the_loader_is_where_the_model_is(self):
        assert self.script.order(lambda loader: (loader.epoch, loader.step)) == self.model.place()
        state = self.script.order(lambda loader: loader.state_dict())
        assert (state["epoch"], state["position"]) == self.model.saved()
        assert state["ended"] == (state["position"] == STEPS)


TestScripts = Scripts.TestCase
TestScripts.settings = settings(max_examples=60, stateful_step_count=30)
