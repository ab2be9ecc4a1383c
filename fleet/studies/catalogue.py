"""The list of all studies, and the analysis that includes them."""

from collections.abc import Sequence

from fleet.analysis.judge import judge
from fleet.analysis.verdicts import Report
from fleet.records.criteria import Thresholds
from fleet.sections import Section
from fleet.store.reader import Run
from fleet.studies.architecture.tables import ARCHITECTURE
from fleet.studies.chassis.sections import CHASSIS
from fleet.studies.commands import COMMANDS
from fleet.studies.dgx.sections import DGX_STUDY
from fleet.studies.energy.sections import ENERGY
from fleet.studies.gemm.tables import GEMM
from fleet.studies.integrity import INTEGRITY
from fleet.studies.models import MODELS
from fleet.studies.thermal import THERMAL

STUDIES = (COMMANDS, INTEGRITY, GEMM, ARCHITECTURE, MODELS, DGX_STUDY, ENERGY, THERMAL, CHASSIS)


def analyse(
    runs: Run | Sequence[Run], *, baseline: Run | None = None, thresholds: Thresholds | None = None
) -> Report:
    """Judge every GPU and node. Several runs are one fleet, in which a GPU counts with its latest result.

    Rates are also compared with those of `baseline`. `thresholds` default to those of the latest run.
    """
    given = [runs] if isinstance(runs, Run) else list(runs)
    return judge(given, baseline, thresholds, {study.name: study.analyse for study in STUDIES})


def study_sections(report: Report, *, page: bool, last: bool) -> list[Section]:
    chosen = (study for study in STUDIES if study.last == last and study.name in report.studies)
    return [section for study in chosen for section in study.sections(report, page) if not section.empty]
