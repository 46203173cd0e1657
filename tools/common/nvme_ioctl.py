# SPDX-License-Identifier: GPL-2.0
"""The request numbers of the kernel's <linux/nvme_ioctl.h>."""

import enum


class Request(enum.IntEnum):
    """NVME_IOCTL_* and NVME_URING_CMD_*."""

    ID = 0x4E40
    ADMIN_CMD = 0xC0484E41
    SUBMIT_IO = 0x40304E42
    #: SUBMIT_IO as i386 defines it. The number includes the structure's size, which is 44 there.
    SUBMIT_IO32 = 0x402C4E42
    IO_CMD = 0xC0484E43
    RESET = 0x4E44
    SUBSYS_RESET = 0x4E45
    RESCAN = 0x4E46
    ADMIN64_CMD = 0xC0504E47
    IO64_CMD = 0xC0504E48
    IO64_CMD_VEC = 0xC0504E49
    URING_IO = 0xC0484E80
    URING_IO_VEC = 0xC0484E81
    URING_ADMIN = 0xC0484E82
    URING_ADMIN_VEC = 0xC0484E83
