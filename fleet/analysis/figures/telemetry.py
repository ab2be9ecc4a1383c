"""The one pass over a fleet's telemetry, a node at a time."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from fleet.analysis.figures import series, thermal
from fleet.analysis.figures.clock_switching import switched_rows, without_switch_slowdowns
from fleet.analysis.figures.earlier_heat import node_heat_after
from fleet.analysis.figures.episodes import Episodes, node_episodes
from fleet.analysis.figures.heat import GpuHeat, NodeHeat
from fleet.analysis.figures.readings import Readings, readings_of
from fleet.analysis.figures.runs import MergedRuns, TelemetrySource
from fleet.analysis.figures.temperatures import Temperature, loaded_temperatures
from fleet.analysis.findings import Place
from fleet.grouping import grouped
from fleet.records.cold import is_cold_run
from fleet.records.inventory import NodeInfo, all_gpus
from fleet.records.series import Floats
from fleet.store.reader import Run

COLUMNS = tuple(dict.fromkeys([*series.COLUMNS, *thermal.COLUMNS]))


@dataclass(frozen=True, slots=True)
class SensorFigures:
    readings: dict[Place, Readings] = field(default_factory=dict)
    episodes: dict[Place, Episodes] = field(default_factory=dict)
    damaged: set[Place] = field(default_factory=set)  # some of their telemetry cannot be read
    temperatures: dict[Place, Temperature] = field(default_factory=dict)  # of the heavily loaded GPUs
    loaded_in: dict[Place, TelemetrySource] = field(default_factory=dict)  # the source of that temperature
    gpu_heat: dict[Place, GpuHeat] = field(default_factory=dict)
    node_heat: dict[str, NodeHeat] = field(default_factory=dict)


def read_telemetry(merged: MergedRuns) -> SensorFigures:
    found = SensorFigures()
    stored = {run: {node.name: node for node in run.header.inventory} for run in merged.runs}
    switched = {run: switched_rows(run) for run in merged.runs}
    latest = {gpu.place: gpu for gpu in all_gpus(merged.nodes)}
    by_node = grouped(merged.all_sources, lambda pair: (pair[1].run, pair[1].gpu.node))
    fitted: dict[str, NodeInfo] = {}  # each node as it was in the run of its latest fit
    for (run, name), sources in by_node.items():
        node = stored[run][name]
        samples = without_switch_slowdowns(run.telemetry(name, COLUMNS), switched[run].get(name, []))
        own = series.node_series(node, samples)
        by_index = {one.gpu.index: readings_of(one) for one in own}
        episodes = dict(node_episodes(own, run.header.expect, sources[0][1].logged))
        del own  # the fit needs the memory
        heat = thermal.node_heat(node, samples)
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
        if len(samples):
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
