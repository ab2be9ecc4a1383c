"""What a run itself costs: telemetry at 100 Hz beside the same loads at 1 Hz, and the demo.

python -m benchmarks.running gpu     on a GPU machine
python -m benchmarks.running demo    with no GPU
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import typer

import fleet

FLEET = (sys.executable, "-m", "fleet")
# Loads below the power limit: at the limit, the GPU's warming moves the rate by more than the target.
LOADS = [{"workload": workload, "duration": "3s"} for workload in ("fma", "stream")]

app = typer.Typer(add_completion=False)


def show(what: str, figure: str, target: str, met: bool) -> None:
    print(f"{what:<46}{figure:>12}   target {target:<8} {'met' if met else 'MISSED'}", flush=True)


@app.command()
def gpu() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        slow, fast = (
            fleet.run({"sample_hz": hz, "repeat": 2, "phases": LOADS}, out=Path(scratch) / str(hz))
            for hz in (1, 100)
        )
        rates = [
            run.results[run.results["primary"]].groupby("workload")["value"].mean() for run in (slow, fast)
        ]
        for workload, cost in (1 - rates[1] / rates[0]).items():
            show(f"cost of 100 Hz to {workload}, against 1 Hz", f"{cost:.3%}", "0.5%", cost < 0.005)
        for index, times in fast.telemetry().groupby("gpu")["time"]:
            arrived = (len(times) - 1) / (100 * (times.max() - times.min()).total_seconds())
            show(f"samples of GPU {index} that arrived at 100 Hz", f"{arrived:.2%}", "98%", arrived >= 0.98)


@app.command()
def demo() -> None:
    help_s, peer_s = (
        statistics.median(_seconds(command) for _ in range(9))
        for command in ([*FLEET, "--help"], [sys.executable, "-c", "import typer, rich.markdown"])
    )
    show(f"fleet --help (typer and rich alone: {peer_s:.2f} s)", f"{help_s:.2f} s", "0.5 s", help_s <= 0.5)
    with tempfile.TemporaryDirectory() as scratch:
        launched, most_gb = time.monotonic(), 0.0
        process = psutil.Popen([*FLEET, "demo", "--out", scratch], stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):  # a process ended meanwhile
                family = [process, *process.children(recursive=True)]
                most_gb = max(most_gb, sum(member.memory_full_info().pss for member in family) / 1e9)
            time.sleep(1)
        demo_s = time.monotonic() - launched
    show("fleet demo (SIMULATED)", f"{demo_s:.0f} s", "90 s", demo_s <= 90 and process.returncode == 0)
    show("its memory, all processes (PSS)", f"{most_gb:.2f} GB", "3 GB", most_gb <= 3)


def _seconds(command: list[str]) -> float:
    start = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


if __name__ == "__main__":
    app()
