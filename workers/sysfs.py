"""Reads facts about a node from the files of Linux: sysfs, and a few in /proc and /dev."""

import os
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

ROOT = Path("/sys")  # /proc and /dev are looked for beside it

_NVIDIA = "0x10de"
_GPU_CLASSES = ("0x0300", "0x0302")  # an NVSwitch is a bridge
_PORT_WIDTHS = ("1", "2", "4", "8", "16")  # an emulated port says 32, and one without a link 0 or 255
_TRANSLATES = {"DMA": True, "DMA-FQ": True, "identity": False}  # by the type of an IOMMU group


def node_name() -> str:
    """Return Slurm's name for the node if there is one, since `scontrol` needs that, or the host name."""
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def product() -> str | None:
    return text_of(ROOT / "class/dmi/id/product_name") or None


def uptime_s() -> float | None:
    with suppress(ValueError):
        return float(text_of(ROOT.parent / "proc/uptime").partition(" ")[0])
    return None


def pci_address(bus_id: str) -> str | None:
    """Convert NVML's `00000000:1B:00.0` to Linux's `0000:1b:00.0`."""
    parts = re.fullmatch(r"([0-9a-f]+):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", bus_id.lower())
    return f"{int(parts[1], 16):04x}:{parts[2]}" if parts else None


def gpu_addresses() -> list[str] | None:
    """Return the addresses of NVIDIA's GPUs on the PCI bus, or None if the bus cannot be read.

    Linux keeps these files in memory, so no device is asked. A virtual function is no GPU of its own.
    """
    devices = sorted((ROOT / "bus/pci/devices").glob("*"))
    nvidia = (one for one in devices if text_of(one / "vendor") == _NVIDIA and not (one / "physfn").exists())
    return (
        [one.name for one in nvidia if text_of(one / "class").startswith(_GPU_CLASSES)] if devices else None
    )


def bound_driver(address: str) -> str | None:
    with suppress(OSError):
        return (_device(address) / "driver").readlink().name
    return None


def is_dead(address: str) -> bool:
    """Return whether the device's configuration space reads as all ones. A sleeping one is left asleep."""
    if text_of(_device(address) / "power/runtime_status") == "suspended":
        return False
    with suppress(OSError), (_device(address) / "config").open("rb", buffering=0) as config:
        return config.read(16) == b"\xff" * 16
    return False


def port_width(address: str | None) -> int | None:
    """Return the most lanes of the PCIe port above the device. On the root bus there is no such port."""
    width = text_of(_device(address).resolve().parent / "max_link_width")
    return int(width) if width in _PORT_WIDTHS else None


def iommu_translates(addresses: Iterable[str]) -> bool | None:
    """Return whether an IOMMU translates the addresses of any of these devices, or None if unknown."""
    groups = [_device(address) / "iommu_group" for address in addresses if _device(address).exists()]
    found = {_TRANSLATES.get(text_of(group / "type")) if group.exists() else False for group in groups}
    return True if True in found else False if found == {False} else None


def numa_node(address: str | None) -> int | None:
    node = text_of(_device(address) / "numa_node")
    return int(node) if node.isdecimal() else None


def numa_memory_bytes(node: int) -> tuple[int, int]:
    """Return a NUMA node's free memory, and its page cache, which Linux gives up on demand."""
    text = text_of(ROOT / f"devices/system/node/node{node}/meminfo")
    sizes = {name: 1024 * int(kib) for name, kib in re.findall(r"(\S+): +(\d+) kB", text)}
    return sizes.get("MemFree", 0), sizes.get("Active(file)", 0) + sizes.get("Inactive(file)", 0)


def driver_uuids() -> dict[str, str | None]:
    """Return the UUID of each GPU that NVIDIA's driver has taken, by address. It may not know them all."""
    uuids = {}
    for folder in ROOT.parent.glob("proc/driver/nvidia/gpus/*"):
        text = text_of(folder / "information")
        if not re.search(r"GPU (Excluded|Blacklisted):\s*Yes", text):
            uuid = re.search(r"GPU-[0-9a-f-]{36}", text)
            uuids[folder.name] = uuid[0] if uuid else None
    return uuids


def driver_is_forbidden() -> bool:
    """Return whether this process may not use the driver, as in a container that has lost its devices."""
    control = ROOT.parent / "dev/nvidiactl"
    return control.exists() and not os.access(control, os.R_OK | os.W_OK)


def gpu_files() -> int:
    """Return how many GPUs have a device file. It needs no call to the driver, and is only an estimate."""
    return len([*ROOT.parent.glob("dev/nvidia[0-9]*")])


def open_gpu_files() -> set[str]:
    """Return the GPUs' device files that this process has open."""
    targets = set()
    for descriptor in ROOT.parent.glob("proc/self/fd/*"):
        with suppress(OSError):
            targets.add(str(descriptor.readlink()))
    return {target for target in targets if re.fullmatch(r"/dev/nvidia\d+", target)}


def pci_path(address: str | None) -> tuple[str, ...]:
    """Return the root complex and the bridges above a device."""
    above = _device(address).resolve().parent.parts if _device(address).is_symlink() else ()
    roots = [at for at, part in enumerate(above) if re.fullmatch(r"pci[0-9a-f]+:[0-9a-f]{2}", part)]
    return above[roots[-1] :] if roots else ()


def has_imex_channel() -> bool:
    channels = ROOT.parent.glob("dev/nvidia-caps-imex-channels/channel*")
    return any(os.access(channel, os.R_OK) for channel in channels)


def _device(address: str | None) -> Path:
    return ROOT / f"bus/pci/devices/{address}"


def text_of(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""
