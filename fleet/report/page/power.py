"""A mean power that can be compared between the GPUs of a node."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from fleet.analysis.findings import Place
from fleet.analysis.verdicts import Report
from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.store.reader import Run

SAME_LOADS = "The power is the mean under the same loads for each GPU, without retests."
WHOLE_RUN = "The power is the mean over the run."

Attempt = tuple[str | None, str, float | None]  # its UUID, step and start


def comparable_power(report: Report, runs: Sequence[Run]) -> tuple[dict[Place, float | None], str]:
    """Return the power of each GPU that has one, and a sentence that says how it was taken.

    A suspect is loaded again while its peers rest, so a mean over the whole run would set it apart. This one
    is over the loads that most of the node's GPUs ran, and a GPU that missed one of them has none.
    """
    if not any(row.power_w is not None for row in report.results):
        return {gpu.info.place: gpu.mean_power_w for gpu in report.gpus}, WHOLE_RUN
    loads = [load for load in report.loads if load.judged]
    first_w = _first_attempts([row for load in loads for row in load.rows if row.attempt > 1], runs)
    by_gpu: dict[Place, dict[str, float]] = defaultdict(dict)
    for load in loads:
        for row in load.rows:
            if row.power_w is not None and row.peer is None:
                again = first_w.get((row.uuid, row.step, row.start)) if row.attempt > 1 else None
                by_gpu[row.node, row.index][load.label] = again or row.power_w
    means: dict[Place, float | None] = {}
    for places in grouped(by_gpu, lambda place: place[0]).values():
        ran = Counter(label for place in places for label in by_gpu[place])
        common = {label for label, gpus in ran.items() if 2 * gpus > len(places)}
        for place in places:
            if common and common <= by_gpu[place].keys():
                means[place] = fmean([by_gpu[place][label] for label in common])
    return means, SAME_LOADS if means else ""


def _first_attempts(retests: Sequence[Measurement], runs: Sequence[Run]) -> dict[Attempt, float | None]:
    """Return the power in the first attempt that gave one, for each attempt of these GPUs."""
    uuids = {row.uuid for row in retests}
    found: dict[Attempt, float | None] = {}
    for run in runs if retests else ():
        own = (row for row in run.measurements if row.uuid in uuids and row.primary and row.power_w)
        for attempts in grouped(own, lambda row: (row.uuid, row.step)).values():
            found |= {(row.uuid, row.step, row.start): attempts[0].power_w for row in attempts}
    return found
