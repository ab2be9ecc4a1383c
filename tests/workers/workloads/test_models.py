import sys

import pytest

from fleet.workers.backend import NotApplicable, Skipped
from fleet.workers.workloads.catalogue import WORKLOADS
from tests.workers.tasks import task_of


@pytest.mark.parametrize(("broken", "reason"), [(False, r"gpu-fleet\[models\]"), (True, "load: no libcudnn")])
def test_a_missing_or_broken_pytorch_is_a_skip(tmp_path, monkeypatch, broken, reason):
    monkeypatch.setitem(sys.modules, "torch", None)
    if broken:
        del sys.modules["torch"]
        (tmp_path / "torch.py").write_text("raise OSError('no libcudnn')")
        monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(Skipped, match=reason):
        WORKLOADS["gpt"].build(None, task_of("gpt", {"dtype": "bf16"}))


def test_without_pytorch_replay_does_not_apply_so_that_integrity_is_complete(monkeypatch):
    monkeypatch.setattr("fleet.workers.cuda.probe.installed", lambda name: False)
    with pytest.raises(NotApplicable, match=r"gpu-fleet\[models\]"):
        WORKLOADS["replay"].build(None, None)
