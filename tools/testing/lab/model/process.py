# SPDX-License-Identifier: GPL-2.0
"""A running model, and its control channel."""

import functools
import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lab import cargo, progress
from lab.errors import LabError
from lab.model.drive import Drive
from lab.model.faults import Fault
from lab.model.record import Event, Record
from lab.model.spec import Io, Reservation


@functools.cache
def program() -> Path:
    """Build the model once per process, and return its place."""
    target = cargo.target(cargo.MODEL)
    argv = cargo.command("build", crate=cargo.MODEL)
    progress.step("building the controller model", argv, target / "log")
    return target / "debug/nvme-model"


def socket_path(folder: Path, serial: str) -> Path:
    """Return where a model listens for QEMU."""
    return folder / f"{serial}.socket"


@dataclass(frozen=True)
class State:
    """A model at one moment. The counts start when the drive is plugged in."""

    cc: int
    csts: int
    removed: bool
    io_queues: list[int]
    #: The numbers of the commands that are held.
    held: list[int]
    #: The number of commands that wait in the I/O queues to be fetched.
    backlog: int
    #: The Asynchronous Event Requests that wait for an event.
    event_requests: int
    power_state: int
    #: The 32 entries of the APST table, while APST is on.
    apst: list[int] | None
    #: The address and the length of each piece of the host memory buffer, while it is enabled.
    hmb: list[list[int]] | None
    keep_alive_ms: int
    #: Whether the host has set ACRE.
    acre: bool
    commands: int
    enables: int
    shutdowns: int
    function_resets: int
    subsystem_resets: int


@dataclass(frozen=True)
class Reservations:
    """A namespace's reservations. The guest is host 0."""

    generation: int
    keys: dict[int, int]
    #: The type of the reservation and the host that acquired it, if there is one.
    held: tuple[int, int] | None
    persists: bool


class Model:
    """Starts the model's process, and returns once it listens."""

    def __init__(self, drive: Drive, folder: Path) -> None:
        self.drive = drive
        self._folder = folder
        self._log = folder / f"{drive.serial}.log"
        socket = socket_path(folder, drive.serial)
        socket.unlink(missing_ok=True)
        with self._log.open("w") as log:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                [program(), socket], stdin=pipe, stdout=pipe, stderr=log, text=True
            )
        try:
            self._exchange(self._describe(drive))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the process."""
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass

    def _describe(self, drive: Drive) -> dict[str, object]:
        major, minor = drive.version
        prefix = f"{self._folder / drive.serial}-n"
        return {**asdict(drive), "version": major << 16 | minor << 8, "image_prefix": prefix}

    def _exchange(self, message: object) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None
        assert replies is not None
        with suppress(BrokenPipeError):
            print(json.dumps(message, default=list), file=requests, flush=True)
        line = replies.readline()
        if not line:
            raise LabError(f"the model of {self.drive.serial} died: {self._log.read_text()}")
        reply = json.loads(line)
        if "error" in reply:
            raise LabError(f"the model of {self.drive.serial} says: {reply['error']}")
        return reply["value"]

    def _ask(self, request: str, **arguments: object) -> Any:
        return self._exchange({"request": request, **arguments})

    def replace(self, drive: Drive) -> None:
        """Become a new drive, on the same files. Tests use `Guest.plug`."""
        self._ask("replace", drive=self._describe(drive))
        self.drive = drive

    def change(self, **fields: Any) -> None:
        """Change fields of the drive while it runs. A change of namespaces posts a notice."""
        drive = replace(self.drive, **fields)
        self._ask("change", drive=self._describe(drive))
        self.drive = drive

    def inject(self, *faults: Fault) -> None:
        """Add faults. They outlast resets."""
        self._ask("inject", faults=[asdict(fault) for fault in faults])

    def clear_faults(self) -> None:
        """Remove all faults. Held commands stay held."""
        self._ask("clear_faults")

    def release(self, numbers: Sequence[int] | None = None) -> None:
        """Run these held commands in this order, or all of them."""
        self._ask("release", numbers=self.state().held if numbers is None else list(numbers))

    @contextmanager
    def not_fetching(self) -> Iterator[None]:
        """Leave I/O commands in their queues for a block, or until a reset.

        The whole backlog is then served before any command that follows it.
        """
        self._ask("stop_fetching", on=True)
        try:
            yield
        finally:
            self._ask("stop_fetching", on=False)

    def register_as(self, host: int, key: int, nsid: int = 1) -> None:
        """Register another host."""
        self._reserve_as(host, nsid, Io.RESERVATION_REGISTER, 0, (0, key))

    def acquire_as(self, host: int, key: int, kind: Reservation, nsid: int = 1) -> None:
        """Reserve a namespace for another host, which is registered."""
        self._reserve_as(host, nsid, Io.RESERVATION_ACQUIRE, kind << 8, (key, 0))

    def _reserve_as(
        self, host: int, nsid: int, opcode: Io, dword10: int, keys: tuple[int, int]
    ) -> None:
        self._ask("reserve_as", host=host, nsid=nsid, opcode=opcode, dword10=dword10, keys=keys)

    def reservations(self, nsid: int = 1) -> Reservations:
        """Return who is registered with a namespace, and who has reserved it."""
        found = self._ask("reservations", nsid=nsid)
        keys = {int(host): key for host, key in found["keys"].items()}
        held = found["held"] and (found["held"]["kind"], found["held"]["acquirer"])
        return Reservations(found["generation"], keys, held, found["persists"])

    def post_event(self, result: int) -> None:
        """Report an asynchronous event with this dword 0, once its type is not masked."""
        self._ask("post_event", result=result)

    def finish_sanitize(self) -> None:
        """End the sanitize that is in progress. Nothing else does."""
        self._ask("finish_sanitize")

    def keep_rdy_set(self) -> None:
        """Keep CSTS.RDY set from now on. The drive's `start` says what clears it."""
        self._ask("keep_rdy_set")

    def fatal(self) -> None:
        """Set CSTS.CFS, and stop until the next reset."""
        self._ask("fatal")

    def surprise_remove(self) -> None:
        """Fall off the bus: registers and configuration space read all ones."""
        self._ask("surprise_remove")

    def reset_subsystem(self) -> None:
        """Undergo a subsystem reset that the driver did not ask for."""
        self._ask("reset_subsystem")

    def cut_power(self, seed: int) -> int:
        """Vanish, and lose a random part of the cache. Return the number of blocks lost."""
        return int(self._ask("cut_power", seed=seed))

    def power_on(self) -> None:
        """Come back after vanishing, with the registers as they were at the start."""
        self._ask("power_on")

    def tolerate_races(self, *, on: bool) -> None:
        """Let pass the two rules that the C driver breaks by a race."""
        self._ask("tolerate_races", on=on)

    def is_mapped(self, address: int) -> bool:
        """Whether the drive could read or write at a bus address now."""
        return bool(self._ask("is_mapped", address=address))

    def state(self) -> State:
        """Return the present state."""
        return State(**self._ask("state"))

    def violations(self) -> list[str]:
        """Return the rules that were broken since the last call."""
        return [f"model {self.drive.serial}: {text}" for text in self._ask("violations")]

    def recorded(self) -> Record:
        """Return what has been recorded so far."""
        events = self._ask("events") or ()
        return Record(Event(**{**event, "data": bytes(event.get("data", ()))}) for event in events)

    @contextmanager
    def record(self) -> Iterator[Record]:
        """Record all that happens. The list is filled when the block ends. Blocks can nest."""
        record, earlier = Record(), self._ask("events")
        if earlier is None:
            self._ask("record", on=True)
        try:
            yield record
            record += self.recorded()[len(earlier or ()) :]
        finally:
            if earlier is None:
                self._ask("record", on=False)
