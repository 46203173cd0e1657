# SPDX-License-Identifier: GPL-2.0
"""Translating a `Machine` into QEMU's command line."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from lab import kernel, overlay
from lab.machine import MIB, Controller, Machine, Namespace, Properties
from lab.model.process import socket_path
from lab.sandbox import kvm_usable

_CMDLINE = (
    *("root=/dev/vda", "rootfstype=erofs", "ro", "printk.devkmsg=on"),
    # A dead kernel ends QEMU at once, and an NMI from the host shows where a live one hangs.
    *("oops=panic", "panic=-1", "unknown_nmi_panic", "panic_sys_info=blocked_tasks,all_bt"),
    # On a busy host, an emulated timer misses the deadlines of these checks.
    *("no_timer_check", "tsc=reliable"),
)
_PLATFORMS = {
    "x86": ("qemu-system-x86_64", "-machine", "q35,sata=off,smbus=off,kernel-irqchip=split"),
    "arm64": ("qemu-system-aarch64", "-machine", "virt,gic-version=3"),
}
_EMULATED_CPUS = {
    # Without RDRAND, the kernel spends two seconds of each boot gathering entropy from jitter.
    "x86": "qemu64,+rdrand",
    # This CPU has 64 KiB pages, and none of the later features that are slow to emulate.
    "arm64": "cortex-a57",
}
_CONSOLES = {"x86": "ttyS0", "arm64": "ttyAMA0"}
# As configs/base.config sets it.
_HZ = 250
_IOMMU_CMDLINE = ("intel_iommu=on", "iommu.passthrough=0")
_INIT = f'init=/bin/sh -- -c "mount -r -t erofs /dev/vdb /mnt && exec /mnt/{overlay.INIT}"'


def image_path(folder: Path, serial: str, nsid: int) -> Path:
    """Return the file behind a namespace."""
    return folder / f"{serial}-n{nsid}.img"


def _device(properties: Properties) -> tuple[str, str]:
    return "-device", json.dumps(properties)


def _backend(namespace: Namespace, image: Path) -> Properties:
    if namespace.null:
        return {"driver": "null-co", "size": namespace.size}
    with image.open("ab") as file:
        file.truncate(namespace.size)
    # The image need not survive a crash of the host, so a guest's flush need not reach its disk.
    data: Properties = {"driver": "file", "filename": str(image), "cache": {"no-flush": True}}
    if namespace.faults:
        data = {"driver": "blkdebug", "image": data, "inject-error": list(namespace.faults)}
    return {"driver": "raw", "file": data, "discard": "unmap"}


def controller_device(controller: Controller, index: int) -> Properties:
    """Return what -device or device_add needs to put a controller into its root port."""
    serial = controller.serial
    device = {"driver": "nvme", "id": serial, "serial": serial, "bus": f"port{index}"}
    subsystem = {"subsys": f"{serial}-subsystem"} if controller.is_replugged else {}
    return {**device, **subsystem, **controller.options}


def _controller(controller: Controller, index: int, folder: Path) -> Iterator[str]:
    serial, port = controller.serial, f"port{index}"
    yield from _device({"driver": "pcie-root-port", "id": port, "chassis": index + 1})
    device = controller_device(controller, index)
    if controller.is_replugged:
        yield from _device({"driver": "nvme-subsys", "id": device["subsys"]})
    yield from _device(device)
    for namespace in controller.namespaces:
        node = f"{serial}-n{namespace.nsid}"
        backend = _backend(namespace, namespace.image or image_path(folder, serial, namespace.nsid))
        yield from ("-blockdev", json.dumps({"node-name": node, **backend}))
        yield from _device(
            {
                "driver": "nvme-ns",
                "bus": serial,
                "drive": node,
                "nsid": namespace.nsid,
                "logical_block_size": namespace.block_size,
                "physical_block_size": namespace.block_size,
                **namespace.options,
            }
        )


def _models(machine: Machine, folder: Path) -> Iterator[str]:
    bridged = 0
    for index, drive in enumerate(machine.models, len(machine.controllers)):
        place: Properties = {"bus": f"port{index}"}
        if drive.pci.behind == "bridge":
            if not bridged:
                yield from _device({"driver": "pcie-pci-bridge", "id": "bridge"})
            bridged += 1
            # Every fourth slot is used, so that all these drives share one INTx line.
            place = {"bus": "bridge", "addr": f"{4 * bridged:x}"}
        else:
            port = {"driver": "pcie-root-port", "id": f"port{index}", "chassis": index + 1}
            yield from _device(port)
        if drive.pci.behind == "switch":
            up, down = f"up{index}", f"down{index}"
            yield from _device({"driver": "x3130-upstream", "id": up, **place})
            downstream = {"driver": "xio3130-downstream", "id": down, "bus": up}
            yield from _device({**downstream, "chassis": index + 1, "slot": 1})
            place = {"bus": down}
        yield from _device(
            {
                "driver": "vfio-user-pci",
                "id": drive.serial,
                "socket": {"type": "unix", "path": str(socket_path(folder, drive.serial))},
                "x-no-posted-writes": not drive.pci.posted_writes,
                # The default of five seconds is too short for a busy host.
                "x-msg-timeout": 600_000,
                **place,
            }
        )


def _ram(machine: Machine, name: str, size: int) -> tuple[str, str]:
    # A model is another process, and does its DMA through a shared mapping of the guest's RAM.
    kind = "memfd,share=on" if machine.models else "ram"
    return "-object", f"memory-backend-{kind},id={name},size={size}"


def _numa(machine: Machine) -> Iterator[str]:
    cpus, memory = machine.cpus // machine.numa_nodes, machine.memory // machine.numa_nodes
    for node in range(machine.numa_nodes):
        first, last = node * cpus, (node + 1) * cpus - 1
        yield from _ram(machine, f"ram{node}", memory)
        yield from ("-numa", f"node,nodeid={node},cpus={first}-{last},memdev=ram{node}")


def uses_kvm(machine: Machine) -> bool:
    """Whether the machine will run on the host's CPU."""
    return kvm_usable() and machine.architecture == "x86" and not machine.icount


def _skip_calibration(machine: Machine) -> tuple[str, ...]:
    """Return kernel parameters that tell an emulated x86 guest how fast its TSC runs.

    It then skips the busy loops of its calibrations, and the INIT delay of each CPU.
    """
    if machine.architecture != "x86" or uses_kvm(machine):
        return ()
    if machine.icount:
        # The TSC counts the nanoseconds of the guest's clock.
        khz = 1_000_000
    else:
        # The guest reads the host's TSC, whose frequency in MHz is half the host's BogoMIPS.
        bogomips = re.findall(r"bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())[0]
        khz = round(float(bogomips) * 500)
    return f"tsc_early_khz={khz}", f"lpj={khz * 1000 // _HZ}", "cpu_init_udelay=0"


def command(machine: Machine, folder: Path, *cmdline: str) -> list[str]:
    """Create the machine's disk images in `folder`, and return the command that boots it.

    The folder must already hold the image from `overlay.build`.
    """
    argv = [*_PLATFORMS[machine.architecture], "-nodefaults", "-no-user-config"]
    argv += ["-display", "none", "-action", "reboot=shutdown"]
    cmdline += (f"console={_CONSOLES[machine.architecture]}", *_skip_calibration(machine))
    if uses_kvm(machine):
        argv += ["-accel", "kvm", "-cpu", "host"]
    else:
        argv += ["-accel", "tcg", "-cpu", _EMULATED_CPUS[machine.architecture]]
    argv += ["-icount", f"shift={machine.icount_shift}"] if machine.icount else []
    argv += ["-smp", f"{machine.cpus},sockets={machine.numa_nodes}"]
    argv += ["-m", f"{machine.memory // MIB}M"]
    # Otherwise the firmware drives the controllers before Linux does.
    argv += ["-boot", "strict=on"]
    if machine.numa_nodes > 1:
        argv += _numa(machine)
    elif machine.models:
        argv += [*_ram(machine, "ram", machine.memory), "-machine", "memory-backend=ram"]
    if machine.iommu:
        # Only in caching mode does the guest tell QEMU, and so a model, of each new mapping.
        caching = {"caching-mode": True} if machine.models else {}
        argv += _device({"driver": "intel-iommu", "intremap": "on", **caching})
        cmdline += (*_IOMMU_CMDLINE, f"iommu.strict={int(not machine.is_iommu_lazy)}")
    for name, image in (
        ("root", os.environ[f"LAB_ROOT_{machine.architecture.upper()}"]),
        ("overlay", folder / overlay.IMAGE),
        *((f"image{number}", path) for number, path in enumerate(machine.images)),
    ):
        backend = {"driver": "file", "node-name": name, "filename": str(image), "read-only": True}
        argv += ["-blockdev", json.dumps(backend)]
        argv += _device({"driver": "virtio-blk-pci", "drive": name, "num-queues": 1})
    for subsystem, options in machine.subsystems.items():
        argv += _device({"driver": "nvme-subsys", "id": subsystem, **options})
    for index, controller in enumerate(machine.controllers):
        argv += _controller(controller, index, folder)
    argv += _models(machine, folder)
    if machine.firmware:
        return [*argv, *machine.firmware, *machine.qemu_args]
    built = kernel.ensure(machine.kernel)
    if built.has("DEBUG_KMEMLEAK") and not machine.kmemleak:
        cmdline += ("kmemleak=off",)
    argv += ["-kernel", str(built.image)]
    argv += ["-initrd", str(built.initramfs)] if built.initramfs else []
    argv += ["-append", " ".join((*_CMDLINE, *cmdline, *machine.cmdline, _INIT))]
    return [*argv, *machine.qemu_args]
