"""Parse a table's rows: numbers in our units, times in seconds, and names in one spelling."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fleet.importers import names
from fleet.importers.cells import CellSplitter, Floats, Mask, TextColumn, matches
from fleet.importers.fields import BOOLEANS, MAIN_SENSORS, QUANTITIES, REASON_OF_KEY, key
from fleet.importers.layout import TABLE, find_layout
from fleet.importers.numbers import UNREADABLE, DecimalMark, NumberParser, UtilizationScale
from fleet.importers.options import ImportOptions
from fleet.importers.summary import quote
from fleet.importers.text_file import TextFile
from fleet.importers.times import TimeParser
from fleet.records.schemas import GPU_IS_LOST, RESET_REQUIRED

MOST_REASONS = 0xFFFF  # a larger mask is DCGM's mark for a blank, in which nearly every bit is set

_ON = ("active", "enabled", "yes", "true", "1")
_OFF = ("not active", "disabled", "no", "false", "0")


class RowReader:
    """Yields frames indexed by line number, with a column for each field and for `nvml_error`.

    A bad cell of a main sensor makes its row unreadable. Other bad cells are left empty.
    """

    def __init__(self, file: TextFile, options: ImportOptions) -> None:
        self.file = file
        self.summary = summary = file.summary
        self.layout = layout = find_layout(file, options)
        summary.kind, summary.unused_columns = layout.kind, layout.unused
        self.splitter = CellSplitter(file, layout)
        self._names = {field: layout.names[position] for field, position in layout.columns.items()}
        self._mark = DecimalMark(options.decimal, layout.separator)
        self.numbers = {
            field: NumberParser(name, QUANTITIES[field], self._mark, summary)
            for field, name in self._names.items()
            if field in QUANTITIES
        }
        self._times = TimeParser(self._names.get("time", ""), options.date_order, self._mark, summary)
        self._gpu_pattern = names.INDEX if layout.kind != TABLE and not layout.mapped else None
        self._last_s = np.nan
        self._scale = None
        if (busy := self.numbers.get("utilization_pct")) and not busy.has_unit:
            name = self._names["utilization_pct"]
            self._scale = None if key(name) in ("utilizationgpu", "sm") else UtilizationScale(name, summary)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        frames = (self._frame(lines, cells) for lines, cells in self.splitter.blocks())
        return (frame for frame in frames if len(frame))

    def in_window(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the rows that lie between --since and --until."""
        if "time" not in frame or not self.summary.window:
            return frame
        return frame[self.summary.in_window(frame["time"].to_numpy())]

    def _frame(self, lines: pd.Series, cells: pa.ListArray) -> pd.DataFrame:
        starts = cells.offsets.to_numpy()[:-1]
        texts = {field: cells.values.take(starts + at) for field, at in self.layout.columns.items()}
        if (dates := texts.pop("date", None)) is not None and "time" in texts:
            texts["time"] = pc.binary_join_element_wise(dates, texts["time"], " ")
        columns = {field: TextColumn(own, lines.index) for field, own in texts.items()}
        time = columns.pop("time", None)
        numeric_time = [time] if time and self._times.form(time) == "numbers" else []
        self._mark.learn([*(columns[field] for field in self.numbers), *numeric_time])

        fields = {field: self._parse(field, column) for field, column in columns.items()}
        if self._scale and (busy := "utilization_pct") in fields:
            fields[busy] = self._scale.in_percent(fields[busy], columns[busy], fields.get("power_w"))
        fields["nvml_error"] = self._driver_errors(fields, columns, lines)
        failed = np.isfinite(fields["nvml_error"])
        if time and self._times.form(time) != "dates":  # a date alone is too coarse for a sample
            fields["time"] = self._times.parse(time)
            if (untimed := failed & np.isnan(fields["time"])).any():  # it takes the time of the row before
                nearest = pd.Series(fields["time"]).ffill().fillna(self._last_s).bfill()
                fields["time"][untimed] = nearest[untimed]
            self._last_s = fields["time"][-1]

        faults: dict[str, Mask] = {}
        if "time" in fields and "value" not in fields:  # a benchmark's result is useful without its time
            faults[f"{quote(self._names['time'])} is not a time"] = np.isnan(fields["time"]) & ~failed
        faults |= {self._problem(field): np.isinf(fields[field]) for field in MAIN_SENSORS if field in fields}
        if "gpu" in fields:
            unnamed = failed & fields["gpu"].isna() & ("value" not in fields)  # its place will name it
            named = self._is_gpu(columns["gpu"], fields["gpu"], ~unnamed)
            faults[f"{quote(self._names['gpu'])} names no GPU"] = ~(named | unnamed)
        if "value" in fields or "time" not in fields:  # in other tables, a total is rejected for its time
            first = TextColumn(cells.values.take(starts), lines.index)
            faults["the row is a total of others"] = _is_total(first)
        return self._without(faults, pd.DataFrame(fields, lines.index, copy=False), lines)

    def _driver_errors(
        self, fields: dict[str, Any], columns: dict[str, TextColumn], lines: pd.Series
    ) -> Floats:
        """Return each row's `nvml_error`, and empty the readings that are errors."""
        errors = np.full(len(lines), np.nan)
        for field in filter(fields.__contains__, MAIN_SENSORS):
            if np.isfinite(fields[field]).all():
                continue
            column, failed = columns[field], np.zeros(len(lines), bool)
            for error, pattern in names.DRIVER_ERRORS.items():
                failed |= (rows := column.rows_matching(pattern))
                errors[rows] = np.fmin(errors[rows], error)
            fields[field][failed] = np.nan
            self._remark(f"The driver gave an error for {quote(self._names[field])}", column, failed)
        # A GPU that needs a reset prints [N/A] for its power, and the reason in a field such as `pstate`.
        readings = [fields[field] for field in (*MAIN_SENSORS, "utilization_pct") if field in fields]
        lacking = np.flatnonzero(np.isnan(sum(readings)) if readings else np.isnan(errors))
        texts = pa.array(lines.iloc[lacking], pa.string())
        for error in (RESET_REQUIRED, GPU_IS_LOST):
            errors[lacking[matches(texts, names.DRIVER_ERRORS[error])]] = error
        return errors

    def _without(self, faults: dict[str, Mask], frame: pd.DataFrame, lines: pd.Series) -> pd.DataFrame:
        """Reject each faulty row for the first reason that applies to it."""
        kept = np.ones(len(lines), bool)
        for reason, bad in faults.items():
            if bad.any():
                self.splitter.reject(lines[bad & kept], reason)
                kept &= ~bad
        if "value" in frame and (bad := np.isinf(frame["value"].to_numpy()) & kept).any():
            # These rows count as unreadable but are kept, so a GPU that printed "FAILED" is still listed.
            kept[bad] = lines.index[bad].isin(self.splitter.reject(lines[bad], self._problem("value")))
        return frame if kept.all() else frame[kept]

    def _parse(self, field: str, column: TextColumn) -> Any:
        if field in self.numbers:
            values = self.numbers[field].parse(column, field in MAIN_SENSORS and "value" not in self.numbers)
        elif field in BOOLEANS or field == "throttle_reasons":
            states = [_state(field, text.lower()) for text in column.texts.to_pylist()]
            values = np.array(states, float)[column.codes]
        else:
            return pd.Categorical([names.normalized(text) for text in column.texts.to_pylist()])[column.codes]
        if field not in (*MAIN_SENSORS, "value"):
            self._remark(f"Where {self._problem(field)}, it was left empty", column, np.isinf(values))
            values[np.isinf(values)] = np.nan
        return values

    def _problem(self, field: str) -> str:
        wanted = "a number of 0 or more" if field in QUANTITIES else "a state that nvidia-smi prints"
        if (quantity := QUANTITIES.get(field)) and quantity.unit:
            wanted = f"a reading from {quantity.least:,.0f} to {quantity.most:,.0f} {quantity.unit}"
        return f"{quote(self._names[field])} is not {wanted}"

    def _is_gpu(self, column: TextColumn, gpus: "pd.Categorical[str]", chosen: Mask) -> Mask:
        """If most cells are indices or UUIDs, all must be. Otherwise any name but a total is a GPU's."""
        if self._gpu_pattern is None and chosen.any():
            forms = (names.INDEX, names.UUID)
            usual = (form for form in forms if column.rows_matching(form)[chosen].mean() > 0.8)
            self._gpu_pattern = next(usual, "")
        if self._gpu_pattern:
            return gpus.isin([name for name in gpus.categories if re.match(self._gpu_pattern, name)])
        return gpus.isin([name for name in gpus.categories if not re.match(names.TOTAL, name)])

    def _remark(self, sentence: str, column: TextColumn, rows: Mask) -> None:
        if rows.any():
            self.summary.remark(sentence, column.lines[rows], column.text(int(rows.argmax())))


def distinct(frame: pd.DataFrame, fields: Sequence[str]) -> tuple[list[dict[str, Any]], np.ndarray]:
    """Return the distinct combinations of these fields, and each row's position among them.

    A combination holds the cells that are not empty, and its first `line`.
    """
    columns = {field: pd.Categorical(frame[field]) for field in fields if field in frame}
    positions = np.zeros(len(frame), np.int64)
    for column in columns.values():  # `groupby` takes several times as long
        if positions.max(initial=0) > np.iinfo(np.int32).max:
            positions = pd.factorize(positions)[0]
        positions = positions * (len(column.categories) + 1) + column.codes + 1
    positions, combinations = pd.factorize(positions)  # they are numbered in the order in which they come
    firsts = np.maximum.accumulate(positions).searchsorted(np.arange(len(combinations)))
    rows: list[dict[str, Any]] = [{"line": line} for line in frame.index[firsts]]
    for field, column in columns.items():
        for row, cell in zip(rows, np.array(column[firsts]), strict=True):
            if isinstance(cell, str):
                row[field] = cell
    return rows, positions


def _is_total(first: TextColumn) -> Mask:
    """Find "Total" in the first column, where the GPU index is a sum too. A repeated word is a label."""
    once: Mask = np.bincount(first.codes) == 1
    return first.rows_matching(names.TOTAL) & once[first.codes]


def _state(field: str, text: str) -> float:
    """Parse a word such as "Active" as 1 or 0, and the throttle reasons as their bit mask."""
    if field in BOOLEANS and text in _ON + _OFF:
        return text in _ON
    if field not in BOOLEANS and (mask := _mask(text)) is not None:
        return mask if mask <= MOST_REASONS else UNREADABLE
    return np.nan if names.is_missing(text) or text == "-1" else UNREADABLE


def _mask(text: str) -> int | None:
    """Read "0x44", the same in nvidia-smi's 16 digits without "0x", "68", "68.0" or the reasons' names."""
    if re.fullmatch("0x[0-9a-f]{1,32}|0[0-9a-f]{15}", text):
        return int(text, 16)
    if found := re.fullmatch("([0-9]{1,20})([.,]0*)?", text):
        return int(found[1])
    words = {key(word) for word in re.split("[|,;+]", text)}
    return sum(REASON_OF_KEY[word] for word in words) if words <= REASON_OF_KEY.keys() else None
