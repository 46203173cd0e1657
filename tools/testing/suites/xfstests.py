# SPDX-License-Identifier: GPL-2.0
"""xfstests: its generic tests, with the test and the scratch device on two controllers."""

import re
from types import MappingProxyType

from lab.drivers import Driver
from lab.machine import GIB, Controller, Namespace
from suites.suite import RESULTS, Case, Suite, Verdict


class Xfstests(Suite):
    """Its variants are file systems."""

    name = "xfstests"
    witness = "ltp/fsx"
    defaults = MappingProxyType({"ext4": ("quick",), "xfs": ("aio", "rw", "trim", "shutdown")})
    quick = (Case("ext4", "generic/240"), Case("ext4", "generic/260"), Case("xfs", "generic/052"))
    # The suite spends its time starting programs, which a second emulated CPU makes slower.
    cpus = 1
    excused = MappingProxyType({})

    def groups(self) -> dict[str, set[str]]:
        lines = (self.folder / "tests/generic/group.list").read_text().splitlines()
        rows = (line.split() for line in lines if line[:1].isdigit())
        return {f"generic/{number}": {"generic", *groups} for number, *groups in rows}

    def controllers(self, variant: str) -> list[Controller]:
        disk = Namespace(size=3 * GIB, options={"atomic.nawupf": 127})
        return [Controller("test", [disk, Namespace(2, GIB)]), Controller("scratch", [disk])]

    def prepare(self, driver: Driver, variant: str) -> list[str]:
        guest, test = driver.guest, driver.disk("test").path
        guest.run("mkdir", "/mnt/test", "/mnt/scratch")
        guest.run(f"mkfs.{variant}", "-q", test)
        settings = {
            "HOST_OPTIONS": "/dev/null",
            "FSTYP": variant,
            "TEST_DEV": test,
            "TEST_DIR": "/mnt/test",
            "SCRATCH_DEV": driver.disk("scratch").path,
            "SCRATCH_MNT": "/mnt/scratch",
            "LOGWRITES_DEV": driver.disk("test", 2).path,
            "RESULT_BASE": RESULTS,
        }
        return ["env", *(f"{name}={value}" for name, value in settings.items()), "./check"]

    def verdict(self, output: str) -> Verdict:
        own = output.partition("\nRan: ")[0].strip()
        if "[not run]" in own.partition("\n")[0]:
            return Verdict.SKIP
        # Only a test that has passed every check is given its time.
        return Verdict.PASS if re.fullmatch(r"\S+ +(\d+s \.\.\. +)?\d+s", own) else Verdict.FAIL
