#!/bin/sh
#SBATCH --job-name=mutaug
#SBATCH --gpus=1
#SBATCH --cpus-per-task=4
#SBATCH --requeue
#
# As an array, each task trains one shard; without an array, this finishes the run:
#
#   shards=$(sbatch --parsable --array=1-32 slurm.sh mutaug augment --config run.toml)
#   sbatch --dependency=afterok:"$shards" slurm.sh mutaug augment --config run.toml
#
# run.toml needs a `cache` on a shared file system. To run some tasks again, set SHARDS to the first array's size.
set -eu

# Slurm names the job's GPU in a variable that Vulkan ignores.
case ${CUDA_VISIBLE_DEVICES:-none} in
*[!0-9]*) ;;
*) set -- "$@" --gpu "$CUDA_VISIBLE_DEVICES" ;;
esac

if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
    exec "$@" --shard "$SLURM_ARRAY_TASK_ID/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}"
fi
exec "$@"
