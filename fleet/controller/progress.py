"""How far a run has come."""

import math

from fleet.planning.next_step import PlannedStep
from fleet.records.live import Progress

BETWEEN_STEPS_S = 0.2  # to prepare a step, start it and collect its results; measured on an H100


def progress_of(planned: PlannedStep, elapsed_s: float | None, pace: float) -> Progress:
    """`elapsed_s` is the time since the step started, or None while it is being prepared."""
    length_s = planned.step.duration_s
    done = left_s = None
    if length_s < math.inf:
        into_s = min(max(elapsed_s or 0.0, 0.0), length_s)
        ahead_s = length_s - into_s + planned.after_s
        behind_s = planned.before_s + (length_s if planned.retest else into_s)
        done = behind_s / (behind_s + ahead_s) if behind_s else 0.0
        if pace < math.inf:
            left_s = ahead_s / pace + (planned.count - planned.number) * BETWEEN_STEPS_S
    return Progress(
        label=planned.step.label,
        step=planned.number,
        steps=planned.count,
        preparing=elapsed_s is None,
        done=done,
        left_s=left_s,
    )
