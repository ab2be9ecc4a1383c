"""What a plan that changes clocks or power limits may run, and what its user is told first."""

from dataclasses import replace

from fleet.planning.plan import Plan
from fleet.planning.sweeps import Sweep
from fleet.records.errors import UsageError
from fleet.records.settings import MEMORY_CLOCK, SM_CLOCK

CLOCK_LOCK_WARNING = (
    "This plan locks clocks. A clock lock that your site has set (nvidia-smi -lgc or -lmc) cannot be read, "
    "so it will be reset and not put back. Set it again after the run."
)


def allowed_plan(plan: Plan, allow: bool, skip: bool, resumed: bool = False) -> Plan:
    """Return what may run under --allow-clock-changes and --skip-clock-changes, or raise UsageError.

    A run that skipped its settings measures them once it is resumed with the permission.
    """
    if allow and skip and not resumed:
        raise UsageError("--allow-clock-changes and --skip-clock-changes exclude each other.")
    if allow or not plan.changes_settings:
        return plan
    # The phases keep their places, so that the other steps keep their ids.
    phases = (replace(p, sweep=Sweep(points=())) if p.sweep and p.sweep.changes else p for p in plan.phases)
    rest = replace(plan, phases=tuple(phases))
    has_rest = any(p.info.limit != "none" and (not p.sweep or p.sweep.points) for p in rest.phases)
    if skip and has_rest:
        return rest
    if skip:
        raise UsageError(
            f"Every load of '{plan.name}' changes clocks or power limits, so none is left to run."
        )
    offer = " To run only the phases that change nothing, add --skip-clock-changes to the same command."
    raise UsageError(
        f"The plan '{plan.name}' changes clocks or power limits. Allow that with --allow-clock-changes. "
        "They are put back after each step; a clock lock that was there before is removed."
        + (offer if has_rest and not resumed else "")
    )


def locks_clocks(plan: Plan) -> bool:
    sweeps = [phase.sweep for phase in plan.phases if phase.sweep]
    knobs = {knob for sweep in sweeps for point in sweep.points for knob in (*point, sweep.searched)}
    return not knobs.isdisjoint((SM_CLOCK, MEMORY_CLOCK))
