"""NVIDIA's XID catalogue: what each XID means, how grave it is, and what to do first."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

OFF_THE_BUS = 79
NAMES_ACTION = 154


@dataclass(frozen=True, slots=True, kw_only=True)
class Xid:
    number: int
    group: str  # its key in `xids.yaml`
    meaning: str | None
    severity: Any  # those of a finding
    remedy: Any
    advice: str  # `{id}` stands for the GPU's UUID or bus id

    def __str__(self) -> str:
        return f"XID {self.number} ({self.meaning})" if self.meaning else f"XID {self.number}"


@cache
def _groups() -> dict[str, Any]:
    return dict(yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), yaml.CSafeLoader))


def _in_group(number: int, meaning: str | None, name: str) -> Xid:
    facts = {key: _groups()[name][key] for key in ("severity", "remedy", "advice")}
    return Xid(number=number, group=name, meaning=meaning, **facts)


@cache
def xid(number: int, fatal: bool | None = None, recovery_action: str | None = None) -> Xid:
    """Look up an XID. `fatal` and `recovery_action` are what its line in the kernel's log says."""
    for name, group in _groups().items():
        for meaning in (meaning for meaning, numbers in group["xids"].items() if number in numbers):
            if number == NAMES_ACTION and recovery_action:
                asked = {"none": "harmless", "reboot": "reboot"}.get(recovery_action, "reset")
                return _in_group(number, f"the driver asks for: {recovery_action}", asked)
            if number in group.get("unless_stated", {}) and not fatal:
                if fatal is None:
                    return replace(_in_group(number, meaning, name), severity=group["unless_stated"][number])
                return _in_group(number, f"{meaning} that is not fatal", "harmless")
            return _in_group(number, meaning, name)
    advice = "Look it up in NVIDIA's XID catalogue, and run `fleet run quick` on the GPU."
    return Xid(number=number, group="unknown", meaning=None, severity="warn", remedy="retest", advice=advice)
