# SPDX-License-Identifier: GPL-2.0
"""The model's process, and the requests that a test sends on its control channel."""

import functools
import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lab import cargo, progress
from lab.errors import LabError
from lab.model.drive import Drive
from lab.model.faults import Fault
from lab.model.record import Event, Record
from lab.model.spec import Ana, Io, Reservation


@functools.cache
def program() -> Path:
    """Build the model once per process, and return the executable's path."""
    target = cargo.target(cargo.MODEL)
    argv = cargo.command("build", crate=cargo.MODEL)
    progress.step("building the controller model", argv, target / "log")
    return target / "debug/nvme-model"


def socket_path(folder: Path, serial: str) -> Path:
    """Return the path of the socket on which a model listens for QEMU."""
    return folder / f"{serial}.socket"


@dataclass(frozen=True)
class State:
    """A snapshot of a model."""

    cc: int
    csts: int
    #: Whether the drive is off the bus.
    removed: bool
    #: The ids of the I/O submission queues.
    io_queues: list[int]
    #: The `Event.number` of each command that a fault holds.
    held: list[int]
    #: The number of commands that wait in the I/O queues to be fetched.
    backlog: int
    #: The number of outstanding Asynchronous Event Requests.
    event_requests: int
    power_state: int
    #: The 32 entries of the APST table, while APST is on.
    apst: list[int] | None
    #: The address and the length of each chunk of the host memory buffer, while it is enabled.
    hmb: list[list[int]] | None
    keep_alive_ms: int
    #: Whether the host has set Advanced Command Retry Enable.
    acre: bool
    #: This and the following counts start when the drive is plugged in.
    commands: int
    #: The Reads and the Writes that this controller has executed with success.
    reads: int
    writes: int
    enables: int
    shutdowns: int
    function_resets: int
    subsystem_resets: int


@dataclass(frozen=True)
class Reservations:
    """A namespace's reservations. The guest is host 0."""

    generation: int
    #: The key of each registered host.
    keys: dict[int, int]
    #: The type of the reservation and the host that acquired it, if there is one.
    held: tuple[int, int] | None
    #: Whether the reservation and the keys survive a loss of power.
    persists: bool


class _Process:
    """The process that runs all the controllers of one subsystem."""

    def __init__(self, log: Path) -> None:
        self._log = log
        with log.open("w") as file:
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(
                [program()], stdin=pipe, stdout=pipe, stderr=file, text=True
            )

    def close(self) -> None:
        """End the process, unless it has ended."""
        self._child.kill()
        # Leaving the block closes the pipes, and waits for the process.
        with suppress(BrokenPipeError), self._child:
            pass

    def exchange(self, serial: str, message: object) -> Any:
        """Send a message on behalf of a drive, and return the value in the reply."""
        requests, replies = self._child.stdin, self._child.stdout
        assert requests is not None
        assert replies is not None
        with suppress(BrokenPipeError):
            print(json.dumps(message, default=list), file=requests, flush=True)
        line = replies.readline()
        if not line:
            raise LabError(f"the model of {serial} died: {self._log.read_text()}")
        reply = json.loads(line)
        if "error" in reply:
            raise LabError(f"the model of {serial} says: {reply['error']}")
        return reply["value"]


class Model:
    """A running controller. The constructor returns once it listens for QEMU."""

    def __init__(self, drive: Drive, folder: Path, running: Mapping[str, "Model"] = {}) -> None:
        """Start a process, or join that of the model in `running` that `Drive.joins` names."""
        self.drive = drive
        self._folder = folder
        self._process: _Process = (
            running[drive.joins]._process
            if drive.joins
            else _Process(folder / f"{drive.serial}.log")
        )
        socket = socket_path(folder, drive.serial)
        socket.unlink(missing_ok=True)
        try:
            message = {"add": {"socket": str(socket), "drive": self._to_json(drive)}}
            self._index = self._process.exchange(drive.serial, message)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the process, and with it every controller of the subsystem."""
        self._process.close()

    def _to_json(self, drive: Drive) -> dict[str, object]:
        major, minor = drive.version
        prefix = f"{self._folder / (drive.joins or drive.serial)}-n"
        return {**asdict(drive), "version": major << 16 | minor << 8, "image_prefix": prefix}

    def _request(self, request: str, **arguments: object) -> Any:
        message = {"to": [self._index, {"request": request, **arguments}]}
        return self._process.exchange(self.drive.serial, message)

    def replace(self, drive: Drive) -> None:
        """Start over as another drive, with the same backing files."""
        self._request("replace", drive=self._to_json(drive))
        self.drive = drive

    def change(self, **fields: Any) -> None:
        """Change fields of the drive while it runs. A change of namespaces posts a notice."""
        drive = replace(self.drive, **fields)
        self._request("change", drive=self._to_json(drive))
        self.drive = drive

    def inject(self, *faults: Fault) -> None:
        """Add scripted faults. They survive resets."""
        self._request("inject", faults=[asdict(fault) for fault in faults])

    def clear_faults(self) -> None:
        """Remove all faults. Held commands stay held."""
        self._request("clear_faults")

    def release(self, numbers: Sequence[int] | None = None) -> None:
        """Execute these held commands in this order, or all of them."""
        self._request("release", numbers=self.state().held if numbers is None else list(numbers))

    @contextmanager
    def not_fetching(self) -> Iterator[None]:
        """Stop fetching I/O commands until the `with` block ends, or until a reset.

        The whole backlog is then served before any command that follows it.
        """
        self._request("stop_fetching", on=True)
        try:
            yield
        finally:
            self._request("stop_fetching", on=False)

    def register_as(self, host: int, key: int, nsid: int = 1) -> None:
        """Register a key on behalf of another host."""
        self._reserve_as(host, nsid, Io.RESERVATION_REGISTER, 0, (0, key))

    def acquire_as(self, host: int, key: int, kind: Reservation, nsid: int = 1) -> None:
        """Acquire a reservation on behalf of another host, which must be registered."""
        self._reserve_as(host, nsid, Io.RESERVATION_ACQUIRE, kind << 8, (key, 0))

    def _reserve_as(
        self, host: int, nsid: int, opcode: Io, dword10: int, keys: tuple[int, int]
    ) -> None:
        self._request("reserve_as", host=host, nsid=nsid, opcode=opcode, dword10=dword10, keys=keys)

    def reservations(self, nsid: int = 1) -> Reservations:
        """Return who is registered with a namespace, and who has reserved it."""
        found = self._request("reservations", nsid=nsid)
        keys = {int(host): key for host, key in found["keys"].items()}
        held = found["held"] and (found["held"]["kind"], found["held"]["acquirer"])
        return Reservations(found["generation"], keys, held, found["persists"])

    def set_ana_state(self, state: Ana, group: int = 1, *, notice: bool = True) -> None:
        """Set a group's state on this controller. It outlasts resets and unplugging."""
        self._request("set_ana_state", group=group, state=state, notice=notice)

    def set_ana_group(self, nsid: int, group: int, *, notice: bool = True) -> None:
        """Move a namespace to another ANA group, on all the controllers that it is attached to."""
        self._request("set_ana_group", nsid=nsid, group=group, notice=notice)

    def force_ana_log(self, log: bytes | None) -> None:
        """Return these bytes as the ANA log, or with None the true log again. Posts no notice."""
        self._request("force_ana_log", log=log)

    def post_event(self, result: int) -> None:
        """Report an asynchronous event with this dword 0, once its type is not masked."""
        self._request("post_event", result=result)

    def finish_sanitize(self) -> None:
        """End the sanitize that is in progress. It never ends by itself."""
        self._request("finish_sanitize")

    def keep_rdy_set(self) -> None:
        """Make CSTS.RDY stay set when CC.EN is cleared. `Drive.start` says what gets it unstuck."""
        self._request("keep_rdy_set")

    def fatal(self) -> None:
        """Set CSTS.CFS, and process no commands until the next reset."""
        self._request("fatal")

    def surprise_remove(self) -> None:
        """Take the drive off the bus: its registers and configuration space read as all ones."""
        self._request("surprise_remove")

    def reset_subsystem(self) -> None:
        """Simulate a subsystem reset that the driver did not ask for."""
        self._request("reset_subsystem")

    def cut_power(self, seed: int) -> int:
        """Take the subsystem off the bus, undo unflushed writes, and return the blocks lost."""
        return int(self._request("cut_power", seed=seed))

    def power_on(self) -> None:
        """Put the drive back on the bus, in the state that `Drive.start` names."""
        self._request("power_on")

    def tolerate_races(self, *, on: bool) -> None:
        """Turn off, or back on, the two checks that the C driver fails by a race."""
        self._request("tolerate_races", on=on)

    def is_mapped(self, address: int) -> bool:
        """Return whether a bus address is mapped for the drive's DMA, in either direction."""
        return bool(self._request("is_mapped", address=address))

    def state(self) -> State:
        """Return a snapshot of the model."""
        return State(**self._request("state"))

    def violations(self) -> list[str]:
        """Return the rules that were broken since the last call."""
        return [f"model {self.drive.serial}: {text}" for text in self._request("violations")]

    def recorded(self) -> Record:
        """Return the events so far of the recording that is in progress."""
        events = self._request("events") or ()
        return Record(Event(**{**event, "data": bytes(event.get("data", ()))}) for event in events)

    @contextmanager
    def record(self) -> Iterator[Record]:
        """Record events during a `with` block, at whose end the list is filled. Blocks can nest."""
        record, earlier = Record(), self._request("events")
        if earlier is None:
            self._request("record", on=True)
        try:
            yield record
            record += self.recorded()[len(earlier or ()) :]
        finally:
            if earlier is None:
                self._request("record", on=False)
