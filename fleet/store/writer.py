"""Writing a run folder: journals while the run is going, Parquet in the end."""

import fcntl
import json
import os
import shutil
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import PydanticSerializationError

from fleet.records.errors import UsageError
from fleet.records.events import Event
from fleet.records.header import FORMAT, Header, State
from fleet.records.results import Measurement
from fleet.records.schemas import EVENTS, RESULTS, TELEMETRY, to_batch
from fleet.store.files import DamagedFile, DataFile, TableReader, append, joined
from fleet.store.layout import (
    HEADER_JSON,
    LAST_JOURNAL,
    TABLES,
    Layout,
    by_gpu,
    journal_file,
    journal_files,
    replacing,
)

# A node's journal becomes Parquet at this size (about 25 MB) or before, which limits the memory needed.
JOURNAL_ROWS = 200_000

_MOST_WRITERS = 4

_PARQUET = {"compression": "zstd", "write_page_checksum": True}

# Times and readings seldom repeat. Without a dictionary they are smaller, and faster to write and to read.
_TELEMETRY_PARQUET = _PARQUET | {
    "use_dictionary": ["uuid"],
    "column_encoding": {"time": "DELTA_BINARY_PACKED"},
    "write_statistics": ["time"],
}


def check_unused(path: Path) -> None:
    """Raise `UsageError` unless `path` is an empty folder or does not exist."""
    try:
        if Layout(path).header.exists():
            raise UsageError(f"{path} already holds a run, which is never overwritten. Choose another --out.")
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise UsageError(f"{path} exists and is not an empty folder. Choose another --out.")
    except OSError as error:
        raise UsageError(f"Cannot use {path} for the run: {error.strerror}.") from None


class RunWriter:
    """The only writer of a folder. When an `add_` method returns, the operating system has the data."""

    def __init__(self, path: Path, header: Header, *, resume: bool = False) -> None:
        if not resume:
            check_unused(path)
        self.header = replace(header, format=FORMAT)
        self._numbers: dict[str, int] = {}  # of each node's open journal
        self._rows: Counter[str] = Counter()
        try:
            with ExitStack() as on_error:
                self._layout = Layout(path)
                self._layout.root.mkdir(parents=True, exist_ok=True)
                self._lock = _lock(path, self._layout.root)
                on_error.callback(os.close, self._lock)
                if resume:  # before the header, so that a resume that fails here leaves no start behind
                    self._compact(len(header.starts) - 1, again=True)
                self.set_header(self.header)
                on_error.pop_all()
        except OSError as error:
            raise UsageError(f"Cannot write the run to {path}: {error.strerror}.") from None
        except DamagedFile as damage:
            raise UsageError(
                f"{damage} A resume would overwrite it. Restore it, or move it out of the folder."
            ) from None

    def set_header(self, header: Header) -> None:
        self.header = header
        with replacing(self._layout.header) as draft:
            draft.write(_to_json(header) + b"\n")

    def add_results(self, results: Sequence[Measurement]) -> None:
        if results:
            self._append("results", to_batch(results, RESULTS))

    def add_events(self, events: Sequence[Event]) -> None:
        if events:
            # A message may name a file, whose name need not be UTF-8.
            valid = [
                e if e.message.isascii() else replace(e, message=_utf_8(e.message).decode()) for e in events
            ]
            self._append("events", to_batch(valid, EVENTS))

    def add_throughput(self, batch: pa.RecordBatch) -> None:
        self._append("throughput", batch)

    def add_telemetry(self, node: str, batch: pa.RecordBatch) -> None:
        folder = self._layout.node_journals(node)
        if node not in self._numbers:
            folder.mkdir(parents=True, exist_ok=True)
            self._numbers[node] = self._next_number(node)
        append(journal_file(folder, self._numbers[node]), batch)
        self._rows[node] += batch.num_rows
        # Each node has its own limit. Otherwise all would be converted at once, and stall the run.
        if self._rows[node] >= JOURNAL_ROWS - zlib.crc32(node.encode()) % (JOURNAL_ROWS // 2):
            self._compact_node(node)

    def add_samples(self, node: str, each: Iterable[tuple[int, pa.Table]]) -> None:
        """Store each GPU's samples, without the column `gpu`, as Parquet at once. It suits many at a time."""
        if node in self._numbers:
            self._compact_node(node)
            del self._numbers[node]
        number = self._next_number(node)
        with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_WRITERS)) as pool:
            list(pool.map(lambda part: self._write_part(node, number, *part), each))

    def close(self, state: State) -> None:
        """Convert the journals to Parquet. If that fails, as on a full disk, they stay and can be read."""
        try:
            self._compact(len(self.header.starts))
            self.set_header(replace(self.header, state=state))
        except OSError:
            if self._layout.journals.exists():  # without them, a run that has ended must have its tables
                with suppress(OSError):
                    self.set_header(replace(self.header, state="failed"))
            raise
        finally:
            os.close(self._lock)

    def _append(self, table: str, batch: pa.RecordBatch) -> None:
        folder = self._layout.table_journals(table)
        folder.mkdir(parents=True, exist_ok=True)
        append(journal_file(folder, len(self.header.starts)), batch)

    def _compact(self, last_journal: int, again: bool = False) -> None:
        """With `again`, a table that has no journal is written too, which gives it today's columns."""
        for node in {node.name for node in self.header.inventory} | set(self._numbers):
            self._compact_node(node)
        for name in TABLES:
            self._compact_table(name, last_journal, again)
        shutil.rmtree(self._layout.journals, ignore_errors=True)
        self._numbers.clear()

    def _compact_node(self, node: str) -> None:
        for number, path in journal_files(self._layout.node_journals(node)):
            for gpu, samples in by_gpu(joined(DataFile(path).read(TELEMETRY), TELEMETRY)):
                self._write_part(node, number, gpu, samples.drop_columns("gpu"))
            path.unlink()
            self._numbers[node] = number + 1
        self._rows[node] = 0

    def _next_number(self, node: str) -> int:
        return max(self._layout.part_numbers(node), default=-1) + 1

    def _write_part(self, node: str, number: int, gpu: int, samples: pa.Table) -> None:
        encoded = pa.BufferOutputStream()  # each of the many writes to a Python file waits for Python's lock
        pq.write_table(samples, encoded, **_TELEMETRY_PARQUET)
        with replacing(self._layout.part(node, gpu, number)) as draft:
            draft.write(encoded.getvalue())

    def _compact_table(self, name: str, last_journal: int, again: bool) -> None:
        path, journals = self._layout.table(name), self._layout.table_journals(name)
        numbers = dict(journal_files(journals))
        if path.exists() and not numbers and not again:
            return
        schema = TABLES[name].with_metadata({LAST_JOURNAL: str(max([last_journal, *numbers]))})
        with replacing(path) as draft, pq.ParquetWriter(draft, schema, **_PARQUET) as parquet:
            for piece in TableReader(journals, TABLES[name], path).read():
                parquet.write_table(piece)


def _to_json(header: Header) -> bytes:
    try:
        return HEADER_JSON.dump_json(header, indent=1)
    except PydanticSerializationError:  # it holds a file's name that is not UTF-8
        return _utf_8(json.dumps(HEADER_JSON.dump_python(header), indent=1, ensure_ascii=False, default=str))


def _utf_8(text: str) -> bytes:
    return text.encode(errors="replace")


def _lock(path: Path, folder: Path) -> int:
    """Lock the folder against a second writer, if the file system has locks."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise UsageError(f"Another fleet is still writing to {path}.") from None
    except OSError:
        pass  # Lustre has no locks without its flock option, and NFS has none for folders
    return descriptor
