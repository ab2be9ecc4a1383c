"""Every workload that a plan can name."""

from fleet.records.workloads import WorkloadInfo
from fleet.workers.workloads.architecture import ARCHITECTURE_WORKLOADS
from fleet.workers.workloads.burn import BURN
from fleet.workers.workloads.clock import CLOCK
from fleet.workers.workloads.collectives import COLLECTIVES
from fleet.workers.workloads.command import COMMAND
from fleet.workers.workloads.fma import FMA
from fleet.workers.workloads.gemm import GEMM
from fleet.workers.workloads.idle import IDLE
from fleet.workers.workloads.instructions import INSTRUCTIONS
from fleet.workers.workloads.memtest import MEMTEST
from fleet.workers.workloads.models import MODEL_WORKLOADS, REPLAY
from fleet.workers.workloads.p2p import P2P
from fleet.workers.workloads.pcie import PCIE
from fleet.workers.workloads.spec import Workload
from fleet.workers.workloads.stream import STREAM
from fleet.workers.workloads.tensor import TENSOR
from fleet.workers.workloads.tiled_gemm import TILED

WORKLOADS: dict[str, Workload] = {
    workload.name: workload
    for workload in (
        *(IDLE, FMA, TENSOR, GEMM, STREAM, BURN, MEMTEST, PCIE, P2P, *COLLECTIVES, CLOCK, TILED),
        *(INSTRUCTIONS, REPLAY, COMMAND, *MODEL_WORKLOADS, *ARCHITECTURE_WORKLOADS),
    )
}


def info_of(name: str) -> WorkloadInfo:
    return WORKLOADS[name].info
