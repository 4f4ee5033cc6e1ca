#!/bin/sh
# Tests the fabric between an allocation's nodes, and runs an MPI program on them only if it passes.
#
#   sbatch --nodes=64 --ntasks-per-node=8 examples/acceptance.sbatch PLAN PROGRAM [ARGUMENTS]
#
# Both commands take their nodes from the allocation and start as one srun step each, with no SSH.
#SBATCH --job-name=shakedown
#SBATCH --exclusive
#SBATCH --time=30
set -eu

plan=$1
shift
shakedown run "$plan" -w "$SLURM_JOB_NODELIST" --json "shakedown-$SLURM_JOB_ID.json"
shakedown launch "$@"
