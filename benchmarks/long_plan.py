"""Whether the cost of a SIMULATED run grows faster than its plan, from the command to the verdict.

python -m benchmarks.long_plan [KIND ...] [--steps 800 2000]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

TARGET = 2.7  # for 2,000 steps over 800

Phases = list[dict[str, object]]
FMA: dict[str, object] = {"workload": "fma", "dtype": "fp32", "duration": "1s"}
STREAM: dict[str, object] = {"workload": "stream", "op": "triad", "duration": "1s"}
ALLREDUCE: dict[str, object] = {"workload": "allreduce", "scope": "all", "duration": "1s"}


def sweep(steps: int) -> Phases:
    """The first step is at the default setting, which the advice on energy needs."""
    limits_w = [700 - 10 * number for number in range(40)]
    clocks_mhz = [1980 - 15 * number for number in range(steps // 40)]
    return [FMA, FMA | {"power_limit_w": limits_w, "sm_clock_mhz": clocks_mhz}]


# Each with its phases for so many steps, and its flags.
KINDS: dict[str, tuple[Callable[[int], Phases], str]] = {
    "repeats": (lambda steps: [FMA, STREAM] * (steps // 2), "--simulate dgx-h100"),
    "sizes": (
        lambda steps: [{"workload": "gemm", "size": [4096 + 4 * n for n in range(steps)], "duration": "1s"}],
        "--simulate dgx-h100",
    ),
    "sweep": (sweep, "--simulate dgx-h100 --allow-clock-changes"),
    "faults": (
        lambda steps: [FMA, STREAM, FMA | {"dtype": "fp64"}, ALLREDUCE] * (steps // 4),
        "--simulate dgx-h100:2 --fault 0:1:slow --fault 0:2:ecc --fault 1:3:crash --fault 1:4:wrong-results",
    ),
}


def cost(phases: Phases, flags: str) -> tuple[float, float, float]:
    """Return the CPU seconds, the wall seconds and the most megabytes of `fleet run`."""
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder, "long.yaml")
        plan.write_text(json.dumps({"phases": phases}))
        command = [sys.executable, "-m", "fleet", "run", str(plan), "--out", f"{folder}/run", "--no-ray"]
        started = time.monotonic()
        child = subprocess.Popen(
            [*command, *flags.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.monotonic() - started
        if status >> 8 == 2 or json.loads(Path(folder, "run/run.json").read_text())["state"] != "complete":
            raise SystemExit("The run did not reach its verdict.")
    return usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(KINDS)}; all by default")
    parser.add_argument("--steps", type=int, nargs=2, default=[800, 2000])
    arguments = parser.parse_args()
    few, many = arguments.steps
    print(
        f"SIMULATED: {few:,} and {many:,} steps, which is {many / few:.2f} times (target: {TARGET} for 2.5)"
    )
    print("plan | CPU | wall | memory")
    for kind in arguments.kinds or KINDS:
        phases, flags = KINDS[kind]
        costs = zip(cost(phases(few), flags), cost(phases(many), flags), ("s", "s", "MB"), strict=True)
        cells = (f"{short:.0f} and {long:.0f} {unit}: {long / short:.2f}" for short, long, unit in costs)
        print(kind, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
