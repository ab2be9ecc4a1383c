"""The files that hold a run's rows: journals while the run is going, and Parquet files afterwards.

A journal is an Arrow IPC stream that is only appended to, so a killed writer leaves half a batch at worst.
"""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fleet.records.errors import UsageError
from fleet.store.checks import check_columns, check_values
from fleet.store.layout import LAST_JOURNAL, journal_files

# Files are read in pieces of about this many rows, so that a long run need not fit in memory.
PIECE_ROWS = 200_000

_MESSAGE_START = b"\xff\xff\xff\xff"  # of the schema and of each batch in a journal


class DamagedFile(UsageError):
    """A file of a run cannot be read, or holds something else than its table."""


def append(journal: Path, batch: pa.RecordBatch) -> None:
    """Append a batch. The file is opened each time, since a fleet has more nodes than a process has files."""
    with journal.open("ab") as file:
        if file.tell() == 0:
            file.write(batch.schema.serialize())
        file.write(batch.serialize())


class DataFile:
    """A Parquet file or a journal. Nothing but `read` opens one for reading."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.last_journal = 0  # the newest journal that a table's Parquet file holds; `read` sets it
        self._offset = 0

    def read(self, schema: pa.Schema, last: int | None = None) -> Iterator[pa.Table]:
        """Yield the columns of `schema` in pieces.

        A journal yields the whole batches that are new since the previous call, or only the `last` of them.
        With `last` at 0, only the columns of either kind of file are checked.
        A journal raises FileNotFoundError once it has become Parquet. Any other trouble raises DamagedFile.
        """
        is_parquet = self.path.suffix == ".parquet"
        try:
            with pa.OSFile(os.fsencode(self.path)) as file:
                batches = (self._parquet if is_parquet else self._journal)(file, schema, last)
                for piece in _in_pieces(batches):
                    yield check_values(_conformed(piece, schema))
        except (pa.ArrowException, OSError, ValueError) as error:
            if isinstance(error, FileNotFoundError) and not is_parquet:
                raise
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
            raise DamagedFile(f"Cannot read {self.path}: {' '.join(cause.split()).rstrip('.')}.") from None

    def _parquet(self, file: pa.OSFile, schema: pa.Schema, last: int | None) -> Iterator[pa.RecordBatch]:
        if not file.size():
            raise ValueError("it is empty")
        parquet = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
        self.last_journal = int((parquet.metadata.metadata or {}).get(LAST_JOURNAL, 0))
        check_columns(parquet.schema_arrow, schema)
        if last == 0:
            return
        rows, size = 0, max(1, min(PIECE_ROWS, parquet.metadata.num_rows))
        for batch in parquet.iter_batches(size, columns=schema.names, use_threads=False):
            rows += batch.num_rows
            yield batch
        if rows != parquet.metadata.num_rows:
            raise ValueError(f"it has {rows:,} of its {parquet.metadata.num_rows:,} rows")

    def _journal(self, file: pa.OSFile, schema: pa.Schema, last: int | None) -> Iterator[pa.RecordBatch]:
        if (first := _next_message(file)) is None:
            return
        check_columns(stored := pa.ipc.read_schema(first), schema)
        file.seek(max(self._offset, file.tell()))
        for message in self._messages(file) if last is None else deque(self._messages(file), last):
            yield pa.ipc.read_record_batch(message, stored)

    def _messages(self, file: pa.OSFile) -> Iterator[pa.Message]:
        while (message := _next_message(file)) is not None:
            self._offset = file.tell()
            yield message


class TableReader:
    """Reads a table's Parquet file, if one is given, and then the journals that are newer than that file."""

    def __init__(self, journals: Path, schema: pa.Schema, parquet: Path | None = None) -> None:
        self._folder, self._schema, self._parquet = journals, schema, parquet
        self._after = -1
        self._journals: dict[int, DataFile] = {}

    def read(self, last: int | None = None) -> Iterator[pa.Table]:
        """Yield the rows that are new since the previous call, as `DataFile.read` does."""
        # The journals are listed first: one that is missing from the list is in the Parquet file by then.
        self._journals = {n: self._journals.get(n, DataFile(path)) for n, path in journal_files(self._folder)}
        parquet, self._parquet = self._parquet, None
        if parquet and parquet.exists():
            stored = DataFile(parquet)
            yield from stored.read(self._schema)
            self._after = stored.last_journal
        for number, journal in self._journals.items():
            if number > self._after:
                yield from journal.read(self._schema, last)


def joined(pieces: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    tables = list(pieces) or [schema.empty_table()]
    return pa.concat_tables(tables) if len(tables) > 1 else tables[0]


def _next_message(file: pa.OSFile) -> pa.Message | None:
    """Return None at a journal's end, which may be half a batch, or zeros after a loss of power."""
    start, size = file.tell(), file.size()
    try:
        return pa.ipc.read_message(file)
    except (EOFError, pa.ArrowInvalid, OSError):
        ran_out = file.tell() >= size
        file.seek(start)
        rest = file.read(max(0, size - start)).rstrip(b"\0")
        if (ran_out and _MESSAGE_START.startswith(rest[:4])) or not rest:
            return None
        raise ValueError(f"it is damaged from byte {start:,} on") from None


def _conformed(piece: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return exactly these columns and types. A file that pandas has saved again has other types."""
    if piece.schema == schema:
        return piece
    stored = set(piece.column_names)
    columns = [piece[f.name] if f.name in stored else pa.nulls(len(piece), f.type) for f in schema]
    return pa.table(columns, names=schema.names).cast(schema)


def _in_pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Join the batches. If reading them fails, those before the damage are yielded first."""
    piece, rows, damage = [], 0, None
    try:
        for batch in batches:
            piece.append(batch)
            rows += batch.num_rows
            if rows >= PIECE_ROWS:
                yield pa.Table.from_batches(piece).replace_schema_metadata()
                piece, rows = [], 0
    except (ValueError, OSError) as error:
        damage = error
    if rows:
        yield pa.Table.from_batches(piece).replace_schema_metadata()
    if damage:
        raise damage
