# SPDX-License-Identifier: GPL-2.0
"""Runs those tests of blktests that take a device, and its tests of NVMe multipath."""

import re
from types import MappingProxyType

from lab.drivers import Driver
from lab.machine import GIB, MIB, Controller, Machine, Namespace, Properties
from lab.module import RNVME
from suites.suite import RESULTS, Case, Suite, Verdict

_PLAIN_GROUPS = ("block", "dm", "md", "nvme")
_GROUPS = (*_PLAIN_GROUPS, "zbd")
_TAKES_A_DEVICE = re.compile(r"^test_device(_array)?\(\)", re.MULTILINE)
_ATOMIC = {"atomic.nawupf": 31}
#: For each variant, the block size and the other QEMU properties of the namespace under test.
_VARIANTS: dict[str, tuple[int, Properties]] = {
    "512": (512, _ATOMIC),
    "4096": (4096, _ATOMIC),
    "zoned": (4096, {"zoned": True, "zoned.zone_size": 4 * MIB}),
    "protected": (512, {"ms": 8, "pi": 1}),
    "multipath": (512, {**_ATOMIC, "shared": True}),
    "fabrics": (512, {"shared": True}),
}
#: These take no device. They connect to a Fabrics target of their own, through nvme-core.
_FABRICS_MULTIPATH = ("nvme/005", "nvme/057", "nvme/058", "nvme/068", "nvme/069")


def _back_targets_with_the_drive(driver: Driver) -> None:
    """Load the driver beside nvme-core, and put the files that the targets export on its disk."""
    guest = driver.guest
    guest.run("modprobe", "nvme_tcp")
    for serial in ("test", "second"):
        guest.write(f"/sys/bus/pci/devices/{guest.address_of(serial)}/driver_override", driver.name)
    driver.load(**({"beside": 1} if driver.name == RNVME else {}))
    guest.run("mkfs.ext4", "-q", driver.disk("test").path)
    guest.run("mount", driver.disk("test").path, RESULTS)


class Blktests(Suite):
    """blktests. Its variants are namespace formats, and subsystems with two controllers."""

    name = "blktests"
    built_file = "src/openclose"
    defaults = MappingProxyType(
        {
            "512": _PLAIN_GROUPS,
            "4096": _PLAIN_GROUPS,
            "zoned": ("zbd", "block/004"),
            "protected": ("block/041", "block/042", "block/043", "nvme/064", "nvme/065"),
            "multipath": _PLAIN_GROUPS,
            "fabrics": ("fabrics",),
        }
    )
    quick = (
        *(Case("512", test) for test in ("block/012", "nvme/032", "nvme/046", "nvme/067")),
        *(Case("4096", test) for test in ("block/003", "block/042")),
        *(Case("zoned", test) for test in ("zbd/001", "zbd/003")),
        Case("protected", "nvme/064"),
    )
    known_failures = MappingProxyType(
        {f"nvme/0{n}": "the target's passthrough calls into nvme-core" for n in range(33, 38)}
    )

    def groups(self) -> dict[str, set[str]]:
        tests = (path for group in _GROUPS for path in self.folder.glob(f"tests/{group}/???"))
        return {test: {"fabrics"} for test in _FABRICS_MULTIPATH} | {
            f"{path.parent.name}/{path.name}": {path.parent.name}
            for path in tests
            if _TAKES_A_DEVICE.search(path.read_text(errors="replace"))
        }

    def machine(self, variant: str) -> Machine:
        block, options = _VARIANTS[variant]
        tested = [Namespace(1, GIB, block, options)]
        array = Controller("array", [Namespace(n, 64 * MIB, block, _ATOMIC) for n in range(1, 5)])
        if not options.get("shared"):
            return Machine([Controller("test", tested), array])
        path = {"subsys": "both", "serial": "test"}
        paths = [Controller("test", tested, path), Controller("second", [], path)]
        return Machine([*paths, array], subsystems={"both": {}})

    def prepare(self, driver: Driver, variant: str) -> list[str]:
        settings = ["TIMEOUT=10", "NORMAL_USER=fsgqa"]
        if variant == "fabrics":
            _back_targets_with_the_drive(driver)
            settings += ["NVMET_TRTYPES=tcp", "NVME_IMG_SIZE=64M"]
        else:
            driver.load(poll_queues=1)
            array = " ".join(disk.path for disk in driver.disks("array").values())
            settings += [
                f"TEST_DEVS=({driver.disk('test').path})",
                f"TEST_CASE_DEV_ARRAY[md/003]='{array}'",
            ]
        driver.guest.write("/run/blktests.config", "\n".join([*settings, ""]))
        return ["./check", "--config=/run/blktests.config", f"--output={RESULTS}"]

    def verdict(self, output: str) -> Verdict:
        # A test can run several times, under different conditions.
        results = set(re.findall(r"^\S.* \[(passed|failed|not run)\]$", output, re.MULTILINE))
        if not results or "failed" in results:
            return Verdict.FAIL
        return Verdict.PASS if "passed" in results else Verdict.SKIP
