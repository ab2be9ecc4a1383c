#!/bin/bash
# Load a job's GPUs with the plan `check`, and drain the node if one of them fails. It needs jq. In slurm.conf:
#
#     Epilog=/etc/slurm/fleet-check.sh     # or Prolog=
#
# Slurm runs this as root, outside the job's cgroup, so all of the node's GPUs are in reach, other jobs' too.
# It drains the node with a reason of its own unless this exits 0.

trap 'rm -rf "$work"; exit 0' EXIT
work=

export PATH=/opt/fleet/bin:/usr/local/bin:/usr/bin:/bin
export XDG_CACHE_HOME=/var/cache  # for the compiled kernels
FAILED_RUNS=/var/log/fleet        # the run of a failure is kept here, as the evidence
DRIVER=/proc/driver/nvidia
LIMIT_S=120

# How Slurm numbers the GPUs here: `pci` as nvidia-smi does, or `minor` as in /dev/nvidiaN. That depends on its
# version and on gres.conf. While this is empty, a job is checked only if both ways name the same GPUs.
NUMBERING=

# Print the UUIDs of the job's GPUs by one numbering. Fail unless each number names one.
uuids() {
    local number=0 wanted=",$SLURM_JOB_GPUS," found=() file own
    for file in "$DRIVER"/gpus/*/information; do
        grep -q '^GPU Excluded:.*Yes' "$file" && continue
        own=$((number++))
        [[ $1 == minor ]] && own=$(awk '/^Device Minor:/ {print $3}' "$file")
        [[ $wanted == *",$own,"* ]] && mapfile -t -O "${#found[@]}" found < <(grep -o 'GPU-[0-9A-Za-z-]\{36\}' "$file")
    done
    ((${#found[@]} == $(wc -w <<< "${wanted//,/ }"))) && (IFS=,; echo "${found[*]}")
}

# A process that is stuck in the driver cannot even be killed, so nothing here waits for one.
ask_fleet() {
    timeout --signal=KILL "$LIMIT_S" fleet "$@" --json > "$work/report.json"
}

# Print the report's first finding of that severity, cut after a whole word if it is long.
finding() {
    jq --raw-output --arg severity "$1" '[(.gpus, .nodes)[].findings[] | select(.severity == $severity)][0] // empty
        | "\(.cause): \(.message)" | if length > 190 then .[:189] | sub(" [^ ]*$"; " ...") else . end' "$work/report.json"
}

[[ $SLURM_JOB_GPUS =~ ^[0-9]+(,[0-9]+)*$ ]] || exit      # the job has no GPU here
compgen -G "$DRIVER/capabilities/gpu*/mig/gi*" && exit  # under MIG, Slurm numbers the instances
work=$(mktemp --directory) || exit
unset CUDA_VISIBLE_DEVICES

code=2  # as fleet exits when it does not find a GPU that it was asked for
if gpus=$(uuids "${NUMBERING:-pci}"); then
    if [[ $gpus != "$(uuids "${NUMBERING:-minor}")" ]]; then
        logger --tag fleet "Job $SLURM_JOB_ID was not checked: set NUMBERING in $0."
        exit
    fi
    ask_fleet run check --gpus "$gpus" --out "$work/run"
    code=$?
fi
if ((code == 2)); then  # one of the job's GPUs may be gone, which the node's state shows without a load
    ask_fleet doctor --local
    (($? == 1)) && code=1
fi

# Python also exits 1 when it cannot start, so the report must name the failure. A warning is not enough.
if ((code == 1)) && reason=$(finding fail) && [[ $reason ]]; then
    scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="fleet: $reason"
    [[ -d $work/run ]] && mkdir -p "$FAILED_RUNS" && mv "$work/run" "$FAILED_RUNS/job-$SLURM_JOB_ID-$(date +%s)"
elif warning=$(finding warn); [[ $warning ]] || ((code)); then
    logger --tag fleet "The check of job $SLURM_JOB_ID exited $code, and drained nothing.${warning:+ $warning}"
fi
