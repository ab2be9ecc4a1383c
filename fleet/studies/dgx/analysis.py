"""The result of the DGX study, and its form in the JSON."""

from collections.abc import Iterator
from dataclasses import dataclass

from fleet.analysis.figures.step_traces import StepSpan
from fleet.analysis.fleet_figures import FleetFigures
from fleet.documents import Document, document_of
from fleet.grouping import grouped
from fleet.records.header import Header
from fleet.records.settings import is_changed
from fleet.studies.dgx.servers import ServerLoad, server_loads
from fleet.studies.dgx.staircases import Staircase, staircases
from fleet.studies.energy.document import PointDocument

MOST_NODES_DRAWN = 2
RISE_S = 0.5  # the start of a load on all GPUs is left out, so that the scale shows how they differ


@dataclass(frozen=True, slots=True, kw_only=True)
class DgxStudy:
    asked: bool  # a plan said `study: dgx`
    servers: tuple[ServerLoad, ...]
    staircases: tuple[Staircase, ...]
    spans: tuple[StepSpan, ...]  # the steps whose readings the page draws


def dgx_study(fleet: FleetFigures) -> DgxStudy:
    asked = any(_asks(run.header) for run in fleet.runs)
    return DgxStudy(
        asked=asked,
        servers=tuple(server_loads(fleet)),
        staircases=tuple(staircases(fleet.all_trials)),
        spans=tuple(_spans(fleet)) if asked else (),
    )


def _asks(header: Header) -> bool:
    return (header.plan or {}).get("study") == "dgx"


def _spans(fleet: FleetFigures) -> Iterator[StepSpan]:
    computing = [
        trial
        for trial in fleet.all_trials
        if _asks(trial.header) and trial.workload.limit == "compute" and not trial.key.repeat
        if trial.row.primary and not is_changed(trial.row.params)
    ]
    nodes = list(dict.fromkeys(trial.row.node for trial in computing))[:MOST_NODES_DRAWN]
    runs = {id(run.header): run for run in fleet.history}
    drawn = (trial for trial in computing if trial.row.node in nodes)
    for own in grouped(drawn, lambda trial: (trial.row.node, trial.run, trial.key)).values():
        # A resume or a retest comes much later, so only the attempt that loaded the most GPUs is drawn.
        rows = (row for trial in own for row in trial.attempts if row.start and row.end)
        if attempts := grouped(rows, lambda row: row.attempt).values():
            most = max(attempts, key=len)
            start, end = min(row.start or 0 for row in most), max(row.end or 0 for row in most)
            together = most[0].schedule == "together"
            yield StepSpan(
                run=runs[id(own[0].header)],
                node=most[0].node,
                label=own[0].label,
                together=together,
                start=start + RISE_S if together else start,
                end=end if together else end + (end - start) / len(most) / 4,  # the last GPU cools down
            )


_SERVER_LOAD = document_of(
    "ServerLoad",
    ServerLoad,
    """node model workload params label unit gpus installed rate best specified total total_specified
    total_power_w power_w receiver_power_w least_power_w most_power_w least_clock_mhz max_temp_c front_temp_c
    rear_temp_c""",
)
_STAIRCASE = document_of(
    "Staircase",
    Staircase,
    "model workload params side unit",
    baseline=PointDocument,
    best=PointDocument,
    points=list[PointDocument],
)


class DgxStudyDocument(Document):
    servers: list[_SERVER_LOAD]  # type: ignore[valid-type]
    staircases: list[_STAIRCASE]  # type: ignore[valid-type]
