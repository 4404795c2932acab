"""How ranks divide a service's workers. Each works it out alike, from the workers' names."""

import heapq
from collections.abc import Iterable, Mapping


def worker_name(rank: str, number: int, job_size: int) -> str:
    return f"{rank}/{number}/{job_size}"


def job_sizes(names: Iterable[str]) -> dict[str, int]:
    """By rank. Its newest worker tells, since an elastic job changes its size."""
    parts = sorted((name.split("/") for name in names), key=lambda part: int(part[1]))
    return {rank: int(size) for rank, _, size in parts}


def shares(workers: int, sizes: Mapping[str, int]) -> dict[str, int]:
    """Jobs get equal parts. Each rank asks for one at least, by which the others know of it."""
    counts = dict.fromkeys(sizes, 1)
    neediest = sorted((size, rank) for rank, size in sizes.items())
    for _ in range(workers - len(sizes)):
        rank = neediest[0][1]
        counts[rank] += 1
        heapq.heapreplace(neediest, (counts[rank] * sizes[rank], rank))
    return counts


def share_of(rank: str, workers: int, sizes: Mapping[str, int]) -> int:
    """Ranks that start together know nothing of each other yet, and must not each ask for all."""
    return min(shares(workers, sizes)[rank], max(-(-workers // sizes[rank]), 1))
