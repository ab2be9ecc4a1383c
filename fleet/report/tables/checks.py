"""The matrix of what was checked."""

from collections import Counter
from collections.abc import Mapping, Sequence

from fleet.analysis.checks import GPU_CHECKS, CheckResult
from fleet.analysis.findings import Place
from fleet.analysis.verdicts import GpuVerdict, NodeVerdict
from fleet.grouping import grouped
from fleet.sections import LIST_ROWS, Table, table
from fleet.text import MISSING, counted, listed, places

_CELLS = {"pass": "pass", "warn": "WARN", "fail": "FAIL", "untested": "--", "not-applicable": "n/a"}
_OUTCOMES = {"fail": "FAIL", "warn": "WARN", "untested": "untested", "pass": "pass", "not-applicable": "n/a"}
_MOST_NAMED = 2  # nodes in the name of a row

Checks = Mapping[str, CheckResult]


def matrix(gpus: Sequence[GpuVerdict], nodes: Sequence[NodeVerdict]) -> Table:
    """GPUs with equal outcomes share a row. The note gives the checks of the nodes."""
    rows = [
        {"GPU": who} | {name: _CELLS[one.status] for name, one in checks.items()}
        for who, checks in _alike([(gpu.info.place, gpu.checks) for gpu in gpus], "GPU")
    ]
    nowhere = [name for name in GPU_CHECKS if all(gpu.checks[name].status == "untested" for gpu in gpus)]
    sentences = []
    if any("--" in row.values() for row in rows):
        sentences.append(
            "-- is untested" + (f". No GPU was tested for {listed(nowhere, 9)}." if nowhere else ".")
        )
    for who, checks in _alike([((node.info.name, None), node.checks) for node in nodes], "node")[:LIST_ROWS]:
        sentences.append(f"For {who}: {', '.join(f'{name} {one.status}' for name, one in checks.items())}.")
    return table("What was checked", rows, ["GPU"], " ".join(sentences), LIST_ROWS)


def tally(gpus: Sequence[GpuVerdict], nodes: Sequence[NodeVerdict]) -> Table:
    """Count the GPUs with each outcome of each check. This has five rows at most, for any fleet."""
    counts = Counter[tuple[str, str]]((name, one.status) for gpu in gpus for name, one in gpu.checks.items())
    rows = [
        {"GPUs": word} | {name: str(counts[name, status] or MISSING) for name in GPU_CHECKS}
        for status, word in _OUTCOMES.items()
        if any(counts[name, status] for name in GPU_CHECKS)
    ]
    of_nodes = grouped(
        ((name, one.status) for n in nodes for name, one in n.checks.items()), lambda one: one[0]
    )
    parts = []
    for name, own in of_nodes.items():
        found = Counter[str](status for _, status in own)
        each = (
            f"{found[s]:,} {word}" if len(found) > 1 else word for s, word in _OUTCOMES.items() if found[s]
        )
        parts.append(f"{name} {', '.join(each)}")
    note = f"{'Nodes' if len(nodes) > 1 else 'Node'}: {'; '.join(parts)}." if parts else ""
    return table("What was checked", rows, ["GPUs"], note)


def untested(gpus: Sequence[GpuVerdict]) -> Table:
    """Give the reasons for the checks that are untested."""
    pairs = [(gpu, name, one) for gpu in gpus for name, one in gpu.checks.items() if one.status == "untested"]
    rows = (
        {"check": name, "where": places(gpu.info.place for gpu, _, _ in own), "why": why}
        for (name, why), own in grouped(pairs, lambda pair: (pair[1], pair[2].evidence)).items()
    )
    return table("Why a check is untested", rows, ["check", "where", "why"])


def _alike(checked: Sequence[tuple[Place, Checks]], noun: str) -> list[tuple[str, Checks]]:
    """Name each group with equal outcomes, the worst first."""
    groups = grouped(checked, lambda pair: tuple(one.status for one in pair[1].values()))
    named = []
    for statuses in sorted(groups, key=lambda own: [-own.count(s) for s in ("fail", "warn", "untested")]):
        where = [place for place, _ in groups[statuses]]
        few = len({node for node, _ in where}) <= _MOST_NAMED
        named.append((places(where) if few else counted(len(where), noun), groups[statuses][0][1]))
    return named
