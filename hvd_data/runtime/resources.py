"""The cores, shared memory and descriptors that this process may use."""

import math
import os
import resource
import shutil
from collections.abc import Iterator
from pathlib import Path

from hvd_data.runtime.launcher import find_launch

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores that this process may use, by its affinity and its cgroup's quota."""
    return max(1, math.ceil(min(len(_affinity(0)), _cgroup_quota())))


def cores_per_rank(local_size: int) -> int:
    """One rank's share, at least 1, when `local_size` ranks run on this host."""
    own = len(_affinity(0))
    # A launcher that binds ranks has divided the cores already: the job has the launcher's.
    of_job = max(own, len(_affinity(_launcher_pid()))) if local_size > 1 else own
    return max(1, min(own, math.ceil(min(of_job, _cgroup_quota())) // local_size))


def usable_memory() -> int:
    """Bytes: the host's, or fewer under a container's or a scheduler's limit."""
    limits = (
        _read(folder / name)
        for folder in _cgroup_folders("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    of_host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([of_host, *(int(limit) for limit in limits if limit.isdigit())])


def shm_free_bytes() -> int | None:
    try:
        return shutil.disk_usage("/dev/shm").free
    except OSError:
        return None


def descriptor_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _launcher_pid() -> int:
    """The nearest ancestor that is not this rank too, as a wrapper script is."""
    pid, launch = os.getppid(), find_launch()
    while launch is not None:
        entries = (
            entry.partition("=") for entry in _read(Path(f"/proc/{pid}/environ")).split("\0")
        )
        status = _read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()  # state, parent, ...
        if not status or find_launch({name: value for name, _, value in entries}) != launch:
            break
        pid = int(status[1])
    return pid


def _affinity(pid: int) -> set[int]:
    try:
        return os.sched_getaffinity(pid)
    except (AttributeError, OSError):
        return set(range(os.cpu_count() or 1))


def _cgroup_quota() -> float:
    """The tightest CPU quota, in cores, of this process's cgroup and those above it."""
    quota = math.inf
    for folder in _cgroup_folders("cpu"):
        version_1 = [_read(folder / "cpu.cfs_quota_us"), _read(folder / "cpu.cfs_period_us")]
        allowed, period = _read(folder / "cpu.max").split() or version_1
        if allowed.isdigit() and period.isdigit():
            quota = min(quota, int(allowed) / int(period))
    return quota


def _cgroup_folders(controller: str) -> Iterator[Path]:
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_CGROUP_ROOT / controllers / part for part in (group, *group.parents))


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
