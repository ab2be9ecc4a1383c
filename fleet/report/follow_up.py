"""The commands that a terminal report offers. The analysis cannot word them, as it knows no folders."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.cells import cell_len

from fleet.analysis.verdicts import Report
from fleet.report.retest import Retest, path_word, resume_of, retest_of
from fleet.report.summary import PlacedFinding
from fleet.sections import Paragraph
from fleet.store.reader import Run
from fleet.text import plain

LONGEST_COMMAND = 200  # columns


@dataclass(frozen=True, slots=True, kw_only=True)
class FollowUp:
    report: str = ""  # the command that gives this report again; empty if the run was not kept
    retest: Retest | None = None
    resume: Sequence[Paragraph] = ()  # a sentence and its command

    def with_option(self, option: str) -> str:
        """Return the command for this report with one more option, or with many runs just what to add."""
        return f"{self.report if cell_len(self.report) <= LONGEST_COMMAND else 'add'} {option}"

    def case(self, gpu: PlacedFinding) -> str:
        """Return the command that gives this GPU's case."""
        name = f"{gpu.node}:{gpu.index}" if gpu.node.isprintable() else gpu.finding.gpu_id
        return self.with_option(f"--gpu {plain(shlex.quote(name))}")


def report_command(folders: Iterable[Path], options: Iterable[str] = ()) -> str:
    """`options` are those that the verdict depends on, already quoted."""
    return " ".join(["fleet report", *map(path_word, folders), *options])


def follow_up(report: Report, runs: Sequence[Run], command: str, address: str | None = None) -> FollowUp:
    """`runs` has the oldest first."""
    resume = resume_of(report.present, runs[0], address) if len(runs) == 1 else ()
    return FollowUp(report=command, retest=retest_of(report, runs, address), resume=resume)
