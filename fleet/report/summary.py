"""What every format of the report starts with: the verdict in a sentence, and the findings by severity."""

from collections import Counter
from dataclasses import dataclass

from fleet.analysis.findings import Finding
from fleet.analysis.verdicts import Report
from fleet.text import counted, listed

WORST_FIRST = {"fail": 0, "warn": 1, "incomplete": 2, "untested": 2, "info": 3, "pass": 4}


@dataclass(frozen=True, slots=True)
class PlacedFinding:
    node: str
    index: int | None  # None for the node itself
    finding: Finding


def findings(report: Report) -> list[PlacedFinding]:
    """Return the most severe first. Within a severity a node's own come first, then the slowest GPU's."""
    report = report.present
    slowest_first = sorted(report.gpus, key=lambda gpu: min(gpu.speed or 1.0, 1.0))
    placed = [PlacedFinding(node.info.name, None, f) for node in report.nodes for f in node.findings]
    placed += [PlacedFinding(gpu.info.node, gpu.info.index, f) for gpu in slowest_first for f in gpu.findings]
    return sorted(placed, key=lambda one: WORST_FIRST[one.finding.severity])


def headline(report: Report) -> str:
    """Return a sentence such as "Of 16 GPUs, 1 fails, 2 warn and 13 pass."."""
    report = report.present
    states = Counter[str](gpu.verdict for gpu in report.gpus)
    present = (state for state in ("fail", "warn", "untested", "pass") if states[state])
    parts = [f"{states[state]:,} {_verb(state, states[state])}" for state in present]
    if not parts:
        sentences = ["No GPU was found."]
    elif len(parts) > 1:
        sentences = [f"Of {len(report.gpus):,} GPUs, {listed(parts)}."]
    elif states["pass"] and any(f.severity != "info" for node in report.nodes for f in node.findings):
        sentences = [
            f"No fault was traced to one of the {counted(len(report.gpus), 'GPU')}."
            if len(report.gpus) > 1
            else "No fault was traced to the GPU."
        ]
    else:
        subject = {1: "The GPU", 2: "Both GPUs"}.get(len(report.gpus), f"All {len(report.gpus):,} GPUs")
        sentences = [f"{subject} {_verb(report.gpus[0].verdict, len(report.gpus))}."]
    for severity in ("warn", "fail"):
        nodes = [n.info.name for n in report.nodes if any(f.severity == severity for f in n.findings)]
        if nodes:
            who = f"The node {nodes[0]}" if len(nodes) == 1 else counted(len(nodes), "node")
            # What decides the verdict comes first.
            first = severity == report.verdict and not states[severity]
            sentences.insert(
                0 if first else len(sentences), f"{who} {_verb(severity, len(nodes))} as a whole."
            )
    if not report.complete:
        sentences.append(_why_incomplete(report))
    if set(states) == {"untested"} and not report.complete and _healthy_so_far(report):
        sentences.append("What was measured shows no fault.")
    if report.verdict == "pass" and report.unjudged:
        sentences.append(f"Performance was not judged in {counted(len(report.unjudged), 'load')}.")
    return " ".join(sentences)


def _healthy_so_far(report: Report) -> bool:
    faultless = all(one.finding.severity == "info" for one in findings(report))
    clean = all(row.status != "error" for row in report.results)
    return faultless and clean and any(gpu.speed for gpu in report.gpus)


def _why_incomplete(report: Report) -> str:
    all_idle = (
        report.gpus
        and all(gpu.samples and gpu.verdict != "pass" for gpu in report.gpus)
        and not report.stragglers
    )
    if all_idle and not report.results:
        return "The data shows too little work to judge."
    if (
        report.results
        and all(row.status in ("ok", "not-applicable") for row in report.results)
        and all(gpu.verdict == "untested" for gpu in report.gpus)
        and not any(gpu.speed for gpu in report.gpus)
    ):
        return "Nothing that ran can judge a GPU."
    if any(row.trouble == "busy" and row.value for row in report.results):
        return "Another process or a busy host disturbed the measurements."
    if report.source == "imported" and not (report.results or any(gpu.samples for gpu in report.gpus)):
        sound = report.gpus and all(gpu.checks["state"].status == "pass" for gpu in report.gpus)
        return "A dump shows the state alone" + (", and that is sound." if sound else ".")
    if report.source == "imported":
        return "Some of the data is missing, or shows an error."
    return "Not all that was asked for was measured."


def verdict_word(report: Report) -> str:
    """Return the verdict in capitals, or UNTESTED if the plan tested no GPU, as with `idle` alone."""
    untested = report.verdict == "pass" and all(gpu.verdict == "untested" for gpu in report.gpus)
    return "UNTESTED" if untested else report.verdict.upper()


def hardware(report: Report) -> str:
    """Return "16 × NVIDIA A100-SXM4-40GB on 2 nodes, measured"."""
    models = Counter(gpu.info.model or "GPU of unknown model" for gpu in report.gpus)
    gpus = listed([f"{number:,} × {model}" for model, number in models.most_common()], 3) or "No GPU"
    nodes = report.nodes[0].info.name if len(report.nodes) == 1 else counted(len(report.nodes), "node")
    return f"{gpus} on {nodes}, {source_word(report)}"


def source_word(report: Report) -> str:
    return "SIMULATED" if report.source == "simulated" else report.source


def _verb(state: str, number: int) -> str:
    if state == "untested":
        return "is untested" if number == 1 else "are untested"
    return state if number != 1 else state + ("es" if state == "pass" else "s")
