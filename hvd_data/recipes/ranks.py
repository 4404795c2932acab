"""A rank and a size that a project's script passes, which may be only its defaults."""

from hvd_data.runtime.world import World


def refuse_unless_the_jobs(played: World, job: World, cure: str) -> None:
    """For training, where ranks that all play rank 0 of 1 would read the same batches."""
    if job.size > 1 and (played.rank, played.size) != (job.rank, job.size):
        raise ValueError(
            f"This is rank {job.rank} of {job.size}, but its training loader was given "
            f"rank={played.rank} and world_size={played.size}, so ranks would train on the same "
            f"batches. {cure} To play that rank on purpose, pass world=hvd_data.World(rank, size)."
        )
