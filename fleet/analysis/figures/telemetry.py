"""The one pass over a fleet's telemetry, a node at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from fleet.analysis.figures import series, thermal, traces
from fleet.analysis.figures.clock_switching import switched_rows, without_switch_slowdowns
from fleet.analysis.figures.earlier_heat import node_heat_after
from fleet.analysis.figures.episodes import Episodes, node_episodes
from fleet.analysis.figures.heat import GpuHeat, NodeHeat
from fleet.analysis.figures.readings import Readings, readings_of
from fleet.analysis.figures.runs import MergedRuns, TelemetrySource
from fleet.analysis.figures.temperatures import Temperature, loaded_temperatures
from fleet.analysis.figures.traces import Trace
from fleet.analysis.findings import Place
from fleet.grouping import grouped
from fleet.records.cold import is_cold_run
from fleet.records.inventory import NodeInfo, all_gpus
from fleet.records.series import Floats
from fleet.store.each_node import for_each_node
from fleet.store.reader import Run, telemetry_frame

COLUMNS = tuple(dict.fromkeys([*series.COLUMNS, *thermal.COLUMNS, *traces.COLUMNS]))

_thread_pools = cache(ThreadpoolController)  # finding them takes longer than a small run's analysis


@dataclass(frozen=True, slots=True)
class SensorFigures:
    readings: dict[Place, Readings] = field(default_factory=dict)
    episodes: dict[Place, Episodes] = field(default_factory=dict)
    damaged: set[Place] = field(default_factory=set)  # some of their telemetry cannot be read
    temperatures: dict[Place, Temperature] = field(default_factory=dict)  # of the heavily loaded GPUs
    loaded_in: dict[Place, TelemetrySource] = field(default_factory=dict)  # the source of that temperature
    gpu_heat: dict[Place, GpuHeat] = field(default_factory=dict)
    node_heat: dict[str, NodeHeat] = field(default_factory=dict)
    traces: dict[tuple[Path, str], Trace] = field(default_factory=dict)  # by run and node, if asked for


@dataclass(frozen=True, slots=True)
class _NodeFigures:
    """What one run's telemetry shows of one node. Each GPU is known by its index in that run."""

    readings: dict[int, Readings]
    episodes: dict[int, Episodes]
    heat: NodeHeat
    sampled: bool
    trace: Trace | None


@contextmanager
def reading_telemetry(latest: Run, points: int | None) -> Iterator[Callable[[MergedRuns], SensorFigures]]:
    """Give a function that returns the figures. Other cores may begin with the latest run meanwhile.

    With `points`, the same pass makes each node's trace.
    """
    stored = cache(lambda run: {node.name: node for node in run.header.inventory})
    switched = cache(switched_rows)

    def figures(run: Run, name: str) -> _NodeFigures:
        node, tables = stored(run)[name], [run.telemetry_table(name, COLUMNS)]
        trace = traces.trace_of(tables[0], points) if points else None
        samples = without_switch_slowdowns(telemetry_frame([name], tables), switched(run).get(name, []))
        own = series.node_series(node, samples)
        logged = TelemetrySource(run=run, gpu=node.gpus[0]).logged
        readings = {one.gpu.index: readings_of(one, logged) for one in own}
        episodes = dict(node_episodes(own, run.header.expect, logged))
        del own  # the fit needs the memory
        with _thread_pools().limit(limits=1, user_api="blas"):  # threads only slow such small matrices
            heat = thermal.node_heat(node, samples)
        return _NodeFigures(readings, episodes, heat, len(samples) > 0, trace)

    def finish(merged: MergedRuns) -> SensorFigures:
        by_node = grouped(merged.all_sources, lambda pair: (pair[1].run, pair[1].gpu.node))
        with for_each_node(figures, [key for key in by_node if key[0] is not latest]) as of_earlier:
            each = (
                (stored(run)[name], sources, (of_latest if run is latest else of_earlier)(run, name))
                for (run, name), sources in by_node.items()
            )
            return _merged(merged.nodes, each)

    switched(latest)  # once, and not in each helper
    with for_each_node(
        figures, [(latest, name) for name, n in stored(latest).items() if n.gpus]
    ) as of_latest:
        yield finish


def _merged(
    nodes: tuple[NodeInfo, ...],
    each: Iterable[tuple[NodeInfo, list[tuple[Place, TelemetrySource]], _NodeFigures]],
) -> SensorFigures:
    """`each` has every node as each run knew it, with its sources and figures, the oldest run first."""
    found, latest = SensorFigures(), {gpu.place: gpu for gpu in all_gpus(nodes)}
    fitted: dict[str, NodeInfo] = {}  # each node as it was in the run of its latest fit
    for node, sources, figures in each:
        run, name = sources[0][1].run, node.name
        if figures.trace:
            found.traces[run.path, name] = figures.trace
        by_index, episodes, heat = figures.readings, figures.episodes, figures.heat
        if name in fitted:
            heat = node_heat_after(heat, node, found.node_heat[name], fitted[name])
        heats = {gpu.index: gpu for gpu in heat.gpus}
        loaded = {
            one.gpu.index: one for one in loaded_temperatures(node, run.header.chassis_of(node), by_index)
        }
        for place, source in sources:
            gpu, index = latest[place], source.gpu.index
            readings, seen = by_index[index], episodes.get(index, Episodes())
            if run.damaged_telemetry & {(name, index), (name, None)}:  # which is no gap in its samples
                found.damaged.add(place)
                seen = replace(seen, absent=None)
            warmed = found.loaded_in.get(place) if place in found.temperatures else None
            if warmed and is_cold_run(run.measurements) and not is_cold_run(warmed.run.measurements):
                found.episodes[place] = seen.after(found.episodes[place])
                continue
            # What an earlier run showed under load is cleared only by a job, or a load that warmed the GPU.
            if place in found.readings and not (readings.heavy if source.logged else index in loaded):
                seen = seen.after(found.episodes[place])
                if found.readings[place].heavy and not (source.logged or readings.heavy):
                    readings = found.readings[place]
            else:
                found.temperatures.pop(place, None)
            found.readings[place], found.episodes[place] = readings, seen
            found.gpu_heat[place] = replace(heats[index], index=gpu.index)
            if index in loaded:
                found.temperatures[place], found.loaded_in[place] = replace(loaded[index], gpu=gpu), source
        if figures.sampled:
            found.node_heat[name], fitted[name] = heat, node
    return found


def temperature_trace(source: TelemetrySource) -> tuple[Floats, Floats]:
    """Return one GPU's sample times in seconds, and its temperatures."""
    samples = _temperatures(source.run, source.gpu.node)
    own = samples[samples["gpu"] == source.gpu.index]
    return own["time"].dt.as_unit("us").astype("int64").to_numpy() / 1e6, own["temp_c"].to_numpy(np.float64)


@lru_cache(maxsize=1)
def _temperatures(run: Run, node: str) -> pd.DataFrame:
    return run.telemetry(node, ["temp_c"])
