# SPDX-License-Identifier: GPL-2.0
"""Runs those tests of blktests that take a device."""

import re
from types import MappingProxyType

from lab.drivers import Driver
from lab.machine import GIB, MIB, Controller, Namespace, Properties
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
}


class Blktests(Suite):
    """blktests. Its variants are namespace formats: plain, zoned or with protection information."""

    name = "blktests"
    built_file = "src/openclose"
    defaults = MappingProxyType(
        {
            "512": _PLAIN_GROUPS,
            "4096": _PLAIN_GROUPS,
            "zoned": ("zbd", "block/004"),
            "protected": ("block/041", "block/042", "block/043", "nvme/064", "nvme/065"),
        }
    )
    quick = (
        *(Case("512", test) for test in ("block/012", "nvme/032", "nvme/046", "nvme/067")),
        *(Case("4096", test) for test in ("block/003", "block/042")),
        *(Case("zoned", test) for test in ("zbd/001", "zbd/003")),
        Case("protected", "nvme/064"),
    )
    cpus = 2
    known_failures = MappingProxyType(
        {f"nvme/0{n}": "the target's passthrough calls into nvme-core" for n in range(33, 38)}
    )

    def groups(self) -> dict[str, set[str]]:
        tests = (path for group in _GROUPS for path in self.folder.glob(f"tests/{group}/???"))
        return {
            f"{path.parent.name}/{path.name}": {path.parent.name}
            for path in tests
            if _TAKES_A_DEVICE.search(path.read_text(errors="replace"))
        }

    def controllers(self, variant: str) -> list[Controller]:
        block, options = _VARIANTS[variant]
        members = [Namespace(nsid, 64 * MIB, block, _ATOMIC) for nsid in range(1, 5)]
        return [
            Controller("test", [Namespace(1, GIB, block, options)]),
            Controller("array", members),
        ]

    def prepare(self, driver: Driver, variant: str) -> list[str]:
        array = " ".join(disk.path for disk in driver.disks("array").values())
        settings = (
            f"TEST_DEVS=({driver.disk('test').path})",
            f"TEST_CASE_DEV_ARRAY[md/003]='{array}'",
            "TIMEOUT=10",
            "NORMAL_USER=fsgqa",
        )
        driver.guest.write("/run/blktests.config", "\n".join([*settings, ""]))
        return ["./check", "--config=/run/blktests.config", f"--output={RESULTS}"]

    def verdict(self, output: str) -> Verdict:
        # A test can run several times, under different conditions.
        results = set(re.findall(r"^\S.* \[(passed|failed|not run)\]$", output, re.MULTILINE))
        if not results or "failed" in results:
            return Verdict.FAIL
        return Verdict.PASS if "passed" in results else Verdict.SKIP
