import threading
from dataclasses import replace
from types import SimpleNamespace

from fleet.workers.cuda import ahead, compiler
from fleet.workers.workloads.catalogue import WORKLOADS


def test_kernels_are_built_side_by_side_and_once(monkeypatch):
    all_at_work, built = threading.Barrier(ahead.THREADS + 1, timeout=60), []

    def build(source, target):
        built.append(source.defines["STAGES"])
        all_at_work.wait()

    monkeypatch.setattr(compiler, "build", build)
    sources = [compiler.Source("tiled_mma.cu", {"STAGES": stages}) for stages in range(ahead.THREADS)]
    ahead.Ahead().build([sources[0], *sources], "sm_80")
    all_at_work.wait()
    assert sorted(built) == list(range(ahead.THREADS))


def test_a_step_waits_for_what_was_begun_for_it_and_does_nothing_twice(monkeypatch):
    done, may_end = [], threading.Event()

    def work(what):
        may_end.wait(60)
        done.append(what)

    begun = threading.Event()
    source = compiler.Source("later.cu")
    later = replace(WORKLOADS["fma"], sources=lambda *_: [source], precompute=lambda params: work("answers"))
    monkeypatch.setitem(WORKLOADS, "later", later)
    monkeypatch.setattr(compiler, "build", lambda *_: (begun.set(), work("kernel")))
    params, own = {"dtype": "fp32"}, ahead.Ahead()
    first = SimpleNamespace(workload="idle", params={}, ahead=[("later", params)])
    own.before(first, lambda: ("9.0", "sm_90a"))
    own.after(first)
    assert begun.wait(60)
    assert done == []
    threading.Timer(0.05, may_end.set).start()
    own.before(SimpleNamespace(workload="later", params=params, ahead=[]), lambda: ("9.0", "sm_90a"))
    assert sorted(done) == ["answers", "kernel"]
