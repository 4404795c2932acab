import sys

import pytest

from hvd_data.cli.output import print_table, progress, say, styled

AWKWARD = "[bold]:smile: \x1b[2J\udcff é"
SPELLED_OUT = r"[bold]:smile: \x1b[2J\udcff é"


@pytest.fixture(autouse=True)
def no_forced_style(monkeypatch):
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")


def test_a_piped_table_is_plain_and_never_wraps(capsys):
    print_table(["name", "n"], [[styled("a", "red"), "x" * 300], ["longer", 7]])
    assert capsys.readouterr().out == f"name    n\na       {'x' * 300}\nlonger  7\n"


@pytest.mark.parametrize("terminal", [False, True])
def test_text_stays_text(terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    say(AWKWARD, "red")
    print_table([AWKWARD], [[AWKWARD]])
    out = capsys.readouterr().out
    assert out.count(SPELLED_OUT) == 3
    assert "\x1b[2J" not in out
    assert ("\x1b[31m" in out) == terminal


def test_piped_progress_is_a_few_lines_on_stderr(capsys):
    with progress("Reading", 1000) as report:
        for done in range(1001):
            report(done)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.splitlines() == ["Reading", *(f"Reading: {n}%" for n in (20, 40, 60, 80, 100))]
