"""Recognize the ways in which a file names a GPU, or says that a value is missing or failed."""

import re
import unicodedata

from fleet.importers import limits
from fleet.records.schemas import GPU_IS_LOST, RESET_REQUIRED, UNKNOWN_ERROR

INDEX = r"(?i)^(?:gpu|cuda|nvidia|device)?[ :_#-]?(\d{1,9})(?:[.,]0+)?$"
UUID = r"(?i)^(?:gpu-|mig-)?[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f-]+$"
PCI_ADDRESS = r"(?i)(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
TOTAL = r"(?i)^(grand |sub)?(total|sum|mean|average|avg|median)s?:?$"  # a spreadsheet's row below the table

# The driver's errors as nvidia-smi, NVML and pynvml spell them, the gravest last. A reading that is not
# supported, not permitted, not found or deprecated is only missing.
DRIVER_ERRORS = {
    UNKNOWN_ERROR: (
        r"(?i)unknown.?error|err!|error.unknown|^\[?(err|error|timeout|uninitialized)\]?$|driver.?not.?loaded"
        r"|interrupt.request|insufficient.external.power|corrupted.?inforom|blocked.(by.)?the.(oper|request)"
    ),
    RESET_REQUIRED: r"(?i)gpu.requires.re(set|start)|(gpu|error).reset.?required",
    GPU_IS_LOST: r"(?i)gpu.?is.?lost",
}
DRIVER_MESSAGE = re.compile(
    "(?i)(Unable to determine the|Failed to initialize NVML|NVIDIA-SMI has failed|No devices were found).*"
)

# nvidia-smi prints every failure in brackets, such as [Not Supported] or [GPU is lost]. dmon prints "-".
is_missing = re.compile(
    r"(?i)|-+|–|\[[^\d\]]*\]|#?n/?a|nan|null|none|not supported|not found|insufficient permissions|err!"
    r"|unknown error|gpu is lost|gpu requires re(set|start)"
).fullmatch

# What people write over a UUID or a serial number, or over a part of it, before they share a log.
is_blanked = re.compile(
    r"(?i)xxxx|[*#?•█<]|\.\.\.|…|redact|remov|hidden|mask|anonym|censor|scrub|saniti|blank|omit|unknown"
    r"|^(gpu-|mig-)?([0x_-]{4,}|[f-]{32,}|x+|uuid|serial)$"
).search

# The 32 random digits of a real UUID have fewer different ones than this once in 10^10 times.
FEWEST_UUID_DIGITS = 7


def normalized(text: str) -> str | None:
    """Normalize spaces and accents. Return None for a missing value, which loggers also write as -1."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return None if is_missing(text) or text == "-1" else text


def index_of(name: str) -> int | None:
    """Return the index in "3", "GPU 3" or "cuda:3"."""
    found = re.match(INDEX, name)
    return int(found[1]) if found and int(found[1]) <= limits.GPU_INDEX else None


def uuid_of(name: str) -> str:
    """Give a UUID the letter case that NVML uses. Any other name is returned unchanged."""
    return name.lower().replace("gpu-", "GPU-").replace("mig-", "MIG-") if re.match(UUID, name) else name


def is_made_up(uuid: str) -> bool:
    """Return whether this cannot be a UUID from the driver, as "GPU-3" or a row of zeros that ends in 3."""
    return not re.match(UUID, uuid) or len(set(uuid) & set("0123456789abcdef")) < FEWEST_UUID_DIGITS


def pci_address_of(text: str) -> str | None:
    """Find a bus id, and write it as nvidia-smi's tables do. Its error messages have a shorter domain."""
    found = re.search(PCI_ADDRESS, text)
    return f"{found[1] or '':0>8}:{found[2]}".upper() if found else None


def is_unique(name: str) -> bool:
    """Return whether the name is a UUID or a serial number, which no GPU in another node can have."""
    fits = re.match(UUID, name) or re.fullmatch(r"(?i)gpu-[\w-]{4,}|\d{10,}", name)
    return bool(fits) and not is_blanked(name)


def ids_of(node: str, name: str) -> dict[str, str]:
    """Turn a GPU's name that is not an index into an id. A name such as "left" holds only within its node."""
    if address := pci_address_of(name):
        return {"pci_address": address}
    if is_blanked(name):
        return {"label": name}
    return {"uuid": uuid_of(name) if is_unique(name) else f"{node}/{name}"}
