# SPDX-License-Identifier: GPL-2.0
"""fio workloads that verify their data."""

from lab import fio
from lab.drivers import Disk
from lab.guest import Guest
from lab.machine import KIB, MIB

#: fio's options for each way of submitting I/O. "polled" needs the parameter poll_queues.
ENGINES: dict[str, fio.Options] = {
    "psync": {"ioengine": "psync"},
    "libaio": {"ioengine": "libaio", "iodepth": 8, "iodepth_batch": 8},
    "io_uring": {"ioengine": "io_uring", "iodepth": 8, "iodepth_batch": 8},
    "fixed": {"ioengine": "io_uring", "iodepth": 8, "iodepth_batch": 8, "fixedbufs": 1},
    "polled": {"ioengine": "io_uring", "iodepth": 8, "iodepth_batch": 8, "hipri": 1},
}

# The part of the disk that each job of `matrix` has to itself.
_REGION = 8 * MIB


def _buffer_layouts(block: int) -> dict[str, fio.Options]:
    return {
        "block": {"bs": block, "size": 64 * block},
        "mixed": {"bsrange": f"{block}-{32 * KIB}", "size": MIB // 2},
        # NVMe takes any buffer that starts on a multiple of four bytes.
        "unaligned": {"bs": 260 * KIB, "size": 4 * 260 * KIB, "iomem_align": 4},
        "straddling": {"bs": 4 * KIB, "size": 64 * KIB, "iomem_align": 3 * KIB},
        "4MiB": {"bs": 4 * MIB, "size": 4 * MIB, "iodepth": 1, "iodepth_batch": 1},
    }


def matrix(block: int = 512) -> dict[str, fio.Options]:
    """Return a job for each engine and buffer layout, each on its own part of a disk."""
    jobs = {
        f"{engine}-{layout}": {"rw": "randwrite", **ENGINES[engine], **options}
        for engine in ENGINES
        for layout, options in _buffer_layouts(block).items()
    }
    # vsync joins neighbouring blocks into one writev. The third size, for trims, only spaces
    # the buffers apart. It verifies whole batches only.
    vectored = {"ioengine": "vsync", "rw": "write", "iodepth": 32, "iodepth_batch": 32}
    jobs["vectored"] = {
        **vectored,
        "bs": f"{3 * block},{3 * block},{5 * block}",
        "size": 384 * block,
    }
    return {name: {**job, "offset": n * _REGION} for n, (name, job) in enumerate(jobs.items())}


def verify(guest: Guest, disk: Disk, jobs: dict[str, fio.Options], **common: object) -> None:
    """Run jobs that write, and make sure that each read back all it wrote."""
    for job in fio.run(guest, jobs, filename=disk.path, **fio.VERIFY, **common):
        if job.read.size != job.write.size:
            raise AssertionError(
                f"{job.name} wrote {job.write.size} bytes and read {job.read.size}"
            )


def exercise(guest: Guest, *disks: Disk) -> None:
    """Briefly verify small and large I/O, on every CPU and on all the disks at once."""
    jobs: dict[str, fio.Options] = {
        f"{disk.name}-{cpu}": {"filename": disk.path, "cpus_allowed": cpu, "offset": cpu * MIB}
        for disk in disks
        for cpu in range(guest.machine.cpus)
    }
    sizes = "4k/70:16k/20:132k/10"
    fio.run(
        guest, jobs, rw="randwrite", bssplit=sizes, size=MIB // 2, **ENGINES["libaio"], **fio.VERIFY
    )
