"""Where each rate stands against its peers, its baseline, its model's reference and the site's floors."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from fleet.analysis.findings import GRAVITY, Severity
from fleet.analysis.grouping import grouped, middle
from fleet.analysis.peers import norm, slot_factors
from fleet.analysis.trials import Trial, speed_of
from fleet.analysis.yardsticks import CAPPED_SHARE, Yardstick, clock_of, fixed_yardsticks, is_brief
from fleet.records.criteria import Thresholds
from fleet.records.models import MODEL_LOADS
from fleet.records.results import Measurement

# A deficit must also lie outside the peers' own spread: 0.6% of a normal population is this far down.
OUTLIER_SIGMAS = 2.5

# Groups of GPUs are told apart a little before the slower would fail, since noise blurs their distance.
SPLIT_SHARE_OF_FAIL = 0.8

# Far below its default limit a chip is at its least voltage, so that every watt it leaks costs clock.
# Healthy chips then differ by about twice as much.
LOW_CAP_SHARE = 0.9
LOW_CAP_ROOM = 0.06

PEERS = "its peers"


@dataclass(frozen=True, slots=True, kw_only=True)
class Typical:
    """The peers' readings under the same load."""

    clock_mhz: float | None = None
    power_w: float | None = None
    temp_c: float | None = None
    power_limit_w: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Mark:
    """One attempt against one yardstick."""

    yardstick: Yardstick
    row: Measurement
    ratio: float
    severity: Severity | None

    @property
    def shortfall(self) -> str:
        """ "12% below its peers"."""
        return f"{1 - self.ratio:.0%} below {self.yardstick.words}"


@dataclass(frozen=True, kw_only=True)
class Standing:
    trial: Trial
    yardsticks: tuple[Yardstick, ...]  # the most telling first
    warn: float
    fail: float
    typical: Typical
    sigma: float | None = None  # the peers' spread, as a share
    slot_factor: float = 1.0  # what this slot does to the rate on all nodes

    @cached_property
    def first_marks(self) -> list[Mark]:
        return self._marks(self.trial.timed[0])

    @cached_property
    def first(self) -> Mark | None:
        """The first attempt's gravest mark, and among equals the most telling."""
        return _gravest(self.first_marks)

    @property
    def again(self) -> Mark | None:
        """The same of the last attempt, where there was more than one."""
        return _gravest(self._marks(self.trial.timed[-1])) if len(self.trial.timed) > 1 else None

    @cached_property
    def judged(self) -> bool:
        """Whether a GPU that is merely slow would have shown."""
        return any(mark.yardstick.sure and mark.yardstick.kind != "clock" for mark in self.first_marks)

    def _marks(self, row: Measurement) -> list[Mark]:
        ratios = ((yardstick, yardstick.ratio(row)) for yardstick in self.yardsticks)
        return [
            Mark(yardstick=yardstick, row=row, ratio=ratio, severity=self._severity(yardstick, ratio))
            for yardstick, ratio in ratios
            if ratio is not None
        ]

    def _severity(self, yardstick: Yardstick, ratio: float) -> Severity | None:
        if yardstick.kind == "floor":
            return "fail" if ratio < 1 else None
        deficit = round(1 - ratio / (1 - yardstick.room), 9)
        ordinary = yardstick.kind == "peers" and deficit < OUTLIER_SIGMAS * (self.sigma or 0)
        if deficit >= self.fail:
            return "fail" if yardstick.sure and not ordinary else "warn"
        return "warn" if deficit >= self.warn and not ordinary else None


def _gravest(marks: Sequence[Mark]) -> Mark | None:
    return max(marks, key=lambda mark: GRAVITY[mark.severity], default=None)


def standings(
    trials: Sequence[Trial], thresholds: Thresholds, baseline: Sequence[Trial] = ()
) -> list[Standing]:
    """Of the trials that have a rate to judge. First attempts are compared, since they ran alike."""
    earlier = grouped(filter(_has_rate, baseline), _likeness)
    return [
        standing
        for likeness, alike in grouped(filter(_has_rate, trials), _likeness).items()
        for standing in _among(alike, earlier.get(likeness, []), thresholds)
    ]


def _has_rate(trial: Trial) -> bool:
    row = next(iter(trial.timed), None)
    if row is None or row.better is None or (trial.gpu and not trial.gpu.selected):
        return False
    if "power_w" in row.params:
        return False  # a load that is held at a power shows the chip's efficiency, not its speed
    return row.primary if trial.setting.live else row.better == "higher" or speed_of(row) > 0


def _likeness(trial: Trial) -> Hashable:
    gpu, row, setting = trial.gpu, trial.timed[0], trial.setting
    # Drivers keep back different amounts of the same memory.
    hardware = gpu and ((gpu.model or "").removeprefix("NVIDIA "), round((gpu.memory_mib or 0) / 4096))
    limits = setting.expect.power_limit_w, gpu and gpu.default_power_limit_w
    # A model's rate is as much its PyTorch's as the GPU's.
    company = row.kernel if row.workload in MODEL_LOADS else trial.company
    return hardware, trial.measure, row.unit, row.better, is_brief(row), limits, setting.live, company


def _among(alike: Sequence[Trial], earlier: Sequence[Trial], thresholds: Thresholds) -> Iterator[Standing]:
    warn, fail = thresholds.warn, thresholds.fail
    if alike[0].measure.workload == "pcie":
        warn, fail = thresholds.host_copy_warn, thresholds.host_copy_fail
    room = LOW_CAP_ROOM if sum(map(_at_lowered_cap, alike)) > len(alike) / 2 else 0.0
    speeds = [speed_of(trial.timed[0]) for trial in alike]
    found = norm(speeds, SPLIT_SHARE_OF_FAIL * fail)
    slots = [trial.gpu.slot if trial.gpu and trial.gpu.placed else None for trial in alike]
    nodes = [trial.place[0] for trial in alike]
    # A node that is slow throughout says nothing of its slots.
    sound = {node for node, v in zip(nodes, speeds, strict=True) if found and v >= found.level * (1 - fail)}
    telling = [(s, v) for node, s, v in zip(nodes, slots, speeds, strict=True) if node in sound]
    factors = slot_factors([(s, v / found.level) for s, v in telling], fail) if found else {}
    if factors:
        found = norm(
            [v / factors.get(s, 1) for s, v in zip(slots, speeds, strict=True)], SPLIT_SHARE_OF_FAIL * fail
        )
    level = found.level if found else max(speeds)
    typical = _typical([t.timed[0] for t, v in zip(alike, speeds, strict=True) if v >= level * (1 - warn)])
    own_before = {trial.gpu.uuid if trial.gpu else trial.place: speed_of(trial.timed[0]) for trial in earlier}
    all_before = norm([speed_of(trial.timed[0]) for trial in earlier], fail)
    level_before = all_before.level if all_before else middle(own_before.values())
    baseline = partial(Yardstick, kind="baseline", clock_mhz=middle(clock_of(t.timed[0]) for t in earlier))
    for trial, slot, speed in zip(alike, slots, speeds, strict=True):
        factor = factors.get(slot, 1.0)
        yardsticks = []
        if found:
            yardsticks.append(
                Yardstick(kind="peers", words=PEERS, level=level * factor, room=room, sure=not found.disputed)
            )
        elif level > 0 and len(alike) > 1:
            yardsticks.append(
                Yardstick(kind="peers", words="its only peer", level=level, room=warn, sure=not speed)
            )
        identity = trial.gpu.uuid if trial.gpu else trial.place
        if identity and own_before.get(identity):
            yardsticks.append(baseline(words="its own baseline", level=own_before[identity]))
        elif level_before:
            yardsticks.append(baseline(words="the baseline", level=level_before))
        yardsticks += fixed_yardsticks(trial)
        if not speed and trial.setting.live:
            yardsticks.append(Yardstick(kind="floor", words="any working GPU", level=1.0))
        yield Standing(
            trial=trial,
            yardsticks=tuple(yardsticks),
            warn=warn,
            fail=fail,
            typical=typical if speed < level * (1 - warn / 2) else Typical(),
            sigma=found.sigma if found else None,
            slot_factor=factor,
        )


def _at_lowered_cap(trial: Trial) -> bool:
    row, default_w = trial.timed[0], trial.gpu.default_power_limit_w if trial.gpu else None
    lowered = bool(default_w and row.power_limit_w and row.power_limit_w < LOW_CAP_SHARE * default_w)
    return lowered and (row.power_capped_share or 0) >= CAPPED_SHARE


def _typical(rows: Sequence[Measurement]) -> Typical:
    return Typical(
        clock_mhz=middle(map(clock_of, rows)),
        power_w=middle(row.power_w for row in rows),
        temp_c=middle(row.temp_c for row in rows),
        power_limit_w=middle(row.power_limit_w for row in rows),
    )
