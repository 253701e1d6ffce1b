#!/bin/bash
#SBATCH --job-name=perfrig-ring
#SBATCH --nodes=2
#SBATCH --ntasks=4

# For 'perfrig jobs': notes how the job ends, which Slurm soon forgets.
perfrig_note() { /tmp/demo/bin/perfrig jobs note 93ff6b1d finetuned /tmp/demo/.local/state/perfrig/jobs /tmp/demo/experiment "$1" || :; return "${1:-0}"; }
perfrig_note ''
trap 'perfrig_note $? && :' EXIT
trap 'exit 143' TERM

cd /tmp/demo || exit
/tmp/demo/bin/perfrig run --in-job -o /tmp/demo/experiment \
    --strategy=finetuned --processes=4 --interval=10ms --filter=/tmp/demo/experiment/job.sh.filter \
    -- ./ring
