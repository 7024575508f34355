#!/usr/bin/env bash
# A Slurm array of one-GPU tasks that share a store. Each leaves when nothing is left to claim, and the
# last one writes the tables:
#
#   sbatch launch/array.sbatch experiments/nvidia.toml --data-dir DIR
#
# Options before the script's name override those below, as in `sbatch --array=1-16`.
# MEDSPAN sets the program. The default suits a job submitted from the repository's root.
#
#SBATCH --job-name=medspan
#SBATCH --array=1-8
#SBATCH --ntasks=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

# Slurm sends its signal only to what srun has started.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${MEDSPAN:-target/release/medspan}" run --no-wait "$@"
status=$?

if [ "$status" = 75 ]; then
  # One task's SLURM_JOB_ID is also the whole array's.
  scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
