"""The chassis study in a terminal and on the page."""

from collections.abc import Iterator, Sequence

from fleet.analysis.verdicts import Report
from fleet.grouping import grouped
from fleet.sections import LIST_ROWS, Block, Paragraph, Row, Section, Table, table
from fleet.studies.chassis.analysis import ChassisStudy, chassis_study
from fleet.studies.chassis.cost import LEAST_COST, NodeCost
from fleet.studies.chassis.document import ChassisDocument
from fleet.studies.chassis.jobs import LEAST_SPEED, JobAdvice
from fleet.studies.study import Study
from fleet.text import counted, fixed, listed, percent, places, ranges

NODES_WITH_LINES = 2  # in a terminal
COST_ROWS = 8

# From this cost on, the chips' part is worth a balance of the power limits.
WORTH_A_BALANCE = 0.01


def _sections(report: Report, page: bool) -> Iterator[Section]:
    found: ChassisStudy = report.studies["chassis"]
    yield Section("cost", "What the slowest GPU costs", [*_costs(found)])
    yield Section("jobs", "Which GPUs to give a job", [*_jobs(found.jobs, page)])


def _costs(found: ChassisStudy) -> Iterator[Block]:
    costly = sorted((one for one in found.costs if one.cost >= LEAST_COST), key=lambda one: -one.cost)
    if costly:
        title = "A synchronous job loses this share of a node's work, as all GPUs wait for the slowest"
        rows, note = map(_cost_row, costly), " ".join(_cost_notes(found, costly))
        yield table(title, rows, ["node", "load", "fault"], note, COST_ROWS)
    if even := [one.gpu.node for one in found.costs if one.cost < LEAST_COST]:
        yield Paragraph(f"Nothing on {listed(even)}: the GPUs keep pace to within {percent(LEAST_COST)}.")


def _cost_row(one: NodeCost) -> Row:
    return {
        "node": one.gpu.node,
        "load": one.load,
        "slowest GPU": one.gpu.index,
        "hotter, K": fixed(one.hotter_k, "+z.0f"),
        "cost": fixed(one.cost, ".2%"),
        "slot": fixed(one.slot, "z.2%"),
        "neighbours": fixed(one.neighbours, "z.2%"),
        "chip": fixed(one.chip, "z.2%"),
        "fault": one.cause and f"{fixed(one.fault, 'z.2%')} {one.cause}",
    }


def _cost_notes(found: ChassisStudy, costly: Sequence[NodeCost]) -> Iterator[str]:
    if any(one.basis == "temperature" for one in costly):
        losses = listed(f"{loss.per_k:.2%}" for loss in found.heat_loss)
        yield f"At its power limit a GPU loses {losses} for each kelvin."
    if any(min(one.slot or 0, one.neighbours or 0, one.chip or 0) < -0.00005 for one in costly):
        yield "A negative part is in the slowest GPU's favour."
    if any(one.slot is not None and one.neighbours is None for one in costly):
        yield "Without a figure for the neighbours, their heat is in the slot's part."
    if undivided := [one.gpu.node for one in costly if not one.basis]:
        yield (
            f"This data cannot tell slot from chip on {listed(undivided, 2)}. That takes GPUs that warm up "
            "at their power limit, as in the plan `thermal`, or many like nodes."
        )
    if any(one.basis == "temperature" and one.cost >= WORTH_A_BALANCE for one in costly):
        yield "Under a power budget, the plan `balance` wins most of this back."


def _jobs(jobs: Sequence[JobAdvice], page: bool) -> Iterator[Block]:
    if not jobs:
        return
    yield _job_table(jobs, page)
    worthwhile = grouped((job for job in jobs if _is_worth_a_line(job)), lambda job: job.node)
    for own in list(worthwhile.values())[: 0 if page else NODES_WITH_LINES]:
        for job in own:
            yield Paragraph(f"{job.node}, for a job of {counted(job.size, 'GPU')}:")
            yield Paragraph(f"    {job.coolest.line}", "command")
    if not page and len(worthwhile) > NODES_WITH_LINES:
        yield Paragraph("--html and --json have the lines of the other nodes.", "note")


def _is_worth_a_line(job: JobAdvice) -> bool:
    return job.matters or bool(job.avoided)


def _has_faster(job: JobAdvice) -> bool:
    return job.fastest.rate >= (1 + LEAST_SPEED) * job.coolest.rate


def _job_table(jobs: Sequence[JobAdvice], page: bool) -> Table:
    def row(job: JobAdvice) -> Row:
        coolest, fastest = job.coolest, job.fastest
        faster = _has_faster(job)
        other = f"{ranges(fastest.indices)}: {fastest.speed_gain:+.1%} at {fastest.temp_c:.0f} °C"
        return {
            "node": job.node,
            "job of": job.size,
            "give it": ranges(coolest.indices) if _is_worth_a_line(job) else "any",
            "°C": fixed(coolest.temp_c),
            "cooler, K": fixed(coolest.cooler_k, "z.1f"),
            "at most": fixed(job.hottest.temp_c - coolest.temp_c, ".1f"),
            "speed": fixed(coolest.speed_gain, "+z.1%"),
            "faster choice": other if faster else "",
            "line": coolest.line if page else "",
            "line of the faster choice": fastest.line if page and faster else "",
        }

    notes = [
        f"These are the coolest GPUs under {listed(job.load for job in jobs)}, while the others idle. "
        "The gains are over an average choice, and at most over the hottest."
    ]
    if not all(map(_is_worth_a_line, jobs)):
        notes.append('"any" means that it makes no difference: no choice gains 1 K or 1%.')
    if by_chip := [job.node for job in jobs if job.matters and not job.heat_matters]:
        notes.append(
            f"Under 1 K, as on {listed(by_chip, 2)}, heat makes no difference: only the chips differ."
        )
    if not page and any(map(_has_faster, jobs)):
        notes.append("--html and --json have the lines of the faster choices.")
    if avoided := [(job.node, index) for job in jobs for index in job.avoided]:
        notes.append(f"Left out for a finding: {places(avoided)}.")
    if crossing := [job.node for job in jobs if job.coolest.crosses_sockets]:
        notes.append(
            f"On {listed(crossing)} a choice spans two CPU sockets without NVLink, which slows a job that "
            "exchanges much data."
        )
    words = ["node", "give it", "faster choice", "line", "line of the faster choice"]
    return table("The coolest GPUs for a job", map(row, jobs), words, " ".join(notes), LIST_ROWS - 1)


CHASSIS = Study(
    name="chassis", analyse=chassis_study, document=ChassisDocument, sections=_sections, last=True
)
