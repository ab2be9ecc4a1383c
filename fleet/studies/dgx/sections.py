"""The DGX study in a terminal and on the page, in the order of the paper."""

from collections.abc import Iterator, Sequence

from fleet.analysis.figures.step_traces import step_traces
from fleet.analysis.verdicts import Report
from fleet.grouping import grouped
from fleet.sections import Block, Paragraph, Section
from fleet.studies.dgx import charts, tables
from fleet.studies.dgx.analysis import DgxStudy, DgxStudyDocument, dgx_study
from fleet.studies.dgx.servers import ServerLoad
from fleet.studies.dgx.staircases import Staircase
from fleet.studies.study import Study
from fleet.text import listed

NUMBERING = "Tables and figures are numbered as in Špeťko et al. 2021, on the DGX-2 and the DGX A100."
FITTED = "The simulator was fitted to that paper, so a simulated run does not confirm it."
NO_STAIRCASES = (
    "Figures 8 to 13 are missing, since no staircase of clocks was measured. "
    "If it was left out, resuming the run with --allow-clock-changes adds it."
)

# By what limits a load: its table, its figures, and what both are about.
_PARTS = {
    "compute": ("Table 2", "Figures 8 and 9", "arithmetic"),
    "memory": ("Table 3", "Figures 10 and 11", "memory"),
    "link": ("Table 4", "Figures 12 and 13", "peer copies"),
}


def _sections(report: Report, page: bool) -> Iterator[Section]:
    study: DgxStudy = report.studies["dgx_study"]
    models = grouped(study.servers, lambda load: load.model or "unknown model")
    if not study.asked:  # any run gets the parts that no other section has
        several = {model: [load for load in own if load.gpus > 1] for model, own in models.items() if page}
        totals = [tables.totals(f"All GPUs of a server ({model})", own) for model, own in several.items()]
        copies = _by_clock([one for one in study.staircases if one.side], page, numbered=False)
        yield Section("server", "Server", [*totals, *copies])
        return
    blocks: list[Block] = [
        Paragraph(NUMBERING + (f" {FITTED}" if report.source == "simulated" else ""), "note")
    ]
    for model, loads in models.items():
        blocks += _specifications(model, loads)
    blocks += _over_time(study, together=False) if page else ()
    for model, loads in models.items():
        blocks.append(tables.variation(f"Figures 5 and 7: all GPUs at once ({model})", loads))
    blocks += _over_time(study, together=True) if page else ()
    blocks += _by_clock(study.staircases, page, numbered=True)
    if not study.staircases:
        blocks.append(Paragraph(NO_STAIRCASES, "note"))
    drawn = dict.fromkeys(span.node for span in study.spans)
    if page and drawn and len(report.nodes) > len(drawn):
        blocks.append(Paragraph(f"Figures 4 to 7 show {listed(drawn)}. 'Over time' shows any node.", "note"))
    yield Section("dgx-study", "DGX study", blocks)


def _specifications(model: str, loads: Sequence[ServerLoad]) -> Iterator[Block]:
    for limit, (number, _, subject) in _PARTS.items():
        yield tables.against_specification(f"{number}: {subject} ({model})", loads, limit)
    yield tables.totals(f"The whole server ({model})", loads)


def _over_time(study: DgxStudy, together: bool) -> Iterator[Block]:
    number, sensors = ("5 and 7", ["power_w", "sm_clock_mhz"]) if together else ("4 and 6", ["temp_c"])
    for trace in step_traces([span for span in study.spans if span.together == together]):
        if plot := charts.over_time(
            f"Figures {number}: {trace.span.label}, on {trace.span.node}", trace, sensors
        ):
            yield plot


def _by_clock(staircases: Sequence[Staircase], page: bool, numbered: bool) -> Iterator[Block]:
    known = (one for one in staircases if one.limit in _PARTS)
    for (model, limit, _), own in grouped(known, lambda one: (one.model, one.limit, one.unit)).items():
        _, figures, subject = _PARTS[limit]
        title = f"{f'{figures}: {subject}' if numbered else subject.capitalize()} by SM clock ({model})"
        if page:
            yield charts.by_clock(title, own)
        yield tables.best_clocks(title, own)


DGX_STUDY = Study(
    name="dgx_study", analyse=dgx_study, document=DgxStudyDocument, sections=_sections, script="dgx/plots.js"
)
