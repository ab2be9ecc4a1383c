"""A balance of power limits, in a terminal and on the page."""

from collections.abc import Iterator, Sequence

from fleet.records.steps import describe
from fleet.sections import LIST_ROWS, Block, Paragraph, Row, Section, Table, table
from fleet.studies.energy.balance import NodeBalance
from fleet.text import figure, fixed

# So many nodes get their GPUs and their lines. The others have a row each, and the JSON has all.
IN_FULL, IN_FULL_ON_PAGE = 2, 64


def balance_section(balances: Sequence[NodeBalance], page: bool) -> Section:
    most = IN_FULL_ON_PAGE if page else IN_FULL
    ordered = sorted(balances, key=lambda one: (bool(one.reason), -(one.gain or 0)))
    blocks: list[Block] = [_each_node(ordered)] if len(ordered) > IN_FULL else []
    for one in ordered[:most]:
        blocks += _in_full(one, page)
    if len(ordered) > most:
        where = "--json has" if page else "--html and --json have"
        blocks.append(Paragraph(f"{where} the limits and the lines of the other nodes.", "note"))
    return Section("balance", "Balanced power limits", blocks)


def _each_node(balances: Sequence[NodeBalance]) -> Table:
    rows: Iterator[Row] = (
        {
            "node": one.node,
            "load": describe(one.workload, one.params),
            "budget, W": one.budget_w,
            "equal": figure(one.before),
            "balanced": figure(one.after),
            "unit": one.unit,
            "gain": fixed(one.gain, "+.1%"),
            "not recommended": one.reason or "",
        }
        for one in balances
    )
    words = ["node", "load", "unit", "not recommended"]
    return table("The slowest GPU of each node", rows, words, most_rows=LIST_ROWS)


def _in_full(one: NodeBalance, page: bool) -> Iterator[Block]:
    rows: Iterator[Row] = (
        {
            "GPU": gpu.gpu.index,
            "found, W": fixed(gpu.gpu.power_limit_w),
            "equal, W": gpu.equal_w,
            f"equal, {one.unit}": figure(gpu.before),
            "balanced, W": gpu.limit_w,
            f"balanced, {one.unit}": figure(gpu.after),
        }
        for gpu in one.gpus
    )
    yield table(f"{one.node}: {describe(one.workload, one.params)} within {one.budget_w:,} W", rows)
    if one.gain is not None:
        yield Paragraph(
            f"The slowest GPU of {one.node} gives {figure(one.before)} {one.unit} under equal limits, and "
            f"{figure(one.after)} under balanced ones ({one.gain:+.1%})."
        )
    if one.reason:
        yield Paragraph(f"No limits are recommended for {one.node}: {one.reason}.")
        return
    yield Paragraph("To set them until the next reboot, run these as root, in this order:")
    yield from (Paragraph(f"    {line}", "command") for line in one.commands)
    if page:
        yield Paragraph("To put the limits back:")
        yield from (Paragraph(f"    {line}", "command") for line in one.undo)
