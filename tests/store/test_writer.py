"""The reader returns what was written, whenever the writer was cut off."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from fleet import UsageError, analyse, load_run
from fleet.store import writer
from fleet.store.layout import TABLES
from fleet.store.writer import RunWriter
from tests.store.runs import HEADER, NODE, START, contents, result, resume, stored, write


def test_a_finished_run_is_plain_parquet(tmp_path):
    write(tmp_path, [1, 2]).close("complete")
    frame = pd.read_parquet(tmp_path / "telemetry")
    assert [*zip(frame["node"], frame["gpu"], frame["uuid"], strict=True)] == 2 * [(NODE, 0, "a")] + 2 * [
        (NODE, 1, "b")
    ]
    assert frame["temp_c"].isna().all()
    assert list(pd.read_parquet(tmp_path / "results.parquet")["value"]) == [1, 2]
    assert not (tmp_path / "journal").exists()
    assert load_run(tmp_path).complete
    assert load_run(tmp_path).measurements == (result(1), result(2))


def test_a_kill_between_the_rename_and_the_journals_removal_doubles_nothing(tmp_path):
    writing = write(tmp_path / "run", [1, 2])
    shutil.copytree(tmp_path / "run/journal", tmp_path / "kept")
    writing.close("stopped")
    shutil.copytree(tmp_path / "kept", tmp_path / "run/journal")
    assert stored(tmp_path / "run") == ([1, 2], [1, 2])


def test_a_long_run_turns_into_parquet_as_it_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "JOURNAL_ROWS", 8)
    write(tmp_path, range(21))
    assert len([*tmp_path.glob("telemetry/*/gpu=1/*.parquet")]) >= 5
    assert stored(tmp_path)[0] == [*range(21)]


def test_a_resume_keeps_what_a_killed_run_left(tmp_path):
    write(tmp_path / "first", [1, 2])
    folder = shutil.copytree(tmp_path / "first", tmp_path / "killed")  # which no writer holds
    write(folder, [3], replace(HEADER, starts=(START, START)), resume=True).close("complete")
    assert stored(folder) == ([1, 2, 3], [1, 2, 3])


@pytest.mark.parametrize(("name", "verdict"), [("killed", "pass"), ("faulty", "fail")])
def test_a_run_of_release_1_resumes_and_gets_todays_columns(tmp_path, name, verdict):
    folder = shutil.copytree(Path(__file__).parents[1] / "data/release-1" / name, tmp_path / name)
    old = load_run(folder)
    rows, events, samples = old.measurements, old.event_records, len(old.telemetry())
    assert (old.header.format, old.complete, samples > 0) == (1, name != "killed", True)
    assert {row.shared_share for row in rows} == {event.duration_s for event in events} == {None}
    assert old.telemetry()["nvml_error"].isna().all()

    resume(folder)
    new = load_run(folder)
    assert (new.header.format, new.complete, analyse(new).verdict) == (3, True, verdict)
    assert (new.measurements[: len(rows)], new.event_records[: len(events)]) == (rows, events)
    assert len(pd.read_parquet(folder / "telemetry")) == len(new.telemetry()) >= samples
    assert {table: pq.read_schema(folder / f"{table}.parquet") for table in TABLES} == TABLES
    assert not (folder / "journal").exists()


def test_a_writer_keeps_its_folder_after_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writing = write(Path("run"), [1])
    monkeypatch.chdir("run")
    writing.close("complete")
    assert (stored(tmp_path / "run"), load_run(".").complete) == (([1], [1]), True)


def test_a_run_is_never_overwritten_nor_written_by_two(tmp_path):
    write(tmp_path, [1])
    before = contents(tmp_path)
    with pytest.raises(UsageError, match="never overwritten"):
        RunWriter(tmp_path, HEADER)
    with pytest.raises(UsageError, match="still writing"):
        RunWriter(tmp_path, replace(HEADER, name="other"), resume=True)
    assert contents(tmp_path) == before


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UsageError, match="not an empty folder"):
        RunWriter(tmp_path, HEADER)
