"""Each dataset's caches keep a few files open, and a job may join thousands of datasets."""

import errno
import resource

_SPARE = 64  # for the loader's own pipes and connections


def make_room_after(used: int) -> None:
    """`used` is a descriptor that was just opened. A process may raise the usual limit of 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * (used + _SPARE)
    if soft == resource.RLIM_INFINITY or wanted <= soft:
        return
    soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    if used + _SPARE > soft:
        raise OSError(
            errno.EMFILE,
            f"This process may have only {soft:,} files open, and each dataset's caches keep up "
            "to four. Raise the limit (`ulimit -n`), or give the files to fewer datasets",
        )
