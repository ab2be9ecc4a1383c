"""Verdicts on a real, healthy GPU that is alone, shared or short of a CPU, and what watching for that costs.

python -m benchmarks.sharing [PART ...] [--runs 10] [--plan check] [--out DIR]

It needs one free GPU, takes about half a minute for each run, and changes no setting.
"""

import argparse
import itertools
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import psutil
import yaml

import fleet
from fleet.records.steps import Task, Window
from fleet.workers.cuda.sharing import PROBE_PERIOD_S, SharingWatch
from fleet.workers.harness import measure, results_of
from fleet.workers.workloads.catalogue import WORKLOADS

LOADS = [("gemm", {"dtype": "bf16"}), ("fma", {"dtype": "fp32"}), ("stream", {"op": "triad"})]
PLAN = {"phases": [{"workload": name, **params, "duration": "3s"} for name, params in LOADS]}

FORCED_PERIOD_S = 0.1


def multiply(run_pid: int, on_s: float, period_s: float) -> None:
    import cupy

    matrix = cupy.random.rand(4096, 4096, dtype="float32")
    while True:
        if time.monotonic() % period_s < on_s:
            matrix @ matrix
            cupy.cuda.Device().synchronize()
        else:
            time.sleep(0.001)


def spin(run_pid: int) -> None:
    while True:
        pass


def throttle(run_pid: int) -> None:
    """Stop the run's worker for a while, again and again, as a tight CPU quota does."""
    while True:
        with suppress(psutil.Error):
            for worker in psutil.Process(run_pid).children(recursive=True):
                if "WorkerActor" in " ".join(worker.cmdline()):
                    worker.suspend()
                    time.sleep(0.4)
                    worker.resume()
        time.sleep(0.4)


COMPANY: dict[str, list[Callable[[int], None]]] = {
    "alone": [],
    "bursty": [partial(multiply, on_s=1.5, period_s=3.0)],
    "steady": [partial(multiply, on_s=1.0, period_s=1.0)],
    "brief": [partial(multiply, on_s=0.2, period_s=2.9)],
    "flickering": [partial(multiply, on_s=0.005, period_s=0.05)],
    "saturated": [spin] * 6 * (os.cpu_count() or 1),
    "throttled": [throttle],
}


def run_with(name: str, plan: str, out: Path) -> None:
    """The company arrives once the run has found the GPU free."""
    command = [sys.executable, "-m", "fleet", "run", plan, "--out", str(out)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        while not (out / "run.json").exists() and run.poll() is None:
            time.sleep(0.1)
        others = [
            multiprocessing.get_context("fork").Process(target=one, args=(run.pid,)) for one in COMPANY[name]
        ]
        for other in others:
            other.start()
    for other in others:
        other.kill()
        other.join()
    stored = fleet.load_run(out)
    (gpu,) = (gpu for gpu in fleet.analyse(stored).gpus if gpu.info.selected)
    rows = [row for row in stored.measurements if row.shared_share is not None]
    print(
        f"{name}: exit {run.returncode}, {gpu.verdict}, causes {[one.cause for one in gpu.findings]}; "
        f"{sum(row.trouble == 'busy' for row in rows)} of {len(rows)} measurements disturbed; "
        f"most lost to others {max((row.shared_share or 0 for row in rows), default=0):.1%}, "
        f"to the host {max((row.starved_share or 0 for row in rows), default=0):.1%}",
        *(f"\n  {one.message}" for one in gpu.findings),
        flush=True,
    )


def cost() -> None:
    """Compare the rate with no probe and with far more probes than a load ever gets, in turns."""
    from fleet.workers.cuda.executor import CudaExecutor
    from fleet.workers.nvml.sensors import NvmlSensors

    with closing(NvmlSensors("node", dict(os.environ))) as sensors:
        gpu = sensors.inventory().gpus[0]
    executor, poll = CudaExecutor(gpu, lambda: None), SharingWatch.poll
    due = [0.0]

    def often(watch: SharingWatch, now: float) -> None:
        if now >= due[0]:
            due[0], watch._due = now + FORCED_PERIOD_S, now
        poll(watch, now)

    print(f"{gpu.model}, with {PROBE_PERIOD_S / FORCED_PERIOD_S:.0f} times the most probes that a load gets:")
    for name, params in [*LOADS[1:], ("gemm", {"dtype": "fp32"}), ("tensor", {"dtype": "fp64"})]:
        where = {"step": "cost", "attempt": 1, "node": "node", "index": 0, "uuid": gpu.uuid or ""}
        task = Task(**where, workload=name, params=params, schedule="together", windows=(Window(0, 1.5),))
        load, rates = executor.prepare(task), {True: [], False: []}
        for probed in itertools.islice(itertools.cycle([False, True, True, False]), 8):
            with patch.object(SharingWatch, "poll", often if probed else lambda watch, now: None):
                row, *_ = results_of(measure(WORKLOADS[name], task, load, time.monotonic(), lambda: True))
            rates[probed].append(row.value)
        load.close()
        loss = 1 - statistics.fmean(rates[True]) / statistics.fmean(rates[False])
        print(f"  {name} {' '.join(params.values())} loses {loss:.2%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(COMPANY)} and cost; all by default")
    parser.add_argument("--runs", type=int, default=10, help="of the GPU alone")
    parser.add_argument("--plan", help="run this instead of three loads of 3 s")
    parser.add_argument("--out", type=Path, help="keep the runs here")
    arguments = parser.parse_args()
    parts = arguments.parts or [*COMPANY, "cost"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        (own := Path(scratch, "loads.yaml")).write_text(yaml.safe_dump(PLAN))
        for name in (name for name in parts if name != "cost"):
            for number in range(arguments.runs if name == "alone" else 1):
                run_with(name, arguments.plan or str(own), folder / f"{name}-{number}")
    if "cost" in parts:  # last, since its context would make the GPU busy for the runs
        cost()


if __name__ == "__main__":
    main()
