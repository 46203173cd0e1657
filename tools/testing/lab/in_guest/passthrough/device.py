# SPDX-License-Identifier: GPL-2.0
"""Finds a controller's nodes and attributes by PCI address, since their names change at a bind."""

import glob
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple


def read(path: str) -> bytes:
    """Return the contents of an attribute."""
    with open(path, "rb", 0) as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    """Write an attribute, with one system call."""
    with open(os.open(path, os.O_WRONLY), "wb", 0) as file:
        file.write(data)


def wait_until(condition: Callable[[], object], seconds: float = float("inf")) -> bool:
    """Poll a condition, and return whether it came true. By default only the host times out."""
    end = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > end:
            return False
        time.sleep(0.02)
    return True


class Device(NamedTuple):
    """A controller, by its driver's name and its PCI address."""

    driver: str
    address: str

    def glob(self, pattern: str = "") -> list[str]:
        """Return the paths that match a pattern in the controller's sysfs folder."""
        return sorted(glob.glob(f"/sys/bus/pci/devices/{self.address}/nvme/nvme*/{pattern}"))

    def state(self) -> str:
        """Return the controller's state, or an empty string if there is no controller."""
        for path in self.glob("state"):
            with suppress(OSError):
                return read(path).decode().strip()
        return ""

    def node(self, kind: str, nsid: int = 0) -> str | None:
        """Return the path of the "controller", or of a namespace's "disk" or "generic" node."""
        if kind == "controller":
            return next((f"/dev/{path.split('/')[-2]}" for path in self.glob()), None)
        for path in self.glob("nvme*/nsid"):
            with suppress(OSError):
                if int(read(path)) == nsid:
                    name = path.split("/")[-2]
                    return f"/dev/{name if kind == 'disk' else name.replace('nvme', 'ng')}"
        return None

    def unbind(self) -> None:
        """Unbind the function from the driver."""
        write(f"/sys/bus/pci/drivers/{self.driver}/unbind", self.address.encode())

    def bind(self) -> None:
        """Bind the function to the driver. The probe may continue after this returns."""
        write(f"/sys/bus/pci/drivers/{self.driver}/bind", self.address.encode())
