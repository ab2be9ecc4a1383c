"""What each server's GPUs delivered together under each load, beside their specification."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from fleet.analysis.figures.loads import is_mutual
from fleet.analysis.figures.trials import Trial, clock_of
from fleet.analysis.fleet_figures import FleetFigures
from fleet.grouping import grouped, median_of
from fleet.hardware.gpus import gpu_model
from fleet.records.inventory import NodeInfo
from fleet.records.results import Measurement
from fleet.records.settings import is_changed
from fleet.records.steps import Params

# The rates that can be added up over a server's GPUs, by what limits them.
_UNITS = {"compute": ("TFLOP/s", "TOP/s"), "memory": ("GB/s",)}


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerLoad:
    node: str
    model: str | None
    label: str
    workload: str
    params: Params
    limit: str  # "compute", "memory" or "link"
    unit: str
    gpus: int  # that gave a figure
    installed: int
    rate: float  # of the median GPU, or the median pair
    best: float  # of the fastest
    specified: float | None  # of one GPU or pair
    total: float | None = None  # not of pairs, which take turns
    total_specified: float | None = None  # of the GPUs that gave a figure
    total_power_w: float | None = None
    power_w: float | None = None  # of the median GPU, or the sender
    receiver_power_w: float | None = None
    least_power_w: float | None = None
    most_power_w: float | None = None
    least_clock_mhz: float | None = None
    max_temp_c: float | None = None
    front_temp_c: float | None = None  # the highest in the row at the air inlet, where the layout is known
    rear_temp_c: float | None = None

    @property
    def power_spread(self) -> float | None:
        return (
            self.most_power_w / self.least_power_w - 1 if self.most_power_w and self.least_power_w else None
        )


def server_loads(fleet: FleetFigures) -> Iterator[ServerLoad]:
    """Use each load's first time in the plan, and its first attempt, which all GPUs ran at once."""
    nodes = {node.name: node for node in fleet.nodes}
    usable = (trial for trial in fleet.all_trials if _is_usable(trial) and trial.place[0] in nodes)
    alike = grouped(usable, lambda t: (t.place[0], t.gpu and t.gpu.model, t.key._replace(repeat=0)))
    for (node, _, _), own in alike.items():
        firsts = {(t.place, t.row.peer): t for t in sorted(own, key=lambda t: -t.key.repeat)}
        yield _server_load(nodes[node], list(firsts.values()))


def _is_usable(trial: Trial) -> bool:
    workload, row = trial.workload, trial.row
    if not (trial.live and trial.gpu and row.status == "ok" and row.value) or is_changed(row.params):
        return False
    if workload.participants == "pair":
        return row.better is not None and row.x is None
    at_once = row.primary and row.schedule == "together" and workload.participants == "gpu"
    return at_once and workload.judged and not workload.study and row.unit in _UNITS.get(workload.limit, ())


def _server_load(node: NodeInfo, trials: Sequence[Trial]) -> ServerLoad:
    first, rows = trials[0], [trial.timed[0] for trial in trials]
    paired, chassis = first.participants == "pair", first.header.chassis_of(node)
    values, powers_w = [row.value or 0 for row in rows], [row.power_w for row in rows if row.power_w]
    peaks = [row.value / row.share_of_peak for row in rows if row.value and row.share_of_peak]
    # A partial allocation renumbers its GPUs, and then an index does not tell the row.
    layout = chassis if chassis and len(node.gpus) == chassis.gpus else None
    by_row = grouped(trials, lambda trial: layout.row_of(trial.place[1] or 0) if layout else None)

    def hottest_c(own: Sequence[Trial]) -> float | None:
        return max(filter(None, (trial.timed[0].max_temp_c for trial in own)), default=None)

    return ServerLoad(
        node=node.name,
        model=first.gpu.model if first.gpu else None,
        label=first.label if rows[0].primary else f"{first.label} {rows[0].metric}",
        workload=rows[0].workload,
        params=rows[0].params,
        limit=first.workload.limit,
        unit=rows[0].unit or "",
        gpus=len({uuid for row in rows for uuid in (row.uuid, row.peer) if uuid}),
        installed=max(len(node.gpus), chassis.gpus if chassis else 0),
        rate=median(values),
        best=(min if rows[0].better == "lower" else max)(values),
        specified=_link_gb_s(first, rows[0]) if paired else median_of(peaks),
        total=None if paired else sum(values),
        total_specified=sum(peaks) if len(peaks) == len(rows) and not paired else None,
        total_power_w=sum(powers_w) if len(powers_w) == len(rows) and not paired else None,
        power_w=median_of(powers_w),
        receiver_power_w=median_of(row.peer_power_w for row in rows),
        least_power_w=min(powers_w, default=None),
        most_power_w=max(powers_w, default=None),
        least_clock_mhz=min(filter(None, map(clock_of, rows)), default=None),
        max_temp_c=hottest_c(trials),
        front_temp_c=hottest_c(by_row.get(0, [])),
        rear_temp_c=hottest_c([trial for depth, own in by_row.items() if depth for trial in own]),
    )


def _link_gb_s(trial: Trial, row: Measurement) -> float | None:
    model = gpu_model(trial.gpu.model) if trial.gpu and trial.gpu.nvlinks_up and row.primary else None
    return model.nvlink_gb_s * (2 if is_mutual(row) else 1) if model and model.nvlink_gb_s else None
