from fleet.planning.loading import load_plan
from fleet.planning.next_step import next_step
from fleet.records.inventory import GpuInfo, NodeInfo
from tests.workers.tiled.written import phase_of


def test_the_workers_of_each_node_share_out_the_coming_kernels():
    def node(name, gpus):
        own = (GpuInfo(node=name, index=i, uuid=f"{name}{i}", compute_capability="9.0") for i in range(gpus))
        return NodeInfo(name=name, gpus=tuple(own))

    plan = load_plan(
        {"phases": [phase_of("", stages=[2, 3, 4, 5, 6]), {"workload": "idle", "duration": "1s"}]}
    )
    tasks = next_step(plan, (node("a", 2), node("b", 1)), []).step.tasks
    assert [[params["stages"] for _, params in task.ahead] for task in tasks] == [
        [3, 4, 6],
        [3, 5],
        [3, 4, 5, 6],
    ]
