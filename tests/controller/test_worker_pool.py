from dataclasses import replace

from fleet.cluster.interface import completed
from fleet.controller.worker_pool import WorkerPool
from tests.analysis.made import node
from tests.workers.tasks import task_of


class Workers:
    """Each worker is the list of the workloads that its process has run."""

    def __init__(self):
        self.running = {}

    def start_workers(self, node, gpus):
        self.running |= {gpu.uuid: [] for gpu in gpus}
        return completed(None)

    def kill_worker(self, node, uuid):
        del self.running[uuid]


def test_no_worker_holds_a_cuda_context_while_a_command_runs():
    pool, nodes = WorkerPool(workers := Workers()), [node(gpus=2)]

    def run(workload, *indices):
        tasks = [replace(task_of(workload), uuid=f"GPU-n0-{index}") for index in indices]
        pool.start_for(tasks, nodes)
        for task in tasks:
            workers.running[task.uuid].append(workload)
        return list(workers.running.values())

    assert run("p2p", 0, 1) == [["p2p"], ["p2p"]]
    assert run("command", 0) == [["command"]]
    assert run("command", 0, 1) == [["command", "command"], ["command"]]
