"""Loads whose kernels had never run on their hardware. A fault in one is more likely ours than the GPU's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleet.analysis.figures.trials import Trial
from fleet.grouping import grouped
from fleet.records.results import Measurement
from fleet.records.workloads import NEVER_RUN
from fleet.text import listed, places

_KERNEL_FAULTS = (None, "wrong-results", "crash", "hang")

# A kernel is proved once this many GPUs get its answer right, and no more get it wrong than right.
LEAST_RIGHT = 2


def with_proofs(trials: Sequence[Trial]) -> list[Trial]:
    """Return one run's trials, in which the kernels that this run has proved are marked."""
    ran = (t for t in trials if t.never_run and t.row.status in ("ok", "error") and t.row.primary)
    proved: set[Trial] = set()
    for alike in grouped(ran, lambda t: (t.key, t.gpu and t.gpu.model)).values():
        right = [
            t for t in alike if all(row.status != "error" for row in t.attempts) and t.row.mismatches == 0
        ]
        # If the GPUs disagree among themselves, then passing the check proves little.
        agreeing = max(map(len, grouped(right, lambda trial: trial.row.checksum).values()), default=0)
        if agreeing >= max(LEAST_RIGHT, len(alike) / 2):
            proved.update(alike)
    return [replace(trial, proved=True) if trial in proved else trial for trial in trials]


def is_ignored(trial: Trial) -> bool:
    """Whether no verdict may depend on the trial. Overheating and a lost or busy GPU still count."""
    if trial.workload.tests_results and trial.row.trouble not in ("crash", "hang"):
        return False  # it needs no expected answer, so results that agree prove the kernel and the GPU alike
    return trial.unproved and trial.row.status in ("ok", "error") and trial.row.trouble in _KERNEL_FAULTS


def without_kernel_faults(trial: Trial) -> Trial:
    """Drop the earlier attempts in which an unproved kernel crashed, and doubt its wrong results."""
    if not trial.unproved:
        return trial
    attempts = (row for row in trial.attempts if row is trial.row or row.trouble not in _KERNEL_FAULTS)
    return replace(trial, attempts=tuple(map(_doubted, attempts)))


def _doubted(row: Measurement) -> Measurement:
    if row.trouble != "wrong-results":
        return row
    reason = f"{row.reason}; the test had never run on such a GPU before"
    return replace(row, trouble="inconclusive", mismatches=None, reason=reason)


def unvalidated_notes(trials: Sequence[Trial]) -> Iterator[str]:
    def named(own: Sequence[Trial]) -> str:
        return listed((t.label if t.workload.judged else t.row.workload for t in own), most=16)

    if proved := [trial for trial in trials if trial.proved]:
        yield (
            f"These loads were {NEVER_RUN} on such a GPU before. Enough GPUs gave right answers to prove "
            f"them, so GPUs are compared with their peers, but the figures may be wrong: {named(proved)}."
        )
    ignored = [trial for trial in trials if is_ignored(trial) and trial.row.primary]
    if ignored:
        yield (
            f"These loads are {NEVER_RUN} on such a GPU before, and too few GPUs proved them here, so they "
            f"judge no GPU, and their figures may be wrong: {named(ignored)}."
        )
    failed = (trial for trial in ignored if trial.row.status == "error")
    for label, own in grouped(failed, lambda trial: trial.label).items():
        where = places(trial.place for trial in own)
        yield f"{label} ({NEVER_RUN}) failed on {where}: {(own[0].row.reason or 'an error').rstrip('.')}."
