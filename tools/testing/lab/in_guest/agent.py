# SPDX-License-Identifier: GPL-2.0
"""The guest's agent, which carries out the host's requests.

A request is one line of JSON on a virtio serial port, and so is its reply. Each request runs in its
own thread, so the host can send another while one blocks. Binary data is in Base64.
"""

import glob
import io
import json
import mmap
import os
import select
import subprocess
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

MAP_HUGETLB = 0x40000
HUGE_PAGE = 2 << 20
PORT_DRIVER = "/sys/bus/virtio/drivers/virtio_console"
CONNECT_SECONDS = 60

#: The offset and the length of each segment of a buffer.
Layout = list[tuple[int, int]]

children: dict[int, subprocess.Popen[bytes]] = {}


def spawn(argv: list[str]) -> int:
    """Start a command and return its process id."""
    pipe = subprocess.PIPE
    child = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe)
    children[child.pid] = child
    return child.pid


def wait(pid: int, stdin: str) -> tuple[int, str, str]:
    """Write a command's standard input, and return its status and output when it ends."""
    child = children.pop(pid)
    out, err = child.communicate(b64decode(stdin))
    return child.returncode, out.decode(errors="replace"), err.decode(errors="replace")


def read(path: str) -> str:
    """Return a file's contents."""
    with open(path, "rb") as file:
        return b64encode(file.read()).decode()


def read_all(patterns: list[str]) -> dict[str, str]:
    """Return the text of every readable file that matches."""
    contents = {}
    for path in sorted(path for pattern in patterns for path in glob.glob(pattern)):
        with suppress(OSError), open(path, errors="replace") as file:
            contents[path] = file.read().strip()
    return contents


def write(path: str, data: str, mode: int) -> None:
    """Replace a file's contents."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(b64decode(data))


def buffers(length: int, layout: Layout) -> list[memoryview]:
    """Allocate one buffer, or the segments of a layout.

    Segments lie in huge pages, so that their physical layout is the same as their virtual one.
    """
    if not layout:
        return [memoryview(mmap.mmap(-1, length))]
    pages = -(-max(map(sum, layout)) // HUGE_PAGE)
    memory = memoryview(mmap.mmap(-1, pages * HUGE_PAGE, mmap.MAP_PRIVATE | MAP_HUGETLB))
    return [memory[start : start + size] for start, size in layout]


@contextmanager
def opened(path: str, flags: int) -> Iterator[int]:
    """Open a file with O_DIRECT."""
    fd = os.open(path, os.O_DIRECT | flags)
    try:
        yield fd
    finally:
        os.close(fd)


def read_direct(path: str, offset: int, length: int, layout: Layout) -> str:
    """Read with O_DIRECT, in one system call."""
    pieces = buffers(length, layout)
    with opened(path, os.O_RDONLY) as fd:
        count = os.preadv(fd, pieces, offset)
    return b64encode(b"".join(pieces)[:count]).decode()


def write_direct(path: str, offset: int, data: str, flags: int, layout: Layout) -> int:
    """Write with O_DIRECT, in one system call."""
    source = io.BytesIO(b64decode(data))
    pieces = buffers(len(source.getvalue()), layout)
    for piece in pieces:
        source.readinto(piece)
    with opened(path, os.O_WRONLY | flags) as fd:
        return os.pwritev(fd, pieces, offset)


def fsync(path: str) -> None:
    """Flush a file or a disk."""
    with open(path, "rb", 0) as file:
        os.fsync(file)


CALLS: dict[str, Callable[..., object]] = {
    "spawn": spawn,
    "wait": wait,
    "kill": os.kill,
    "read": read,
    "read_all": read_all,
    "write": write,
    "read_direct": read_direct,
    "write_direct": write_direct,
    "fsync": fsync,
    "glob": glob.glob,
    "realpath": os.path.realpath,
}


def connect() -> int:
    """Open the port, once the host is at its other end."""
    # The port appears a moment after its device, when QEMU announces it, and opens later still.
    port = None
    while port is None:
        try:
            port = os.open(glob.glob("/dev/vport*")[0], os.O_RDWR)
        except (IndexError, OSError):
            time.sleep(0.01)
    if not select.select([], [port], [], CONNECT_SECONDS)[1]:
        raise SystemExit("the host has gone away")
    return port


def reconnect(port: int) -> None:
    """Reopen the port under the same file descriptor, if it has hung up.

    After a resume, virtio_console misses QEMU's message that the host is connected. Rebinding the
    driver makes QEMU send it again.
    """
    poll = select.poll()
    poll.register(port, select.POLLHUP)
    if not poll.poll(0):
        return
    (device,) = glob.glob(f"{PORT_DRIVER}/virtio*")
    for action in ("unbind", "bind"):
        with open(f"{PORT_DRIVER}/{action}", "w") as file:
            file.write(os.path.basename(device))
    fresh = connect()
    os.dup2(fresh, port, inheritable=False)
    os.close(fresh)


def main() -> None:
    """Serve until the host goes away."""
    port = connect()
    replies = open(port, "wb", closefd=False)  # noqa: SIM115
    lock = threading.Lock()

    def reply(**message: object) -> None:
        with lock:
            reconnect(port)
            replies.write(json.dumps(message).encode() + b"\n")
            replies.flush()

    def serve(number: int, call: str, args: list[object]) -> None:
        try:
            reply(id=number, value=CALLS[call](*args))
        except OSError as error:
            reply(id=number, error=[error.errno, error.strerror, args[0]])

    reply(id=0, value="ready")
    while True:
        with suppress(OSError), open(port, "rb", closefd=False) as requests:
            for line in requests:
                threading.Thread(target=serve, args=json.loads(line), daemon=True).start()
        with lock:
            reconnect(port)


if __name__ == "__main__":
    main()
