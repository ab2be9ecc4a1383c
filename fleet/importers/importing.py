"""Import files into a run folder. If any file is wrong, no folder is left behind."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from fleet.hardware.chassis import known_chassis
from fleet.importers import limits
from fleet.importers.dcgm.connection import ServerAddress
from fleet.importers.dcgm.importer import DcgmImporter, reader_of
from fleet.importers.dcgm.server import ServerReader, ShowProgress
from fleet.importers.dumps.dump import KERNEL_LOG
from fleet.importers.dumps.importer import DumpImporter
from fleet.importers.dumps.reading import is_dump
from fleet.importers.inventory import InventoryBuilder
from fleet.importers.logs import LogImporter
from fleet.importers.measurements import NO_NODE, ResultsImporter
from fleet.importers.options import ImportOptions
from fleet.importers.rows import RowReader
from fleet.importers.summary import FileSummary
from fleet.importers.superbench import SuperBenchImporter, is_json
from fleet.importers.telemetry import TelemetryBuffer
from fleet.importers.text_file import TextFile
from fleet.importers.window import TimeWindow
from fleet.records.criteria import Expect, Thresholds
from fleet.records.errors import UsageError
from fleet.records.header import Header, Start
from fleet.records.inventory import NodeInfo
from fleet.store.writer import RunWriter, check_unused
from fleet.text import counted, is_date, listed, utc_span

_SUFFIXES = (".gz", ".csv", ".tsv", ".txt", ".log", ".out", ".json", ".jsonl", ".xml", ".q", ".dmesg")

ACCEPTED = (
    "fleet import reads nvidia-smi's CSV, dmon, -q and -q -x, kernel logs (dmesg, journalctl -k, syslog),"
    " nvidia-bug-report.log.gz, the output of gpu-burn, nccl-tests and ibstat,"
    " SuperBench's JSON Lines and tables."
    " It also reads dcgm-exporter's metrics (a scrape, Prometheus's JSON or a long CSV) and dcgmi dmon."
)


Criteria = tuple[Expect, Thresholds]


def import_files(
    paths: Sequence[Path | str],
    out: Path,
    options: ImportOptions,
    criteria: Criteria | None = None,
    progress: ShowProgress = lambda done, sentence: None,
) -> list[FileSummary]:
    """A text among the paths is a Prometheus server's address. `progress` is told how its reading goes."""
    check_unused(out)
    files = [path for path in paths if isinstance(path, Path)]
    addresses = [ServerAddress.of(path) for path in paths if isinstance(path, str)]
    if len(addresses) > 1:
        raise UsageError(
            "Give one server's address. Import each, and pass the runs to `fleet report` together."
        )
    server = ServerReader(addresses[0], options.window.ending_by_now(), progress) if addresses else None
    summaries = [
        FileSummary(one if isinstance(one, Path) else addresses[0].url, options.window) for one in paths
    ]
    try:
        _check_files(files)
        nodes = _node_names([one if isinstance(one, Path) else Path(NO_NODE) for one in paths], options.nodes)
        with _draft_writer(out.resolve()) as (writer, scratch):
            if criteria:
                writer.set_header(replace(writer.header, expect=criteria[0], thresholds=criteria[1]))
            _import(summaries, nodes, options, writer, scratch, server)
    except OSError as error:
        action = f"read {error.filename}" if error.filename in map(str, files) else f"import into {out}"
        raise UsageError(f"Cannot {action}: {error.strerror or error}.") from None
    return summaries


def _import(
    summaries: list[FileSummary],
    nodes: list[str],
    options: ImportOptions,
    writer: RunWriter,
    scratch: IO[bytes],
    server: ServerReader | None,
) -> None:
    """Give each file to the importer for its kind. All importers share one inventory."""
    inventory = InventoryBuilder()
    telemetry = TelemetryBuffer(writer)
    logs, tables = LogImporter(inventory, writer, telemetry), ResultsImporter(inventory, options)
    superbench, dumps = SuperBenchImporter(inventory), DumpImporter(inventory)
    dcgm = DcgmImporter(inventory, writer, telemetry, options, scratch)
    mapped = has_results = compares = False
    for summary, node in zip(summaries, nodes, strict=True):
        if server and isinstance(summary.path, str):
            mapped = compares = True
            dcgm.read(server, summary, node)
            continue
        with Path(summary.path).open("rb") as stream:
            file = TextFile(stream, summary)
            reader = reader_of(file, options)
            if not reader and is_dump(file, options):
                dumps.read(file, node, bool(options.nodes))
                continue
            file.require_utf8()
            compares = True
            if reader:
                mapped = True
                dcgm.read(reader, summary, node)
            elif is_json(file):
                has_results = True
                superbench.read(file, node)
            else:
                rows = _row_reader(file, options)
                mapped |= rows.layout.mapped
                has_results |= "value" in rows.numbers
                (tables if "value" in rows.numbers else logs).read(rows, node, bool(options.nodes))
        summary.check_readable()
    if options.roles and not mapped:
        columns = ", ".join(f"'{column}'" for column in options.roles.values())
        raise UsageError(f"No file has the columns that --map names: {columns}.")

    dcgm.finish()
    telemetry.flush()
    burns = dumps.join()  # first, so that a table's UUIDs find the nodes of the dumps
    results = list(tables.results())
    writer.add_results(burns + results)
    for node_results in superbench.results():
        writer.add_results(node_results)
    found = tuple(map(dumps.completed, inventory.nodes()))
    notes = [note for summary in summaries for note in summary.notes()]
    notes += [*tables.notes(results), *superbench.notes(), *dumps.notes, *dcgm.notes]
    notes += _window_notes(options.window, summaries, found)
    start = replace(writer.header.starts[0], inventory=tuple(map(options.window.applied_to, found)))
    if (compares or burns) and sum(gpu.model is None for node in start.inventory for gpu in node.gpus) > 1:
        alike = "all GPUs" if has_results or burns else "the GPUs of a node"
        notes.append(f"No model is named, so {alike} are taken to be alike. A slower model would be flagged.")
    files = {"files": [summary.name for summary in summaries]}
    named = {node.chassis for node in start.inventory}
    header = replace(
        writer.header,
        workloads=dumps.workloads,
        chassis=tuple(one for one in known_chassis().values() if one.name in named),
    )
    if server and not server.complete:
        header = replace(header, state="failed")
    writer.set_header(
        replace(header, controlled=has_results, options=files, notes=tuple(notes), starts=(start,))
    )


def _window_notes(window: TimeWindow, summaries: list[FileSummary], nodes: Sequence[NodeInfo]) -> list[str]:
    """Say what --since and --until did. Refuse them if they left nothing, or if nothing has a date."""
    if not window:
        return []
    logged = (error for node in nodes if node.kernel_log for error in node.kernel_log.errors)
    dates_s = [time_s for summary in summaries for time_s in summary.dated_s or ()]
    if dates_s and not any(summary.rows for summary in summaries):
        raise UsageError(
            f"Nothing lies in the time {window}. The data is {utc_span(min(dates_s), max(dates_s))}."
        )
    undated = [
        summary.name for summary in summaries if not summary.dated_s and KERNEL_LOG not in summary.kind
    ]
    if len(undated) == len(summaries) and not any(is_date(error.last) for error in logged):
        raise UsageError(
            f"--since and --until need rows with dates, and there are none in {listed(undated)}."
        )
    notes = [f"Only the time {window} was imported."]
    if undated:
        notes.append(f"--since and --until left out no state or row of {listed(undated)}, for lack of dates.")
    return notes


def _row_reader(file: TextFile, options: ImportOptions) -> RowReader:
    """Unless the options describe a table, a file that is none may be of any other kind."""
    try:
        return RowReader(file, options)
    except UsageError as error:
        raise error if options.roles or options.columns else UsageError(f"{error} {ACCEPTED}") from None


def _check_files(paths: Sequence[Path]) -> None:
    """Check all paths before the first file is read, since reading it may take a minute."""
    seen = set()
    for path in paths:
        status = path.stat()
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.")
        if (status.st_dev, status.st_ino) in seen:
            raise UsageError(f"{path} is given twice, so its rows would be counted twice.")
        seen.add((status.st_dev, status.st_ino))


def _node_names(paths: Sequence[Path], given: list[str]) -> list[str]:
    """Name each file's node after the file. If files share a name, use the folders that differ."""
    if len(given) not in (0, 1, len(paths)):
        files = counted(len(paths), "file")
        raise UsageError(f"--node is given {len(given)} times for {files}. Give one, or one for each.")
    if given:
        return given * (len(paths) // len(given))
    parts = [(*path.absolute().parent.parts[1:], _stem(path)) for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        tails = [own[-depth:] for own in parts]
        if len(set(tails)) == len(set(parts)):
            break
    shared = {at for at in range(-depth, 0) if len({tail[at:][:1] for tail in tails}) == 1}
    kept = ([part for at, part in enumerate(tail, -len(tail)) if at not in shared] or tail for tail in tails)
    names = ("-".join(own).encode(errors="replace") for own in kept)
    return [name[-limits.NODE_NAME_BYTES :].decode(errors="ignore") for name in names]


def _stem(path: Path) -> str:
    while path.suffix.lower() in _SUFFIXES:
        path = path.with_suffix("")
    return path.name


@contextmanager
def _draft_writer(out: Path) -> Iterator[tuple[RunWriter, IO[bytes]]]:
    """Write the run into a hidden folder near `out`, and move it to `out` only when it is complete.

    The temporary file lies there too, since /tmp may be too small for it.
    """
    nearest = next(parent for parent in out.parents if parent.exists())
    with tempfile.TemporaryDirectory(prefix=".import-", dir=nearest, ignore_cleanup_errors=True) as hidden:
        draft, start = Path(hidden, "run"), Start(time=datetime.now(UTC), inventory=())
        writer = RunWriter(draft, Header(source="imported", name="import", starts=(start,)))
        try:
            with tempfile.TemporaryFile(dir=hidden) as scratch:
                yield writer, scratch
        finally:
            writer.close("failed" if writer.header.state == "failed" else "complete")
        out.parent.mkdir(parents=True, exist_ok=True)
        if out.exists():  # it is empty, but it may be the shell's current folder, so it is not replaced
            for entry in sorted(draft.iterdir(), key=lambda entry: entry.suffix == ".json"):
                shutil.move(entry, out)
        else:
            draft.rename(out)
