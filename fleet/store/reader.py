"""Reading a run folder, finished or not. A reader never writes."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from fleet.records.errors import UsageError
from fleet.records.events import Event
from fleet.records.header import FORMAT, Header
from fleet.records.results import Measurement
from fleet.records.schemas import TELEMETRY, to_events, to_measurements
from fleet.store.files import DamagedFile, DataFile, TableReader, joined
from fleet.store.layout import HEADER_JSON, TABLES, Layout, by_gpu, journal_file, journal_files
from fleet.text import plain

_NULLABLE = {pa.int64(): pd.Int64Dtype()}

# Above this many rows, it is worth the time to return freed memory to the system.
LONG_LOG_ROWS = 1_000_000


class Run:
    """A stored run. Its tables are read on first use; telemetry is read anew on each call.

    `path`, `source`, `complete`, `results`, `throughput`, `events` and `telemetry` are public.
    Damaged telemetry is left out. Once it has been read, the header has a note on each such file.
    """

    def __init__(self, path: Path, header: Header) -> None:
        self.path = path
        self.header = header
        self.damaged_telemetry: set[tuple[str, int | None]] = set()  # None stands for all GPUs of the node
        self._layout = Layout(path)

    @property
    def source(self) -> str:
        """One of "measured", "simulated" and "imported"."""
        return self.header.source

    @property
    def complete(self) -> bool:
        """Whether the run reached the end of its plan."""
        return self.header.state == "complete"

    @cached_property
    def results(self) -> pd.DataFrame:
        return _frame(self.table("results"))

    @cached_property
    def throughput(self) -> pd.DataFrame:
        return _frame(self.table("throughput"))

    @cached_property
    def events(self) -> pd.DataFrame:
        return _frame(self.table("events"))

    def telemetry(self, node: str | None = None, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Return `node`, `gpu`, `time` and `columns` for one node or all, in time order for each GPU."""
        names = [node] if node is not None else [info.name for info in self.header.inventory]
        return telemetry_frame(names, [self.telemetry_table(name, columns) for name in names or [""]])

    @cached_property
    def measurements(self) -> tuple[Measurement, ...]:
        return to_measurements(self.table("results"))

    @cached_property
    def event_records(self) -> tuple[Event, ...]:
        return to_events(self.table("events"))

    def table(self, name: str) -> pa.Table:
        """Raise DamagedFile rather than return a part: the missing rows might be those of a fault."""
        self._require(name)
        try:
            rows = joined(self.table_reader(name).read(), TABLES[name])
        except FileNotFoundError:  # a journal has just become Parquet
            rows = joined(self.table_reader(name).read(), TABLES[name])
        if not rows.num_rows and self._has_rows(name):
            raise DamagedFile(f"Cannot read {self._layout.table(name)}: it is empty, though the plan ran.")
        return rows

    def check_throughput(self) -> None:
        """Add a note if that table does not open. No verdict reads it, so its damage would go unnoticed."""
        try:
            self._require("throughput")
            if (file := self._layout.table("throughput")).exists():
                next(DataFile(file).read(TABLES["throughput"], last=0), None)
        except DamagedFile as damage:
            self._note(f"{damage} No verdict depends on it.")

    def _require(self, name: str) -> None:
        compacted = self.complete or (self.header.state != "running" and not self._layout.journals.exists())
        if compacted and not self._layout.table(name).exists():
            raise DamagedFile(f"{self._layout.table(name)} is missing. Copy the whole run folder.")

    def _has_rows(self, name: str) -> bool:
        """Return whether the table must have rows: every step leaves results, and one that ran an event."""
        had_gpus = any(gpu.selected for node in self.header.inventory for gpu in node.gpus)
        if not (self.complete and self.header.plan and had_gpus):
            return False
        return name == "results" or (name == "events" and any(r.status == "ok" for r in self.measurements))

    def _note(self, text: str) -> None:
        if (note := plain(text)) not in self.header.notes:
            self.header = replace(self.header, notes=(*self.header.notes, note))
            logging.getLogger("fleet").warning(note)  # for those who see no report's notes

    def table_reader(self, name: str, schema: pa.Schema | None = None) -> TableReader:
        """With `schema`, only those of the table's columns are read."""
        layout = self._layout
        return TableReader(layout.table_journals(name), schema or TABLES[name], layout.table(name))

    def telemetry_table(self, node: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Return a node's samples, sorted by GPU and then by time."""
        schema, parts = _telemetry_schema(columns), defaultdict(list)
        for number in self._journal_numbers(node):
            for gpu, part in self._parts(node, number, schema).items():
                parts[gpu].append(part)
        each = (joined(chain(*parts[gpu]), schema) for gpu in sorted(parts))
        return joined(map(_in_time_order, each), schema)

    def telemetry_pieces(self, node: str) -> Iterator[pa.Table]:
        """Yield a node's samples one journal at a time, oldest first. Each piece is sorted by GPU.

        This raises DamagedFile, since a replay has no notes and would show a GPU that seems to be gone.
        """
        for number in self._journal_numbers(node):
            yield joined(chain(*self._parts(node, number, TELEMETRY, strict=True).values()), TELEMETRY)

    def last_sample_time(self, node: str) -> float | None:
        """Return the time of a node's last sample in seconds, without reading the earlier journals."""
        schema = _telemetry_schema([])
        parts = self._parts(node, max(self._journal_numbers(node), default=0), schema, last=1)
        time = pc.max(joined(chain(*parts.values()), schema)["time"]).as_py()
        return time.timestamp() if time else None

    def _journal_numbers(self, node: str) -> list[int]:
        # The journals are listed first: one that is missing from the list is in Parquet files by then.
        journals = dict(journal_files(self._layout.node_journals(node)))
        return sorted(journals.keys() | self._layout.part_numbers(node))

    def _parts(
        self, node: str, number: int, schema: pa.Schema, last: int | None = None, strict: bool = False
    ) -> dict[int, Iterable[pa.Table]]:
        """Return each GPU's samples from one journal, or else from the Parquet files that it became.

        A run that was killed during that conversion has both, and only the journal is complete.
        """

        def readable(pieces: Iterator[pa.Table], gpu: int | None) -> Iterator[pa.Table]:
            try:
                yield from pieces
            except DamagedFile as damage:
                if strict:
                    raise
                self.damaged_telemetry.add((node, gpu))
                self._note(f"{damage} Those samples are left out, so a fault that only they show is missed.")

        journal = DataFile(journal_file(self._layout.node_journals(node), number))
        try:
            samples = joined(readable(journal.read(schema, last), None), schema)
            return {gpu: [own] for gpu, own in by_gpu(samples)}
        except FileNotFoundError:
            parts = self._layout.parts(node, number)
            return {gpu: readable(_read_part(path, gpu, schema), gpu) for gpu, path in parts}


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open the folder of a run that has ended, is still going or was killed. Raises `UsageError`."""
    folder = Path(os.path.expanduser(path))  # noqa: PTH111  # pathlib's raises at a name such as ~old
    header = _read_header(folder)
    run = Run(folder.absolute(), header)  # the caller may change its directory later
    run.check_throughput()
    return run


def _read_header(folder: Path) -> Header:
    file: Path = folder
    try:
        file = Layout(folder).header
        document = json.loads(file.read_bytes())
        if isinstance(document, dict) and document.get("format", FORMAT) not in range(1, FORMAT + 1):
            raise UsageError(
                f"{folder} has format {document['format']}, and {FORMAT} is the newest known. Upgrade fleet."
            )
        header = HEADER_JSON.validate_python(document)
    except (FileNotFoundError, NotADirectoryError):
        reason = "it has no run.json" if folder.exists() else "it does not exist"
        raise UsageError(f"{folder} is not a run folder: {reason}.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise UsageError(f"{file} is damaged: {'.'.join(map(str, first['loc']))}: {problem}.") from None
    except ValueError as error:
        raise UsageError(f"{file} is damaged: {error}.") from None
    if not header.starts:
        raise UsageError(f"{file} is damaged: it lists no start.")
    return header


def _telemetry_schema(columns: Sequence[str] | None) -> pa.Schema:
    names = dict.fromkeys(["time", "gpu", *(TELEMETRY.names if columns is None else columns)])
    return pa.schema(map(TELEMETRY.field, names))


def _read_part(path: Path, gpu: int, schema: pa.Schema) -> Iterator[pa.Table]:
    for piece in DataFile(path).read(schema.remove(1)):
        yield piece.add_column(1, "gpu", pa.array(np.full(piece.num_rows, gpu, np.int32)))


def _in_time_order(samples: pa.Table) -> pa.Table:
    """Sort only if needed: an imported log may be in any order, but sorting costs as much as reading."""
    if samples["time"].num_chunks > 1:  # the memory of many small pieces cannot be freed column by column
        samples = samples.combine_chunks()
    times = samples["time"].to_numpy()
    return samples.sort_by("time") if (times[1:] < times[:-1]).any() else samples


def telemetry_frame(nodes: Sequence[str], tables: list[pa.Table]) -> pd.DataFrame:
    """Join the nodes' tables. The list is emptied, so that a long log is not held twice."""
    lengths = [table.num_rows for table in tables]
    samples, series = pa.concat_tables(tables), {}
    tables.clear()
    for name in samples.column_names:  # each is freed once pandas has it
        series[name] = _column(samples[name])
        samples = samples.drop_columns(name)
        if samples.num_rows > LONG_LOG_ROWS:
            pa.default_memory_pool().release_unused()
    codes = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return pd.DataFrame({"node": pd.Categorical.from_codes(codes, pd.Index(nodes)), **series}, copy=False)


def _column(values: pa.ChunkedArray) -> "pd.Series | np.ndarray":
    if not pa.types.is_floating(values.type):
        series: pd.Series = values.to_pandas(types_mapper=_NULLABLE.get)
        return series
    if values.null_count == len(values):
        return np.full(len(values), np.nan, values.type.to_pandas_dtype())
    writable: np.ndarray = np.require(values.to_numpy(), requirements="W")
    return writable


def _frame(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(types_mapper=_NULLABLE.get)
    return frame
