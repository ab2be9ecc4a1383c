"""What `instructions` and `replay` cover and catch, on a real GPU.

python -m benchmarks.integrity coverage    the kinds of instruction executed, by `ncu`
python -m benchmarks.integrity planted     faults planted in the kernel
python -m benchmarks.integrity flips       bits flipped in `replay`; needs PyTorch
python -m benchmarks.integrity alarms      a healthy GPU under the loads of `integrity`
"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.running import show
from fleet.records.steps import Task, Window, describe
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.job import Device
from fleet.workers.cuda.load import CudaLoad
from fleet.workers.harness import measure, results_of
from fleet.workers.integrity.job import Instructions
from fleet.workers.integrity.layout import CLASS_NAMES, CLASSES
from fleet.workers.integrity.votes import Tally
from fleet.workers.workloads import instructions, models

TRAINING = Path(__file__).with_name("h100-training-opcodes.json")
PLANTED = Source(str(Path(__file__).with_name("planted.cu").resolve()))
LIMIT_S = 30
_FURTHER_ROUNDS = 12  # after a fault is caught and before its bit is read: a tenth of a second
OPCODES = "sass__inst_executed_per_opcode_with_modifier_all"

app = typer.Typer(add_completion=False)


def open_device() -> Device:
    from fleet.workers.cuda.device import Device
    from fleet.workers.nvml.sensors import NvmlSensors

    with closing(NvmlSensors("node", dict(os.environ))) as sensors:
        gpu = next(gpu for gpu in sensors.inventory().gpus if gpu.selected)
    print(gpu.model, flush=True)
    return Device(gpu, lambda: None)


@app.command(hidden=True)
def one_round() -> None:
    Instructions(open_device(), 0, None)


@app.command(hidden=True)
def second_model() -> None:
    """One step of training a ResNet of two blocks: convolutions, batch norms, pooling and SGD."""
    import torch

    from fleet.workers.models import steps
    from fleet.workers.models.cases import ModelCase, ResNet

    step = steps.build(ModelCase(ResNet(blocks=(1, 1)), "training", 16, "bf16"), "cuda")
    step.run()
    with torch.cuda.profiler.profile():
        step.run()
        torch.cuda.synchronize()


def kinds(counts: dict[str, int]) -> Counter[str]:
    found: Counter[str] = Counter()
    for opcode, count in counts.items():
        found[opcode.split(".")[0]] += count
    return +found


def executed(command: str, *options: str) -> Counter[str]:
    ncu = [
        "ncu",
        "--csv",
        "--clock-control",
        "none",
        "--metrics",
        OPCODES,
        "--print-metric-instances",
        "details",
    ]
    whole = [*ncu, *options, sys.executable, "-m", "benchmarks.integrity", command]
    text = subprocess.run(whole, capture_output=True, text=True, check=False).stdout
    counts: Counter[str] = Counter()
    for opcode, count in re.findall(r"\b([A-Z][\w.]*):\s+(\d[\d,]*)", text):
        counts[opcode] += int(count.replace(",", ""))
    if not counts["EXIT"]:
        raise SystemExit(f"ncu counted no instructions:\n{text[-2000:]}")
    return kinds(counts)


@app.command()
def coverage(second: bool = True) -> None:
    """Count only the kernel whose results are checked, and neither the heater nor the drawing of operands."""
    ours = executed("one-round", "--kernel-name", "exercise", "--launch-count", "4")
    for name in ("transformer", "ResNet")[: 1 + second]:
        recorded = kinds(json.loads(TRAINING.read_text()))
        theirs = executed("second-model", "--profile-from-start", "off") if name == "ResNet" else recorded
        lacking = {kind: count / theirs.total() for kind, count in theirs.most_common() if kind not in ours}
        held, by_count = len(theirs) - len(lacking), 1 - sum(lacking.values())
        show(f"{name}: kinds executed", f"{held} of {len(theirs)}", "90%", held >= 0.9 * len(theirs))
        show(f"{name}: by count", f"{by_count:.3%}", "99.5%", by_count >= 0.995)
        print("  not executed:", ", ".join(f"{kind} {share:.3%}" for kind, share in lacking.items()))


def _fault(rng: random.Random, sms: list[int], kind: int, narrow: bool) -> dict[str, int]:
    name = list(CLASSES)[kind]
    # The uniform unit sees only eight operands in a round, where the others see 32,768 or more.
    count = 2 ** rng.randint(*((20, 22) if name == "UNIFORM" else (13, 22)))
    # A NaN gives a NaN, whose other bits mean nothing and are not compared.
    low = nan = 0x7C00_0000 if "TENSOR" in name or name == "FP16" else 0x7F80_0000
    while low & nan == nan:
        low = rng.randrange(2**32 - count)
    return {
        "sm": rng.choice(sms),
        "kind": kind,
        "bit": rng.randrange(64 if name == "FP64" else 32),
        "one_in": 0 if narrow else 10**6,
        "instruction": rng.randrange(3),  # every class has as many
        "low": low,
        "count": count,
    }


@app.command()
def planted(each: int = 3, seed: int = 0) -> None:
    """Plant `each` rare faults and as many for a narrow range in every class, with the heater on."""
    device, rng = open_device(), random.Random(seed)
    job = Instructions(device, None, instructions.heater(device), PLANTED)
    plant, sms = device.kernel(PLANTED, "plant"), sorted(job.tally.reached)
    times_s: dict[bool, list[float]] = {False: [], True: []}
    named_bits = 0
    cases = [(kind, narrow) for kind in range(len(CLASSES)) for narrow in (False, True)] * each
    for kind, narrow in cases:
        fault = _fault(rng, sms, kind, narrow)
        plant(1, 1, device.upload(np.array(list(fault.values()), np.uint32)))
        job.tally, start = Tally(), time.monotonic()
        while not job.tally.outvoted and time.monotonic() - start < LIMIT_S:
            job.enqueue(2)
            device.wait()
            job.poll(0)
        found, took_s = job.tally.outvoted, time.monotonic() - start
        if [(one.sm, one.kind) for one in found] == [
            (fault["sm"], CLASS_NAMES[kind])
        ] and not job.tally.doubt:
            times_s[narrow].append(took_s)
            job.enqueue(_FURTHER_ROUNDS)
            device.wait()
            job.poll(0)
            named_bits += {bit % 32 for bit in found[0].bits} == {fault["bit"] % 32}
        else:
            print(f"missed {CLASS_NAMES[kind]} {fault}: {found} {job.tally.doubt}", flush=True)
    caught = sum(map(len, times_s.values()))
    show("caught, with the SM and the class", f"{caught} of {len(cases)}", "99%", caught >= 0.99 * len(cases))
    print(f"  the bit, and no other, was named in {named_bits}")
    for narrow, own in times_s.items():
        how = "for a narrow range" if narrow else "once in a million"
        print(f"  {how}: median {statistics.median(own):.2f} s, longest {max(own):.1f} s")


@app.command()
def flips(seed: int = 0) -> None:
    """Flip a random bit of each tensor in turn, inside one step of one repeat."""
    models.load_torch()
    import torch

    from benchmarks.flipped_training import FlippedTraining
    from fleet.workers.models.replay_job import Replay

    device, rng = open_device(), random.Random(seed)
    job: Any = Replay(device, models.REPLAY_CASE, FlippedTraining)
    clean = job.finish()
    show("mismatches without a flip", str(clean.mismatches), "none", not clean.mismatches)
    caught = named = 0
    with torch.cuda.stream(torch.cuda.ExternalStream(device.stream.ptr)):
        usual = job.training.repeat(job._stream.replay)
        for place, name in enumerate(job.training.names):
            job.training.flip_once(name, rng)
            differs = (job.training.repeat(job._stream.replay) != usual).nonzero().flatten().tolist()
            caught += bool(differs)
            named += differs[:1] == [place]
        job.training.flip_once(job.training.names[-1], rng)
    tensors = len(job.training.names)
    show("flipped bits caught", f"{caught} of {tensors}", "all", caught == tensors)
    print(f"  the flipped tensor was named in {named}")
    job.enqueue(1)
    print(f"  as reported: {job.finish().mismatch_detail}")


@app.command()
def alarms(seconds: float = 300) -> None:
    """Run the loads of `integrity`, for this long in all."""
    device, wrong = open_device(), 0
    for workload, params, share in (
        (instructions.INSTRUCTIONS, {"heat": "none"}, 0.4),
        (instructions.INSTRUCTIONS, {"heat": "burn"}, 0.45),
        (models.REPLAY, {}, 0.15),
    ):
        assert workload.build
        place = {"step": "0", "attempt": 1, "node": "node", "index": 0, "uuid": "", "schedule": "together"}
        task = Task(**place, workload=workload.name, params=params, windows=(Window(0, share * seconds),))
        load = CudaLoad(device, workload.build(device, task))
        row, *_ = results_of(measure(workload, task, load, time.monotonic(), lambda: True))
        load.close()
        wrong += row.mismatches != 0
        print(
            f"{describe(row.workload, params)}: {row.mismatches} mismatches at {row.value:,.0f} {row.unit}; "
            f"checksum {row.checksum} of {row.kernel}; {row.reason or 'undisturbed'}",
            flush=True,
        )
    show(f"false alarms in {seconds:g} s", str(wrong), "none", not wrong)


if __name__ == "__main__":
    app()
