#!/usr/bin/env bash
# Trains on two nodes, and goes on from its checkpoint when Slurm preempts and requeues it.
# From the project's root, on a file system that the nodes share:
#
#   sbatch examples/slurm.sh --data /path/to/images
#
#SBATCH --job-name=hvd_data
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# For GPUs, add --gpus-per-node=4: one for each task, and all of them visible to each.
set -euo pipefail

# One task is one rank. Some versions of srun do not inherit the cores that a task was given.
# If `srun --mpi=list` has no pmix, docs/launching.md has the line for mpirun.
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit \
    .venv/bin/python train.py --checkpoint "checkpoint-$SLURM_JOB_ID.pt" "$@"
