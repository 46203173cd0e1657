# SPDX-License-Identifier: GPL-2.0
"""Runs the generic tests of xfstests, with a controller for each of its devices."""

import re
from types import MappingProxyType

from lab.drivers import Driver
from lab.machine import GIB, Controller, Machine, Namespace
from suites.suite import RESULTS, Case, Suite, Verdict


class Xfstests(Suite):
    """xfstests. Its variants are file systems."""

    name = "xfstests"
    built_file = "ltp/fsx"
    defaults = MappingProxyType({"ext4": ("quick",), "xfs": ("aio", "rw", "trim", "shutdown")})
    quick = (Case("ext4", "generic/240"), Case("ext4", "generic/260"), Case("xfs", "generic/052"))
    known_failures = MappingProxyType({})

    def missing_reason(self) -> str | None:
        # fsstress changes directories inside assertions. Without them it loses its place after the
        # first long name, does almost no I/O, and its tests pass.
        fsstress = self.folder / "ltp/fsstress"
        if fsstress.exists() and b"__assert_fail" not in fsstress.read_bytes():
            return "xfstests' fsstress was built without assertions; rebuild it with DEBUG=-DDEBUG"
        return super().missing_reason()

    def groups(self) -> dict[str, set[str]]:
        lines = (self.folder / "tests/generic/group.list").read_text().splitlines()
        rows = (line.split() for line in lines if line[:1].isdigit())
        return {f"generic/{number}": {"generic", *groups} for number, *groups in rows}

    def machine(self, variant: str) -> Machine:
        controllers = [
            Controller(serial, [Namespace(size=size, options={"atomic.nawupf": 127})])
            for serial, size in (("test", 3 * GIB), ("scratch", 3 * GIB), ("log", GIB))
        ]
        # The suite spends most of its time starting programs, which is slower with two CPUs.
        return Machine(controllers, cpus=1)

    def prepare(self, driver: Driver, variant: str) -> list[str]:
        driver.load(poll_queues=1)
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
            "LOGWRITES_DEV": driver.disk("log").path,
            "RESULT_BASE": RESULTS,
        }
        return ["env", *(f"{name}={value}" for name, value in settings.items()), "./check"]

    def verdict(self, output: str) -> Verdict:
        # The summary of the whole run follows the output of the last test.
        own = output.partition("\nRan: ")[0].strip()
        if "[not run]" in own.partition("\n")[0]:
            return Verdict.SKIP
        # xfstests prints a test's duration, and nothing else, only if the test has passed.
        return Verdict.PASS if re.fullmatch(r"\S+ +(\d+s \.\.\. +)?\d+s", own) else Verdict.FAIL
