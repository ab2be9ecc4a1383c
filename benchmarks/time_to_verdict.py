"""The time from `fleet run` to its exit on a GPU, beside a bare CuPy process, and where that time goes.

python -m benchmarks.time_to_verdict [ROW...] [--out DIR]

The rows are one, steps, check, cold, quick and acceptance. All but `acceptance` take two minutes together.
With `check` and `acceptance`, it also compares their rates. `--simulate` tries the script without a GPU.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer
import yaml

import fleet
from benchmarks.running import FLEET, show
from fleet.records.cold import COLD
from fleet.records.steps import describe

ROWS = ("one", "steps", "check", "cold", "quick", "acceptance")
TARGETS_S = {"one": 6.0, "steps": 0.2, "check": 20.0, "cold": 30.0, "quick": 45.0, "acceptance": 420.0}

ONE_STEP = [{"workload": "fma", "dtype": "fp32", "duration": "1s"}]
FURTHER_S = 0.3
FURTHER_STEPS = [
    {"workload": workload, "duration": FURTHER_S, **params}
    for workload, params in (
        ("fma", {"dtype": ["fp64", "fp16", "bf16"]}),
        ("stream", {"op": ["copy", "triad"]}),
        ("tensor", {"dtype": ["fp64", "tf32", "fp8", "bf16", "fp16"]}),
    )
]
BARE = "import cupy; cupy.ones(2**20).sum().item()"
CACHES = ("XDG_CACHE_HOME", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")


@dataclass(frozen=True)
class Timed:
    run: fleet.Run
    launched: float
    ended: float

    @property
    def seconds(self) -> float:
        return self.ended - self.launched

    def steps(self) -> list[tuple[str, float, float]]:
        """Return each step's label, its start and its planned length."""
        started = (event for event in self.run.event_records if event.kind == "step")
        return [(event.message, event.time or 0.0, event.value or 0.0) for event in started]

    def gaps_s(self) -> list[tuple[str, float]]:
        """Return the time before each further step in which nothing was planned to run."""
        return [(label, at - began - long_s) for (_, began, long_s), (label, at, _) in pairwise(self.steps())]

    def timeline(self) -> Iterator[tuple[str, float]]:
        steps, surveyed = self.steps(), self.run.header.starts[0].time.timestamp()
        yield "Python, Ray, the monitor and its survey", surveyed - self.launched
        yield "the worker, CUDA and the first step's preparation", steps[0][1] - surveyed
        yield "the loads and rests", sum(long_s for _, _, long_s in steps)
        yield f"between {len(steps)} steps", sum(gap_s for _, gap_s in self.gaps_s())
        yield "the second survey, the verdict and the exit", self.ended - steps[-1][1] - steps[-1][2]


class Runner:
    def __init__(self, out: Path, scratch: Path, simulate: str | None) -> None:
        self._out, self._scratch = out, scratch
        self._flags = ["--simulate", simulate] if simulate else []

    def run(self, name: str, plan: str | list[dict[str, object]], cache: str = "kept") -> Timed:
        if not isinstance(plan, str):
            (file := self._scratch / f"{name}.yaml").write_text(yaml.safe_dump({"phases": plan}))
            plan = str(file)
        command = [*FLEET, "run", plan, "--out", str(self._out / name), *self._flags]
        launched = time.time()
        done = subprocess.run(command, env=self._environment(cache), capture_output=True, text=True)
        ended = time.time()
        if done.returncode:
            print(f"{name} exited {done.returncode}:\n{done.stdout}{done.stderr}", flush=True)
        return Timed(fleet.load_run(self._out / name), launched, ended)

    def bare_s(self) -> float:
        launched = time.time()
        subprocess.run([sys.executable, "-c", BARE], env=self._environment("kept"), check=True)
        return time.time() - launched

    def _environment(self, cache: str) -> dict[str, str]:
        # An installed package has its bytecode, so Python may keep what it compiles.
        kept = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        return kept | dict.fromkeys(CACHES, str(self._scratch / cache))


def report(row: str, what: str, timed: Timed) -> None:
    passed = fleet.analyse(timed.run).verdict == "pass"
    show(what, f"{timed.seconds:.1f} s", f"{TARGETS_S[row]:g} s", passed and timed.seconds <= TARGETS_S[row])
    for part, seconds in timed.timeline():
        print(f"    {seconds:6.2f} s  {part}")
    if gaps := timed.gaps_s():
        print(
            "    before each step: " + ", ".join(f"{label} {gap_s:.2f}" for label, gap_s in gaps), flush=True
        )


def compare_rates(short: fleet.Run, long: fleet.Run) -> None:
    def rates(run: fleet.Run) -> dict[str, float]:
        rows = (row for row in run.measurements if row.primary and row.schedule == "together")
        return {
            describe(
                row.workload, {key: word for key, word in row.params.items() if key not in COLD}
            ): row.value
            for row in rows
            if row.value
        }

    sustained = rates(long)
    for load, rate in rates(short).items():
        ratio = rate / sustained[load]
        print(f"    {load:<18}{rate:8.1f} in check, {sustained[load]:8.1f} in acceptance: {ratio - 1:+.1%}")


def main(
    rows: Annotated[list[str] | None, typer.Argument()] = None,
    out: Path | None = None,
    repeats: int = 3,
    simulate: str | None = None,
) -> None:
    chosen = rows or list(ROWS)
    if unknown := set(chosen) - set(ROWS):
        raise typer.BadParameter(f"there is no row {min(unknown)}. Choose from {', '.join(ROWS)}.")
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(out or Path(scratch), Path(scratch), simulate)
        runner.run("bytecode", ONE_STEP, cache="other")
        # This fills the cache for all later runs.
        timed = {"cold": runner.run("cold", "check")}
        if "cold" in chosen:
            report("cold", "check, with an empty kernel cache", timed["cold"])
        if {"one", "steps"} & set(chosen):
            ones = sorted((runner.run(f"one-{n}", ONE_STEP) for n in range(repeats)), key=lambda t: t.seconds)
            bare = "" if simulate else f" (bare CuPy: {min(runner.bare_s() for _ in range(3)):.1f} s)"
            report("one", f"one step of 1 s{bare}", ones[len(ones) // 2])
        if "steps" in chosen:
            gaps = [gap_s for _, gap_s in runner.run("steps", [*ONE_STEP, *FURTHER_STEPS]).gaps_s()]
            mean_s = statistics.mean(gaps)
            what = f"each of {len(gaps)} further steps (the worst: {max(gaps):.2f} s)"
            show(what, f"{mean_s:.2f} s", f"{TARGETS_S['steps']:g} s", mean_s <= TARGETS_S["steps"])
        for plan in ("check", "quick", "acceptance"):
            if plan in chosen:
                timed[plan] = runner.run(plan, plan)
                report(plan, plan, timed[plan])
        if "acceptance" in timed:
            compare_rates(timed.get("check", timed["cold"]).run, timed["acceptance"].run)


if __name__ == "__main__":
    typer.run(main)
