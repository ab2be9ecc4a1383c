import gc
import importlib.util
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

from tests.fakes.nvml_machine import FAKES, Machine

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Without cached bytecode, each `fleet` that a test starts spends a second on compiling itself.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# A shell starts a job in the background with SIGINT ignored, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The tests' modules are a million objects, which each full garbage collection goes through.
gc.set_threshold(20_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """A run refuses a GPU on which an earlier test has left a CUDA context open."""
    items.sort(key=lambda item: not (item.path.name == "test_contract.py" and item.get_closest_marker("gpu")))


@pytest.fixture
def cli(tmp_path):
    """Runs `fleet` as a user would, in an empty folder."""

    def run(*arguments, env=None, timeout=240):
        return subprocess.run(
            [sys.executable, "-m", "fleet", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"COLUMNS": "120"} | (env or {}),
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    return run


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Two fake H100s, for this process's NVML back end and, through `environment`, for others."""
    machine = Machine(tmp_path)
    monkeypatch.setenv("FAKE_NVML", str(machine.path))
    monkeypatch.setenv("FLEET_JOURNAL_DIR", str(machine.journals))
    spec = importlib.util.spec_from_file_location("fake_pynvml", FAKES / "pynvml.py")
    fake = importlib.util.module_from_spec(spec)
    importlib.import_module("fleet.workers.nvml.sensors")
    spec.loader.exec_module(fake)
    for name, module in list(sys.modules.items()):
        if name.startswith("fleet.workers.nvml.") and hasattr(module, "nvml"):
            monkeypatch.setattr(module, "nvml", fake)
    monkeypatch.setattr("fleet.workers.sysfs.ROOT", tmp_path / "sys")
    return machine
