"""Time `fleet import` and its verdict on a long made-up log, and compare with pandas and Arrow reading it.

python -m benchmarks.import_logs [--rows 10000000] [--form query|wide|fleet|dmon|spreadsheet|results]

It imports a quarter of the rows and then all. With --tenfold, it imports a tenth of the rows, and then all of
them from ten times as many servers, so that each server's log is equally long both times.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

GPUS, SWEEPS_AT_ONCE = 8, 1000
TARGET_TIMES = 8  # of `pandas.read_csv`, for the form `fleet`


@dataclass(frozen=True)
class Form:
    header: str
    stamp: str
    row: str
    separator: str = ","
    options: str = ""
    nodes: int = 1


FORMS = {
    "query": Form(
        "timestamp, index, power.draw [W], temperature.gpu, clocks.current.sm [MHz], utilization.gpu [%]",
        "%Y/%m/%d %H:%M:%S",
        "{stamp}.{ms:03}, {gpu}, {power:.2f} W, {temp:.0f}, 1980 MHz, {busy} %",
    ),
    "wide": Form(
        "timestamp, index, uuid, name, power.draw [W], temperature.gpu, clocks.current.sm [MHz],"
        " utilization.gpu [%], clocks_event_reasons.active",
        "%Y/%m/%d %H:%M:%S",
        "{stamp}.{ms:03}, {gpu}, GPU-0000000{gpu}-aaaa-bbbb-cccc-0123456789ab, NVIDIA H100 80GB HBM3,"
        " {power:.2f} W, {temp:.0f}, 1980 MHz, {busy} %, 0x0000000000000004",
    ),
    "fleet": Form(
        "host, timestamp, index, power.draw [W], temperature.gpu",
        "%Y/%m/%d %H:%M:%S",
        "dgx-{node}, {stamp}.{ms:03}, {gpu}, {power:.2f} W, {temp:.0f}",
        nodes=140,
    ),
    "dmon": Form(
        "#Date Time gpu pwr gtemp mtemp sm pclk",
        "%Y%m%d %H:%M:%S",
        "{stamp} {gpu:6} {power:6.0f} {temp:6.0f}      - {busy:6}   1980",
        separator=" ",
    ),
    "spreadsheet": Form(
        "Timestamp;Index;Power.Draw [W];Temperature.GPU;Clocks.SM [MHz];Utilization.GPU [%]",
        "%d.%m.%Y %H:%M:%S",
        "{stamp},{ms:03};{gpu};{power:.0f},{ms:02};{temp:.0f};1980;{busy}",
        separator=";",
    ),
    "results": Form(
        "time,host,gpu,tflops,power,temp",
        "%Y-%m-%d %H:%M:%S",
        "{stamp},dgx-{node},{gpu},{rate:.6f},{power:.2f},{temp:.0f}",
        options="--map node=host --map gpu=gpu --map value=tflops --map power=power --map temp=temp",
        nodes=140,
    ),
}


def lines(form: Form, rows: int) -> Iterator[str]:
    """Yield a log at 1 Hz. A single server needs the most memory, since its rows are analysed together."""
    random = np.random.default_rng(0)
    yield f"{form.header}\n"
    for sweep in range(rows // GPUS):
        if sweep % SWEEPS_AT_ONCE == 0:
            busy = random.integers(0, 2, GPUS)
            power = 120 + 550 * busy + random.normal(0, 8, (SWEEPS_AT_ONCE, GPUS))
            noise = random.normal(0, 0.5, power.shape)
            readings = np.stack([power, 28 + 0.06 * power + noise, 650 + noise], axis=2).tolist()
        stamp = f"{datetime(2026, 1, 13) + timedelta(seconds=sweep // form.nodes):{form.stamp}}"
        for gpu, (watts, temp, rate) in enumerate(readings[sweep % SWEEPS_AT_ONCE]):
            cells = {"power": watts, "temp": temp, "rate": rate, "busy": 100 * (watts > 400)}
            yield form.row.format(stamp=stamp, ms=3 * gpu, gpu=gpu, node=sweep % form.nodes, **cells) + "\n"


def measure(label: str, rows: int, arguments: list[str]) -> tuple[np.ndarray, bytes]:
    """Run Python in its own process, and print and return its wall time, CPU time and peak memory."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{label} failed.")
    wall_s, cpu_s = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{label:22}{rows:12,}{wall_s:9.1f}{cpu_s:8.1f}{usage.ru_maxrss * 1024 / 1e6:9.0f}", flush=True)
    return np.array([wall_s, cpu_s, usage.ru_maxrss]), output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--form", choices=FORMS, default="query")
    parser.add_argument("--tenfold", action="store_true")
    arguments = parser.parse_args()
    form, factor = FORMS[arguments.form], 10 if arguments.tenfold else 4
    if arguments.tenfold and form.nodes == 1:
        parser.error("--tenfold needs a form that names its servers: fleet or results")
    larger = replace(form, nodes=form.nodes * factor) if arguments.tenfold else form
    print(f"{arguments.form:22}{'rows':>12}{'wall s':>9}{'CPU s':>8}{'peak MB':>9}")
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.txt")
        for own, share in ((form, factor), (larger, 1)):
            rows = arguments.rows // share // GPUS * GPUS
            with log.open("w") as file:
                file.writelines(lines(own, rows))
            command = ["import", str(log), "--out", f"{folder}/{rows}", "--json", *form.options.split()]
            cost, output = measure("fleet import", rows, ["-m", "fleet", *command])
            costs.append(cost)
            if json.loads(output)["files"][0]["rows"] != rows:
                raise SystemExit("fleet import did not read every row.")
        # These libraries leave units and times as text, store nothing and judge nothing.
        separator = r"\s+" if form.separator == " " else form.separator
        peer, _ = measure(
            "pandas.read_csv", rows, ["-c", f"import pandas; pandas.read_csv('{log}', sep={separator!r})"]
        )
        if form.separator != " ":
            read = f"read_csv('{log}', parse_options=ParseOptions(delimiter={separator!r}))"
            measure("pyarrow.csv.read_csv", rows, ["-c", f"from pyarrow.csv import *; {read}"])
    wall, cpu, _ = costs[1] / peer
    print(f"{wall:.1f} times the time of pandas, {cpu:.1f} times its CPU; target for `fleet`: {TARGET_TIMES}")
    _, cpu, memory = costs[1] / costs[0]
    print(f"{factor} times the rows took {cpu:.1f} times the CPU and {memory:.1f} times the memory.")


if __name__ == "__main__":
    main()
