"""Every load's figure against its target, through `fleet.run` and Ray, with PyTorch in the same run.

python -m benchmarks.loads [fma tensor gemm memory pcie burn] [--seconds 3.5] [--out DIR]

Needs a Hopper GPU and PyTorch, and takes about three minutes. Rates under the power cap depend on
temperature and time, so PyTorch's turn follows ours directly, is as long, and has the same data.
"""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import fleet
from benchmarks.pytorch_peer import MARGIN_S, Turn, take_turns
from fleet.records.steps import describe
from fleet.workers.workloads.catalogue import WORKLOADS
from fleet.workers.workloads.spec import Choice

SECTIONS = ("fma", "memory", "pcie", "gemm", "tensor", "burn")
PIN_RATE_TARGETS = {"NVIDIA H100 80GB HBM3": 0.91, "NVIDIA H200": 0.90}
HELD_W = 400
PEER_SET_UP_S = 6

Figure = tuple[str, float | None, float | None]  # a label, the share reached, and its target


def phases(sections: Sequence[str], seconds: float) -> Iterator[dict[str, Any]]:
    def each(workload: str, duration_s: float, *words: str) -> Iterator[dict[str, Any]]:
        choice = next(p for p in WORKLOADS[workload].parameters if isinstance(p, Choice))
        for word in words or choice.words:
            yield {"workload": workload, choice.name: word, "duration": f"{duration_s}s"}
            if workload in ("gemm", "pcie"):
                yield {"workload": "idle", "duration": f"{duration_s + 2 * MARGIN_S}s"}

    if {"gemm", "pcie"} & set(sections):
        yield {"workload": "idle", "duration": f"{PEER_SET_UP_S}s"}
    if "fma" in sections:
        yield from each("fma", 1)
    if "memory" in sections:
        yield from (*each("stream", 1, "triad", "copy"), *each("memtest", 1))
    if "pcie" in sections:
        yield from each("pcie", seconds / 2.5)
    if "gemm" in sections:
        yield from each("gemm", seconds, "bf16", "fp16", "fp32", "fp64", "tf32", "fp8", "int8")
    if "tensor" in sections:
        yield from (
            *each("tensor", seconds, "bf16", "fp16"),
            *each("tensor", 1, "fp64", "tf32", "fp8", "int8"),
        )
    if "burn" in sections:
        yield {"workload": "burn", "duration": "60s"}
        yield {"workload": "burn", "power_w": HELD_W, "duration": "4s"}


def turns(planned: Sequence[Mapping[str, Any]]) -> list[Turn]:
    return [
        Turn(
            f"{ours['workload']} {ours.get('dtype') or ours['direction']}", step, float(ours["duration"][:-1])
        )
        for step, ours in enumerate(planned, start=1)
        if ours["workload"] in ("gemm", "pcie")
    ]


def figures(
    row: fleet.Measurement, ours: Mapping[str, float], peer: Mapping[str, float], model: str | None
) -> Iterator[Figure]:
    label, value = describe(row.workload, row.params), row.value or 0.0
    if row.workload in ("fma", "tensor"):
        yield "of the limit per clock", row.share_per_clock, 0.985 if row.workload == "fma" else 0.99
    library = label.replace("tensor", "gemm")
    if label in ("tensor bf16", "tensor fp16") and library in peer:
        best = max(peer[library], ours[library])
        yield f"of cuBLAS's {best:.1f}", value / best, 1.2
    if label in peer:
        yield f"of PyTorch's {peer[label]:.1f}", value / peer[label], 0.99 if row.workload == "gemm" else 0.98
    if row.workload == "stream":
        yield (
            "of the pin rate",
            row.share_of_peak,
            PIN_RATE_TARGETS.get(model or "") if "triad" in label else None,
        )
    if row.workload == "memtest":
        yield "of stream copy", value / ours["stream copy"], 0.85
    if row.workload == "burn" and row.power_w and row.power_limit_w:
        wanted_w = float(row.params.get("power_w", row.power_limit_w))
        yield f"of {wanted_w:.0f} W", row.power_w / wanted_w, None if row.params else 0.98


def show(run: fleet.Run, peer: Mapping[str, float]) -> bool:
    """Print the figures, and return whether every target was met."""
    (gpu,) = (gpu for node in run.header.inventory for gpu in node.gpus if gpu.selected)
    print(f"{gpu.model}, driver {run.header.inventory[0].driver}")
    rows = [row for row in run.measurements if row.primary and row.attempt == 1 and row.workload != "idle"]
    ours = {describe(row.workload, row.params): row.value or 0.0 for row in rows}
    verdicts = []
    for row in rows:
        line = f"{describe(row.workload, row.params):18}"
        if row.status != "ok":
            print(f"{line} {row.status}: {row.reason}")
            verdicts.append(False)
            continue
        line += f"{row.value:7.1f} {row.unit:7} best {row.best:6.1f}"
        line += f" {row.clock_mhz:5.0f} MHz {row.power_w:4.0f} W"
        for what, share, least in figures(row, ours, peer, gpu.model):
            line += f" | {share or 0:.4f} {what}"
            if least is not None:
                verdicts.append((share or 0) >= least)
                line += f" (target {least}: {'met' if verdicts[-1] else 'MISSED'})"
        if row.workload == "burn" and not row.params:
            gap_ms = 1e3 * (row.longest_gap_s or 0)
            verdicts.append(gap_ms <= 10)
            line += f" | longest gap {gap_ms:.2f} ms (target 10: {'met' if verdicts[-1] else 'MISSED'})"
        print(line)
    return all(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--seconds", type=float, default=3.5, help="of each power-capped load and its peer")
    parser.add_argument("--out", type=Path, help="keep the run in this folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    # One GPU, and the same one for both.
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    planned = list(phases(arguments.sections or SECTIONS, arguments.seconds))
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool(1) as pool:
        folder = arguments.out or Path(scratch, "run")
        peer = pool.apply_async(take_turns, (folder, turns(planned))) if turns(planned) else None
        run = fleet.run({"name": "loads", "phases": planned}, out=folder)
        rates: dict[str, float] = {}
        try:
            rates = peer.get(timeout=10) if peer else {}
        finally:
            met = show(run, rates)
    raise SystemExit(0 if met else 1)


if __name__ == "__main__":
    main()
