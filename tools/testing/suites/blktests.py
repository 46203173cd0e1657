# SPDX-License-Identifier: GPL-2.0
"""blktests: the tests that take a device, on namespaces with either block size."""

import re
from types import MappingProxyType

from lab.drivers import Driver
from lab.machine import GIB, MIB, Controller, Namespace
from suites.suite import RESULTS, Case, Suite, Verdict

_GROUPS = ("block", "dm", "md", "nvme")
_TAKES_A_DEVICE = re.compile(r"^test_device(_array)?\(\)", re.MULTILINE)
_ATOMIC = {"atomic.nawupf": 31}


class Blktests(Suite):
    """Its variants are block sizes."""

    name = "blktests"
    witness = "src/openclose"
    defaults = MappingProxyType({"512": _GROUPS, "4096": _GROUPS})
    quick = (
        *(Case("512", test) for test in ("block/012", "nvme/032", "nvme/046", "nvme/067")),
        *(Case("4096", test) for test in ("block/003", "block/042")),
    )
    cpus = 2
    excused = MappingProxyType(
        {
            **{
                f"nvme/0{n}": "the target's passthrough calls into nvme-core" for n in range(33, 38)
            },
            "nvme/039": "rnvme has no fault injection yet",
        }
    )

    def groups(self) -> dict[str, set[str]]:
        tests = (path for group in _GROUPS for path in self.folder.glob(f"tests/{group}/???"))
        return {
            f"{path.parent.name}/{path.name}": {path.parent.name}
            for path in tests
            if _TAKES_A_DEVICE.search(path.read_text(errors="replace"))
        }

    def controllers(self, variant: str) -> list[Controller]:
        block = int(variant)
        members = [Namespace(nsid, 64 * MIB, block, _ATOMIC) for nsid in range(1, 5)]
        return [
            Controller("test", [Namespace(1, GIB, block, _ATOMIC)]),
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
