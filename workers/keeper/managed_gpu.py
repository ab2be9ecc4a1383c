"""Applies and restores the settings of one GPU."""

import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial

from fleet.records.inventory import Choices
from fleet.records.settings import GpuSetting
from fleet.workers.keeper import journal
from fleet.workers.keeper.journal import InUse, Journal, JournalEntry
from fleet.workers.nvml.settings import NvmlSettings
from fleet.workers.refusals import NotApplicable, Skipped

_LIMIT_ROUNDING_MW = 1000


class ManagedGpu:
    """Use it from one thread only. Any thread may set `cancelled` and read `raised`."""

    def __init__(self, uuid: str) -> None:
        self._uuid = uuid
        self._journal: Journal | None = None
        self._limit_set_mw = 0
        self.raised = False  # its power limit may be above the one that it was found at
        self.cancelled = threading.Event()  # ends a series of switches

    @cached_property
    def _nvml(self) -> NvmlSettings:
        return NvmlSettings(self._uuid)

    def inquire(self) -> Choices:
        """Return the supported settings. NVML has no query for the privilege, so try a harmless call."""
        try:
            if (limit_mw := self._nvml.limit_mw()) is None:
                raise NotApplicable
            self._nvml.set_limit_mw(limit_mw)
        except NotApplicable:
            with suppress(NotApplicable):
                self._nvml.lock_sm_clock(None)
        try:
            journal.folder().mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=journal.folder()).close()
        except OSError as error:
            raise _unwritable(error) from None
        return self._nvml.choices()

    def apply(self, setting: GpuSetting) -> None:
        nvml, limit_mw = self._nvml, 1000 * (setting.power_limit_w or 0)
        if limit_mw > (nvml.default_limit_mw() or 0):
            raise Skipped(f"{setting.power_limit_w} W is above the GPU's default power limit")
        before_mw = self._limit_found_mw() if limit_mw else None
        if before_mw and limit_mw > before_mw and not setting.may_raise:
            raise Skipped(
                f"{setting.power_limit_w} W is above the {before_mw / 1000:g} W that it was found at"
            )
        entry = JournalEntry(
            boot_id=journal.boot_id(),
            sm_clock_locked=bool(setting.sm_clock_mhz),
            memory_clock_locked=bool(setting.memory_clock_mhz),
            limit_before_mw=before_mw,
        )
        if not self._journal or self._journal.entry != entry:  # a balance goes from one limit to the next
            self._begin(entry)
            self._limit_set_mw = before_mw or 0
        if setting.memory_clock_mhz:
            nvml.lock_memory_clock(setting.memory_clock_mhz)
        if setting.sm_clock_mhz:
            nvml.lock_sm_clock(setting.sm_clock_mhz)
        if limit_mw:
            self.raised |= limit_mw > (before_mw or 0)
            nvml.set_limit_mw(limit_mw)
            self._limit_set_mw, self.raised = limit_mw, limit_mw > (before_mw or 0)
        nvml.await_clocks(setting.sm_clock_mhz, setting.memory_clock_mhz)

    def switch(self, switches: Sequence[tuple[float, int]]) -> None:
        """Move the locked SM clock to these MHz at these instants."""
        for at, mhz in switches if self._journal and self._journal.entry.sm_clock_locked else ():
            if self.cancelled.wait(at - time.monotonic()):
                return
            self._nvml.lock_sm_clock(mhz)

    def restore(self) -> JournalEntry | None:
        """Undo the changes in the journal, and return them. If that fails, the journal stays."""
        own, self._journal = self._journal or Journal.adopt(self._uuid), None
        if own is None:
            return None
        with closing(own):
            if not own.outdated:
                self._undo(own.entry)
            own.remove()
        self.raised = False
        return None if own.outdated else own.entry

    def release(self) -> None:
        """Restore only what this keeper has changed itself."""
        if self._journal:
            self.restore()

    def left_raised(self) -> bool:
        """Return whether a killed keeper has left the power limit above the one that it found."""
        with suppress(InUse, Skipped, OSError):
            if (entry := journal.left_behind(self._uuid)) and entry.limit_before_mw:
                return (self._nvml.limit_mw() or 0) > entry.limit_before_mw
        return False

    def _limit_found_mw(self) -> int:
        """Return the power limit from before our first change."""
        if not (now_mw := self._nvml.limit_mw()):
            raise Skipped("the power limit cannot be read, so it could not be put back")
        if not (self._journal and self._journal.entry.limit_before_mw):
            return now_mw
        if now_mw < self._limit_set_mw - _LIMIT_ROUNDING_MW:
            raise Skipped(f"somebody else has lowered the power limit to {now_mw / 1000:g} W")
        return self._journal.entry.limit_before_mw

    def _begin(self, entry: JournalEntry) -> None:
        try:
            if journal.left_behind(self._uuid):
                raise Skipped("an earlier setting was not put back; run `fleet restore`")
            self.restore()  # removes a journal from before a reboot
            self._journal = Journal.begin(self._uuid, entry)
        except InUse:
            raise Skipped("another run of fleet is changing this GPU's settings") from None
        except OSError as error:
            raise _unwritable(error) from None

    def _undo(self, entry: JournalEntry) -> None:
        nvml = self._nvml
        wanted: list[tuple[object, Callable[[], None]]] = [
            (entry.limit_before_mw, partial(nvml.set_limit_mw, entry.limit_before_mw or 0)),
            (entry.sm_clock_locked, partial(nvml.lock_sm_clock, None)),
            (entry.memory_clock_locked, partial(nvml.lock_memory_clock, None)),
        ]
        refusals = []
        for undo in (undo for changed, undo in wanted if changed):  # try each, even if one fails
            try:
                undo()
            except NotApplicable:
                pass  # the GPU lacks this setting, so it was never changed
            except Skipped as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]


def _unwritable(error: OSError) -> Skipped:
    return Skipped(
        f"the journal cannot be written to {journal.folder()}: {error.strerror}; "
        f"set {journal.FOLDER_VARIABLE} to another folder"
    )
