"""The XIDs that the driver raised during a run, a watch or a log. `kernel_log.py` judges earlier ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fleet.analysis.findings import Action, Observation, Place, Rule
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.rules import actions
from fleet.analysis.rules.presence import lost_places
from fleet.grouping import grouped
from fleet.hardware.xids import OFF_THE_BUS, Xid, xid
from fleet.records.events import Event
from fleet.text import is_date, listed, utc_span

# One fault raises several XIDs within moments, and ending its process raises another.
EPISODE_S = 2.0

HARDWARE_XID = Rule("hardware-xid", "xid", "fail", "raised {xids}{when}.", actions.POWER_CYCLE)
HARMLESS_XID = replace(HARDWARE_XID, id="harmless-xid")
APPLICATION_XID = Rule(
    "application-xid",
    "xid",
    "warn",
    "raised XID {xids}, which a program's fault can cause too.",
    Action("retest", "Run again, and see if it recurs."),
)
RECURRING_XID = Rule(
    "recurring-xid",
    "xid",
    "fail",
    "raised XID {xids} again and again, while its peers ran without errors.",
    actions.POWER_CYCLE,
)
JOB_XID = Rule(
    "application-xid",
    "xid",
    "info",
    "raised XID {xids} under somebody's job.",
    Action("none", xid(13).advice),
)

EARLIER_XID = replace(
    HARDWARE_XID,
    severity="info",
    message="raised {xids} at some time before the data begins. DCGM keeps that number after a recovery.",
    action=Action("retest", "If it was not reset since, run `fleet doctor` on its node."),
)
CLEARED = "DCGM has dropped that number since, and the GPU has given readings again."
SINCE_SOUND = Action("retest", "If it was not reset since, do so. Then run `fleet run quick` on it.")

_REMEDIES_FIRST = ("repair", "reboot", "reset")


def by_advice(place: Place, xids: Iterable[Xid], when: str = "") -> Iterator[Observation]:
    """Yield an observation for each kind of advice, with the most thorough remedy first."""
    ordered = sorted(
        set(xids), key=lambda one: ([one.remedy != remedy for remedy in _REMEDIES_FIRST], one.number)
    )
    for (group, severity), own in grouped(ordered, lambda one: (one.group, one.severity)).items():
        rule = HARDWARE_XID if severity != "info" else HARMLESS_XID
        rule = replace(rule, id=JOB_XID.id) if group == "program" else rule
        yield rule.at(place, severity, Action(own[0].remedy, own[0].advice), xids=listed(own), when=when)


def hardware_xids(fleet: FleetFigures) -> Iterator[Observation]:
    lost = lost_places(fleet)
    for place, events in fleet.events.items():
        raised = [event for event in events if event.kind == "xid" and not _by_program(event)]
        if numbers := {int(event.value or 0) for event in raised} - (
            {OFF_THE_BUS} if place in lost else set()
        ):
            when = _when(raised) if place in fleet.sources and fleet.sources[place].logged else ""
            found = by_advice(place, (_as_logged(fleet, place, number) for number in numbers), when)
            yield from (one.during(*(event.time for event in raised)) for one in found)
        yield from _past_xids(place, events)


def _past_xids(place: Place, events: Sequence[Event]) -> Iterator[Observation]:
    """Judge the XIDs in DCGM's data that are no longer, or not known to be, the GPU's present state."""
    cleared = [event for event in events if event.kind == "cleared-xid"]
    for one in by_advice(place, (xid(int(event.value or 0)) for event in cleared), _when(cleared)):
        if one.severity == "fail":
            one = replace(one, severity="warn", action=SINCE_SOUND, details=[CLEARED])
        yield one.during(*(event.time for event in cleared))
    earlier = [xid(int(event.value or 0)) for event in events if event.kind == "earlier-xid"]
    if serious := [one for one in earlier if one.severity != "info"]:
        yield EARLIER_XID.at(place, xids=listed(serious))


def _when(events: Sequence[Event]) -> str:
    times = [event.time for event in events if is_date(event.time)]
    return f" {utc_span(min(times), max(times))}" if times else ""


def _as_logged(fleet: FleetFigures, place: Place, number: int) -> Xid:
    """NVML's event holds only the number. The kernel's log may say more, such as whether it was fatal."""
    gpu, after = fleet.gpus.get(place), fleet.afterwards.get(place[0])
    errors = after.kernel_log.errors if gpu and after and after.kernel_log else ()
    own = (e for e in errors if gpu and (e.kind, e.number, e.pci_address) == ("xid", number, gpu.pci_address))
    lines = [xid(number, error.fatal, error.recovery_action) for error in own if not error.earlier_boot]
    return max(lines, key=lambda one: one.severity == "fail", default=xid(number))


def _by_program(event: Event) -> bool:
    return xid(int(event.value or 0)).group == "program"


def application_xids(fleet: FleetFigures) -> Iterator[Observation]:
    if not any(event.kind == "xid" for own in fleet.events.values() for event in own):
        return
    rows = [row for trial in fleet.all_trials if trial.live for row in trial.attempts]
    loaded = grouped({(r.node, r.index) for r in rows if r.status in ("ok", "error")}, lambda place: place[0])
    # Ending a load raises one too, as does a rank whose partner failed. There the crash is judged instead.
    crashed = {(row.node, row.index) for row in rows if row.trouble not in (None, "busy", "wrong-results")}
    # Under a kernel that has never run, the kernel is the likely cause.
    unvalidated = {(trial.place, trial.row.step) for trial in fleet.all_trials if trial.unproved}
    raised = {
        place: xids
        for place, own in fleet.events.items()
        if (
            xids := [
                e for e in own if e.kind == "xid" and _by_program(e) and (place, e.step) not in unvalidated
            ]
        )
    }
    commands = {row.step for trial in fleet.all_trials if trial.workload.external for row in trial.attempts}
    for place in (place for place in raised if place not in crashed):
        neighbours = loaded.get(place[0], [])
        peers = neighbours if len(neighbours) > 1 else [other for own in loaded.values() for other in own]
        ours = [event for event in raised[place] if event.step not in commands]
        stands_out = _recurs(ours) and len(raised.keys() & peers) <= len(peers) / 2
        rule = (
            JOB_XID
            if place not in neighbours or not ours
            else RECURRING_XID
            if stands_out
            else APPLICATION_XID
        )
        found = rule.at(place, xids=listed(f"{event.value:.0f}" for event in raised[place]))
        yield found.during(*(event.time for event in raised[place]))


def _recurs(events: Sequence[Event]) -> bool:
    times = [event.time for event in events if event.time is not None]
    steps = {(event.step, event.attempt) for event in events if event.step}
    return len(steps) > 1 if steps else bool(times) and max(times) - min(times) > EPISODE_S
