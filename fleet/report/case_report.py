"""A GPU's case as tables, for the terminal and the page."""

from rich.console import Console

from fleet.grouping import grouped
from fleet.report import summary
from fleet.report.case import GpuCase, started_s
from fleet.report.drawing import Sheet
from fleet.report.finding_groups import finding_groups
from fleet.report.follow_up import FollowUp
from fleet.report.tables import delivered
from fleet.report.tables.gaps import gap_sections
from fleet.report.what_to_do import print_findings
from fleet.sections import SIMULATED, Paragraph, Section, Table, table
from fleet.text import figure, fixed, utc_minute

# A failing GPU can log thousands of events. The first ones show when the trouble began.
EVENT_ROWS = 20
TREND_ROWS = 400


def print_case(case: GpuCase, console: Console | None = None, full: bool = False) -> None:
    sheet = Sheet(console, every_row=full)
    sheet.line(f"{case.gpu.info.name}, {summary.source_word(case.report)}", "bold", case.gpu.verdict.upper())
    if case.report.source == "simulated":
        sheet.blocks(Paragraph(SIMULATED, "warning"))
    sheet.blocks(_identity(case))
    print_findings(sheet, "Evidence", finding_groups(summary.findings(case.report)), {}, FollowUp())
    sheet.sections(gap_sections("Errors and gaps", case.report.results))
    sheet.blocks(*delivered.each_load(case.report.loads), _events(case))
    sheet.heading("To reproduce")
    sheet.blocks(Paragraph(case.command, "command"), _runs(case), _trend(case))


def case_section(case: GpuCase) -> Section:
    command = [Paragraph("To reproduce", "strong"), Paragraph(case.command, "command")]
    return Section("case", "Case", [*command, _identity(case), _events(case), _runs(case), _trend(case)])


def _identity(case: GpuCase) -> Table:
    gpu, node = case.gpu.info, case.history[-1].node
    facts = {
        "model": gpu.model,
        "UUID": gpu.uuid,
        "serial number": gpu.serial,
        "part number": gpu.part_number,
        "machine": f"{node.name} ({node.product})" if node.product else node.name,
        "index": gpu.index,
        "module id": gpu.module_id,
        "PCI address": gpu.pci_address,
        "VBIOS": gpu.vbios,
        "driver": node.driver,
        "memory, MiB": gpu.memory_mib,
        "power limit, W": gpu.power_limit_w and round(gpu.power_limit_w),
        "lifetime ECC errors, corrected": gpu.lifetime_ecc_corrected,
        "lifetime ECC errors, uncorrected": gpu.lifetime_ecc_uncorrected,
        "rows remapped for corrected errors": gpu.remapped_rows_corrected,
        "rows remapped for uncorrected errors": gpu.remapped_rows_uncorrected,
        "remap pending": gpu.remap_pending,
        "remap failed": gpu.remap_failed,
    }
    rows = [
        {"fact": name, "value": ("yes" if value else "no") if isinstance(value, bool) else str(value)}
        for name, value in facts.items()
        if value is not None
    ]
    unread = "; ".join(name for name, value in facts.items() if value is None)
    return table("Identity", rows, words=["fact", "value"], note=unread and f"Not readable: {unread}.")


def _events(case: GpuCase) -> Table:
    rows = (
        {"run": str(number), "UTC": utc_minute(event.time), "kind": event.kind, "event": event.message}
        for number, seen in enumerate(case.history, 1)
        for event in seen.events
    )
    return table("Events", rows, words=["UTC", "kind", "event"], most_rows=EVENT_ROWS)


def _runs(case: GpuCase) -> Table:
    rows = (
        {
            "run": str(number),
            "UTC": utc_minute(started_s(seen.run)),
            "folder": seen.run.path.resolve().name,
            "plan": seen.run.header.name + (" SIMULATED" if seen.run.source == "simulated" else ""),
            "changed": "; ".join(seen.changes.values()),
        }
        for number, seen in enumerate(case.history, 1)
    )
    return table("Runs", rows, words=["UTC", "folder", "plan", "changed"], most_rows=TREND_ROWS)


def _trend(case: GpuCase) -> Table:
    readings = [(n, seen, one) for n, seen in enumerate(case.history, 1) for one in seen.readings]
    rows = []
    for load, own in grouped(readings, lambda reading: reading[2].load).items():
        first = own[0][2].row.value
        for position, (number, seen, one) in enumerate(own):
            since = (one.row.value or 0) / first - 1 if first and position else None
            rows.append(
                {
                    "load": "" if position else load,
                    "run": str(number),
                    "sustained": figure(one.row.value),
                    "to peers": fixed(one.to_peers, "+.1%"),
                    "to first": fixed(since, "+.1%"),
                    "W": fixed(one.row.power_w),
                    "°C": fixed(one.row.max_temp_c),
                    "changed": ", ".join(name for name, of_load in seen.changes if of_load in ("", load)),
                    "": delivered.mark(one.row),
                }
            )
    note = "Peers are the healthy GPUs of the same model in that run." if rows else ""
    return table("Trend", rows, words=["load", "changed", ""], note=note, most_rows=TREND_ROWS)
