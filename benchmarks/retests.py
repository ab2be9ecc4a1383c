"""How much longer `acceptance` takes with ten faults than without. Fleet and time are SIMULATED.

python -m benchmarks.retests [MIX ...] [--nodes N] [--random N] [--keep DIR]

The simulator reports a hang or a stall at once, so the time-outs that real ones cost are not in these times.
"""

import argparse
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

import fleet
from fleet.analysis.verdicts import Report
from fleet.store.reader import Run

TARGET, FAULTS, GPUS, SEED = 1.2, 10, 8, 1000

MIXES = {
    "defaults": "slow cooling power-cap memory stuck-clock pcie nvlink network rail neighbour",
    "speed": "slow=0.11 slow=0.3 memory=0.12 memory=0.4 stuck-clock=0.8 power-cap=0.6 power-cap=0.82 "
    "cooling=1.3 cooling=2 brake",
    "links": "network=0.2 network network=0.8 rail=0.2 rail rail=1 nvlink nvlink=0.5 pcie pcie=0.8",
    "neighbours": "neighbour=0.05 neighbour=0.1 neighbour neighbour=0.6 busy slow memory cooling=1.5 "
    "network pcie",
    "broken": "crash hang lost missing ecc xid wrong-results needs-reset cooling=5 slow",
}

# The kinds of a random mix, with the range of their sizes.
SIZES: dict[str, tuple[float, float] | None] = {
    "slow": (0.1, 0.3),
    "memory": (0.1, 0.3),
    "stuck-clock": (0.5, 0.88),
    "power-cap": (0.55, 0.85),
    "cooling": (0.5, 2.0),
    "pcie": (0.4, 0.8),
    "nvlink": (0.15, 0.5),
    "network": (0.15, 0.6),
    "rail": (0.15, 0.6),
    "neighbour": (0.05, 0.5),
    **dict.fromkeys(["brake", "wrong-results", "ecc", "crash"]),
}


def random_mix(seed: int) -> str:
    chance = random.Random(seed)
    kinds = chance.choices(list(SIZES), k=FAULTS)
    return " ".join(
        f"{kind}={chance.uniform(*size):.2f}" if (size := SIZES[kind]) else kind for kind in kinds
    )


def planted(mix: str, nodes: int) -> list[str]:
    """Put each fault on a GPU of its own. Some may share a node."""
    places = random.Random(mix).sample(range(nodes * GPUS), FAULTS)
    return [f"sim-{at // GPUS}:{at % GPUS}:{kind}" for at, kind in zip(places, mix.split(), strict=True)]


def simulate(out: Path, nodes: int, faults: Sequence[str]) -> Run:
    if not out.exists():
        fleet.run("acceptance", out=out, simulate=f"dgx-h100:{nodes}", seed=SEED, faults=faults, ray=False)
    return fleet.load_run(out)


def lengths_s(run: Run) -> tuple[float, float]:
    """Return the time from the first step to the end, and the part of it that went to later attempts."""
    starts = [event for event in run.event_records if event.kind == "step"]
    times = [event.time or 0 for event in starts] + [max(event.time or 0 for event in run.event_records)]
    again = (times[at + 1] - times[at] for at, start in enumerate(starts) if start.attempt != 1)
    return times[-1] - times[0], sum(again)


def not_passing(report: Report) -> set[str]:
    return {node.info.name for node in report.nodes if node.verdict != "pass"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mixes", nargs="*", help=f"any of {', '.join(MIXES)}; all by default")
    parser.add_argument("--nodes", type=int, default=32)
    parser.add_argument("--random", type=int, default=2, help="how many random mixes follow")
    parser.add_argument("--keep", type=Path, help="keep the runs here, and use those that are there")
    arguments = parser.parse_args()
    mixes = {name: MIXES[name] for name in arguments.mixes or MIXES}
    mixes |= {f"random-{n}": random_mix(SEED + n) for n in range(arguments.random)}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.keep or scratch, str(arguments.nodes))
        healthy = simulate(folder / "healthy", arguments.nodes, ())
        (usual_s, _), flagged = lengths_s(healthy), not_passing(fleet.analyse(healthy))
        print(f"SIMULATED, {arguments.nodes} x dgx-h100: {usual_s:.0f} s without a fault")
        print(f"mix | times as long (target {TARGET}) | retests | more rounds | nodes found | others flagged")
        for name, mix in mixes.items():
            faults = planted(mix, arguments.nodes)
            run, faulty = simulate(folder / name, arguments.nodes, faults), {f.split(":")[0] for f in faults}
            (own_s, again_s), found = lengths_s(run), not_passing(fleet.analyse(run))
            print(
                name,
                f"{own_s / usual_s:.3f}",
                f"{again_s:.0f} s",
                f"{own_s - again_s - usual_s:.0f} s",
                f"{len(found & faulty)} of {len(faulty)}",
                len(found - faulty - flagged),
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    main()
