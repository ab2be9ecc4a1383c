"""The actions that several rules share."""

from fleet.analysis.findings import Action

REPLACE = Action("replace", "Drain the node and have the GPU replaced.")
POWER_CYCLE = Action(
    "reboot", "Drain the node and power-cycle it. If the fault recurs, have the GPU replaced."
)
RESET = Action("reset", "Drain the node and reset the GPU: nvidia-smi -i {id} -r. Then run `fleet doctor`.")
COOLING = Action("repair", "Check its heat sink, its thermal interface and the airflow to it.")
POWER_SUPPLY = Action("repair", "Check the node's power supplies and their feeds, and read the BMC's log.")
POWER_LIMIT = Action(
    "configure",
    "Restore it: nvidia-smi -i {id} -pl {wanted_w:.0f}. "
    "If the limit is your site's, say so in the plan, as expect: {{power_limit_w: ...}}.",
)
CLOCK = Action(
    "configure",
    "Undo any clock setting (nvidia-smi -rgc and nvidia-smi -rac, or `fleet restore`). "
    "If it stays, reset the GPU. If the clock is your site's, say so in the plan, "
    "as expect: {{sm_clock_mhz: ...}}.",
)
PCIE = Action("reboot", "Power-cycle the node. If the link stays slow, have the GPU or its riser reseated.")
NVLINK = Action(
    "reset", "Reset the GPUs and restart nvidia-fabricmanager. If the link stays bad, call service."
)
NVSWITCH = Action(
    "reset", "Restart nvidia-fabricmanager and look for SXid errors in dmesg; if it stays, call service."
)
NETWORK = Action("repair", "Check the node's network cables, its ports (ibstat) and their switch.")
CABLE = Action("repair", "Reseat or replace that cable, and check its port on the switch.")
NVLINK_DOMAIN = Action(
    "repair", "Check the tray's seat in the rack, and look for errors in the logs of the NVLink switch trays."
)
USE_RDMA = Action(
    "configure", "Install rdma-core, pass /dev/infiniband into the container, and check NCCL_IB_DISABLE."
)
LEAVE_ALONE = Action("none", "Leave it alone: another GPU in this slot would do the same.")
RUN_QUICK = Action("retest", "Run `fleet run quick` on it once it is free, to learn why.")
