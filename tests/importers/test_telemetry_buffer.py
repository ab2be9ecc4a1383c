import numpy as np
import pytest

from fleet.importers import telemetry, text_file
from fleet.importers.importing import import_files
from fleet.importers.options import ImportOptions
from fleet.store.reader import load_run


@pytest.mark.parametrize(("limit", "most"), [("ROWS_PER_FILE", 7), ("MOST_BYTES", 500)])
def test_samples_keep_their_gpu_and_order_however_often_they_are_written(tmp_path, monkeypatch, limit, most):
    """The logs have no times to sort by, and the second has another sensor than the first."""
    monkeypatch.setattr(text_file, "BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(telemetry, limit, most)
    files = {tmp_path / "a.csv": "power.draw [W]", tmp_path / "b.csv": "clocks.sm [MHz]"}
    gpus = {("x", 0): 100, ("y", 0): 200, ("x", 1): 300, ("y", 1): 400}
    for file, sensor in files.items():
        rows = (f"{node}, {gpu}, {base + n}\n" for n in range(30) for (node, gpu), base in gpus.items())
        file.write_text(f"host, index, {sensor}\n" + "".join(rows))
    import_files(list(files), tmp_path / "run", ImportOptions())

    samples, blank = load_run(tmp_path / "run").telemetry(), [np.nan] * 30
    assert len(list(tmp_path.glob("run/telemetry/node=x/gpu=0/*.parquet"))) > 2
    for (node, gpu), base in gpus.items():
        own = samples[(samples["node"] == node) & (samples["gpu"] == gpu)]
        np.testing.assert_array_equal(own["power_w"], [*range(base, base + 30), *blank])
        np.testing.assert_array_equal(own["sm_clock_mhz"], [*blank, *range(base, base + 30)])
