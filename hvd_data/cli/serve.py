"""`hvd-data serve`: lend this host's cores to jobs on other hosts."""

import argparse
import os
import signal
import socket
import time

from hvd_data.cli.command import CommandError, Commands, add_command, whole_number
from hvd_data.cli.output import note, print_json, say
from hvd_data.runtime.launcher import find_launch
from hvd_data.runtime.resources import cores_per_rank
from hvd_data.service import access, node

_PORT = 6379
_SECONDS_TO_REJOIN = 600
_SECONDS_BETWEEN_TRIES = 3


class _Stopped(BaseException):
    pass


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "serve",
        run,
        summary="compute batches for jobs on other hosts",
        details=(
            "The first host starts the service, and the others join it. Whoever has the token can "
            "run any code on all of them. It runs until Ctrl-C or SIGTERM."
        ),
        example="hvd-data serve\nhvd-data serve --join 10.0.0.5:6379",
    )
    parser.add_argument("--join", metavar="HOST:PORT", help="the address of the first host")
    parser.add_argument(
        "--workers", type=whole_number(0), metavar="N", help="default: one for each core"
    )
    parser.add_argument("--host", metavar="IP", help="the first host's address, if it has several")
    parser.add_argument("--port", type=whole_number(1), help=f"the first host's (default: {_PORT})")


def run(arguments: argparse.Namespace) -> int:
    workers = arguments.workers
    if workers is None:
        launch = find_launch()
        workers = cores_per_rank(launch.place.local_size if launch else 1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, _stop)
    try:
        access.require_ray()
        (_lead if arguments.join is None else _join)(arguments, workers)
    except _Stopped:
        return 0
    except (access.ServiceError, ValueError) as error:
        raise CommandError(str(error)) from None
    raise CommandError("Ray's processes on this host have ended. Is it short of memory?")


def _stop(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a second one would cut the cleaning up short
    raise _Stopped


def _lead(arguments: argparse.Namespace, workers: int) -> None:
    host, port = arguments.host or _own_address(), arguments.port or _PORT
    try:
        socket.create_server((host, port)).close()
    except (OSError, OverflowError) as error:
        raise CommandError(
            f"cannot listen at {host}:{port} ({error}). Pass another --port, or this host's own "
            "address as --host."
        ) from None
    access.make_token()
    with node.head(host, port, workers) as running:
        _announce(arguments, f"{host}:{port}", workers)
        running.wait()


def _join(arguments: argparse.Namespace, workers: int) -> None:
    """Ray drops a host that was cut off or frozen for long, so it joins again."""
    if arguments.host or arguments.port or not workers or arguments.join == access.AUTO:
        raise CommandError("--join takes HOST:PORT, and excludes --host, --port and --workers 0")
    address, give_up_at = access.checked_address(arguments.join, "--join"), 0.0
    while True:
        try:
            with node.joined(address, workers) as running:
                _announce(arguments, address, workers)
                running.wait()
            note(f"This host has lost the service at {address}, and tries to join it again.")
            give_up_at = time.monotonic() + _SECONDS_TO_REJOIN
        except access.ServiceError:
            if time.monotonic() > give_up_at:
                raise
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _own_address() -> str:
    from ray.util import get_node_ip_address

    return str(get_node_ip_address())  # type: ignore[no-untyped-call]


def _announce(arguments: argparse.Namespace, address: str, workers: int) -> None:
    token = "RAY_AUTH_TOKEN" if os.environ.get("RAY_AUTH_TOKEN") else str(access.token_path())
    if arguments.json:
        print_json({"address": address, "workers": workers, "token_in": token})
        print(end="", flush=True)
        return
    say(f"Serving {workers} worker{'s' * (workers != 1)} at {address}.", "bold")
    if arguments.join is None:
        say(f"Every host needs the token in {token}.")
        say(f"To add a host:  hvd-data serve --join {address}")
        say(f"To use it:      HVD_DATA_SERVICE={address} horovodrun -np 4 python train.py")
