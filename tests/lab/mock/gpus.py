"""The GPUs in a mock node's /sys. Each shares a PCIe switch with one card."""

import struct
from pathlib import Path

from . import sysfs
from .cluster import Card, Hardware

SWITCH = {"vendor": "0x1000", "device": "0xc030", "class": "0x060400"}
GPUS = {
    "nvidia": {"vendor": "0x10de", "device": "0x2330", "class": "0x030200"},
    "amdgpu": {"vendor": "0x1002", "device": "0x74a1", "class": "0x120000"},
}
BMC_DISPLAY = {"vendor": "0x1a03", "device": "0x2000", "class": "0x030000"}
READABLE_BY_ALL = 64  # bytes of configuration space


def set_acs(bridge: Path, hardware: Hardware) -> Path:
    """An unrelated extended capability, then ACS with its control word."""
    config = bytearray((bridge / "config").read_bytes())
    struct.pack_into("<I", config, 0x100, 0x0001 | 1 << 16 | 0x170 << 20)
    struct.pack_into("<IHH", config, 0x170, 0x000D | 1 << 16, 0x5F, 0x1D if hardware.acs else 0)
    (bridge / "config").write_bytes(config if hardware.shows_acs else config[:READABLE_BY_ALL])
    return bridge


def add_switch(root: Path, card: Card) -> Path:
    """Adds the switch and the GPU, and gives the bridge above the card."""
    hardware, best, bus = card.hardware, card.hardware.slot_max, card.bus - 3
    port = sysfs.add_pci(root, root / f"devices/pci0000:{bus:02x}/0000:{bus:02x}:01.0", best, best, sysfs.BRIDGE)
    upstream = sysfs.add_pci(root, port / f"0000:{bus + 1:02x}:00.0", best, best, SWITCH)
    idle = ("2.5 GT/s PCIe", hardware.gpu_width)  # gpu.c raises the speed once the GPU is used
    above = set_acs(sysfs.add_pci(root, upstream / f"0000:{bus + 2:02x}:01.0", idle, best, SWITCH), hardware)
    for number in range(int(hardware.gpu)):
        files = GPUS[hardware.gpu_vendor] | {"trouble": hardware.gpu_trouble}
        sysfs.add_pci(root, above / f"0000:{bus + 4:02x}:{number:02x}.0", idle, best, files)
    return set_acs(sysfs.add_pci(root, upstream / f"0000:{bus + 2:02x}:00.0", hardware.pcie, best, SWITCH), hardware)


def add_modules(root: Path, node: Hardware) -> None:
    least = ("2.5 GT/s PCIe", 1)
    sysfs.add_pci(root, root / "devices/pci0000:00/0000:00:1f.0", least, least, BMC_DISPLAY)
    if node.gpu_driver:
        sysfs.write(root, {f"module/{node.gpu_vendor}/version": "570.124.06"})
    if node.gpudirect == "peermem":
        sysfs.write(root, {"module/nvidia_peermem/version": "570.124.06"})
