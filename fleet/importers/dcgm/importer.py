"""Import DCGM's data. It is written only after the last file, since each file may hold one metric."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, get_args

import numpy as np
import pandas as pd

from fleet.importers.dcgm import answers, dmon, long_table, scrape
from fleet.importers.dcgm.labels import NodeNaming
from fleet.importers.dcgm.metrics import lacking
from fleet.importers.dcgm.nodes import MonitoredGpu, MonitoredNode, monitored_nodes
from fleet.importers.dcgm.readings import MergedReadings, without_repeats
from fleet.importers.dcgm.server import GAP_S
from fleet.importers.dcgm.store import MetricSource, SampleStore, check_used
from fleet.importers.events import COUNTERS, EventFinder, event_of
from fleet.importers.inventory import DuplicateIndexError, ImportedGpu, InventoryBuilder
from fleet.importers.options import ImportOptions
from fleet.importers.summary import FileSummary
from fleet.importers.telemetry import FACTS, TelemetryBuffer, add_facts
from fleet.importers.text_file import TextFile
from fleet.records.events import Event
from fleet.records.inventory import RecoveryAction
from fleet.store.writer import RunWriter
from fleet.text import listed, utc_span

# The fields that can stand for each of these counters. The first that a GPU has is used.
_COUNTED_BY = {
    "corrected_errors": ("corrected_errors", "lifetime_ecc_corrected"),
    "uncorrected_errors": ("ecc_uncorrected", "lifetime_ecc_uncorrected"),
}
_RECOVERY_ACTIONS = dict(enumerate(get_args(RecoveryAction)))  # in the order of NVML's numbers

MOST_NOTES = 20  # on GPUs that were moved or replaced

Reader = Callable[[MetricSource, SampleStore], None]


def reader_of(file: TextFile, options: ImportOptions) -> Reader | None:
    """Return what reads this file, if it holds DCGM's data."""
    if answers.is_answer(file):
        return partial(answers.read_answers, file)
    file.check_line_length(file.first_block)  # only JSON may be one long line
    if scrape.is_scrape(file):
        return partial(scrape.read_scrape, file)
    if dmon.is_dcgmi_dmon(file):
        return partial(dmon.read_dcgmi_dmon, file, options)
    if layout := long_table.long_layout(file, options):
        return partial(long_table.read_long_table, file, layout, options)
    return None


class DcgmImporter:
    """`scratch` is a temporary file for the samples."""

    def __init__(
        self,
        inventory: InventoryBuilder,
        writer: RunWriter,
        telemetry: TelemetryBuffer,
        options: ImportOptions,
        scratch: IO[bytes],
    ) -> None:
        self._inventory, self._writer, self._options = inventory, writer, options
        self._telemetry = telemetry
        self._store = SampleStore(scratch)
        self._events = EventFinder(inventory)
        self._fields: set[str] = set()
        self._ends_s: dict[str, float] = {}  # by node
        self._most_rows = 0  # of a GPU
        self.notes: list[str] = []

    def read(self, reader: Reader, summary: FileSummary, node: str) -> None:
        """`node` is used for series that name no node."""
        naming = NodeNaming(node, bool(self._options.nodes), self._options.roles.get("node"))
        source = MetricSource(summary, naming)
        reader(source, self._store)
        check_used(source, self._store)

    def finish(self) -> None:
        """Add the nodes and their GPUs to the inventory, and write their telemetry and events."""
        self._store.flush()
        if not (found := monitored_nodes(self._store.spans)):
            return
        unsure = [name for one in found if (name := self._add_machine(one))]
        changes = [note for machine in found for note in machine.notes]
        self.notes += changes[:MOST_NOTES]
        if more := changes[MOST_NOTES:]:
            self.notes.append(f"{len(more):,} more GPUs were moved or replaced.")
        if unsure:
            self.notes.append(
                f"These names may be a pod's, an address or a file's rather than a node's: {listed(unsure)}."
                " Name the label that holds the node with --map node=LABEL, or the node itself with --node."
            )
        end_s = max(self._ends_s.values(), default=0) - GAP_S
        if early := [f"{name} {utc_span(at_s, at_s)}" for name, at_s in self._ends_s.items() if at_s < end_s]:
            self.notes.append(f"The samples of these nodes end before the others': {listed(early)}.")
        if self._most_rows == 1:
            self.notes.append(
                "DCGM's data is a single reading of each GPU, which can prove only a faulty state."
                " To judge clocks and cooling, import some minutes or more."
            )
        if missing := lacking(self._fields):
            self.notes.append(f"DCGM's data lacks {listed(missing, len(missing))}.")

    def _add_machine(self, machine: MonitoredNode) -> str | None:
        """Return the node's name if that is not certain."""
        logged = (self._inventory.by_uuid.get(gpu.latest.uuid or "") for gpu in machine.gpus)
        name = next((gpu.node for gpu in logged if gpu), machine.name)
        samples = [self._store.samples_of(one.labelled for one in gpu.spans) for gpu in machine.gpus]
        sources = {self._store.series[n].source for own in samples for n in np.unique(own["series"])}
        periods_s = {source.untimed_period_s for source in sources}
        if None in periods_s and len(periods_s) > 1:
            summary = next(source.summary for source in sources if source.untimed_period_s)
            raise summary.error(f"it has no times, and other data of {name} has. Import it by itself.")
        period_s = next(iter(periods_s))
        gpus = [self._add_gpu(name, gpu) for gpu in machine.gpus]
        all_merged = [MergedReadings(own, self._store.series, period_s is None) for own in samples]
        frames = {at: merged.rows() for at, merged in enumerate(all_merged)}
        if period_s is None:
            frames = without_repeats(frames, max(source.repeats_s for source in sources))
        self._most_rows = max(self._most_rows, *map(len, frames.values()))
        frame = pd.concat([one.assign(gpu=at) for at, one in frames.items()], ignore_index=True)
        add_facts(frame, gpus)
        answering = [np.isfinite(merged.answered_s) for merged in all_merged]
        for gpu, merged, answers_itself in zip(gpus, all_merged, answering, strict=True):
            self._add_state(gpu, merged)
            silent = any(answering) and not answers_itself
            self._writer.add_events(list(self._events_of(gpu, merged, period_s, silent)))
        self._telemetry.add(frame.assign(time=np.nan) if period_s else frame, gpus)
        # A log of dmon is named after its file, as one of nvidia-smi is.
        named = machine.name_is_certain or all(source.summary.kind == dmon.KIND for source in sources)
        facts = self._inventory.add_node(name).facts
        facts["name_is_certain"] = named or name != machine.name
        if period_s is None:
            facts["read_at"] = self._ends_s[name] = max(float(own["time"].max()) for own in samples)
        return None if facts["name_is_certain"] else name

    def _add_gpu(self, node: str, monitored: MonitoredGpu) -> ImportedGpu:
        seen = [one.seen for one in monitored.spans]
        ids = {kind: text for one in seen for kind in ("uuid", "pci_address") if (text := getattr(one, kind))}
        gpu = None
        with suppress(DuplicateIndexError):
            gpu = self._inventory.add_gpu(node, monitored.index, ids)
        gpu = gpu or self._inventory.add_gpu(node, None, {"uuid": ids["uuid"]})
        gpu.facts |= {name: fact for one in seen for name, fact in one.facts}
        last_s = monitored.spans[-1].last_s
        gpu.facts["mig"] = any(one.seen.mig for one in monitored.spans if one.last_s == last_s)
        return gpu

    def _add_state(self, gpu: ImportedGpu, merged: MergedReadings) -> None:
        """The inventory has the last value of each."""
        for field, readings in merged.fields.items():
            if len(values := readings.known().values):
                self._fields.add(field)
                if field == "recovery_action":
                    gpu.facts |= {field: action} if (action := _RECOVERY_ACTIONS.get(values[-1])) else {}
                elif field in FACTS and (values[-1] or not field.endswith(("_w", "_mhz", "_width"))):
                    gpu.facts[field] = values[-1]

    def _events_of(
        self, gpu: ImportedGpu, merged: MergedReadings, period_s: float | None, silent: bool
    ) -> Iterator[Event]:
        """`period_s` is given if the samples have no times. A `silent` GPU has not recovered from its XID."""
        for counter in COUNTERS:
            fields = (field for field in _COUNTED_BY.get(counter, (counter,)) if field in merged.fields)
            known = (merged.fields[field].known() for field in fields)
            if readings := next((one for one in known if len(one.values)), None):
                times_s = np.full(len(readings.values), np.nan) if period_s else readings.times_s
                self._events.add_counter(gpu, counter, counter, times_s, readings.values, period_s or 0)
        yield from self._events.counter_events(min((one.summary for one in merged.sources), key=str))
        for number, time_s, cleared in merged.xids():
            dated_s = np.nan if period_s or time_s is None else time_s
            if time_s is None and not silent:
                event = event_of(gpu, dated_s, "earlier-xid", f"XID {number}, from before the data begins")
            else:
                event = event_of(gpu, dated_s, "cleared-xid" if cleared else "xid", f"XID {number}")
            yield replace(event, value=number)
