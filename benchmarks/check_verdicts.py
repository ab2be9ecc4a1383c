"""What the plan `check` finds, and its false alarms, beside `quick` on the same fleets. All SIMULATED.

python -m benchmarks.check_verdicts [--chassis NAME] [--seeds N]

A fault's cost is its GPU's worst loss under `quick`, and not under `check`, which heat has no time to slow.
"""

import random
import tempfile
from collections import Counter
from collections.abc import Sequence

import typer

import fleet
from benchmarks.verdicts import FIRST_SEED, SPEED_FAULTS, Site, flagged, has_cause, share

COSTLY = 0.15
PLANS = ("check", "quick")


def healthy(site: Site, seeds: range) -> None:
    reports = [site.simulate(seed, plan="check").report for seed in seeds]
    verdicts = Counter(gpu.verdict for report in reports for gpu in report.gpus)
    nodes = sum(any(f.severity != "info" for f in n.findings) for report in reports for n in report.nodes)
    fail, warn = (share(verdicts[word], verdicts.total()) for word in ("fail", "warn"))
    print(f"Healthy, {site}, {len(seeds)} seeds: fail {fail}; warn {warn}; nodes with a finding: {nodes}")


def faults(site: Site, seeds: range) -> None:
    """Each node has one fault. Its GPU is also checked by itself, as after a job that held no other."""
    tally = Counter[tuple[str, str]]()
    for seed in seeds:
        chance = random.Random(seed)
        planted = {place: chance.choice(list(SPEED_FAULTS)) for place in site.places(site.nodes, chance)}
        words = [
            f"{n}:{i}:{kind}={chance.uniform(*SPEED_FAULTS[kind][1:]):.3f}"
            for (n, i), kind in planted.items()
        ]
        twin = site.simulate(seed, plan="quick")
        fleets = {plan: site.simulate(seed, words, plan) for plan in PLANS}
        for place, kind in planted.items():
            rates = fleets["quick"].rates.items()
            if 1 - min(own[place] / twin.rates[step][place] for step, own in rates if place in own) < COSTLY:
                continue
            verdicts = {plan: one.gpus[place] for plan, one in fleets.items()}
            if site.nodes == 1:
                verdicts["check of that GPU alone"] = _alone(site, seed, words, place[1] or 0)
            for who, gpu in verdicts.items():
                tally[who, "planted"] += 1
                tally[who, "found" if flagged(gpu) else f"missed {kind}"] += 1
                tally[who, "failed"] += gpu.verdict == "fail"
                tally[who, "right cause"] += has_cause(gpu, SPEED_FAULTS[kind][0])
        for plan, one in fleets.items():
            others = [gpu for place, gpu in one.gpus.items() if place not in planted]
            tally[plan, "healthy"] += len(others)
            tally.update((plan, f"healthy that {gpu.verdict}") for gpu in others if flagged(gpu))
    print(f"Faults that cost {COSTLY:.0%} or more, {site}, {len(seeds)} seeds")
    for who in dict.fromkeys(who for who, _ in tally):
        print(f"  {who}: " + ", ".join(f"{what} {n:,}" for (own, what), n in tally.items() if own == who))


def _alone(site: Site, seed: int, words: Sequence[str], index: int) -> fleet.GpuVerdict:
    with tempfile.TemporaryDirectory() as out:
        run = fleet.run(
            "check", out=out, simulate=site.chassis, seed=seed, faults=words, gpus=[index], ray=False
        )
        return fleet.analyse(run).gpus[index]


def main(chassis: str = "dgx-h100", seeds: int = 60, first_seed: int = FIRST_SEED) -> None:
    def some(share_of_seeds: float) -> range:
        return range(first_seed, first_seed + max(1, round(share_of_seeds * seeds)))

    print("SIMULATED")
    healthy(Site(chassis, 1, None), some(1))
    healthy(Site(chassis, 32, None), some(0.2))
    faults(Site(chassis, 1, None), some(2 / 3))
    faults(Site(chassis, 16, None), some(0.1))


if __name__ == "__main__":
    typer.run(main)
