# SPDX-License-Identifier: GPL-2.0
"""The guest agent: it runs in the guest, and carries out the requests of `lab.channel`.

A message on the virtio port is a four-byte length and a value in `marshal` format. The sandbox
and the guests have the same Python, so they agree on that format. Requests run concurrently, so
the host can act while an earlier request blocks.

The tests make tens of thousands of requests, and an emulated CPU runs Python slowly. The agent
therefore reuses its threads and stays with low-level modules: `json`, `subprocess` and a thread
for each request would cost several times as much.
"""

from __future__ import annotations

import _thread
import glob
import marshal
import mmap
import os
import select
import sys
import time
from contextlib import suppress

# Importing `typing` would lengthen each boot.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SIGPIPE, SIGXFSZ = 13, 25
MAP_HUGETLB = 0x40000
HUGE_PAGE = 2 << 20
PORT_DRIVER = "/sys/bus/virtio/drivers/virtio_console"
CONNECT_SECONDS = 60
CHUNK = 1 << 16
LENGTH_BYTES = 4

#: The offset and the length of each piece of a buffer.
Layout = list[tuple[int, int]]

ENVIRONMENT = dict(os.environb)
#: The agent's ends of the pipes for stdin, stdout and stderr, by process id.
pipes: dict[int, tuple[int, int, int]] = {}


def spawn(argv: list[str]) -> int:
    """Start a command and return its process id."""
    (child_in, stdin), (stdout, child_out), (stderr, child_err) = os.pipe(), os.pipe(), os.pipe()
    child_ends = (child_in, child_out, child_err)
    try:
        pid = os.posix_spawnp(
            argv[0],
            argv,
            ENVIRONMENT,
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, n) for n, fd in enumerate(child_ends)],
            # Python ignores these signals, and the command would inherit that.
            setsigdef=(SIGPIPE, SIGXFSZ),
        )
    except OSError:
        for fd in (stdin, stdout, stderr):
            os.close(fd)
        raise
    finally:
        for fd in child_ends:
            os.close(fd)
    pipes[pid] = (stdin, stdout, stderr)
    return pid


def feed(fd: int, data: bytes) -> None:
    """Write a command's input, which it need not read, and close the pipe."""
    with suppress(BrokenPipeError):
        write_fully(fd, data)
    os.close(fd)


def wait(pid: int, data: bytes) -> tuple[int, bytes, bytes]:
    """Give a command its input, and return its status, stdout and stderr when it ends."""
    stdin, stdout, stderr = pipes.pop(pid)
    if data:
        _thread.start_new_thread(feed, (stdin, data))
    else:
        os.close(stdin)
    output: dict[int, list[bytes]] = {stdout: [], stderr: []}
    unfinished = [stdout, stderr]
    while unfinished:
        for fd in select.select(unfinished, [], [])[0]:
            if chunk := os.read(fd, CHUNK):
                output[fd].append(chunk)
            else:
                unfinished.remove(fd)
                os.close(fd)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status, b"".join(output[stdout]), b"".join(output[stderr])


def run(argv: list[str], data: bytes) -> tuple[int, bytes, bytes]:
    """Do `spawn` and `wait` in one request."""
    return wait(spawn(argv), data)


def read(path: str) -> bytes:
    """Return a file's contents."""
    fd = os.open(path, os.O_RDONLY)
    try:
        chunks = []
        while chunk := os.read(fd, CHUNK):
            chunks.append(chunk)
        return b"".join(chunks)
    finally:
        os.close(fd)


def read_all(patterns: list[str]) -> dict[str, bytes]:
    """Return the contents of every readable file that matches, by path."""
    contents = {}
    for pattern in patterns:
        for path in glob.glob(pattern):
            with suppress(OSError):
                contents[path] = read(path)
    return contents


def write_fully(fd: int, data: bytes) -> None:
    """Write all of the data, however little each system call takes."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def write(path: str, data: bytes, mode: int) -> None:
    """Replace a file's contents."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
    try:
        write_fully(fd, data)
    finally:
        os.close(fd)


def buffers(length: int, layout: Layout) -> list[memoryview]:
    """Return one buffer in ordinary pages or, given a layout, those pieces of huge pages.

    Huge pages are physically contiguous, so the layout decides a request's segments.
    """
    if not layout:
        return [memoryview(mmap.mmap(-1, length))]
    pages = -(-max(map(sum, layout)) // HUGE_PAGE)
    memory = memoryview(mmap.mmap(-1, pages * HUGE_PAGE, mmap.MAP_PRIVATE | MAP_HUGETLB))
    return [memory[start : start + size] for start, size in layout]


def read_direct(path: str, offset: int, length: int, layout: Layout) -> bytes:
    """Read with O_DIRECT, in one system call."""
    pieces = buffers(length, layout)
    fd = os.open(path, os.O_RDONLY | os.O_DIRECT)
    try:
        count = os.preadv(fd, pieces, offset)
    finally:
        os.close(fd)
    return b"".join(pieces)[:count]


def write_direct(path: str, offset: int, data: bytes, flags: int, layout: Layout) -> int:
    """Write with O_DIRECT, in one system call, and return the number of bytes written."""
    pieces = buffers(len(data), layout)
    rest = memoryview(data)
    for piece in pieces:
        size = min(len(piece), len(rest))
        piece[:size], rest = rest[:size], rest[size:]
    fd = os.open(path, os.O_WRONLY | os.O_DIRECT | flags)
    try:
        return os.pwritev(fd, pieces, offset)
    finally:
        os.close(fd)


def fsync(path: str) -> None:
    """Flush a file or a disk."""
    with open(path, "rb", 0) as file:
        os.fsync(file)


FUNCTIONS: dict[str, Callable[..., object]] = {
    "spawn": spawn,
    "wait": wait,
    "run": run,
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


def open_serial_line(path: str) -> int:
    """Open a serial line, which takes the place of the virtio port in User-Mode Linux."""
    import tty  # noqa: PLC0415 (it would lengthen the boot of every other guest)

    line = os.open(path, os.O_RDWR | os.O_NOCTTY)
    tty.setraw(line)
    return line


def connect() -> int:
    """Open the virtio port, and wait until the host is at its other end."""
    if line := os.environ.get("lab_line"):  # noqa: SIM112 (it is a kernel parameter)
        return open_serial_line(line)
    # The port appears a moment after its device, when QEMU announces it, and opens later still.
    port = None
    while port is None:
        try:
            port = os.open(glob.glob("/dev/vport*")[0], os.O_RDWR)
        except (IndexError, OSError):
            time.sleep(0.01)
    if not select.select([], [port], [], CONNECT_SECONDS)[1]:
        # This may be any thread, and SystemExit would end only that one.
        print("agent: the host has gone away", file=sys.stderr, flush=True)
        os._exit(1)
    return port


class Server:
    """A pool of threads that take turns to read a request, and each serve the one they read."""

    def __init__(self) -> None:
        self._port = connect()
        self._hangup = select.poll()
        self._hangup.register(self._port, select.POLLHUP)
        #: Bytes that were read from the port and are not yet a whole request.
        self._received = bytearray()
        #: Held while reading a request. It guards `_received`.
        self._reading = _thread.allocate_lock()
        #: Held while writing to the port or reconnecting it. It also guards `_idle_threads`.
        self._writing = _thread.allocate_lock()
        self._idle_threads = 1

    def _reconnect_if_hung_up(self) -> None:
        """Reopen the port, under the same file descriptor, if it has hung up.

        After a resume, virtio_console misses QEMU's message that the host is connected. Binding
        the driver again makes QEMU repeat it.
        """
        if not self._hangup.poll(0):
            return
        (device,) = glob.glob(f"{PORT_DRIVER}/virtio*")
        for action in ("unbind", "bind"):
            write(f"{PORT_DRIVER}/{action}", os.path.basename(device).encode(), 0)
        fresh = connect()
        os.dup2(fresh, self._port, inheritable=False)
        os.close(fresh)

    def _take(self, count: int) -> bytearray:
        """Return the next `count` bytes from the port."""
        while len(self._received) < count:
            try:
                chunk = os.read(self._port, CHUNK)
            except OSError:
                chunk = b""
            self._received += chunk
            if not chunk:
                with self._writing:
                    self._reconnect_if_hung_up()
        taken = self._received[:count]
        del self._received[:count]
        return taken

    def _next_request(self) -> Any:
        with self._reading:
            request = marshal.loads(self._take(int.from_bytes(self._take(LENGTH_BYTES))))
        with self._writing:
            # The request may block, so another thread must be there to read the next one.
            if self._idle_threads == 1:
                _thread.start_new_thread(self.serve, ())
            else:
                self._idle_threads -= 1
        return request

    def reply(self, number: int, value: Any, error: Any = None) -> None:
        """Send a request's result, or the arguments of its OSError."""
        message = marshal.dumps((number, value, error))
        self._reconnect_if_hung_up()
        write_fully(self._port, len(message).to_bytes(LENGTH_BYTES) + message)

    def serve(self) -> None:
        """Serve requests until the host goes away."""
        while True:
            number, name, arguments = self._next_request()
            value = error = None
            try:
                value = FUNCTIONS[name](*arguments)
            except OSError as failure:
                error = (failure.errno, failure.strerror, arguments[0])
            with self._writing:
                self._idle_threads += 1
                self.reply(number, value, error)


if __name__ == "__main__":
    server = Server()
    # No request has the number 0. This reply tells the host that the guest has booted.
    server.reply(0, "ready")
    server.serve()
