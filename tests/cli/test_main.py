import subprocess
import sys

import pytest

from hvd_data.cli import install_horovod
from hvd_data.cli.command import CommandError
from hvd_data.cli.main import main

COMMANDS = ["install-horovod", "doctor", "check", "preview", "bench"]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([*command.split(), "--help"])
    assert stop.value.code == 0
    assert f"hvd-data {command}" in capsys.readouterr().out.partition("example:")[2]


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "hvd_data.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "hvd_data.cli.doctor" in imported
    assert "torch" not in imported


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "COMMAND"),
        (["docter"], "docter"),
        (["doctor", "--jsn"], "--jsn"),
        (["doctor", "two\nlines"], r"two\nlines"),
        (["install-horovod", "--jobs", "0"], "'0'"),
        (["install-horovod", "--jobs", "many"], "'many'"),
    ],
)
def test_a_mistake_in_the_arguments_takes_one_line(arguments, named, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    out, err = capsys.readouterr()
    assert (stop.value.code, out, err.count("\n")) == (2, "", 1)
    assert named in err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (CommandError("no [red]x\nhere"), 2, "hvd-data: error: no [red]x here\n"),
        (PermissionError(13, "Denied", "f"), 2, "hvd-data: error: [Errno 13] Denied: 'f'\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_a_command_that_stops_shows_no_traceback(error, status, message, monkeypatch, capsys):
    def run(arguments):
        raise error

    monkeypatch.setattr(install_horovod, "run", run)
    assert main(["install-horovod"]) == status
    assert capsys.readouterr() == ("", message)
