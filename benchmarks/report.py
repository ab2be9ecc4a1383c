"""What `fleet report --html` costs on a simulated SuperPOD: 15 minutes at 10 Hz, with every kind of load.

python -m benchmarks.report [--keep DIR] [--nodes 35 70 140] [--copies 10]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, pairwise, product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import fleet

TARGET_TIMES, TARGET_GB, TARGET_PAGE_MB = 3, 2, 15

# The mix that costs a report most: matrices, curves, many loads, and a schedule for the thermal fit.
# With the retests that the faults cause, it takes 15 minutes.
PHASES: list[dict[str, Any]] = [
    {"workload": "idle", "duration": "10s"},
    {"workload": "pcie", "direction": ["h2d", "d2h", "both"], "duration": "5s"},
    {"workload": "p2p", "direction": ["one-way", "both"], "duration": "2s"},
    {"workload": "allreduce", "scope": ["node", "pairs", "all"], "duration": "5s"},
    {"workload": "stream", "op": ["copy", "scale", "add", "triad"], "duration": "10s"},
    {"workload": "memtest", "pattern": ["address", "inversion", "random"], "duration": "20s"},
    {"workload": "fma", "dtype": ["fp64", "fp32", "fp16", "bf16"], "duration": "15s"},
    {"workload": "gemm", "dtype": ["fp64", "fp32", "tf32", "fp16", "bf16", "int8"], "duration": "12s"},
    {"workload": "tensor", "dtype": ["fp64", "tf32", "bf16", "int8"], "duration": "12s"},
    {"workload": "tensor", "dtype": "fp16", "schedule": "coded", "duration": "16s"},
    {"workload": "burn", "duration": "220s"},
]
FAULTS = ["sim-1:3:slow=0.15", "sim-2:5:cooling=0.6", "sim-4:1:power-cap=0.7", "sim-6:2:nvlink"]

# For comparison, the least work that a script would do: read the three sensors and average them by GPU.
PEER = """import sys, pandas
sensors = ["power_w", "temp_c", "sm_clock_mhz"]
samples = pandas.read_parquet(sys.argv[1] + "/telemetry", columns=["node", "gpu", "time", *sensors])
samples.groupby(["node", "gpu"])[sensors].mean()"""


@dataclass(frozen=True, slots=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s ({self.cpu_s:.1f} s of CPU), {self.peak_gb:.2f} GB"


def cost_of(*arguments: str | Path) -> Cost:
    """The CPU time and the memory include those of any helper processes."""
    start, together = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    for tick in count():
        ended, status, usage = os.wait4(process.pid, os.WNOHANG)
        if ended:
            break
        with suppress(psutil.Error):
            if tick % 50 == 0 and (helpers := process.children()):
                together = max(together, sum(one.memory_full_info().pss for one in (process, *helpers)))
        time.sleep(0.02)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"{arguments} ended with {os.waitstatus_to_exitcode(status)}")
    peak = max(together, usage.ru_maxrss * 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9)


def simulate(run: Path, nodes: int) -> None:
    plan = {"name": "everything", "sample_hz": 10, "phases": PHASES}
    fleet.run(plan, out=run, simulate=f"dgx-a100:{nodes}", seed=1120, faults=FAULTS, ray=False)


def multiply(run: Path, source: Path, copies: int) -> None:
    """Make one run of several copies of another, under new names. Simulating so many nodes takes too long."""

    def renamed(text: str, copy: int) -> str:
        return text.replace("sim-", f"pod{copy}-").replace("GPU-", f"GPU-{copy}")

    for copy in range(copies):
        for node in source.glob("telemetry/*"):
            shutil.copytree(node, run / "telemetry" / renamed(node.name, copy), copy_function=os.link)
    for name in ("results", "throughput", "events"):
        rows = pq.read_table(source / f"{name}.parquet")
        with pq.ParquetWriter(run / f"{name}.parquet", rows.schema) as file:
            for copy in range(copies):
                columns = {field: rows[field] for field in rows.column_names}
                for field in columns.keys() & {"node", "uuid", "peer", "group"}:
                    texts = rows[field].unique().drop_null()
                    new = [f"{copy}-{t}" if field == "group" else renamed(t, copy) for t in texts.to_pylist()]
                    columns[field] = pa.array(new, pa.string()).take(pc.index_in(rows[field], texts))
                file.write_table(pa.table(columns, rows.schema))
    header = json.loads((source / "run.json").read_text())
    for start, key in product(header["starts"], ("inventory", "afterwards")):
        text = json.dumps(start[key])
        start[key] = [node for copy in range(copies) for node in json.loads(renamed(text, copy))]
    (run / "run.json").write_text(json.dumps(header, indent=1))


def measure(run: Path, make: Callable[..., None], *arguments: object) -> Cost:
    if not run.exists():  # in a process of its own, since a child's peak memory starts at its parent's
        maker = get_context("spawn").Process(target=make, args=(run, *arguments))
        maker.start()
        maker.join()
    gpus, page = len(list(run.glob("telemetry/*/*"))), run.with_suffix(".html")
    samples = sum(pq.read_metadata(part).num_rows for part in run.glob("telemetry/*/*/*.parquet"))
    page.unlink(missing_ok=True)
    ours = cost_of("-c", "from fleet.cli import main; main()", "report", run, "--html", page)
    print(f"{gpus:,} GPUs, {samples / gpus / 600:.1f} minutes, {samples:,} samples (SIMULATED)")
    print(f"  fleet report --html  {ours}, page {page.stat().st_size / 1e6:.1f} MB", flush=True)
    if make is simulate:  # on ten copies, pandas would need 13 GB
        peer = cost_of("-c", PEER, run)
        print(f"  pandas, means only   {peer}")
        print(
            f"  {ours.wall_s / peer.wall_s:.1f} times its time, {ours.cpu_s / peer.cpu_s:.1f} times its CPU"
        )
    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--keep", type=Path, help="keep the runs in this folder, and use those that are there"
    )
    parser.add_argument("--nodes", type=int, nargs="+", default=[35, 70, 140], help="7 or more")
    parser.add_argument("--copies", type=int, help="also measure this many copies of the largest run as one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, most = options.keep or Path(scratch), max(options.nodes)
        costs = {n: measure(folder / f"nodes-{n}", simulate, n) for n in sorted(options.nodes)}
        if copies := options.copies:
            run = folder / f"nodes-{most}-times-{copies}"
            costs[most * copies] = measure(run, multiply, folder / f"nodes-{most}", copies)
    print(
        f"target for 1,120 GPUs: {TARGET_TIMES} times pandas's time, {TARGET_GB} GB,"
        f" a page under {TARGET_PAGE_MB} MB; no more than linear growth"
    )
    for (few, less), (many, more) in pairwise(costs.items()):
        print(
            f"{many / few:.1f} times the GPUs take {more.cpu_s / less.cpu_s:.1f} times the CPU"
            f" and {more.peak_gb / less.peak_gb:.1f} times the memory"
        )


if __name__ == "__main__":
    main()
