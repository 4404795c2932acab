"""The job and the machine: the world, launchers, the collective, cores and memory."""
