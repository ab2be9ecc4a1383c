"""What a run tried on each GPU: the outcome of each check, as long as no rule finds a fault."""

from collections.abc import Callable, Sequence
from functools import cached_property

from fleet.analysis.checks import CheckResult, state_read, untested
from fleet.analysis.coverage import with_cooling_peers
from fleet.analysis.figures.collectives import link_of
from fleet.analysis.figures.shared_nodes import SHARED_NODE, on_shared_path
from fleet.analysis.figures.trials import Trial
from fleet.analysis.findings import Place
from fleet.analysis.fleet_figures import FleetFigures
from fleet.analysis.norms.scores import Score
from fleet.analysis.rules.commands import agreeing_trials
from fleet.grouping import grouped
from fleet.hardware.families import family_of
from fleet.hardware.gpus import gpu_model
from fleet.records.cold import is_cold
from fleet.records.inventory import GpuInfo, NodeInfo
from fleet.text import counted, listed

_BEYOND_COLD_LOADS = {
    "compute": "The loads were too short to show a loss that comes with heat.",
    "results": "The loads were too short to show errors that are rare, or that come with heat.",
    "power": "The loads were too short to show a supply that gives way over time.",
}


class Tried:
    def __init__(self, fleet: FleetFigures) -> None:
        self._fleet = fleet
        self._trials = grouped((t for t in fleet.trials if t.row.primary or not t.live), lambda t: t.place)
        self._scores = grouped(fleet.scores, lambda score: score.trial.place)
        self._with_ports = {node.name for node in fleet.nodes if node.infiniband}

    def of_gpu(self, gpu: GpuInfo) -> dict[str, CheckResult]:
        live = self._fleet.sources[gpu.place].run.header.source != "imported"
        damaged = gpu.place in self._fleet.sensors.damaged and untested(
            "Some of its telemetry cannot be read."
        )
        outcomes = {
            "state": state_read(gpu, live),
            "compute": self._rates(gpu, lambda t: t.workload.limit == "compute", "No compute load ran."),
            "memory": self._memory(gpu),
            "results": self._results(gpu),
            "cooling": damaged or self._cooling(gpu),
            "power": damaged or self._power(gpu),
            "pcie": self._pcie(gpu),
            "nvlink": self._nvlink(gpu, live),
            "network": self._network(gpu),
        }
        own = self._trials.get(gpu.place, ())
        return _too_short(outcomes) if own and all(is_cold(t.row.params) for t in own) else outcomes

    def network_of(self, node: NodeInfo) -> CheckResult | None:
        outcomes = (self._network(gpu) for gpu in node.gpus if gpu.selected)
        return min(outcomes, key=lambda one: one.status == "pass", default=None)

    def _network(self, gpu: GpuInfo) -> CheckResult:
        outcome = self._rates(gpu, _over_network, "No load ran between nodes.")
        own = [trial for trial in self._trials.get(gpu.place, ()) if _over_network(trial)]
        rails = [trial for trial in own if trial.row.params.get("scope") == "rail"]
        if not rails or any(trial.row.status != "not-applicable" for trial in rails):
            return outcome
        if gpu.node in self._with_ports:
            others = f" {outcome.evidence}" if outcome.status == "pass" else ""
            return untested(f"Its rail was not tested: {rails[0].row.reason}.{others}")
        if all(trial.row.status == "not-applicable" for trial in own):
            return CheckResult("not-applicable", "Its node has no InfiniBand or RoCE adapter.")
        return outcome

    def _rates(self, gpu: GpuInfo, fits: Callable[[Trial], bool], absent: str) -> CheckResult:
        trials = [trial for trial in self._trials.get(gpu.place, ()) if fits(trial)]
        if missed := [trial for trial in trials if trial.missed]:
            why = (missed[0].row.reason or "it gave no figure").rstrip(".")
            return untested(f"{listed(trial.label for trial in missed)} did not count: {why}.")
        shared = (
            self._scores.get((gpu.node, None), ()) if any(t.participants == "group" for t in trials) else ()
        )
        scores = [score for score in (*self._scores.get(gpu.place, ()), *shared) if fits(score.trial)]
        if judged := [score for score in scores if score.judged]:
            return _compared(judged)
        if beside := [trial.label for trial in trials if trial.timed and on_shared_path(trial)]:
            return untested(f"{listed(beside)} ran, but the rate is not judged: {SHARED_NODE}.")
        if ran := [trial.label for trial in trials if trial.timed]:
            return untested(f"{listed(ran)} ran, with nothing to hold the rate against.")
        if not trials:
            return untested(absent)
        how = "does not apply" if trials[0].row.status == "not-applicable" else "did not connect"
        return untested(f"{trials[0].label} {how}: {trials[0].row.reason}.")

    def _memory(self, gpu: GpuInfo) -> CheckResult:
        rates = self._rates(gpu, lambda t: t.workload.limit == "memory", "No memory load ran.")
        tests = [trial for trial in self._trials.get(gpu.place, ()) if trial.workload.tests_memory]
        if tests and all(trial.timed and trial.row.mismatches == 0 for trial in tests):
            return CheckResult(
                "pass", f"{listed(t.label for t in tests)} read back what was written. {rates.evidence}"
            )
        return untested(rates.evidence if tests else f"The memory test was not run. {rates.evidence}")

    def _results(self, gpu: GpuInfo) -> CheckResult:
        trials = self._trials.get(gpu.place, ())
        if missed := [trial for trial in trials if trial.workload.tests_results and trial.missed]:
            return untested(f"{missed[0].label} did not count: {missed[0].row.reason}.")
        right = {t.label for t in trials if t.row.mismatches == 0 and t.row.value}
        right |= {trial.label for trial in self._trials.get(gpu.place, ()) if trial in self._agreeing}
        if right:
            return CheckResult("pass", f"It gave the right answers in {counted(len(right), 'load')}.")
        return untested("No load's answers were checked.")

    def _cooling(self, gpu: GpuInfo) -> CheckResult:
        sensors = self._fleet.sensors
        if sensors.readings[gpu.place].max_temp_c is None:
            return untested("There is no telemetry of its temperature.")
        if not (own := sensors.temperatures.get(gpu.place)):
            return untested("It was not seen to warm up under a heavy load.")
        reached = f"It held {own.temp_c:.0f} °C at {own.power_w:.0f} W"
        if gpu.place not in self._with_cooling_peers:
            return untested(f"{reached}, with no other loaded GPU to compare it with.")
        return CheckResult("pass", f"{reached}, in line with the other GPUs.")

    def _power(self, gpu: GpuInfo) -> CheckResult:
        readings = self._fleet.sensors.readings[gpu.place]
        if not readings.samples:
            return untested("There is no telemetry of its power.")
        if not (work := readings.heavy or readings.working):
            return untested("It was not seen at work.")
        if not readings.throttled:
            return untested("The data holds no throttle reasons.")
        drawn = f", at {work.power_w:.0f} W" if work.power_w else ""
        limit = f" under a limit of {gpu.power_limit_w:.0f} W" if gpu.power_limit_w else ""
        return CheckResult("pass", f"It worked without the power brake or a hardware slowdown{drawn}{limit}.")

    def _pcie(self, gpu: GpuInfo) -> CheckResult:
        outcome = self._rates(gpu, lambda t: t.workload.limit == "pcie", "No copies to the host ran.")
        model = gpu_model(gpu.model)
        if outcome.status != "pass" and model and model.unified_memory:
            return CheckResult("not-applicable", "It shares the host's memory, and copies nothing over PCIe.")
        return outcome

    def _nvlink(self, gpu: GpuInfo, live: bool) -> CheckResult:
        unlinked = live or family_of(gpu.model).form in ("card", "superchip")
        if gpu.nvlinks_up == 0 or (gpu.nvlinks_up is None and unlinked and not gpu.lost):
            return CheckResult("not-applicable", "It has no NVLink in use.")
        return self._rates(gpu, _over_nvlink, "No load ran between its node's GPUs.")

    @cached_property
    def _agreeing(self) -> set[Trial]:
        return agreeing_trials(self._fleet)

    @cached_property
    def _with_cooling_peers(self) -> set[Place]:
        return with_cooling_peers(self._fleet)


def _too_short(outcomes: dict[str, CheckResult]) -> dict[str, CheckResult]:
    """Return the checks of a GPU that had only cold loads, each with what those cannot judge."""
    limited = {
        name: CheckResult(outcomes[name].status, f"{outcomes[name].evidence} {words}")
        for name, words in _BEYOND_COLD_LOADS.items()
        if outcomes[name].status == "pass"
    }
    cooling = untested("Its loads were too short to warm the heat sink. They show only a gross fault of it.")
    return outcomes | limited | {"cooling": cooling}


def _over_network(trial: Trial) -> bool:
    return trial.workload.limit == "link" and link_of(trial.row) == "network"


def _over_nvlink(trial: Trial) -> bool:
    return trial.workload.limit == "link" and link_of(trial.row) == "nvlink"


def _compared(judged: Sequence[Score]) -> CheckResult:
    """A rate that is low without a finding of its own has its cause elsewhere, so it proves nothing here."""
    if low := [
        s.trial.label for s in judged if s.first and s.first.severity and (not s.retest or s.retest.severity)
    ]:
        return untested(f"{listed(low)} ran slowly for a reason that another check gives.")
    references = listed(one.name for score in judged for one in score.references)
    return CheckResult("pass", f"It kept up with {references} in {listed(s.trial.label for s in judged)}.")
