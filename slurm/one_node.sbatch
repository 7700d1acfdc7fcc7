#!/bin/bash
# One node under mpirun, with a rank for each GPU. It needs no PMIx in Slurm.
#   sbatch [options] slurm/one_node.sbatch JOB.yaml [options of tomobatch run]
# Set TOMOBATCH to the program if it is not on the PATH. 'tomobatch submit' writes a script like this one.
#SBATCH --job-name=tomobatch
#SBATCH --output=tomobatch-%j.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4

# Slurm's warning of the time limit does not reach mpirun, and not every mpirun would pass it on. So this shell takes
# it and hands it to mpirun's children, the ranks.
launcher=
trap 'pkill -USR1 -P $launcher' USR1
mpirun --bind-to none "${TOMOBATCH:-tomobatch}" run "$@" &
launcher=$!
while
  wait $launcher
  status=$?
  kill -0 $launcher 2>/dev/null
do :; done

# 75 means stopped on request: go back into the queue, and resume there.
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < 100)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
