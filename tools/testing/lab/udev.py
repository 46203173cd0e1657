# SPDX-License-Identifier: GPL-2.0
"""Listening to a guest's uevents, and running udev in it."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from lab.guest import Guest, Job

#: The variables of one uevent.
Uevent = dict[str, str]

# A synthetic uevent on this device marks the end of the events so far. Any device but an NVMe
# one would do.
_MARKER_DEVICE = "/devices/virtual/mem/null"


class Listener:
    """The uevents that the kernel has sent."""

    def __init__(self, guest: Guest, path: str) -> None:
        self._guest = guest
        self._path = path
        #: How many events `take` has consumed.
        self._taken = 0

    def _received(self) -> list[Uevent]:
        # The last line may be incomplete.
        lines = (line for line in self._guest.read(self._path).split("\n") if line.endswith('"]'))
        events = [dict(pair.split("=", 1) for pair in json.loads(line)) for line in lines]
        return events[self._taken :]

    def wait_for(self, **variables: str) -> None:
        """Wait for an event with these variables, among those not yet taken."""
        self._guest.vm.wait_until(
            lambda: any(variables.items() <= event.items() for event in self._received()),
            f"a uevent with {variables}",
        )

    def take(self) -> list[Uevent]:
        """Return every event sent since the last call."""
        mark = str(uuid.uuid4())
        self._guest.write(f"/sys{_MARKER_DEVICE}/uevent", f"change {mark}")
        self.wait_for(SYNTH_UUID=mark)
        events = self._received()
        self._taken += len(events)
        return [event for event in events if event["DEVPATH"] != _MARKER_DEVICE]


@contextmanager
def listening(guest: Guest) -> Iterator[Listener]:
    """Record the kernel's uevents for a block."""
    path = f"/tmp/uevents-{uuid.uuid4()}"
    job = guest.start("python3", "-I", "-S", "/opt/lab/uevents.py", path)
    guest.vm.wait_until(lambda: guest.glob(path), "the uevent listener")
    yield Listener(guest, path)
    job.signal()
    job.wait(check=False)


def settle(guest: Guest) -> None:
    """Wait until udev has handled every event so far."""
    guest.run("udevadm", "settle", "--timeout=600")


def start(guest: Guest) -> Job:
    """Start udev with Debian's rules."""
    daemon = guest.start("/usr/lib/systemd/systemd-udevd", "--children-max=2")
    guest.vm.wait_until(lambda: guest.glob("/run/udev/control"), "udev")
    guest.run("udevadm", "control", "--ping", "--timeout=600")
    return daemon


@contextmanager
def running(guest: Guest) -> Iterator[None]:
    """Run udev for a block, and then remove its links and its database."""
    daemon = start(guest)
    yield
    daemon.signal()
    daemon.wait()
    guest.run("rm", "-rf", "/run/udev", "/dev/disk", "/dev/block", "/dev/char")
