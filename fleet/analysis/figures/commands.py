"""What the checksums of the site's own program show. Planning uses this too, so it needs no pandas."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from fleet.analysis.figures.trials import Trial
from fleet.grouping import grouped
from fleet.records.results import Measurement

# A program counts as deterministic while the chance that a healthy GPU differs twice is below this.
MOST_CHANCE = 0.02


def command_trials(trials: Iterable[Trial]) -> list[Trial]:
    return [t for t in trials if t.workload.external and t.gpu and t.row.primary]


def with_checksum(trial: Trial) -> list[Measurement]:
    """A checksum that was computed on the CPU says nothing about the GPU."""
    return [row for row in trial.timed if row.checksum and row.gpu_used is not False]


def failed_attempts(trial: Trial) -> list[Measurement]:
    """A worker that dies under the program counts too, since the program may have used up the memory."""
    return [row for row in trial.attempts if row.trouble in ("command-failed", "crash", "hang")]


@dataclass(frozen=True)
class ChecksumGroup:
    """The trials of one command in one run, on GPUs that must give the same checksum."""

    trials: Sequence[Trial]

    @cached_property
    def first_counts(self) -> Counter[str | None]:
        """How many GPUs gave each checksum at their first attempt."""
        return Counter(with_checksum(trial)[0].checksum for trial in self.trials)

    @cached_property
    def usual(self) -> str | None:
        """The checksum that most of the GPUs share, if there is one."""
        ((checksum, count),) = self.first_counts.most_common(1)
        return checksum if count > max(1, len(self.trials) / 2) else None

    @cached_property
    def odd(self) -> list[Trial]:
        return [trial for trial in self.trials if self.odd_attempts(trial)] if self.usual else []

    @cached_property
    def agreeing(self) -> list[Trial]:
        return [trial for trial in self.trials if not self.odd_attempts(trial)] if self.usual else []

    @cached_property
    def odd_at_times(self) -> list[Trial]:
        """The trials that gave the usual checksum too."""
        return [t for t in self.odd if len(self.odd_attempts(t)) < len(with_checksum(t))]

    @cached_property
    def odd_when_repeated(self) -> list[Trial]:
        """The trials that agreed at first, as all would if the program went on from its own checkpoint."""
        return [trial for trial in self.odd if with_checksum(trial)[0].checksum == self.usual]

    @property
    def deterministic(self) -> bool:
        """If k of n GPUs differ at random, then about k²/n of them do so twice."""
        return len(self.odd_at_times) ** 2 / len(self.trials) < MOST_CHANCE

    @property
    def repeats(self) -> bool:
        """Whether a GPU has given the usual checksum in a repeat, so that the program starts afresh."""
        return any(row.checksum == self.usual for t in self.trials for row in with_checksum(t)[1:])

    def odd_attempts(self, trial: Trial) -> list[Measurement]:
        return [row for row in with_checksum(trial) if row.checksum != self.usual]


def checksum_groups(trials: Iterable[Trial]) -> Iterator[ChecksumGroup]:
    """Libraries choose their kernels by the model, the memory and the driver."""
    for own in grouped(filter(with_checksum, command_trials(trials)), lambda trial: trial.run).values():
        drivers = {gpu.uuid: node.driver for node in own[0].header.inventory for gpu in node.gpus}
        hardware = {t: t.gpu and (t.gpu.model, t.gpu.memory_mib, drivers.get(t.gpu.uuid)) for t in own}
        for alike in grouped(hardware.items(), lambda pair: (pair[0].key, pair[1])).values():
            yield ChecksumGroup([trial for trial, _ in alike])
