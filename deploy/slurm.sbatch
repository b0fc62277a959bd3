#!/usr/bin/env bash
# Runs a study on one node. With the virtual environment active, on a host with internet access:
#   python -m sweep prepare STUDY [OPTIONS]
#   sbatch deploy/slurm.sbatch STUDY [OPTIONS]
#SBATCH --job-name=sweep
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --mem=64G
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

export HF_HUB_OFFLINE=1
echo "For the dashboard: ssh -J LOGIN_NODE -N -L 8265:127.0.0.1:8265 $(hostname)"

# Slurm requeues a job that is preempted or loses its node, but not one that reaches its time limit.
# A requeued job runs the same command, which resumes the run on any host.
trap 'scontrol requeue "$SLURM_JOB_ID"; wait' USR1
# Some versions of srun do not inherit --cpus-per-task. Bash would defer the trap until a foreground srun exits.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" python -m sweep run "$@" &
wait $!
