# SPDX-License-Identifier: GPL-2.0
"""Runs a suite's cases in guests.

A suite is slow to start, so one invocation gets many tests, and its output is read as it appears.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lab import kernel, klog, module, progress, target, udev
from lab.drivers import Driver
from lab.errors import LabError
from lab.guest import DEFAULT_SECONDS, Guest
from lab.machine import GIB, Machine
from lab.vm import GuestError
from suites.results import Result, Results
from suites.suite import IN_GUEST, RESULTS, Case, Suite, Verdict, split_by_test

# The file in the guest that gets the suite's output, and the line that marks its end.
_OUTPUT, _END = "/run/suite.out", "lab: the suite has ended"
_POLL_SECONDS = 0.5
# How long the guest may take to answer while a test keeps it busy.
_REPLY_SECONDS = 120
# Their names must fit in one request to the agent; see `uml.REQUEST_BYTES`.
_TESTS_PER_GUEST = 100
_MISSING_LIBRARY = re.compile(r"error while loading shared libraries: (\S+):")


@dataclass(frozen=True)
class Runner:
    """Runs a suite's cases on one driver."""

    suite: Suite
    driver: str
    results: Results
    #: The time limit of each test.
    seconds: float
    flavour: str = "fast"

    def run(self, cases: Sequence[Case]) -> None:
        """Run the cases that have no result yet, booting as many guests as that takes."""
        while pending := [case for case in cases if self.results.needs_run(case, self.seconds)]:
            variant = pending[0].variant
            guest = Guest(self._machine(variant))
            try:
                tests = [case.test for case in pending if case.variant == variant]
                _GuestRun(self, guest, variant, tests[:_TESTS_PER_GUEST]).run()
            finally:
                guest.close()

    def _machine(self, variant: str) -> Machine:
        return replace(
            self.suite.machine(variant),
            kernel=self.flavour,
            memory=2 * GIB,
            # With randomized addresses, QEMU would translate a program again each time it starts.
            cmdline=["norandmaps"],
            images=[self.suite.image],
        )


class _GuestRun:
    """One invocation of a suite in one guest.

    It ends at the first failure or timeout, which may have left the guest in a bad state.
    """

    def __init__(self, runner: Runner, guest: Guest, variant: str, tests: list[str]) -> None:
        self._runner, self._guest, self._variant, self._tests = runner, guest, variant, tests
        self._driver = Driver(guest, runner.driver)
        #: The running test, its start time, and the length of the console output at its start.
        self._test = tests[0]
        self._start_time, self._console_offset = time.monotonic(), 0

    def run(self) -> None:
        self._start()
        if not self._wait_for_first_test():
            return
        try:
            self._follow_output()
        except GuestError as error:
            self._record(Verdict.FAIL, str(error))

    def _start(self) -> None:
        guest = self._guest
        guest.run("/opt/lab/suite.sh", IN_GUEST, RESULTS, self._driver.name)
        if kernel.ensure(self._runner.flavour).has("INET"):
            target.enable_loopback(guest)
        command = self._runner.suite.prepare(self._driver, self._variant)
        udev.start(guest)
        script = f'cd {IN_GUEST}; {{ "$@" </dev/null; echo "{_END}"; }} >>{_OUTPUT} 2>&1'
        guest.write(_OUTPUT, "")
        guest.start("sh", "-c", script, "suite", *command, *self._tests)

    def _read(self) -> tuple[str, bool]:
        """Return what the suite has printed, and whether it has ended."""
        time.sleep(_POLL_SECONDS)
        self._guest.set_timeout(_REPLY_SECONDS)
        output, end, _ = self._guest.read(_OUTPUT).partition(_END)
        return output, bool(end)

    def _wait_for_first_test(self) -> bool:
        """Wait until the suite starts a test. Return False if it has skipped them all at once."""
        deadline = time.monotonic() + DEFAULT_SECONDS
        output, ended = self._read()
        while not split_by_test(output, self._tests) and not ended and time.monotonic() < deadline:
            output, ended = self._read()
        self._start_time = time.monotonic()
        if split_by_test(output, self._tests):
            return True
        if "[not run]" not in output:
            raise LabError(f"{self._runner.suite.name} started no test:\n{output}")
        for test in self._tests:
            self._test = test
            self._record(Verdict.SKIP, output)
        return False

    def _follow_output(self) -> None:
        """Record each test's result once the next test has started, or the suite has ended."""
        recorded, ended = 0, False
        while not ended:
            output, ended = self._read()
            texts = list(split_by_test(output, self._tests).items())
            for test, text in texts[recorded:]:
                self._test = test
                is_running = not ended and recorded + 1 == len(texts)
                if is_running:
                    break
                if self._check_and_record(self._runner.suite.verdict(text), text) == Verdict.FAIL:
                    return
                recorded += 1
            if not ended and time.monotonic() - self._start_time > self._runner.seconds:
                self._check_and_record(Verdict.TIMEOUT, text)
                return

    def _check_and_record(self, verdict: Verdict, output: str) -> Verdict:
        """Record and return a verdict. A kernel bug or the wrong driver makes it a failure."""
        # The suites provoke I/O errors, so only the kernel's bug reports count.
        problems = klog.complaints(klog.parse(self._guest.vm.console[self._console_offset :]), [""])
        names = (module.RNVME, module.C_DRIVER)
        present = [name for name in names if self._guest.glob(Driver(self._guest, name).sysfs)]
        if present != [self._driver.name]:
            problems.append(f"lab: the loaded drivers are {present}, not {self._driver.name} alone")
        verdict = Verdict.FAIL if problems else verdict
        self._record(verdict, "\n".join([output.rstrip(), *problems]))
        return verdict

    def _record(self, verdict: Verdict, output: str) -> None:
        now, console = time.monotonic(), self._guest.vm.console
        case, result = (
            Case(self._variant, self._test),
            Result(verdict, now - self._start_time, output),
        )
        log = [output, "kernel log:", console[self._console_offset :]]
        if verdict == Verdict.FAIL and self._guest.vm.running:
            files = self._guest.read_all(*(f"{RESULTS}/{up}{case.test}.*" for up in ("", "*/")))
            log += [f"{path}:\n{text}" for path, text in files.items()]
        text = "\n".join(log)
        # Stop, since such a test would fail on both drivers and so never show a regression.
        if missing := _MISSING_LIBRARY.search(text):
            raise LabError(f"the guests lack {missing[1]}; build the suite without it.")
        self._runner.results.put(case, result, text)
        progress.say(f"{self._driver.name}: {case}: {verdict.value} in {result.seconds:.0f} s")
        self._start_time, self._console_offset = now, len(console)
