"""Turn rows of readings into telemetry, and into facts for the inventory.

A frame has the columns `time` and `gpu`, which is a position in the list of GPUs, and one for each field.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fleet.grouping import grouped
from fleet.importers.fields import REASON_BITS
from fleet.importers.inventory import IDS, ImportedGpu
from fleet.records.inventory import GpuInfo
from fleet.records.schemas import SENSORS, TELEMETRY, timestamps
from fleet.store.writer import RunWriter

ROWS_PER_FILE = 25_000  # of one GPU
MOST_BYTES = 512 * 2**20  # that are held, however many GPUs there are

_STORED = TELEMETRY.remove(TELEMETRY.get_field_index("gpu"))

# Throttle reasons are judged over the whole log, and not by its last row.
FACTS = {*GpuInfo.__annotations__, "driver"} - {*IDS, "node", "throttle_reasons"}


def add_facts(frame: pd.DataFrame, gpus: list[ImportedGpu]) -> None:
    """The inventory has the last value in the log."""
    if "pcie_gen" in frame and "max_pcie_gen" not in frame:  # an idle link drops to a lower generation
        at_work = frame["pcie_gen"].where(frame.get("utilization_pct", pd.Series(0, frame.index)) > 0)
        frame = frame.assign(max_pcie_gen=at_work.groupby(frame["gpu"]).cummax())
    for name in FACTS.intersection(frame):
        last = frame[name].groupby(frame["gpu"]).last().dropna()
        for position, fact in zip(last.index, last, strict=True):
            gpus[position].facts[name] = fact


class TelemetryBuffer:
    """Holds samples until each GPU has enough for a file. A block of a fleet's log has only a few of each."""

    def __init__(self, writer: RunWriter) -> None:
        self._writer = writer
        self._numbers: dict[ImportedGpu, int] = {}
        self._blocks: list[pa.Table] = []  # with `time`, the GPU's number and the sensors that the log has
        self._rows = self._bytes = 0

    def add(self, frame: pd.DataFrame, gpus: list[ImportedGpu]) -> None:
        numbers = np.array([self._numbers.setdefault(gpu, len(self._numbers)) for gpu in gpus], np.int32)
        columns = {"time": timestamps(frame["time"]), "number": numbers[frame["gpu"].to_numpy()]}
        # Sorted while it is in the processor's cache, a GPU's samples are far quicker to collect later.
        self._blocks.append(block := pa.table(columns | _sensors(frame)).sort_by("number"))
        self._rows, self._bytes = self._rows + block.num_rows, self._bytes + block.nbytes
        if self._rows >= ROWS_PER_FILE * len(self._numbers) or self._bytes >= MOST_BYTES:
            self.flush()

    def flush(self) -> None:
        """Write all that is held, with each GPU's samples in the order in which they came."""
        if not self._rows:
            return
        samples, numbers = pa.concat_tables(self._blocks, promote_options="default"), self._numbers
        self._blocks, self._numbers, self._rows, self._bytes = [], {}, 0, 0
        counts = np.sum(
            [np.bincount(part, minlength=len(numbers)) for part in samples["number"].chunks], axis=0
        )
        order, ends, columns = pc.sort_indices(samples["number"]), np.cumsum(counts), {}
        for name in set(samples.column_names) - {"number"}:  # one at a time, or all would be held twice
            columns[name], samples = samples[name].combine_chunks(), samples.drop_columns(name)
            pa.default_memory_pool().release_unused()

        def rows_of(gpu: ImportedGpu) -> pa.Table:
            count = counts[numbers[gpu]]
            rows = order.slice(ends[numbers[gpu]] - count, count)
            own = {name: column.take(rows) for name, column in columns.items()}
            own["uuid"] = pa.repeat(pa.scalar(gpu.uuid, pa.string()), count)
            arrays = [own[f.name] if f.name in own else pa.nulls(count, f.type) for f in _STORED]
            return pa.Table.from_arrays(arrays, schema=_STORED)

        for node, gpus in grouped(
            (gpu for gpu in numbers if counts[numbers[gpu]]), lambda gpu: gpu.node
        ).items():
            self._writer.add_samples(node, ((gpu.index, rows_of(gpu)) for gpu in gpus))


def _sensors(frame: pd.DataFrame) -> dict[str, pa.Array]:
    readings = {name: frame[name].to_numpy() for name in SENSORS.names if name in frame}
    if flags := [name for name in REASON_BITS if name in frame]:
        known = frame[flags].notna().any(axis=1)
        bits = np.where(known, sum((frame[name] > 0) * int(REASON_BITS[name]) for name in flags), np.nan)
        mask = readings.get("throttle_reasons", bits)
        readings["throttle_reasons"] = np.where(np.isnan(mask), bits, mask)
    for name in readings.keys() & {"temp_c", "memory_temp_c", "power_limit_w"}:  # a GPU without it may give 0
        readings[name] = np.where(readings[name] == 0, np.nan, readings[name])
    return {
        name: pa.array(values, from_pandas=True).cast(SENSORS.field(name).type, safe=False)
        for name, values in readings.items()
    }
