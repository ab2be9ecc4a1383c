"""The names of the files in a run folder."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from fleet.records.header import Header
from fleet.records.schemas import EVENTS, RESULTS, THROUGHPUT

TABLES = {"results": RESULTS, "throughput": THROUGHPUT, "events": EVENTS}

HEADER_JSON = TypeAdapter(Header)

# This key in a table's Parquet metadata gives the number of the last journal that the file holds.
LAST_JOURNAL = b"fleet.last_journal"


class Layout:
    def __init__(self, folder: Path) -> None:
        # It stays the same folder if the process changes its directory, or a link is pointed elsewhere.
        self.root = Path(os.path.realpath(folder))

    @property
    def header(self) -> Path:
        return self.root / "run.json"

    @property
    def journals(self) -> Path:
        return self.root / "journal"

    @property
    def telemetry(self) -> Path:
        return self.root / "telemetry"

    def owns(self, path: Path) -> bool:
        """Return whether a path without links is one at which the run keeps its data."""
        files = (self.header, *map(self.table, TABLES))
        return path in files or any(map(path.is_relative_to, (self.telemetry, self.journals)))

    def table(self, name: str) -> Path:
        return self.root / f"{name}.parquet"

    def table_journals(self, name: str) -> Path:
        return self.journals / name

    def node(self, node: str) -> Path:
        return self.telemetry / _partition(node)

    def node_journals(self, node: str) -> Path:
        return self.journals / _partition(node)

    def part(self, node: str, gpu: int, number: int) -> Path:
        """Return the file with one GPU's samples from the node's journal of this number."""
        return self.node(node) / f"gpu={gpu}" / f"{number:06}.parquet"

    def parts(self, node: str, number: int) -> list[tuple[int, Path]]:
        """Return the GPU index and the path of each file that this journal became."""
        paths = ((gpu, folder / f"{number:06}.parquet") for gpu, folder in self._gpu_folders(node))
        return [(gpu, path) for gpu, path in paths if os.path.lexists(path)]

    def part_numbers(self, node: str) -> set[int]:
        folders = (folder for _, folder in self._gpu_folders(node))
        return {number for folder in folders for number, _ in _numbered(folder, r"([0-9]+)\.parquet")}

    def _gpu_folders(self, node: str) -> list[tuple[int, Path]]:
        return _numbered(self.node(node), "gpu=([0-9]+)")


def _numbered(folder: Path, pattern: str) -> list[tuple[int, Path]]:
    """Return the entries that we have named, by number, and no draft or copy such as `000001 (2).parquet`."""
    try:
        names = os.listdir(folder)  # noqa: PTH208  # several times as fast as `glob`
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return sorted((int(found[1]), folder / name) for name in names if (found := re.fullmatch(pattern, name)))


def _partition(node: str) -> str:
    return f"node={quote(node, safe='')}"  # Arrow's readers undo the quoting


def by_gpu(samples: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    samples = samples.combine_chunks()  # a journal has thousands of small batches, which are slow to filter
    for gpu in sorted(samples["gpu"].unique().to_pylist()):
        yield gpu, samples.filter(pc.equal(samples["gpu"], gpu))


def journal_file(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.arrows"


def journal_files(folder: Path) -> list[tuple[int, Path]]:
    return _numbered(folder, r"([0-9]+)\.arrows")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a draft, then rename it to `path`. Its name starts with a dot, so Arrow's readers skip it.

    Arrow gets the open file and never a name, which it might take for a URI or fail to encode.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
