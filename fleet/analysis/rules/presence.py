"""GPUs, drivers and nodes that are missing or have stopped answering."""

from collections.abc import Iterator
from dataclasses import replace

from fleet.analysis.findings import Action, Observation, Place, Rule, places_with
from fleet.analysis.fleet_figures import FleetFigures, NodeState
from fleet.analysis.rules import actions
from fleet.hardware.xids import OFF_THE_BUS
from fleet.records.inventory import NodeInfo
from fleet.text import listed

NODE_ABSENT = Rule(
    "node-absent",
    "lost",
    "warn",
    "took no part: {reason}.",
    Action("retest", "Check that the node is up and has joined the cluster, then run again."),
)
NODE_LOST = Rule(
    "node-lost",
    "lost",
    "warn",
    "was lost during the run: {reason}.",
    Action("retest", "Find out why (power, network, the BMC's log), then resume the run."),
)
DRIVER_BROKEN = Rule(
    "driver-broken",
    "driver",
    "fail",
    "has a driver that is installed but broken: {reason}.",
    Action("reboot", "Read dmesg. Reboot the node; after an update, the module and libraries may differ."),
)
DRIVER_STALLED = Rule(
    "driver-stalled",
    "driver",
    "fail",
    "has a driver that stalled: {reason}.",
    Action("reboot", "Read dmesg, and reboot the node. In a container, check that it still has the devices."),
)
GPUS_MISSING = Rule(
    "gpus-missing",
    "missing",
    "fail",
    "has {present} GPUs where {source} {wanted}.",
    Action(
        "reboot", "Look for the GPU in lspci and dmesg. Power-cycle the node; if it stays away, call service."
    ),
)
MAYBE_ALLOCATION = Action(
    "retest", "Under a partial allocation this is no fault. Otherwise look for the GPU in lspci."
)
GPU_SILENT = Rule("gpu-lost", "lost", "fail", "is listed but does not answer: {reason}.", actions.POWER_CYCLE)
GPU_LOST = replace(GPU_SILENT, message="stopped answering: {reason}.")
GPUS_DROPPED = replace(GPU_SILENT, message="has lost the GPU at {address}: {evidence}.")
GPUS_UNLISTED = Rule(
    "gpus-unlisted",
    "missing",
    "info",
    "has {present} GPUs on its PCI bus, of which the driver lists {listed}{where}.",
    Action("none", "Nothing, if the others belong to another job or to a virtual machine."),
)
FEWER_THAN_GRANTED = Rule(
    "gpus-not-seen",
    "missing",
    "warn",
    "shows {listed} of the {granted} GPUs that Slurm granted, so the others are untested.",
    Action("retest", "Compare `srun nvidia-smi -L` with the allocation, and run `fleet doctor` on the node."),
)

_ASKS = Rule("reset-required", "driver", "fail", "needs a reset, as the driver says.", actions.RESET)
RECOVERY_ACTIONS = {
    "reset": _ASKS,
    "drain-and-reset": replace(_ASKS, message="must be drained and reset, as the driver says."),
    "drain-p2p": replace(
        _ASKS, message="must be drained of its traffic with other GPUs, as the driver says."
    ),
    "reboot": Rule(
        "reboot-required",
        "driver",
        "fail",
        "needs a reboot of its node, as the driver says.",
        Action("reboot", "Drain the node and reboot it. Then run `fleet doctor`."),
    ),
}


def presence_state(state: NodeState) -> Iterator[Observation]:
    node, place = state.node, (state.node.name, None)
    dropped = {} if node.absent else dropped_gpus(node)
    for address, evidence in dropped.items():
        yield GPUS_DROPPED.at(place, address=address, evidence=evidence)
    # A host that gives all of its GPUs to virtual machines needs no driver for them.
    passed_on = node.unlisted and all("vfio" in (gpu.driver or "") for gpu in node.unlisted) and not node.gpus
    if node.absent:
        yield NODE_ABSENT.at(place, reason=node.absent.rstrip("."))
    elif node.driver_error and not passed_on:
        yield DRIVER_BROKEN.at(place, reason=node.driver_error.rstrip("."))
    elif missing := _too_few(state) or (None if dropped else _unlisted(state)):
        yield missing
    if not node.absent and node.gpus_seen < (node.gpus_granted or 0):
        yield FEWER_THAN_GRANTED.at(place, listed=node.gpus_seen, granted=node.gpus_granted)
    for gpu in node.gpus:
        if rule := RECOVERY_ACTIONS.get(gpu.recovery_action or ""):
            yield rule.at(gpu.place)
        elif gpu.lost:
            yield GPU_SILENT.at(gpu.place, reason=gpu.lost.rstrip("."))


def dropped_gpus(node: NodeInfo) -> dict[str, str]:
    """Return the bus addresses of GPUs that the driver has lost and no longer lists, with the evidence."""
    found = {
        gpu.pci_address: "its configuration space reads as all ones" for gpu in node.unlisted if gpu.dead
    }
    # A GPU that was handed to a virtual machine since may have failed to start under this driver before.
    accounted = {gpu.pci_address for gpu in node.unlisted if gpu.driver not in (None, "nvidia")}
    accounted |= {"", *(gpu.pci_address or "" for gpu in node.gpus)}  # an old driver logs no address
    for error in node.kernel_log.errors if node.kernel_log else ():
        fell = error.kind == "off-the-bus" or (error.kind, error.number) == ("xid", OFF_THE_BUS)
        if (
            (fell or error.kind == "init-failed")
            and not error.earlier_boot
            and error.pci_address not in accounted
        ):
            what = "fell off the bus" if fell else "could not be initialised"
            found[error.pci_address] = f"the kernel's log says that it {what}"
    # A GPU that does not answer may not give its address either, and has its own finding.
    return {} if len(found) <= sum(bool(gpu.lost) and not gpu.pci_address for gpu in node.gpus) else found


def _too_few(state: NodeState) -> Observation | None:
    node, chassis, present = state.node, state.chassis, state.node.gpus_present
    family, doubtful = node.family, False
    # A kernel's log, or the dump of one GPU, does not tell how many there are.
    if node.gpus_on_bus is None and not ((node.gpus or node.driver) and all(gpu.placed for gpu in node.gpus)):
        return None
    if state.expect.gpus:
        wanted, source = state.expect.gpus, "the plan expects"
    elif chassis:
        wanted, source = chassis.gpus, f"a {chassis.title or chassis.name} has"
    elif family.board and family.board % present:
        # A virtual machine may get any part of a board, but hardly all GPUs except one.
        wanted, source = family.board, "a whole board of them has"
        doubtful = present != wanted - 1
        if doubtful and node.gpus_on_bus is None:
            return None
    else:
        return None
    if present >= wanted:
        return None
    missing = GPUS_MISSING.at((node.name, None), present=present, source=source, wanted=wanted)
    if doubtful or (node.gpus_on_bus is None and not state.expect.gpus):
        details = ["Its PCI bus cannot be read."] if node.gpus_on_bus is None else []
        return replace(missing, severity="warn", action=MAYBE_ALLOCATION, details=details)
    return missing


def _unlisted(state: NodeState) -> Observation | None:
    """Those GPUs may be another job's. They are a fault if a plan expects them and Slurm holds none back."""
    node = state.node
    if len(node.gpus) == node.gpus_present:
        return None
    addresses = listed(gpu.pci_address for gpu in node.unlisted)
    evidence = {
        "present": node.gpus_present,
        "listed": len(node.gpus),
        "where": addresses and f", without {addresses}",
    }
    found = GPUS_UNLISTED.at((node.name, None), None, None, (), **evidence)
    if len(node.gpus) < min(state.expect.gpus or 0, node.gpus_granted or node.gpus_present):
        return replace(found, severity="fail", action=GPUS_MISSING.action, details=["The plan expects more."])
    return found


def lost_places(fleet: FleetFigures) -> set[Place]:
    return {place for place, gpu in fleet.gpus.items() if gpu.lost} | places_with(fleet.found(losses), "lost")


def losses(fleet: FleetFigures) -> Iterator[Observation]:
    for one in fleet.troubled(GPU_LOST, "lost"):
        if not (one.place in fleet.gpus and fleet.gpus[one.place].lost):
            yield one
    unfinished = {trial.place[0] for trial in fleet.trials if trial.missed}
    for (node, index), reason in fleet.reasons_for("node-lost").items():
        resumed = node not in unfinished and len(fleet.node_runs[node].header.starts) > 1
        if index is None and not resumed:
            yield NODE_LOST.at((node, None), reason=reason)


def driver_stalls(fleet: FleetFigures) -> Iterator[Observation]:
    """A stalled driver is the node's fault, whichever GPU it was asked about."""
    lost = lost_places(fleet) | {one.place for one in fleet.found(losses)}
    for place, events in fleet.events.items():
        if place not in lost and (stalls := [event for event in events if event.kind == "driver"]):
            stalled = DRIVER_STALLED.at((place[0], None), reason=stalls[0].message.rstrip("."))
            # The first sample after a gap reports that gap.
            if any(event.kind == "gap" and (event.time or 0) >= (stalls[-1].time or 0) for event in events):
                stalled = replace(stalled, severity="warn", details=["It came back."])
            yield stalled
