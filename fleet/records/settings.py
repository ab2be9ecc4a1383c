"""The clocks and power limits that a task asks for."""

from dataclasses import dataclass

from fleet.records.results import Measurement
from fleet.records.steps import Params, Task
from fleet.records.workloads import WorkloadInfo

# The plan's keys, which are also the names in a task's and a result's `params`.
SM_CLOCK, MEMORY_CLOCK, POWER_LIMIT = KNOBS = ("sm_clock_mhz", "memory_clock_mhz", "power_limit_w")
MAX_SLOWDOWN = "max_slowdown"  # in the `params` of the tasks of a bounded search
SEARCH_MARK = "-search-"  # in the id of a step in which each GPU may have a setting of its own

BUDGET = "budget_w"  # in the `params` of the tasks of a balance
# The ids of a balance's steps have this mark. Those of its last two, which are compared, end in these words.
BALANCE_MARK = "-balance" + SEARCH_MARK
EQUAL_LIMITS, BALANCED_LIMITS = "equal", "result"

_AT_LIMIT = 0.98  # a measured H100 held 99.6% of its limit

# For a workload that switches the SM clock to and from its setting.
SWITCH_PERIOD_S = 0.5
_FIRST_SWITCH_S = 1.0
_TURNS = 16  # the driver serves one call at a time, so a node's GPUs switch one after another


@dataclass(frozen=True, slots=True, kw_only=True)
class GpuSetting:
    """Clocks and a power limit for one GPU. None leaves a value unchanged."""

    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    power_limit_w: int | None = None
    may_raise: bool = True  # False: refuse a power limit above the one that the GPU is found at

    @classmethod
    def of(cls, params: Params) -> "GpuSetting":
        return cls(**{knob: int(params[knob]) for knob in KNOBS if knob in params}, may_raise=True)

    @property
    def knobs(self) -> dict[str, int]:
        return {knob: value for knob in KNOBS if (value := getattr(self, knob)) is not None}

    def __str__(self) -> str:
        forms = {SM_CLOCK: "{} MHz", MEMORY_CLOCK: "memory {} MHz", POWER_LIMIT: "{} W"}
        return ", ".join(forms[knob].format(value) for knob, value in self.knobs.items()) or "default"


def is_changed(params: Params) -> bool:
    """Return whether a task or a result has any setting other than the default."""
    return not params.keys().isdisjoint(KNOBS)


def load_params(params: Params) -> Params:
    """Return the workload's own parameters, without the settings."""
    return {name: value for name, value in params.items() if name not in (*KNOBS, MAX_SLOWDOWN, BUDGET)}


def total_power_w(row: Measurement) -> float | None:
    """Return the GPU's power, plus that of its peer in a copy."""
    return row.power_w and row.power_w + (row.peer_power_w or 0.0)


def is_at_limit(row: Measurement) -> bool:
    """Return whether the power limit set the GPU's pace for most of the load."""
    if row.power_capped_share is not None:
        return row.power_capped_share >= 0.5
    return bool(row.power_w and row.power_limit_w and row.power_w >= _AT_LIMIT * row.power_limit_w)


def is_switched(workload: WorkloadInfo, params: Params) -> bool:
    return workload.switches_clock and SM_CLOCK in params


def switch_times_s(workload: WorkloadInfo, task: Task) -> list[float]:
    """Return when to switch the clock, in seconds from the step's start: up to the highest, down, up, ..."""
    if not is_switched(workload, task.params):
        return []
    window = task.windows[0]
    first_s = window.start_s + _FIRST_SWITCH_S + task.index % _TURNS / _TURNS * SWITCH_PERIOD_S
    return [first_s + n * SWITCH_PERIOD_S for n in range(int((window.end_s - first_s) / SWITCH_PERIOD_S))]
