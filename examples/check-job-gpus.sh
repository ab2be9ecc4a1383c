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

[[ $SLURM_JOB_GPUS =~ ^[0-9]+(,[0-9]+)*$ ]] || exit      # the job has no GPU here
compgen -G "$DRIVER/capabilities/gpu*/mig/gi*" && exit  # under MIG, Slurm numbers the instances
gpus=$(uuids "${NUMBERING:-pci}") || exit
if [[ $gpus != "$(uuids "${NUMBERING:-minor}")" ]]; then
    logger --tag fleet "Job $SLURM_JOB_ID was not checked: set NUMBERING in $0."
    exit
fi

# A process that is stuck in the driver cannot even be killed, so nothing here waits for one.
work=$(mktemp --directory) || exit
unset CUDA_VISIBLE_DEVICES
timeout --signal=KILL "$LIMIT_S" fleet run check --gpus "$gpus" --out "$work/run" --json > "$work/report.json"
(($? == 1)) || exit  # healthy, busy, cut short, or a fault in fleet, which says nothing about the node

# Python also exits 1 when it cannot start, so the report must name the failure. A warning is not enough.
reason=$(jq --raw-output '[(.gpus, .nodes)[].findings[] | select(.severity == "fail")][0] // empty
    | "fleet: \(.cause): \(.message)"[:200]' "$work/report.json")
[[ $reason ]] || exit
scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="$reason"
mkdir -p "$FAILED_RUNS" && mv "$work/run" "$FAILED_RUNS/job-$SLURM_JOB_ID-$(date +%s)"
