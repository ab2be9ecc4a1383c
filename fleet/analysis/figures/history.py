"""What each run recorded of each GPU. It reads no telemetry, so that a year of runs takes seconds."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from fleet.analysis.figures.loads import label
from fleet.analysis.figures.series import HEAVY_POWER, RESTING_POWER
from fleet.analysis.figures.sharing import without_shared
from fleet.analysis.figures.temperatures import LEAST_RISE_K
from fleet.analysis.figures.trials import Trial, clock_of, speed_of, trials_of
from fleet.analysis.figures.unvalidated import is_ignored, with_proofs
from fleet.analysis.norms.peers import peer_group
from fleet.analysis.norms.references import CAPPED_SHARE, is_brief
from fleet.grouping import grouped, median_of
from fleet.records.events import Event
from fleet.records.header import Header
from fleet.records.inventory import GpuInfo
from fleet.records.results import DISTURBED_SHARE, Measurement
from fleet.records.series import IMPOSSIBLE_C
from fleet.records.settings import is_changed
from fleet.text import finite

if TYPE_CHECKING:
    from fleet.store.reader import Run

# A GPU's own past shows a loss of 1%, so it takes cleaner measurements than a comparison with peers does.
MOST_DISTURBED = DISTURBED_SHARE / 4

# The rates of pairs and collectives depend on the partners, and are not followed.
FOLLOWED_LIMITS = ("compute", "memory", "pcie")


class FollowedLoad(NamedTuple):
    label: str
    unit: str
    limit: str
    brief: bool
    lower_is_better: bool

    def value_of(self, speed: float) -> float:
        return 1 / speed if self.lower_is_better else speed


class LoadReading(NamedTuple):
    speed: float  # higher is better
    power_w: float | None
    k_per_w: float | None  # the rise over the node's inlet for each watt
    temp_c: float | None
    clock_mhz: float | None
    capped: bool  # it reached the power limit
    hot: bool  # it was throttled for heat
    kernel: str | None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class GpuRecord:
    """One GPU in one run."""

    uuid: str
    gpu: GpuInfo
    run: int  # its position among the runs, from the oldest
    time: float
    driver: str | None
    plan: str  # equal for runs that put the same loads in the same order
    site_clock_mhz: float | None
    rest_c: float | None  # the median of its node's GPUs before the first load
    loaded_gpus: int  # of its node
    loads: Mapping[FollowedLoad, LoadReading]
    events: Counter[str]  # by kind

    @property
    def seat(self) -> str:
        """Its place in the node. An index is the last resort, since a container renumbers the GPUs."""
        if self.gpu.has_module:
            return f"module {self.gpu.module_id}"
        return self.gpu.pci_address or f"index {self.gpu.index}"

    @property
    def power_limit_w(self) -> int | None:
        return round(self.gpu.power_limit_w) if self.gpu.power_limit_w else None

    @property
    def setting(self) -> Hashable:
        """What must be equal, besides the plan, for two records to be compared."""
        return peer_group(self.gpu), self.power_limit_w, self.site_clock_mhz, self.gpu.ecc_enabled


def followed_runs(given: Iterable[Run]) -> list[Run]:
    """Return the runs from the oldest, without copies. Imports are left out: their date is the import's."""
    ours = sorted((run for run in given if run.source != "imported"), key=time_of)
    return [
        run
        for same_time in grouped(ours, time_of).values()
        for number, run in enumerate(same_time)
        if all(_fingerprint(run) != _fingerprint(other) for other in same_time[:number])
    ]


def time_of(run: Run) -> float:
    return run.header.starts[-1].time.timestamp()


def _fingerprint(run: Run) -> object:
    return run.header.inventory, repr([row.value for row in run.measurements])


def gpu_records(runs: Sequence[Run]) -> list[GpuRecord]:
    """Return a record for each run and each GPU with a UUID, from the oldest."""
    return [record for number, run in enumerate(runs) for record in _records_of(run, number)]


def _records_of(run: Run, number: int) -> Iterator[GpuRecord]:
    header, time, plan = run.header, time_of(run), _plan_of(run.header)
    trials = with_proofs(list(without_shared(trials_of(run.measurements, header))))
    usable = (t for t in trials if t.gpu and t.timed and t.row.primary and not is_ignored(t))
    on_node = grouped(usable, lambda trial: trial.place[0])
    events = grouped(run.event_records, lambda event: (event.node, event.index))
    for node in header.inventory:
        by_gpu = grouped(on_node.get(node.name, ()), lambda trial: trial.place[1])
        rest = _rest(list(by_gpu.values()))
        for gpu in node.gpus:
            if gpu.uuid:
                yield GpuRecord(
                    uuid=gpu.uuid,
                    gpu=gpu,
                    run=number,
                    time=time,
                    driver=node.driver,
                    plan=plan,
                    site_clock_mhz=header.expect.sm_clock_mhz,
                    rest_c=rest.temp_c if rest else None,
                    loaded_gpus=len(by_gpu),
                    loads=dict(_readings(by_gpu.get(gpu.index, ()), gpu, rest)),
                    events=event_counts(events.get(gpu.place, ())),
                )


def event_counts(events: Iterable[Event]) -> Counter[str]:
    """Count events by kind. That of a counter counts by its rise."""
    counts: Counter[str] = Counter()
    for event in events:
        counts[event.kind] += 1 if event.kind == "xid" else int(finite(event.value) or 1)
    return counts


def _plan_of(header: Header) -> str:
    if not header.plan:
        return header.name
    plan = header.plan
    return json.dumps([plan.get("phases"), plan.get("repeat", 1), plan.get("shuffle")], sort_keys=True)


def _first_idle(own: Sequence[Trial]) -> Measurement | None:
    trial = next((trial for trial in own if trial.workload.limit == "none"), None)
    if trial is None or trial.gpu is None:
        return None
    row, full_w = trial.timed[0], trial.gpu.default_power_limit_w or trial.gpu.power_limit_w or math.inf
    return row if (row.power_w or math.inf) <= RESTING_POWER * full_w else None


class _Rest(NamedTuple):
    """The medians of a node's GPUs at idle. One GPU that is warm from a job does not move them."""

    temp_c: float
    power_w: float
    own_k: float  # the part of that temperature that their resting power causes

    def shows_cooling(self, row: Measurement, gpu: GpuInfo) -> bool:
        least_w = max(HEAVY_POWER * (gpu.power_limit_w or 0), 2 * self.power_w, 1)
        warm = self.temp_c + LEAST_RISE_K <= (row.temp_c or 0) < IMPOSSIBLE_C
        return warm and least_w <= (row.power_w or 0) < math.inf

    def k_per_w(self, row: Measurement, gpu: GpuInfo) -> float | None:
        if row.temp_c is None or row.power_w is None or not self.shows_cooling(row, gpu):
            return None
        return (row.temp_c - self.temp_c + self.own_k) / row.power_w


def _rest(by_gpu: Sequence[Sequence[Trial]]) -> _Rest | None:
    idle = [row for own in by_gpu if (row := _first_idle(own))]
    temp_c, power_w = median_of(row.temp_c for row in idle), median_of(row.power_w for row in idle)
    if temp_c is None or power_w is None:
        return None
    rest, trials = _Rest(temp_c, power_w, 0.0), (trial for own in by_gpu for trial in own)
    heavy = (t.timed[0] for t in trials if t.gpu and rest.shows_cooling(t.timed[0], t.gpu))
    slope = median_of(((row.temp_c or 0) - temp_c) / ((row.power_w or 0) - power_w) for row in heavy)
    return rest._replace(own_k=(slope or 0) * power_w)


def _readings(
    own: Iterable[Trial], gpu: GpuInfo, rest: _Rest | None
) -> Iterator[tuple[FollowedLoad, LoadReading]]:
    for trial in own:
        if trial.participants != "gpu" or trial.workload.limit not in FOLLOWED_LIMITS:
            continue
        if trial.workload.external:  # the site may have changed its program between two runs
            continue
        if not (rows := [row for row in trial.timed if _is_clean(row, gpu)]):
            continue
        # All GPUs ran the first attempt together. A retest counts where it shows that attempt to be a fluke.
        row = rows[-1] if speed_of(rows[-1]) * (1 - DISTURBED_SHARE) > speed_of(rows[0]) else rows[0]
        name = label(row, trial.key.repeat)
        yield (
            FollowedLoad(name, row.unit or "", trial.workload.limit, is_brief(row), row.better == "lower"),
            LoadReading(
                speed=speed_of(row),
                power_w=row.power_w if 0 < (row.power_w or 0) < math.inf else None,
                k_per_w=rest.k_per_w(row, gpu) if rest and row is trial.attempts[0] else None,
                temp_c=row.temp_c,
                clock_mhz=clock_of(row),
                capped=row.power_capped_share is None or row.power_capped_share >= CAPPED_SHARE,
                hot=(row.thermal_throttled_share or 0) >= CAPPED_SHARE,
                kernel=row.kernel,
            ),
        )


def _is_clean(row: Measurement, gpu: GpuInfo) -> bool:
    """Whether the rate is the GPU's own, at the settings that the inventory shows."""
    other_limit = row.power_limit_w and gpu.power_limit_w and abs(row.power_limit_w - gpu.power_limit_w) > 1
    return bool(
        row.better
        and speed_of(row)
        and (row.shared_share or 0) + (row.starved_share or 0) <= MOST_DISTURBED
        and not (row.hidden_sharing or other_limit or is_changed(row.params) or "power_w" in row.params)
        and not (row.hardware_slowdown_share and not row.thermal_throttled_share)  # the power brake
    )
