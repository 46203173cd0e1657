# SPDX-License-Identifier: GPL-2.0
"""Running cases in guests. One call of a suite takes many, since it is slow to start."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from lab import klog, module, progress, udev
from lab.drivers import Driver
from lab.errors import LabError
from lab.guest import DEFAULT_SECONDS, Guest
from lab.machine import GIB, Machine
from lab.vm import GuestError
from suites.results import Result, Results
from suites.suite import IN_GUEST, RESULTS, Case, Suite, Verdict, split

_OUTPUT, _END = "/run/suite.out", "lab: the suite has ended"
_POLL_SECONDS = 0.5
_SPARE_SECONDS = 120
_MISSING_LIBRARY = re.compile(r"error while loading shared libraries: (\S+):")


@dataclass(frozen=True)
class Runner:
    """Runs a suite's cases under one driver, each for a limited time."""

    suite: Suite
    driver: str
    results: Results
    seconds: float

    def run(self, cases: Sequence[Case]) -> None:
        """Run the cases that have no result yet."""
        while due := [case for case in cases if self.results.is_due(case, self.seconds)]:
            variant = due[0].variant
            guest = Guest(self._machine(variant))
            try:
                tests = [case.test for case in due if case.variant == variant]
                _Session(self, guest, variant, tests).run()
            finally:
                guest.close()

    def _machine(self, variant: str) -> Machine:
        return Machine(
            self.suite.controllers(variant),
            cpus=self.suite.cpus,
            memory=2 * GIB,
            # An emulator translates a program again for each address at which it finds it.
            cmdline=["norandmaps"],
            images=[self.suite.image],
        )


class _Session:
    """One guest, until its tests are done or one of them has left it in doubt."""

    def __init__(self, runner: Runner, guest: Guest, variant: str, tests: list[str]) -> None:
        self._runner, self._guest, self._variant, self._tests = runner, guest, variant, tests
        self._driver = Driver(guest, runner.driver)
        #: The test that is running, when it started, and how long the console was then.
        self._test = tests[0]
        self._since, self._logged = time.monotonic(), 0

    def run(self) -> None:
        self._start()
        if not self._wait_for_a_test():
            return
        try:
            self._follow()
        except GuestError as error:
            self._record(Verdict.FAIL, str(error))

    def _start(self) -> None:
        guest = self._guest
        guest.run("/opt/lab/suite.sh", IN_GUEST, RESULTS, self._driver.name)
        self._driver.load(poll_queues=1)
        command = self._runner.suite.prepare(self._driver, self._variant)
        udev.start(guest)
        script = f'cd {IN_GUEST}; {{ "$@" </dev/null; echo "{_END}"; }} >>{_OUTPUT} 2>&1'
        guest.write(_OUTPUT, "")
        guest.start("sh", "-c", script, "suite", *command, *self._tests)

    def _read(self) -> tuple[str, bool]:
        """Return what the suite has printed, and whether it has ended."""
        time.sleep(_POLL_SECONDS)
        self._guest.allow(_SPARE_SECONDS)
        output, end, _ = self._guest.read(_OUTPUT).partition(_END)
        return output, bool(end)

    def _wait_for_a_test(self) -> bool:
        """Wait until the suite starts a test, and return false if it skips them as a group."""
        patience = time.monotonic() + DEFAULT_SECONDS
        output, ended = self._read()
        while not split(output, self._tests) and not ended and time.monotonic() < patience:
            output, ended = self._read()
        self._since = time.monotonic()
        if split(output, self._tests):
            return True
        if "[not run]" not in output:
            raise LabError(f"{self._runner.suite.name} started no test:\n{output}")
        for test in self._tests:
            self._test = test
            self._record(Verdict.SKIP, output)
        return False

    def _follow(self) -> None:
        """Judge each test when the next one starts. Those that never do get another guest."""
        judged, ended = 0, False
        while not ended:
            output, ended = self._read()
            texts = list(split(output, self._tests).items())
            for test, text in texts[judged:]:
                self._test = test
                if not ended and judged + 1 == len(texts):
                    break
                if self._judge(self._runner.suite.verdict(text), text) == Verdict.FAIL:
                    return
                judged += 1
            if not ended and time.monotonic() - self._since > self._runner.seconds:
                self._judge(Verdict.TIMEOUT, text)
                return

    def _judge(self, verdict: Verdict, output: str) -> Verdict:
        """Record a verdict, or a failure if the lab has seen something that the suite has not."""
        # The suites provoke I/O errors, so only the kernel's bug reports count.
        problems = klog.complaints(klog.parse(self._guest.vm.console[self._logged :]), [""])
        names = (module.RNVME, module.C_DRIVER)
        present = [name for name in names if self._guest.glob(Driver(self._guest, name).sysfs)]
        if present != [self._driver.name]:
            problems.append(f"lab: the drives were open to {present}, not to {self._driver.name}")
        verdict = Verdict.FAIL if problems else verdict
        self._record(verdict, "\n".join([output.rstrip(), *problems]))
        return verdict

    def _record(self, verdict: Verdict, output: str) -> None:
        now, console = time.monotonic(), self._guest.vm.console
        case, result = Case(self._variant, self._test), Result(verdict, now - self._since, output)
        log = [output, "kernel log:", console[self._logged :]]
        if verdict == Verdict.FAIL and self._guest.vm.running:
            files = self._guest.read_all(*(f"{RESULTS}/{up}{case.test}.*" for up in ("", "*/")))
            log += [f"{path}:\n{text}" for path, text in files.items()]
        text = "\n".join(log)
        # Such a test would fail on both drivers, and so count against neither.
        if missing := _MISSING_LIBRARY.search(text):
            raise LabError(f"the guests lack {missing[1]}; build the suite without it.")
        self._runner.results.put(case, result, text)
        progress.say(f"{self._driver.name}: {case}: {verdict.value} in {result.seconds:.0f} s")
        self._since, self._logged = now, len(console)
