"""Running other programs so that none outlives the command."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_SECONDS_TO_STOP = 5


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None when the time ran out
    output: str


@contextmanager
def started(
    command: Sequence[str], env: Mapping[str, str] | None = None, cwd: Path | str | None = None
) -> Iterator["subprocess.Popen[str]"]:
    """Start a program with its two streams joined. Leaving early stops it and its children."""
    with (
        _unwinding_on_signals(),
        subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            if process.poll() is None:
                _stop(process)


def capture(
    command: Sequence[str],
    *,
    timeout: float = 60,
    env: Mapping[str, str] | None = None,
    cwd: Path | str | None = None,
) -> Outcome:
    """Run a program to its end. One that cannot start has the shell's status for that, 127."""
    try:
        with started(command, env, cwd) as process:
            output, _ = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired as expired:
        return Outcome(None, (expired.output or b"").decode(errors="replace"))
    except OSError as error:
        return Outcome(127, str(error))
    return Outcome(process.returncode, output)


def version_of(*command: str) -> str | None:
    """What a program prints for `--version`, or None where it does not run."""
    outcome = capture([*command, "--version"])
    return outcome.output.strip() if outcome.status == 0 else None


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """These signals would end Python on the spot, and never reach a child in its own session."""
    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for signal_number in fatal:
        signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for signal_number in fatal:
            signal.signal(signal_number, signal.SIG_DFL)


def _stop(process: "subprocess.Popen[str]") -> None:
    # SIGTERM comes first, since only a launcher can stop the ranks, which have groups of their own.
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal_number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_STOP)
