"""Each rate against its peers, its baseline, its model's reference and the site's floors."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from fleet.analysis.figures.links import comparable
from fleet.analysis.figures.loads import label
from fleet.analysis.figures.shared_nodes import on_shared_path
from fleet.analysis.figures.sharing import as_busy
from fleet.analysis.figures.trials import Trial, clock_of, speed_of
from fleet.analysis.findings import SEVERITY_RANK, Place, Severity
from fleet.analysis.norms.peers import compare_peers, norm, peer_group
from fleet.analysis.norms.references import (
    CAPPED_SHARE,
    LOCK_TOLERANCE,
    Reference,
    fixed_references,
    is_brief,
)
from fleet.grouping import grouped, median_of
from fleet.records.criteria import Thresholds, is_lower_limit
from fleet.records.results import Measurement

# A deficit must also lie outside the peers' own spread: 0.6% of a normal population is this far down.
OUTLIER_SIGMAS = 2.5

# Far below its default power limit a chip is at its lowest voltage, so every watt that it leaks costs clock.
# Healthy chips then differ by a share of the highest clock, which is more of the rate the lower the limit is.
LOW_LIMIT_SHARE = 0.9
LEAKED_CLOCK_SHARE, MOST_LEAKED_RATE = 0.06, 0.8

# Fewer GPUs than a whole board may all sit in its cool slots.
LEAST_FOR_HOT_SLOTS = 8


@dataclass(frozen=True, slots=True)
class PeerReadings:
    """The medians of the healthy peers under the same load."""

    clock_mhz: float | None = None
    power_w: float | None = None
    temp_c: float | None = None
    power_limit_w: float | None = None


@dataclass(frozen=True, slots=True)
class Deviation:
    """One attempt against one reference."""

    reference: Reference
    row: Measurement
    ratio: float
    severity: Severity | None

    def in_load(self, load: str) -> str:
        """Return "14% below its peers in gemm bf16 (226 against 262 TFLOP/s)"."""
        return (
            f"{1 - self.ratio:.0%} below {self.reference.name} in {load} ({self.reference.figures(self.row)})"
        )


@dataclass(frozen=True, kw_only=True)
class Score:
    """One trial against all of its references."""

    trial: Trial
    references: tuple[Reference, ...]  # the most specific first
    warn: float
    fail: float
    peers: PeerReadings
    peers_split: bool = False  # the faster peers are a minority, so they may be the odd ones
    sigma: float | None = None  # the peers' spread, as a share
    slot_factor: float = 1.0  # this slot's effect on the rate, on all nodes
    capped_peers: Reference | None = None
    hot_slots_c: float | None = None  # three quarters of its peers, the slow ones included, are no hotter

    @cached_property
    def deviations(self) -> list[Deviation]:
        """Those of the first attempt."""
        return self._deviations(self.trial.timed[0])

    @cached_property
    def first(self) -> Deviation | None:
        """The first attempt's most severe deviation."""
        return _most_severe(self.deviations)

    @property
    def among_capped(self) -> list[Deviation]:
        """Each attempt against the GPUs that have the same unexpected power limit."""
        rows = self.trial.timed if self.capped_peers else ()
        return [one for row in rows for one in self._deviations(row, filter(None, [self.capped_peers]))]

    @property
    def retest(self) -> Deviation | None:
        """The last attempt's most severe deviation, if there was more than one attempt."""
        return _most_severe(self._deviations(self.trial.timed[-1])) if len(self.trial.timed) > 1 else None

    @property
    def confirmed(self) -> bool:
        """Whether its rate is low enough to fail, and was so again in its retest."""
        return all(one and one.severity == "fail" for one in (self.first, self.retest))

    @cached_property
    def judged(self) -> bool:
        """Whether a GPU that is slow at a normal clock would have failed."""
        return any(one.reference.can_fail and one.reference.kind != "clock" for one in self.deviations)

    def severity_of(self, deviation: Deviation, ratio: float | None) -> Severity | None:
        """Return the severity that the deviation would have at another ratio."""
        return None if ratio is None else self._severity(deviation.reference, ratio)

    def _deviations(self, row: Measurement, chosen: Iterable[Reference] | None = None) -> list[Deviation]:
        readings = ((reference, reference.reading(row)) for reference in chosen or self.references)
        ratios = ((reference, value / reference.level) for reference, value in readings if value is not None)
        return [Deviation(one, row, ratio, self._severity(one, ratio)) for one, ratio in ratios]

    def _severity(self, reference: Reference, ratio: float) -> Severity | None:
        """The rate of the site's own program only warns, since its CPUs or its data may be what is slow."""
        severity = self._severity_of_a_load(reference, ratio)
        return "warn" if severity and self.trial.workload.external else severity

    def _severity_of_a_load(self, reference: Reference, ratio: float) -> Severity | None:
        if reference.kind == "floor":
            return "fail" if ratio < 1 else None
        if reference.shares:
            return "fail" if ratio < reference.shares[1] else "warn" if ratio < reference.shares[0] else None
        deficit = round(1 - ratio / (1 - reference.margin), 9)
        ordinary = reference.kind == "peers" and deficit < OUTLIER_SIGMAS * (self.sigma or 0)
        if deficit >= self.fail:
            return "fail" if reference.can_fail and not ordinary else "warn"
        return "warn" if deficit >= self.warn and not ordinary else None


@dataclass(frozen=True, slots=True)
class PeerRate:
    """A rate beside its peers' as the verdict compared them. Tables and plots show this comparison too."""

    load: str
    place: Place
    row: Measurement
    normal: float  # in the row's unit
    ratio: float  # under 1 is slower, also for a time


def _most_severe(deviations: Sequence[Deviation]) -> Deviation | None:
    return max(deviations, key=lambda one: SEVERITY_RANK[one.severity], default=None)


def scores(trials: Sequence[Trial], thresholds: Thresholds, baseline: Sequence[Trial] = ()) -> list[Score]:
    """Score the trials that have a rate. First attempts are compared, since all GPUs ran those together."""
    earlier = grouped(filter(_has_rate, comparable(baseline)), _peer_key)
    rated = grouped(filter(_has_rate, comparable(trials)), on_shared_path)
    return [
        score
        for key, alike in grouped(rated.get(False, []), _peer_key).items()
        for score in _among(alike, [t for t in earlier.get(key, []) if not on_shared_path(t)], thresholds)
    ] + [Score(trial=t, references=(), warn=1, fail=1, peers=PeerReadings()) for t in rated.get(True, [])]


def slow_under_hidden_sharing(scored: Sequence[Score]) -> dict[Trial, Trial]:
    """Return the trials whose low rate an unseen user of the GPU could explain, each as a busy one."""
    found = {}
    for score in (score for score in scored if score.first and score.first.severity):
        trial = score.trial
        if (how := trial.timed[0].hidden_sharing) and (not score.retest or score.retest.severity):
            found[trial] = as_busy(
                trial, trial.timed, f"it was slow under {how}, where others can use it unseen"
            )
    return found


def peer_rates(scored: Sequence[Score]) -> tuple[PeerRate, ...]:
    return tuple(
        PeerRate(
            label(one.row, s.trial.key.repeat),
            s.trial.place,
            one.row,
            one.reference.level_in_unit(one.row),
            one.ratio,
        )
        for s in scored
        for one in s.deviations
        if one.reference.kind == "peers" and one.row.primary
    )


def _has_rate(trial: Trial) -> bool:
    row = next(iter(trial.timed), None)
    if row is None or row.better is None or (trial.gpu and not trial.gpu.selected):
        return False
    if "power_w" in row.params:
        return False  # a load that is held at a power shows the chip's efficiency, not its speed
    return row.primary if trial.live else row.better == "higher" or speed_of(row) > 0


def _peer_key(trial: Trial) -> Hashable:
    row, hardware = trial.timed[0], trial.gpu and peer_group(trial.gpu)
    further = row.kernel if trial.workload.library_bound else trial.peer_key
    further = trial.built_width if trial.workload.limit == "pcie" else further
    brief = is_brief(row) and not trial.workload.external  # a program takes longer on a slow GPU
    return hardware, trial.key, row.unit, row.better, brief, _site_setting(trial), trial.live, further


def _site_setting(trial: Trial) -> Hashable:
    """Return the power limit and clock that the site expects, unless the GPU is allowed more than that."""
    row, gpu, expect = trial.timed[0], trial.gpu, trial.header.expect
    limit_w = row.power_limit_w or (gpu.power_limit_w if gpu else None)
    above_limit = is_lower_limit(expect.power_limit_w, limit_w)
    above_clock = (clock_of(row) or 0) > (expect.sm_clock_mhz or math.inf) * (1 + LOCK_TOLERANCE)
    return None if above_limit else expect.power_limit_w, None if above_clock else expect.sm_clock_mhz


def _among(alike: Sequence[Trial], earlier: Sequence[Trial], thresholds: Thresholds) -> Iterator[Score]:
    warn, fail = thresholds.of(alike[0].workload)
    capped = [trial for trial in alike if _at_lowered_limit(trial)]
    margin = _leakage_margin(capped) if len(capped) > len(alike) / 2 else 0.0
    speeds = [speed_of(trial.timed[0]) for trial in alike]
    found, factors = compare_peers(speeds, [trial.gpu for trial in alike], fail)
    level = found.level if found else max(speeds)
    healthy = _medians([t.timed[0] for t, v in zip(alike, speeds, strict=True) if v >= level * (1 - warn)])
    own_before = {trial.gpu.uuid if trial.gpu else trial.place: speed_of(trial.timed[0]) for trial in earlier}
    all_before = norm([speed_of(trial.timed[0]) for trial in earlier], fail)
    level_before = all_before.level if all_before else median_of(own_before.values())
    baseline = partial(Reference, kind="baseline", clock_mhz=median_of(clock_of(t.timed[0]) for t in earlier))
    peers, capped_peers = partial(Reference, kind="peers"), _capped_peers(capped, fail)
    temps = sorted(filter(None, (trial.timed[0].temp_c for trial in alike)))
    hot_slots_c = temps[3 * (len(temps) - 1) // 4] if len(temps) >= LEAST_FOR_HOT_SLOTS else None
    for trial, factor, speed in zip(alike, factors, speeds, strict=True):
        references = []
        if found:
            references.append(
                peers(name="its peers", level=level * factor, margin=margin, can_fail=not found.disputed)
            )
        elif level > 0 and len(alike) > 1:
            references.append(peers(name="its only peer", level=level, margin=warn, can_fail=not speed))
        identity = trial.gpu.uuid if trial.gpu else trial.place
        if identity and own_before.get(identity):
            references.append(baseline(name="its own baseline", level=own_before[identity]))
        elif level_before:
            references.append(baseline(name="the baseline", level=level_before))
        references += fixed_references(trial)
        if not speed and trial.live:
            references.append(Reference(kind="floor", name="any working GPU", level=1.0))
        yield Score(
            trial=trial,
            references=tuple(references),
            warn=warn,
            fail=fail,
            peers=healthy if speed < level * (1 - warn / 2) else PeerReadings(),
            peers_split=bool(found and found.disputed),
            sigma=found.sigma if found else None,
            slot_factor=factor,
            capped_peers=capped_peers.get(trial),
            hot_slots_c=hot_slots_c,
        )


def _capped_peers(capped: Sequence[Trial], fail: float) -> dict[Trial, Reference]:
    """A low limit explains why all GPUs under it are slow, but not why one of them is far slower."""
    found: dict[Trial, Reference] = {}
    for own in grouped(capped, lambda trial: round(trial.timed[0].power_limit_w or 0)).values():
        if level := norm([speed_of(trial.timed[0]) for trial in own], fail):
            name, margin = "its peers at the same power limit", _leakage_margin(own)
            reference = Reference(
                kind="peers", name=name, level=level.level, margin=margin, can_fail=not level.disputed
            )
            found |= dict.fromkeys(own, reference)
    return found


def _leakage_margin(capped: Sequence[Trial]) -> float:
    held_mhz = median_of(clock_of(trial.timed[0]) for trial in capped)
    top_mhz = median_of(trial.gpu.max_sm_clock_mhz for trial in capped if trial.gpu)
    return min(MOST_LEAKED_RATE, LEAKED_CLOCK_SHARE * (top_mhz / held_mhz if top_mhz and held_mhz else 1))


def _at_lowered_limit(trial: Trial) -> bool:
    row, default_w = trial.timed[0], trial.gpu.default_power_limit_w if trial.gpu else None
    lowered = bool(default_w and row.power_limit_w and row.power_limit_w < LOW_LIMIT_SHARE * default_w)
    return lowered and (row.power_capped_share or 0) >= CAPPED_SHARE


def _medians(rows: Sequence[Measurement]) -> PeerReadings:
    return PeerReadings(
        clock_mhz=median_of(map(clock_of, rows)),
        power_w=median_of(row.power_w for row in rows),
        temp_c=median_of(row.temp_c for row in rows),
        power_limit_w=median_of(row.power_limit_w for row in rows),
    )
