"""The rates that other jobs on a node can lower without touching our GPUs."""

from fleet.analysis.figures.trials import Trial
from fleet.records.cold import is_cold
from fleet.records.inventory import NodeInfo

SHARED_NODE = "other jobs on the node may share its PCIe switches and the host's memory"


def is_shared(node: NodeInfo) -> bool:
    """Return whether the node has a GPU that is not ours: left out, hidden from us, or in use."""
    return node.gpus_present > len(node.gpus) or any(not gpu.selected or gpu.busy for gpu in node.gpus)


def on_shared_path(trial: Trial) -> bool:
    """Return whether the rate goes unjudged, since a cold plan runs between jobs and beside them.

    Copies over NVLink are judged all the same: the links of a GPU carry no other GPU's data.
    """
    if trial.workload.limit not in ("pcie", "link") or not is_cold(trial.row.params):
        return False
    if trial.participants == "pair" and trial.gpu and trial.gpu.nvlinks_up:
        return False
    return any(node.name == trial.place[0] and is_shared(node) for node in trial.header.inventory)
