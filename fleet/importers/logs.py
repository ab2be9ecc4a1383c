"""Import a log of sensor readings as telemetry."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from fleet.grouping import grouped
from fleet.importers import names, sweeps
from fleet.importers.events import EventFinder
from fleet.importers.fields import GPU_NAMES
from fleet.importers.inventory import IDS, DuplicateIndexError, ImportedGpu, InventoryBuilder
from fleet.importers.rows import RowReader, distinct
from fleet.importers.summary import FileSummary
from fleet.importers.telemetry import TelemetryBuffer, add_facts
from fleet.importers.time_order import check_order
from fleet.store.writer import RunWriter

ENDS_EARLY_S = 60

# Each GPU that a block names costs as much as 20 rows, so the log of a large fleet is read in larger blocks.
GPUS_PER_BLOCK, MOST_BLOCKS = 400, 32


@dataclass(frozen=True, slots=True)
class _GpuName:
    """What some rows say about their GPU."""

    node: str
    index: int | None
    ids: dict[str, str]
    line: int

    @classmethod
    def of(cls, row: dict[str, Any], default_node: str | None) -> "_GpuName":
        node, index = row.get("node", default_node) or "", names.index_of(row.get("gpu", ""))
        if "uuid" in row:
            row["uuid"] = names.uuid_of(row["uuid"])
        if "pci_address" in row:
            row["pci_address"] = names.pci_address_of(row["pci_address"])
        ids = {kind: row[kind] for kind in IDS if row.get(kind)}
        if index is None and "gpu" in row:
            ids |= names.ids_of(node, row["gpu"])
        return cls(node, index, ids, row["line"])


class LogImporter:
    """Reads a block at a time, so that a file need not fit in memory."""

    def __init__(self, inventory: InventoryBuilder, writer: RunWriter, telemetry: TelemetryBuffer) -> None:
        self._inventory = inventory
        self._writer = writer
        self._telemetry = telemetry
        self._events = EventFinder(inventory)
        self._earliest_s: dict[ImportedGpu, float] = {}
        self._latest_s: dict[ImportedGpu, float] = {}
        self._shared: set[tuple[str, str]] = set()  # the ids that several GPUs have, with their kinds

    def read(self, rows: RowReader, node: str, node_given: bool) -> None:
        """`node` is used for rows that name no node. `node_given` says that it comes from --node."""
        summary, finder = rows.summary, _GpuFinder(self._inventory, rows.summary, self._shared)
        if rows.layout.columns.keys() <= {*GPU_NAMES, "date", "time", "node", "model"}:
            raise summary.error("no column holds a reading. Map one of power, temp, clock and value.")
        seen: set[ImportedGpu] = set()
        for frame in _with_gpu_names(rows):
            self._events.date_messages(rows, frame)
            if (frame := rows.in_window(frame)).empty:
                continue
            if not summary.rows and not node_given:
                node = self._known_node(frame) or node
            gpus, positions = finder.identify(frame, node)
            summary.reject("the row names no GPU or no node", frame.index[positions < 0])
            frame = frame.assign(gpu=positions)  # from here on, `gpu` is a position in `gpus`
            frame = frame[positions >= 0] if positions.min() < 0 else frame
            if frame.empty:
                continue
            summary.rows += len(frame)
            if "time" in frame:
                check_order(frame, gpus, self._latest_s, summary)
                first_s = frame["time"].iloc[0]
                for gpu in set(gpus) - seen:
                    self._earliest_s.setdefault(gpu, first_s)
            else:
                summary.remark("No column gives a time, so its rows are kept in their order")
                frame = frame.assign(time=np.nan)
            seen.update(gpus)
            self._events.add_rows(rows, frame, gpus)
            add_facts(frame, gpus)
            self._telemetry.add(frame, gpus)
            rows.file.blocks_at_once = min(1 + len(seen) // GPUS_PER_BLOCK, MOST_BLOCKS)
        if summary.rows:
            self._writer.add_events(self._events.at_end(rows, node))
            self._remark_on_last_index(seen, summary)

    def _known_node(self, frame: pd.DataFrame) -> str | None:
        """Return the node of an earlier file that has one of these GPUs, such as yesterday's log."""
        times_s = frame.get("time", pd.Series([np.nan]))
        for row in distinct(frame, ("uuid", "gpu"))[0]:
            for uuid in (names.uuid_of(row.get(field, "")) for field in ("uuid", "gpu")):
                if gpu := self._inventory.by_uuid.get(uuid):
                    earliest_s, latest_s = self._earliest_s.get(gpu, np.nan), self._latest_s.get(gpu, np.nan)
                    at_once = times_s.min() <= latest_s and earliest_s <= times_s.max()
                    if not (at_once and names.is_made_up(uuid)):
                        return gpu.node
        return None

    def _remark_on_last_index(self, gpus: set[ImportedGpu], summary: FileSummary) -> None:
        """Once the driver has dropped a GPU, the indices after it close up, and the last one disappears."""
        for own in grouped(gpus & self._latest_s.keys(), lambda gpu: gpu.node).values():
            last = max(own, key=lambda gpu: gpu.index)
            ends_early = self._latest_s[last] < max(map(self._latest_s.__getitem__, own)) - ENDS_EARLY_S
            if ends_early and not last.facts.keys() & {"uuid", "pci_address", "pci_bus"}:
                summary.remark(
                    "The highest GPU index ends early. Indices close up when a GPU is dropped, so the lost"
                    " one may be any of that node's. Log uuid or pci.bus_id too"
                )


class _GpuFinder:
    """Finds the GPU of each row of one file. An id that several GPUs have identifies none of them."""

    def __init__(
        self, inventory: InventoryBuilder, summary: FileSummary, shared: set[tuple[str, str]]
    ) -> None:
        self._inventory = inventory
        self._summary = summary
        self._shared = shared
        self._before: tuple[list[ImportedGpu], np.ndarray] = [], np.empty(0, int)  # the previous block

    def identify(self, frame: pd.DataFrame, node: str) -> tuple[list[ImportedGpu], np.ndarray]:
        """Return the block's GPUs, and each row's position among them, which is -1 if it names none."""
        named, groups = distinct(frame, ("node", *GPU_NAMES))
        default = None if any("node" in row for row in named) else node
        own = [_GpuName.of(row, default) for row in named]
        self._find_shared(own, groups, frame)
        gpus: dict[ImportedGpu, int] = {}
        positions = np.full(len(own), -1)
        # nvidia-smi numbers GPUs in the order of their bus ids.
        for group, name in sorted(enumerate(own), key=lambda item: item[1].ids.get("pci_address", "")):
            if gpu := self._add(name):
                positions[group] = gpus.setdefault(gpu, len(gpus))
        positions = positions[groups]
        if (failed := (positions < 0) & frame["nvml_error"].notna().to_numpy()).any():
            nodes = np.array([name.node for name in own])[groups]
            for one in filter(None, np.unique(nodes[failed]).tolist()):
                at = np.flatnonzero((nodes == one) & (failed | (positions >= 0)))
                found = self._by_order(one, [*gpus, None], positions[at])
                positions[at] = [gpus.setdefault(gpu, len(gpus)) if gpu else -1 for gpu in found]
        self._before = list(gpus), positions
        return self._before

    def _find_shared(self, named: list[_GpuName], groups: np.ndarray, frame: pd.DataFrame) -> None:
        """Find the UUIDs that two nodes have, and the ids that two GPUs of one sweep have.

        A GPU whose index changes, as when another is lost, has its two indices in different sweeps.
        """
        shared, sweep = set(), None
        for kind in filter({kind for name in named for kind in name.ids}.__contains__, IDS):
            texts = [None if (kind, n.ids.get(kind)) in self._shared else n.ids.get(kind) for n in named]
            holders = Counter((text, name.node) for text, name in zip(texts, named, strict=True) if text)
            if kind == "uuid":
                known = (
                    (text, gpu.node) for text in texts if (gpu := self._inventory.by_uuid.get(text or ""))
                )
                nodes = Counter(text for text, node in {*holders, *known} if text and node)
                shared |= {(kind, text) for text, count in nodes.items() if count > 1}
            if max(holders.values(), default=0) > 1:
                sweep = _sweep_numbers(named, groups, frame) if sweep is None else sweep
                rows = pd.DataFrame({"sweep": sweep, "id": pd.Categorical(texts)[groups]}).dropna()
                shared |= {(kind, text) for text in rows["id"][rows.duplicated()].unique()}
        self._shared |= shared
        for _, text in shared:
            self._inventory.disown(text)

    def _add(self, name: _GpuName) -> ImportedGpu | None:
        ids = {
            k: text
            for k, text in name.ids.items()
            if (k, text) not in self._shared and not names.is_blanked(text)
        }
        if {"uuid", "label"} & (name.ids.keys() - ids.keys()):
            self._summary.remark("UUIDs that are blanked, or that several GPUs have, were left out")
        if name.index is None and not ids and name.ids:
            ids = {"label": " ".join(name.ids.values())}
        if not name.node or (name.index is None and not ids):
            return None
        if name.index is None and not self._inventory.find(name.node, None, ids):
            self._summary.remark("It has no GPU index, so fleet has numbered the GPUs itself")
        try:
            gpu = self._inventory.add_gpu(name.node, name.index, ids)
        except DuplicateIndexError as error:
            remedy = "Give each machine a file of its own, or name its column with --map node=COLUMN."
            raise self._summary.error(f"{error}. {remedy}", name.line) from None
        if (serial := name.ids.get("serial")) and not names.is_blanked(serial):
            gpu.facts.setdefault("serial", serial)  # even if it is the whole board's
        return gpu

    def _by_order(
        self, node: str, gpus: list[ImportedGpu | None], positions: np.ndarray
    ) -> list[ImportedGpu | None]:
        """Return the GPU of each of a node's rows, though some have errors where its name should be."""
        self._summary.remark("Rows with an error for the GPU's name were given to a GPU by their order")
        known, before = self._before
        earlier = [known[at] for at in before[before >= 0] if known[at].node == node]
        own = [*earlier, *(gpus[at] for at in positions)]
        return sweeps.with_unnamed(own, lambda: self._inventory.add_gpu(node, None, {}))[len(earlier) :]


def _sweep_numbers(named: list[_GpuName], groups: np.ndarray, frame: pd.DataFrame) -> np.ndarray:
    """Number each row's sweep, in which a node's rows rise by index or else by bus id."""
    places = pd.MultiIndex.from_tuples((one.index or 0, one.ids.get("pci_address", "")) for one in named)
    nodes = np.unique([one.node for one in named], return_inverse=True)[1][groups]
    order = np.argsort(nodes, kind="stable")
    starts = (np.diff(places.factorize(sort=True)[0][groups[order]]) <= 0) | (np.diff(nodes[order]) > 0)
    if "time" in frame:
        starts |= np.diff(frame["time"].to_numpy()[order]) > sweeps.NEXT_ROW_S
    return np.append(0, starts.cumsum())[np.argsort(order)]


def _with_gpu_names(rows: RowReader) -> Iterator[pd.DataFrame]:
    """Yield the frames, with GPUs numbered by their order where no column tells them apart."""
    frames = iter(rows)
    for first in frames:
        named = [_GpuName.of(row, None) for row in distinct(first, ("node", *GPU_NAMES))[0]]
        nodes, ids = {name.node for name in named}, {one for name in named for one in name.ids.items()}
        if any(name.index is not None for name in named):
            unclear = False
        elif len(named) == len(nodes) and all(names.is_blanked(text) for _, text in ids):
            unclear = True
        else:
            unclear = len(nodes) == 1 and sweeps.rhythm(first)[1] > len(named)
        frames = chain([first], frames)
        return sweeps.numbered(frames, rows.summary) if unclear else frames
    return frames
