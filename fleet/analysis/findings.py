"""Rules, what they observe, and the findings that a user reads.

A rule's observation is data: the rule, a severity, an action and the evidence. Only `to_finding` turns it
into sentences, and no code reads those sentences again.
"""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fleet.grouping import grouped
from fleet.records.inventory import GpuInfo
from fleet.text import is_date

Cause = Literal[
    "silicon",
    "cooling",
    "slot",
    "power-limit",
    "stuck-clock",
    "memory",
    "pcie",
    "nvlink",
    "network",
    "wrong-results",
    "ecc",
    "xid",
    "hang",
    "crash",
    "lost",
    "missing",
    "driver",
    "busy",
    "sensor",
    "unknown",
]
Severity = Literal["info", "warn", "fail"]
Remedy = Literal["none", "retest", "configure", "reset", "reboot", "repair", "replace"]

Place = tuple[str, int | None]  # a node's name, and a GPU's index or None for the node itself

SEVERITY_RANK: dict[Severity | None, int] = {None: 0, "info": 1, "warn": 2, "fail": 3}

ANY_GPU = "\0"  # stands for the GPU's id in a finding's `general_action`


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    cause: Cause
    severity: Severity
    message: str  # names the GPU or node, and holds the evidence
    action: str
    rule: str = ""
    remedy: Remedy = "none"
    start: float | None = None  # when it held, in Unix time, where that is known
    end: float | None = None
    # The message and the action without the GPU, so that a report can word one fault of many GPUs once.
    statement: str = field(default="", compare=False, repr=False)
    general_action: str = field(default="", compare=False, repr=False)
    gpu_id: str = field(default="", compare=False, repr=False)  # as `nvidia-smi -i` takes it


@dataclass(frozen=True, slots=True)
class Action:
    remedy: Remedy
    text: str  # a template, filled from the evidence


@dataclass(frozen=True, slots=True)
class Rule:
    """One thing that can be wrong. Scripts rely on its id, and `docs/rules.md` explains it."""

    id: str
    cause: Cause
    severity: Severity
    message: str  # a template that follows the name of the GPU or node: "has {links} NVLinks up."
    action: Action
    leaves_untested: str | None = None  # the check that cannot pass where this rule applies

    def at(
        self,
        place: Place,
        severity: Severity | None = None,
        action: Action | None = None,
        details: Sequence[str] = (),
        **evidence: Any,
    ) -> "Observation":
        """Apply the rule to a GPU or node. `details` are further sentences, filled from the evidence too."""
        return Observation(place, self, severity or self.severity, action or self.action, details, evidence)


@dataclass(frozen=True, slots=True)
class Observation:
    place: Place
    rule: Rule
    severity: Severity
    action: Action
    details: Sequence[str]
    evidence: Mapping[str, Any]
    start: float | None = None
    end: float | None = None
    checks: tuple[str, ...] = ()  # those that it decides, besides the one of its cause

    @property
    def cause(self) -> Cause:
        return self.rule.cause

    def during(self, *times: float | None) -> "Observation":
        """Return the observation with the span of these times, as far as they are known."""
        known = [time for time in times if is_date(time)]
        return replace(self, start=min(known, default=None), end=max(known, default=None))


def name_of(place: Place) -> str:
    node, index = place
    return node if index is None else f"{node} GPU {index}"


def places_with(found: Iterable[Observation], *causes: Cause, severity: Severity = "fail") -> set[Place]:
    return {one.place for one in found if one.cause in causes and one.severity == severity}


def to_finding(observations: Sequence[Observation], name: str, gpu: GpuInfo | None = None) -> Finding:
    """Word observations of one cause as one finding. The first gives its rule, severity and remedy."""
    first = observations[0]
    # An index changes when a GPU is lost, and differs inside a container.
    known = (gpu.uuid, gpu.pci_address) if gpu else ()
    gpu_id = str(next(filter(None, known), first.place[1]))
    span = first.during(*(t for o in observations if o.severity == first.severity for t in (o.start, o.end)))

    def filled(template: str, one: Observation, named: str | None = None) -> str:
        return template.format(id=named or shlex.quote(gpu_id), **one.evidence)

    sentences = (
        filled(" ".join([one.rule.message, *one.details]), one)
        for one in observations
        if one.severity != "info" or first.severity == "info"
    )
    actions = grouped((one for one in observations if one.severity == first.severity), lambda one: one.action)
    statement = " It ".join(dict.fromkeys(sentences))
    return Finding(
        cause=first.cause,
        severity=first.severity,
        message=f"{name} {statement}",
        action=" ".join(filled(action.text, own[0]) for action, own in actions.items()),
        rule=first.rule.id,
        remedy=first.action.remedy,
        start=span.start,
        end=span.end,
        statement=statement,
        general_action=" ".join(filled(action.text, own[0], ANY_GPU) for action, own in actions.items()),
        gpu_id=gpu_id,
    )


def by_cause(
    observations: Iterable[Observation], name: str, gpu: GpuInfo | None = None
) -> tuple[Finding, ...]:
    """Return one finding for each cause, the most severe first."""
    ordered = sorted(observations, key=lambda one: -SEVERITY_RANK[one.severity])
    return tuple(to_finding(alike, name, gpu) for alike in grouped(ordered, lambda one: one.cause).values())
