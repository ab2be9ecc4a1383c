"""From stored runs to verdicts."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from fleet.analysis.checks import node_checks, with_findings
from fleet.analysis.coverage import Coverage, coverage
from fleet.analysis.figures.runs import merge_runs, oldest_first
from fleet.analysis.figures.telemetry import reading_telemetry
from fleet.analysis.figures.traces import points_per_gpu
from fleet.analysis.figures.variation import variation
from fleet.analysis.findings import Observation, Place, by_cause
from fleet.analysis.fleet_figures import FleetFigures, NodeState
from fleet.analysis.norms.clocks import clock_scores
from fleet.analysis.norms.scores import peer_rates, scores, slow_under_hidden_sharing
from fleet.analysis.notes import notes
from fleet.analysis.removed import networks_not_retested, with_gaps_of_repairs, with_removed
from fleet.analysis.retests import retest_needs
from fleet.analysis.rules.catalogue import diagnose
from fleet.analysis.rules.counters import error_count
from fleet.analysis.rules.recurrence import with_later_runs
from fleet.analysis.rules.speed import relative_speed
from fleet.analysis.tried import Tried
from fleet.analysis.verdicts import GpuState, GpuVerdict, NodeVerdict, Report, Straggler, overall
from fleet.grouping import grouped
from fleet.records.criteria import Thresholds
from fleet.records.errors import UsageError
from fleet.records.header import Source
from fleet.records.inventory import GpuInfo, NodeInfo, all_gpus
from fleet.store.reader import Run


def judge(
    runs: Sequence[Run],
    baseline: Run | None,
    thresholds: Thresholds | None,
    studies: Mapping[str, Callable[[FleetFigures], object]],
    traced: bool = False,
) -> Report:
    """With `traced`, the report holds the traces for a page, which then need not read the telemetry again."""
    source = _source(runs, baseline)
    fleet = _figures(runs, baseline, thresholds, traced)
    report = _report(fleet, source, baseline)
    report = replace(report, studies={name: study(fleet) for name, study in studies.items()})
    if not report.replacements:
        return report
    return with_removed(
        report, fleet, lambda then: _report(_figures(then, baseline, fleet.thresholds), source, baseline)
    )


def earlier_reports(
    runs: Sequence[Run], baseline: Run | None, thresholds: Thresholds | None
) -> Iterator[tuple[Run, Report]]:
    """Yield each run but the last with the fleet's verdicts just after it, without studies or removed GPUs.

    Only the runs that still counted are judged with it, so that the cost does not grow with their number.
    """
    source, counting = _source(runs, baseline), list[Run]()
    for run in oldest_first(runs)[:-1]:
        fleet = _figures([*counting, run], baseline, thresholds)
        counting = list(fleet.runs)
        yield run, _report(fleet, source, baseline)


def _report(fleet: FleetFigures, source: Source, baseline: Run | None) -> Report:
    covered = with_gaps_of_repairs(coverage(fleet), fleet)
    observed = list(with_later_runs(diagnose(fleet), fleet))
    found, by_node = grouped(observed, lambda one: one.place), grouped(observed, lambda one: one.place[0])
    speeds: dict[Place, float | None] = {
        c.gpu.place: 1 - c.deficit for c in fleet.clocks if c.deficit is not None
    }
    speeds |= {at: relative_speed(own) for at, own in grouped(fleet.scores, lambda s: s.trial.place).items()}
    tried, not_retested = Tried(fleet), networks_not_retested(fleet)
    gpus = []
    for place, gpu in fleet.gpus.items():
        own = [_if_selected(one, gpu) for one in found.get(place, [])]
        checks = with_findings(
            tried.of_gpu(gpu) | not_retested.get(place, {}), gpu, own, found.get((gpu.node, None), [])
        )
        verdict = _gpu(fleet, gpu, own, covered, source == "imported")
        gpus.append(replace(verdict, speed=speeds.get(place), checks=checks))
    on_node = grouped(gpus, lambda gpu: gpu.info.node)
    nodes = [
        _node(fleet, node, by_node.get(node.name, []), on_node.get(node.name, []), covered, tried)
        for node in fleet.nodes
    ]
    tested_s = _times_of_test(fleet, covered)
    nodes = [replace(node, tested_s=tested_s.get(node.info.name)) for node in nodes]
    complete = covered.finished and not covered.gaps
    return Report(
        source=source,
        complete=complete,
        verdict=overall({node.verdict for node in nodes}, complete),
        nodes=_with_ranks(nodes),
        gpus=tuple(gpus),
        replacements=fleet.placement.replacements,
        moves=fleet.placement.moves,
        set_aside=fleet.placement.set_aside,
        retests=tuple(retest_needs(fleet, nodes, gpus)),
        results=tuple(trial.row for trial in fleet.all_trials),
        unjudged=tuple(dict.fromkeys(score.trial.label for score in fleet.scores if not score.judged)),
        variation=variation(fleet.all_trials),
        notes=tuple(dict.fromkeys(notes(fleet, covered.tested, baseline))),
        stragglers=tuple(_stragglers(fleet)),
        peer_rates=peer_rates(fleet.scores),
        traces=fleet.sensors.traces,
        workloads={trial.row.workload: trial.workload for trial in fleet.all_trials},
    )


def _times_of_test(fleet: FleetFigures, covered: Coverage) -> dict[str, float]:
    ran = (t for t in fleet.trials if t.row.status == "error" or (t.timed and t.workload.limit != "none"))
    times = [(trial.measured_in, trial.place[0]) for trial in ran]
    logs = ((place, source) for place, source in fleet.sources.items() if source.logged)
    times += [(source.run.header.starts[-1].time, at[0]) for at, source in logs if at in covered.tested]
    return {node: time.timestamp() for time, node in sorted(set(times))}


def _source(runs: Sequence[Run], baseline: Run | None) -> Source:
    if not runs:
        raise UsageError("There is no run to analyse.")
    by_kind = {run.header.source == "simulated": run for run in [*runs, *filter(None, [baseline])]}
    if len(by_kind) > 1:
        raise UsageError(
            f"{by_kind[True].path} is simulated and {by_kind[False].path} is not. "
            "Real GPUs are never judged together with simulated ones. Make a report for each."
        )
    sources = {run.header.source for run in runs}
    return "imported" if "imported" in sources else sources.pop()


def _figures(
    runs: Sequence[Run], baseline: Run | None, thresholds: Thresholds | None, traced: bool = False
) -> FleetFigures:
    ordered = oldest_first(runs)
    limits = thresholds or ordered[-1].header.thresholds
    with reading_telemetry(ordered[-1], points_per_gpu(ordered) if traced else None) as sensor_figures:
        merged = merge_runs(ordered)
        earlier = merge_runs([baseline]).trials if baseline else ()
        scored = scores(merged.trials, limits, earlier)
        if hidden := slow_under_hidden_sharing(scored):
            merged = merged.with_trials(hidden)
            scored = scores(merged.trials, limits, earlier)
        sensors = sensor_figures(merged)
    logged = (gpu for gpu in all_gpus(merged.nodes) if gpu.selected and merged.sources[gpu.place].logged)
    working = [(gpu, readings) for gpu in logged if (readings := sensors.readings[gpu.place]).working]
    return FleetFigures(
        **vars(merged),
        thresholds=limits,
        sensors=sensors,
        scores=scored,
        clocks=list(clock_scores(working)),
    )


def _gpu(
    fleet: FleetFigures,
    gpu: GpuInfo,
    found: list[Observation],
    covered: Coverage,
    imported: bool,
) -> GpuVerdict:
    # An imported table may know its GPUs by UUID alone, and then the index is made up.
    findings = by_cause(found, f"{gpu.name} ({gpu.uuid})" if gpu.uuid and imported else gpu.name, gpu)
    readings = fleet.sensors.readings[gpu.place]
    return GpuVerdict(
        info=gpu,
        verdict=_state(
            {f.severity for f in findings}, gpu.place in covered.tested, gpu.place in covered.gaps
        ),
        findings=findings,
        samples=readings.samples,
        mean_power_w=readings.mean_power_w,
        max_temp_c=readings.max_temp_c,
        heat=fleet.sensors.gpu_heat[gpu.place],
        heated_in=source.run.path if (source := fleet.sensors.loaded_in.get(gpu.place)) else None,
    )


def _if_selected(one: Observation, gpu: GpuInfo) -> Observation:
    """A GPU that is somebody else's, or was left out on purpose, may fail but does not warn."""
    return replace(one, severity="info") if one.severity == "warn" and not gpu.selected else one


def _state(severities: Collection[str], tested: bool, gap: bool) -> GpuState:
    """A GPU passes only if everything that was asked of it was measured."""
    if "fail" in severities:
        return "fail"
    if "warn" in severities and (tested or not gap):
        return "warn"
    return "pass" if tested and not gap else "untested"


def _node(
    fleet: FleetFigures,
    node: NodeInfo,
    observed: list[Observation],
    gpus: Sequence[GpuVerdict],
    covered: Coverage,
    tried: Tried,
) -> NodeVerdict:
    header, found = fleet.node_runs[node.name].header, [one for one in observed if one.place[1] is None]
    wanted = NodeState(node, header.chassis_of(node), header.expect).wanted_gpus
    gap = any((node.name, index) in covered.gaps for index in (None, *(gpu.index for gpu in node.gpus)))
    speed, slowest = min(((g.speed, g.info.index) for g in gpus if g.speed is not None), default=(None, None))
    states = {*(one.severity for one in found), *(gpu.verdict for gpu in gpus)}
    return NodeVerdict(
        info=node,
        verdict=overall(states, complete=not gap and (covered.finished or bool({"pass", "warn"} & states))),
        findings=by_cause(found, node.name),
        heat=fleet.sensors.node_heat.get(node.name),
        speed=speed,
        slowest_gpu=slowest,
        checks=node_checks(node, wanted, observed, tried.network_of(node)),
    )


def _with_ranks(nodes: Sequence[NodeVerdict]) -> tuple[NodeVerdict, ...]:
    by_speed = sorted((node for node in nodes if node.speed is not None), key=lambda node: -(node.speed or 0))
    ranks = {node.info.name: rank for rank, node in enumerate(by_speed, 1)}
    return tuple(replace(node, rank=ranks.get(node.info.name)) for node in nodes)


def _stragglers(fleet: FleetFigures) -> list[Straggler]:
    """Rank by a large clock deficit, then by throttling other than at the power limit, then by errors."""
    stragglers = (
        Straggler(
            info=score.gpu,
            clock_mhz=score.readings.clock_mhz,
            clock_deficit=score.deficit,
            throttled=dict(score.readings.throttled),
            errors=error_count(fleet.events.get(score.gpu.place, [])),
        )
        for score in fleet.clocks
    )

    def rank(one: Straggler) -> tuple[float, ...]:
        throttled = max((share for why, share in one.throttled.items() if why != "power-cap"), default=0)
        deficit = one.clock_deficit or 0
        return deficit if deficit >= fleet.thresholds.warn else 0, round(throttled, 2), one.errors, deficit

    return sorted(stragglers, key=rank, reverse=True)
