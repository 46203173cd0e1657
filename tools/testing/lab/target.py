# SPDX-License-Identifier: GPL-2.0
"""An NVMe over TCP target inside a guest, on its loopback interface."""

from lab.guest import Guest
from lab.machine import MIB

_ROOT = "/sys/kernel/config/nvmet"
_PORT = f"{_ROOT}/ports/1"
_ADDRESS = {"adrfam": "ipv4", "trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": "4420"}

# The guest has no ip command. This is SIOCSIFFLAGS with IFF_UP.
_LOOPBACK_UP = """
import _socket, fcntl
socket = _socket.socket()
fcntl.ioctl(socket.fileno(), 0x8914, b"lo".ljust(16, b"\\0") + b"\\1".ljust(24, b"\\0"))
"""

# /dev/nvme-fabrics answers on the descriptor that has made the request.
_CONNECT = 'exec 3<>/dev/nvme-fabrics; printf %s "$0" >&3; cat <&3'


def enable_loopback(guest: Guest) -> None:
    """Bring the guest's loopback interface up."""
    guest.run("python3", "-I", "-S", "-c", _LOOPBACK_UP)


def start(guest: Guest) -> None:
    """Load the target and give it a port, unless that has been done."""
    if guest.glob(_PORT):
        return
    enable_loopback(guest)
    guest.run("modprobe", "nvmet_tcp")
    guest.run("sh", "-ec", f"mount -t configfs none /sys/kernel/config; mkdir {_PORT}")
    for name, value in _ADDRESS.items():
        guest.write(f"{_PORT}/addr_{name}", value)


def export(guest: Guest, nqn: str) -> str:
    """Offer a subsystem with one namespace, and return the guest's file behind that."""
    subsystem, file = f"{_ROOT}/subsystems/{nqn}", f"/tmp/{nqn}"
    namespace = f"{subsystem}/namespaces/1"
    if guest.glob(subsystem):
        return file
    guest.run("sh", "-ec", f"truncate -s {MIB} {file}; mkdir {subsystem} {namespace}")
    guest.write(f"{subsystem}/attr_allow_any_host", "1")
    for name, value in (("device_path", file), ("buffered_io", "1"), ("enable", "1")):
        guest.write(f"{namespace}/{name}", value)
    guest.run("ln", "-s", subsystem, f"{_PORT}/subsystems")
    return file


def connect(guest: Guest, nqn: str) -> str:
    """Connect with nvme-tcp, which must be loaded, and return the controller's name."""
    address = f"transport=tcp,traddr={_ADDRESS['traddr']},trsvcid={_ADDRESS['trsvcid']}"
    # A busy host must not make the guest miss a Keep Alive.
    options = f"{address},nqn={nqn},nr_io_queues=1,keep_alive_tmo=3600,duplicate_connect"
    instance, _ = guest.run("sh", "-ec", _CONNECT, options).stdout.split(",")
    return f"nvme{instance.removeprefix('instance=')}"


def disconnect(guest: Guest, controller: str) -> None:
    """Delete a controller, and wait until it is gone."""
    guest.write(f"/sys/class/nvme/{controller}/delete_controller", "1")
