"""The Arrow schemas of a run's tables. A sensor that is missing is null, never 0."""

import json
import sys
from collections.abc import Sequence
from dataclasses import make_dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fleet.records.events import Event
from fleet.records.results import Measurement

TIME = pa.timestamp("us", tz="UTC")

Record = TypeVar("Record", Measurement, Event)

SENSORS = pa.schema(
    [
        ("power_w", pa.float32()),  # instant
        ("avg_power_w", pa.float32()),  # the driver's average over a second
        ("energy_j", pa.float64()),  # a counter, from an arbitrary start
        ("temp_c", pa.float32()),
        ("memory_temp_c", pa.float32()),
        ("sm_clock_mhz", pa.float32()),
        ("memory_clock_mhz", pa.float32()),
        ("throttle_reasons", pa.int64()),
        ("utilization_pct", pa.float32()),
        ("memory_utilization_pct", pa.float32()),
        ("memory_used_mib", pa.float32()),
        ("power_limit_w", pa.float32()),
        ("pcie_gen", pa.float32()),
        ("pcie_width", pa.float32()),
        ("nvml_error", pa.float32()),  # the driver's error, where it refused power, temperature or clock
    ]
)

# The values of `nvml_error`, which are NVML's own. Any error that has no value of its own is unknown.
GPU_IS_LOST, RESET_REQUIRED, UNKNOWN_ERROR = 15, 16, 999

# A file of format 1 lacks these columns, and they are read as null.
NEW_IN_FORMAT_2 = frozenset(
    {"nvml_error", "shared_share", "starved_share", "hidden_sharing", "duration_s"}
    | {"group", "ranks", "link", "port", "alone", "gpu_direct", "waited"}
    | {"output", "gpu_used", "checksum_parts"}  # since format 3
)

# One node's samples. On disk `gpu`, the index, moves into the folder's name.
TELEMETRY = pa.schema([("time", TIME), ("gpu", pa.int32()), ("uuid", pa.string()), *SENSORS])

THROUGHPUT = pa.schema(
    [
        ("time", TIME),
        ("node", pa.string()),
        ("index", pa.int32()),
        ("uuid", pa.string()),
        ("step", pa.string()),
        ("attempt", pa.int32()),
        ("value", pa.float64()),
        ("unit", pa.string()),
        ("clock_mhz", pa.float32()),
    ]
)

_ARROW_TYPES = {
    int: pa.int64(),
    int | None: pa.int64(),
    float | None: pa.float64(),
    bool: pa.bool_(),
    bool | None: pa.bool_(),
}


def _schema_of(record: type, times: tuple[str, ...]) -> pa.Schema:
    """Return a schema with a column for each field. Fields that are no numbers are text; `params` is JSON."""
    return pa.schema(
        (name, TIME if name in times else _ARROW_TYPES.get(kind, pa.string()))
        for name, kind in record.__annotations__.items()
    )


RESULTS = _schema_of(Measurement, times=("start", "end"))
EVENTS = _schema_of(Event, times=("time",))


def timestamps(seconds: Any) -> pa.Array:
    """Convert seconds to a `time` column. None and NaN become null."""
    micros = np.rint(np.asarray(seconds, dtype=np.float64) * 1e6)
    missing = np.isnan(micros)
    return pa.array(np.where(missing, 0, micros).astype(np.int64), type=TIME, mask=missing)


def to_batch(records: Sequence[Measurement] | Sequence[Event], schema: pa.Schema) -> pa.RecordBatch:
    def column(field: pa.Field) -> pa.Array:
        values = [getattr(record, field.name) for record in records]
        if field.type == TIME:
            return timestamps(values)
        if field.name == "params":
            values = [json.dumps(dict(params)) for params in values]
        return pa.array(values, type=field.type)

    return pa.record_batch([column(field) for field in schema], schema=schema)


def _values(column: pa.Array | pa.ChunkedArray, name: str) -> list[Any]:
    if column.null_count == len(column):
        return [None] * len(column)
    if column.type == TIME:
        return [None if t is None else t / 1e6 for t in column.cast(pa.int64()).to_pylist()]
    if column.type != pa.string():
        return list(column.to_pylist())
    # Equal texts share one object, which saves memory and makes them quick to compare and to look up.
    encoded = (column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column).dictionary_encode()
    texts = [*map(json.loads if name == "params" else sys.intern, encoded.dictionary.to_pylist()), None]
    return list(map(texts.__getitem__, encoded.indices.fill_null(-1).to_pylist()))


_UNFROZEN = {
    record: make_dataclass(record.__name__, record.__annotations__, slots=True)
    for record in (Measurement, Event)
}


def _records(record: type[Record], table: pa.Table) -> tuple[Record, ...]:
    """Build each as a class with the same slots. A frozen class's `__init__` takes ten times as long."""
    records = tuple(map(_UNFROZEN[record], *(_values(table[name], name) for name in record.__annotations__)))
    for one in records:
        one.__class__ = record
    return records


def to_measurements(table: pa.Table) -> tuple[Measurement, ...]:
    return _records(Measurement, table) if table.num_rows else ()


def to_events(table: pa.Table) -> tuple[Event, ...]:
    return _records(Event, table) if table.num_rows else ()
