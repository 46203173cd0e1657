# SPDX-License-Identifier: GPL-2.0
"""A guest's process: its monitor, its console, the connection to its agent, and its deadline."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from qemu.qmp import QMPError
from qemu.qmp.legacy import QEMUMonitorProtocol

from lab import qemu, trace, uml
from lab.channel import READY, Channel
from lab.errors import LabError
from lab.machine import Machine

# The prefix of QEMU's trace events for accesses that the NVMe specification leaves undefined.
_UNDEFINED_BEHAVIOUR = "pci_nvme_ub_"

# A virtual CPU often spins until another one has run, for a lock or an IPI. With more virtual CPUs
# than cores, it would spin to the end of its time slice. Linux before 6.12 ignores this setting.
_SHORT_TIME_SLICES = ("chrt", "--other", "--sched-runtime=200000", "0")

_LOG_FORMAT = ("console_msg_format=syslog", "loglevel=7")

_PANIC_SECONDS = 10
_FIRST_POLL_SECONDS = 0.002
_POLL_SECONDS = 0.02


class GuestError(LabError):
    """The guest died, missed its deadline, or failed at what it was asked."""


class VirtualMachine:
    """A running QEMU or User-Mode Linux.

    A wait that passes `deadline` kills it and raises GuestError.
    """

    def __init__(self, machine: Machine, folder: Path, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds
        self._console = folder / "console.log"
        self._log = folder / "output.log"
        self._console.write_bytes(b"")
        self._qmp: QEMUMonitorProtocol | None = None
        with ExitStack() as undo:
            agent, guests_end = map(undo.enter_context, socket.socketpair())
            is_uml = machine.architecture == "um"
            self._channel = Channel(agent, uml.REQUEST_BYTES if is_uml else None)
            with guests_end:
                start = self._start_uml if is_uml else self._start_qemu
                start(machine, folder, guests_end.fileno(), undo)
            self._cleanup = undo.pop_all()

    def _spawn(self, argv: list[str], fds: tuple[int, ...], undo: ExitStack) -> None:
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=fds
            )
        undo.callback(self._kill)

    def _start_uml(self, machine: Machine, folder: Path, agent: int, undo: ExitStack) -> None:
        self._console = self._log
        self._spawn(uml.guest_command(machine, folder, agent, *_LOG_FORMAT), (agent,), undo)

    def _start_qemu(self, machine: Machine, folder: Path, agent: int, undo: ExitStack) -> None:
        monitor, qemus_end = map(undo.enter_context, socket.socketpair())
        argv = [
            *_SHORT_TIME_SLICES,
            *qemu.command(machine, folder, *_LOG_FORMAT),
            *("-trace", f"{_UNDEFINED_BEHAVIOUR}*"),
            *("-serial", f"file:{self._console}"),
            *("-chardev", f"socket,id=qmp,fd={qemus_end.fileno()}", "-qmp", "chardev:qmp"),
            *("-chardev", f"socket,id=agent,fd={agent}"),
            *("-device", "virtio-serial-pci,max_ports=2"),
            *("-device", "virtserialport,chardev=agent"),
        ]
        with qemus_end:
            self._spawn(argv, (agent, qemus_end.fileno()), undo)
        self._qmp = QEMUMonitorProtocol(monitor)
        undo.callback(self._kill_and_close_monitor)
        try:
            self._qmp.connect()
        except QMPError as error:
            raise LabError(f"QEMU did not start:\n{self._log.read_text()}") from error

    @property
    def _monitor(self) -> QEMUMonitorProtocol:
        if not self._qmp:
            raise LabError("User-Mode Linux has no monitor.")
        return self._qmp

    def _kill(self) -> None:
        # A QEMU that is stuck on a throttled disk ignores SIGTERM.
        self._process.kill()
        self._process.wait()

    def _kill_and_close_monitor(self) -> None:
        self._kill()
        with suppress(QMPError, EOFError, OSError):
            self._monitor.close()

    def close(self) -> None:
        """Kill the process."""
        self._cleanup.close()

    @property
    def running(self) -> bool:
        """Whether the process is still running."""
        return self._process.poll() is None

    @property
    def console(self) -> str:
        """All that the guest has printed."""
        return self._console.read_text(errors="replace")

    @property
    def undefined_behaviour(self) -> list[str]:
        """A line for each undefined access that QEMU's controller has seen."""
        log = self._log.read_text(errors="replace")
        return (
            re.findall(f"(?m)^.*{_UNDEFINED_BEHAVIOUR}.*", log)
            if _UNDEFINED_BEHAVIOUR in log
            else []
        )

    def _panic_after_timeout(self, what: str) -> GuestError:
        """Under QEMU, make the kernel print its stacks and panic. Return the error to raise."""
        if self._qmp:
            self._qmp.settimeout(_PANIC_SECONDS)
            with suppress(QMPError, EOFError, OSError, subprocess.TimeoutExpired):
                self._qmp.cmd("inject-nmi")
                self._process.wait(_PANIC_SECONDS)
        self._kill()
        return GuestError(f"the guest missed its deadline in {what}")

    def _died(self, what: str) -> GuestError:
        """Return the error to raise. QEMU's exit status tells its own crash from the guest's."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_PANIC_SECONDS)
        self._kill()
        log_tail = self._log.read_text(errors="replace")[-500:]
        status = f"its process ended with status {self._process.returncode}"
        return GuestError(f"the guest died in {what}; {status}\n{log_tail}".strip())

    @contextmanager
    def _waiting(self, what: str) -> Iterator[None]:
        """Turn a timeout or a lost connection in the block into a GuestError that names `what`."""
        try:
            yield
        except TimeoutError:
            raise self._panic_after_timeout(what) from None
        except ConnectionError:
            raise self._died(what) from None

    def wait_for_agent(self) -> None:
        """Wait until the guest has booted, or booted again."""
        with self._waiting("booting"):
            self._channel.receive(READY, self.deadline)

    def send(self, name: str, *args: object, what: str = "") -> Callable[[], Any]:
        """Send the agent a request, and return a function that waits for its result."""
        what = what or f"{name}({str(args[0])[:80]})"
        with self._waiting(what):
            number = self._channel.send(name, args, self.deadline)

        def result() -> Any:
            with self._waiting(what):
                value, error = self._channel.receive(number, self.deadline)
            if error:
                raise OSError(*error)
            return value

        return result

    def call(self, name: str, *args: object, what: str = "") -> Any:
        """Call a function of the agent. An OSError in the guest is raised here."""
        return self.send(name, *args, what=what)()

    def qmp(self, command: str, **arguments: object) -> object:
        """Run a QMP command."""
        self._monitor.settimeout(max(self.deadline - time.monotonic(), _POLL_SECONDS))
        with self._waiting(command):
            return self._monitor.cmd(command, **arguments)

    def human_monitor(self, line: str) -> str:
        """Run a command that QMP lacks, and return what it prints."""
        return str(self.qmp("human-monitor-command", **{"command-line": line}))

    def wait_event(self, name: str) -> dict[str, Any]:
        """Return the next QMP event of this name, and drop the ones before it."""
        with self._waiting(f"waiting for {name}"):
            while True:
                event = self._monitor.pull_event(
                    max(self.deadline - time.monotonic(), _POLL_SECONDS)
                )
                if event and event["event"] == name:
                    return event

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Poll until a condition holds. `what` names it in the error for a missed deadline."""
        pause = _FIRST_POLL_SECONDS
        with self._waiting(f"waiting for {what}"):
            while not condition():
                if not self.running:
                    raise ConnectionResetError
                if time.monotonic() > self.deadline:
                    raise TimeoutError
                time.sleep(pause)
                pause = min(2 * pause, _POLL_SECONDS)

    @contextmanager
    def trace(self, *patterns: str) -> Iterator[list[trace.Event]]:
        """Record QEMU's trace events. The list is filled when the block ends."""
        events: list[trace.Event] = []
        with self._log.open(errors="replace") as log:
            log.seek(0, os.SEEK_END)
            for pattern in patterns:
                self.qmp("trace-event-set-state", name=pattern, enable=True)
            try:
                yield events
            finally:
                for pattern in patterns if self.running else ():
                    self.qmp("trace-event-set-state", name=pattern, enable=False)
            events += trace.parse(log.read(), patterns)
