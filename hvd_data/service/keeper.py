"""A training host's Ray node. Its ranks share one, which lasts while any of them holds it."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import zlib

from hvd_data.service import node
from hvd_data.service.access import ServiceError

_READY = "ready"
_ATTEMPTS = 20


def hold_node(address: str) -> socket.socket:
    """Start the keeper, or find it. The node stays until the returned socket is closed."""
    # An abstract name is a lock too, and it vanishes with its owner.
    name = f"\0hvd_data-node-{os.getuid()}-{zlib.crc32(address.encode())}"
    for _ in range(_ATTEMPTS):
        with socket.socket(socket.AF_UNIX) as listener, contextlib.suppress(OSError):
            listener.bind(name)
            listener.listen(socket.SOMAXCONN)
            subprocess.Popen(
                [sys.executable, "-m", __name__, address, str(listener.fileno())],
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        hold, answer = socket.socket(socket.AF_UNIX), ""
        with contextlib.suppress(OSError):  # that keeper was just leaving
            hold.connect(name)
            answer = hold.recv(1 << 16).decode()
        if answer == _READY:
            return hold
        hold.close()
        if answer:
            raise ServiceError(answer)
    raise ServiceError(f"This host's Ray node for {address} ends as soon as it starts.")


def _keep(address: str, listener: socket.socket) -> None:
    try:
        with node.joined(address, workers=0) as running, listener:
            holders: list[socket.socket] = []
            while running.poll() is None:
                for ready in select.select([listener, *holders], [], [], 1)[0]:
                    if ready is listener:
                        holders.append(_answered(listener, _READY))
                    else:
                        holders.remove(ready)
                        ready.close()
                if not holders:
                    return
    except ServiceError as error:
        while select.select([listener], [], [], 0)[0]:
            _answered(listener, str(error)).close()


def _answered(listener: socket.socket, answer: str) -> socket.socket:
    holder, _ = listener.accept()
    with contextlib.suppress(OSError):
        holder.sendall(answer.encode())
    return holder


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    _keep(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
