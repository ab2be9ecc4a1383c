"""`instructions` as a job for the launch loop. One repeat is one round, with operands from the next seed."""

import hashlib
import secrets
from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from fleet.records.results import join_checksums
from fleet.workers.backend import Skipped, Summary
from fleet.workers.cuda.compiler import Source
from fleet.workers.cuda.job import Device, Job
from fleet.workers.cuda.lap_timer import LapTimer
from fleet.workers.integrity import layout
from fleet.workers.integrity.votes import Tally, describe

OPERANDS, EXERCISE = Source("instructions_operands.cu"), Source("instructions.cu")

SEEDS = 2**32

_COMMON_SEEDS = range(4)  # every GPU begins with these, for the checksum that peers compare
_RETRIES = 8  # of a round that went wrong
_ROUNDS_KEPT = 256  # more than the launch loop ever has queued

# The heater's time for each unit of a round's. A round alone stays below the power limit.
_HEATING = 2.0


class Instructions(Job):
    work = 1.0

    def __init__(
        self, device: Device, seed: int | None, heater: Job | None, source: Source = EXERCISE
    ) -> None:
        """Without a `seed` it begins at a random one, so that each run tries new operands."""
        self._device, self._heater = device, heater
        self._draw, self._exercise = device.kernel(OPERANDS, "draw"), device.kernel(source, "exercise")
        self._seed = secrets.randbelow(SEEDS) if seed is None else seed
        blocks = self._blocks = device.sm_count + device.sm_count % 2  # a cluster is two of them
        self.operands = device.allocate(layout.OPERAND_BYTES + blocks * layout.SCRATCH_BYTES)
        self._map = None
        if float(device.capability) >= 9:
            self._map = device.row_map(self.operands, layout.ROW_BYTES, layout.TILE_BYTES // layout.ROW_BYTES)
        self._buffer, votes = device.pin(_ROUNDS_KEPT * blocks * len(layout.CLASSES) * layout.VOTE.itemsize)
        self._votes = votes.view(layout.VOTE).reshape(_ROUNDS_KEPT, blocks, -1)
        self._queued: deque[tuple[int, int, Callable[[], bool]]] = deque()
        self._launched = self._heats = 0
        self.tally = Tally()

        self._run(_COMMON_SEEDS)
        first = self._votes[: len(_COMMON_SEEDS), 0]
        self._checksums = {
            name: hashlib.sha256(own["folded"].tobytes() + own["parity"].tobytes()).hexdigest()[:8]
            for name, own in zip(layout.CLASS_NAMES, first.T, strict=True)
        }
        if heater:
            timer = LapTimer(device)
            round_s = timer.time(self.enqueue, 2)
            self._heats = max(1, round(_HEATING * round_s / timer.time(heater.enqueue, 8)))

    def enqueue(self, repeats: int) -> None:
        for _ in range(repeats):
            if self._heater and self._heats:
                self._heater.enqueue(self._heats)
            self._launch(self._seed)
            self._seed = (self._seed + 1) % SEEDS

    def poll(self, now: float) -> None:
        self._count()

    def finish(self) -> Summary:
        self._run(())
        outvoted, doubt = self.tally.outvoted, self.tally.doubt
        mismatches, details = sum(one.rounds for one in outvoted), []
        if outvoted and not doubt:
            details.append(f"{describe(outvoted)}, {self._recurrence(outvoted[0].seed)}")
        if self._heater and (heated := self._heater.finish()).mismatches:
            mismatches, doubt = (0 if doubt else mismatches) + heated.mismatches, None
            details.append(f"in the burn between the rounds, {heated.mismatch_detail}")
        if not (mismatches or doubt) and (missed := self._device.sm_count - len(self.tally.reached)) > 0:
            raise Skipped(
                f"{missed} of its {self._device.sm_count} SMs were not reached, as under a limit of MPS"
            )
        checksum, parts = join_checksums(self._checksums)
        return Summary(
            mismatches=mismatches,
            mismatch_detail="; ".join(details) or None,
            doubt=doubt,
            checksum=checksum,
            checksum_parts=parts,
            kernel=f"instructions {self._exercise.build}",
        )

    def _recurrence(self, seed: int) -> str:
        whole, self.tally = self.tally, Tally()
        self._run([seed] * _RETRIES)
        recurred, self.tally = max((one.rounds for one in self.tally.outvoted), default=0), whole
        return f"which gave a wrong result again in {recurred} of {_RETRIES} repeats"

    def _run(self, seeds: Iterable[int]) -> None:
        """Run these rounds, and count them with all that were queued."""
        for seed in seeds:
            self._launch(seed)
        self._device.wait()
        self._count()

    def _launch(self, seed: int) -> None:
        if len(self._queued) == _ROUNDS_KEPT:
            self._run(())
        slot = self._launched % _ROUNDS_KEPT
        self._launched += 1
        self._votes[slot].view(np.uint64).fill(0)
        votes = self._buffer.part(slot * self._votes[0].nbytes, self._votes[0].nbytes)
        self._draw(layout.OPERANDS_OF_A_TYPE // 256, 256, self.operands, np.uint32(seed))
        self._exercise(self._blocks, layout.THREADS, self.operands, np.uint32(seed), votes, self._map)
        self._queued.append((slot, seed, self._device.fence()))

    def _count(self) -> None:
        while self._queued and self._queued[0][2]():
            slot, seed, _ = self._queued.popleft()
            self.tally.count(self._votes[slot], seed)
