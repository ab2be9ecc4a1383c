"""The findings in a terminal: all of them, or as many as a number of rows can hold."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fleet.grouping import grouped
from fleet.records.inventory import NodeInfo
from fleet.report.drawing import COMMAND, Draft, Sheet
from fleet.report.finding_groups import NODES_NAMED, FindingGroup
from fleet.report.summary import PlacedFinding
from fleet.sections import Paragraph
from fleet.text import counted, listed

if TYPE_CHECKING:  # `fleet doctor` prints findings too, and must not wait for the run folder's reader
    from fleet.report.follow_up import FollowUp

TITLE = "What to do"
TAG_COLUMNS = 6

# The rows of a message where there is room, and where there is not. An action is cut only if it is absurd.
MESSAGE_ROWS = (6, 3, 2)
ACTION_ROWS = 10

# Where there is room, a finding names more of its nodes.
MOST_NODES_NAMED = 12
LONGEST_PLACES = 320  # characters

_NOUNS = {"fail": "failure", "warn": "warning", "info": "finding"}
_FINAL_COMMAND = re.compile(rf"(?<=:) ({COMMAND.pattern})\.(?: |$)")

Nodes = Mapping[str, NodeInfo]


def print_findings(
    sheet: Sheet, title: str, groups: Sequence[FindingGroup], nodes: Nodes, after: FollowUp
) -> None:
    if groups:
        sheet.heading(title)
    for group in groups:
        print_group(sheet, group, nodes)
        for gpu in group.members:
            _case(sheet, gpu, after)


def print_group(sheet: Sheet, group: FindingGroup, nodes: Nodes) -> None:
    """Print every GPU's evidence, and every node's commands."""
    tag = group.severity.upper()
    if len(group.members) == 1 or (group.same_evidence and len(group.by_node) <= NODES_NAMED):
        sheet.line(f"[{group.cause}] {group.message}", tag=tag)
    else:
        sheet.line(f"[{group.cause}] {group.where}:", tag=tag)
        for one in group.members:
            sheet.line(one.finding.message, tag="-".rjust(TAG_COLUMNS + 1))
    actions = group.actions(nodes)
    for action, own in actions.items():
        _action(sheet, group, f"On {listed(own, len(own))}: {action}" if len(actions) > 1 else action)


def within(rows: int, empty: Draft, groups: Sequence[FindingGroup], nodes: Nodes, after: FollowUp) -> Draft:
    """Give the most urgent findings with their actions, a line each to the next, and count the rest."""
    if groups:
        empty.heading(TITLE)
    for message_rows in MESSAGE_ROWS:
        draft, shown = empty.copy(), 0
        for group in groups:
            longer = draft.copy()
            _with_action(longer, group, nodes, after, message_rows)
            rest = groups[shown + 1 :]
            # To name a failure matters more than to explain another.
            failures = sum(one.severity == "fail" for one in rest)
            lines = min(failures, rows // 3) + len({one.severity for one in rest} - {"fail"})
            if longer.rows + lines > rows:
                break
            draft, shown = longer, shown + 1
        if shown == len(groups):
            return draft
    rest = groups[shown:]
    while rest and draft.rows + 1 + len({one.severity for one in rest[1:]}) <= rows:
        group, rest = rest[0], rest[1:]
        draft.line(_in_brief(group), tag=group.severity.upper(), most_rows=1)
    for severity, own in grouped(rest, lambda group: group.severity).items():
        number = counted(len(own), f"more {_NOUNS[severity]}")
        affected = counted(len({node for group in own for node in group.by_node}), "node")
        causes = listed((group.cause for group in own), 3)
        draft.line(f"{number} on {affected}: {causes}.", "bold", severity.upper(), most_rows=1)
    return draft


def _in_brief(group: FindingGroup) -> str:
    remedy = "" if group.first.remedy == "none" else f": {group.first.remedy}"
    subject = "It" if len(group.members) == 1 else "One"
    evidence = f"{subject} {group.first.statement}" if group.first.statement else group.first.message
    return f"[{group.cause}] {group.naming(1)}{remedy}. {evidence}"


def _with_action(sheet: Sheet, group: FindingGroup, nodes: Nodes, after: FollowUp, message_rows: int) -> None:
    where = group.naming(MOST_NODES_NAMED if message_rows == MESSAGE_ROWS[0] else NODES_NAMED)
    where = where if len(where) <= LONGEST_PLACES else group.naming(1)
    most_rows = message_rows + (len(group.members) > 1) + len(where) // sheet.console.width
    sheet.line(
        f"[{group.cause}] {group.message_about(where)}", tag=group.severity.upper(), most_rows=most_rows
    )
    (action, own), *others = group.actions(nodes).items()
    if others:
        action = f"On {listed(own, 2)}: {action} --full has the commands for the other nodes."
    _action(sheet, group, action, ACTION_ROWS)
    _case(sheet, group.members[0], after)


def _case(sheet: Sheet, gpu: PlacedFinding, after: FollowUp) -> None:
    if gpu.finding.remedy == "replace" and gpu.index is not None and after.report:
        sheet.blocks(Paragraph(f"{'':{TAG_COLUMNS}}For the claim: {after.case(gpu)}", "command"))


def _action(sheet: Sheet, group: FindingGroup, text: str, most_rows: int = 0) -> None:
    """A command that ends a sentence gets a line of its own, without the full stop."""
    style = "" if group.severity == "info" else "bold"
    for number, part in enumerate(_FINAL_COMMAND.split(text)):
        if number % 2:
            sheet.blocks(Paragraph(f"{'':{TAG_COLUMNS + 2}}{part}", "command"))
        elif part:
            sheet.line(part, style, indent=TAG_COLUMNS, most_rows=most_rows)
