"""A rank and a size that a project's script passes, which may be only its defaults."""

import warnings

from hvd_data.runtime.world import World


def warn_if_not_the_jobs(played: World, job: World, cure: str, stacklevel: int) -> None:
    """For training, where ranks that all play rank 0 of 1 would read the same batches."""
    if job.size > 1 and (played.rank, played.size) != (job.rank, job.size):
        warnings.warn(
            f"This is rank {job.rank} of {job.size}, but its training loader was given "
            f"rank={played.rank} and world_size={played.size}, and reads that rank's data: ranks "
            f"that are given the same values train on the same batches. {cure}",
            stacklevel=stacklevel + 1,
        )
