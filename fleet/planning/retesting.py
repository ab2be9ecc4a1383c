"""Which GPUs repeat a step, and when each of them runs. All nodes repeat it at the same time."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from fleet.analysis.suspects import Suspicion, suspicions, uuids_at
from fleet.grouping import grouped
from fleet.planning.command_retests import next_to_run_alone
from fleet.planning.outcomes import MOST_RETAKES, RETRIED
from fleet.planning.plan import Phase
from fleet.planning.schedules import timetable
from fleet.records.header import Header
from fleet.records.results import Measurement
from fleet.records.steps import HALVING, Task, Window
from fleet.workers.monitor.conditions import QUIET_S


def gpus_to_retest(rows: Sequence[Measurement], header: Header, confirmed: Collection[Suspicion]) -> set[str]:
    """Return the GPUs that repeat a step: once after a crash or a low rate, and twice more if disturbed.

    A low rate is not retested if the retest of an earlier load has confirmed all of its causes.
    """
    if rows and header.workload(rows[0].workload).external:
        return next_to_run_alone(rows, header)
    slow = uuids_at({one.place for one in suspicions(rows, header) if one not in confirmed}, rows)
    again = set()
    for uuid, own in grouped(rows, lambda row: row.uuid or "").items():
        disturbed = sum(row.trouble == "busy" for row in own)
        doubtful = uuid in slow or (own[-1].trouble in RETRIED and not _has_next_round(own[-1]))
        retake = own[-1].trouble == "busy" and disturbed <= MOST_RETAKES
        if retake or (doubtful and own[-1].trouble != "busy" and len(own) == disturbed + 1):
            again.add(uuid)
    return again


def _has_next_round(row: Measurement) -> bool:
    """A stall costs half a minute, and the next round of a rail or a halving tells more than a repeat."""
    return bool(row.waited and (row.port or HALVING in row.params))


def with_retest_windows(tasks: Sequence[Task], phase: Phase) -> list[Task]:
    """Give each task the whole duration. GPUs that took turns in the step take turns again."""
    pattern = phase if phase.schedule in ("staggered", "pulse") else replace(phase, schedule="together")
    # A retest begins with a short rest, in which the monitor sees whether another process uses the GPU.
    return [
        replace(task, windows=tuple(Window(QUIET_S + one.start_s, QUIET_S + one.end_s) for one in windows))
        for own in grouped(tasks, lambda task: task.node).values()
        for task, windows in zip(own, timetable(pattern, len(own)).windows, strict=True)
    ]
