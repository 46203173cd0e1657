// SPDX-License-Identifier: GPL-2.0

//! The structures and request numbers of `<linux/nvme_ioctl.h>`.

use core::mem::offset_of;
use kernel::ioctl::{
    _IO,
    _IOW,
    _IOWR, //
};

#[allow(dead_code, non_camel_case_types, unreachable_pub)]
mod generated {
    include!(env!("RNVME_UAPI"));
}

use generated::{
    nvme_passthru_cmd,
    nvme_passthru_cmd64, //
};
pub(super) use generated::{
    nvme_uring_cmd,
    nvme_user_io, //
};

const N: u32 = b'N' as u32;

pub(super) const ID: u32 = _IO(N, 0x40);
pub(super) const ADMIN: u32 = _IOWR::<nvme_passthru_cmd>(N, 0x41);
pub(super) const SUBMIT_IO: u32 = _IOW::<nvme_user_io>(N, 0x42);
/// `NVME_IOCTL_SUBMIT_IO` for 32-bit x86 programs, whose structure has no padding at its end.
#[cfg(CONFIG_COMPAT_FOR_U64_ALIGNMENT)]
pub(super) const SUBMIT_IO_PACKED: u32 = _IOW::<[u8; USER_IO_FIELDS]>(N, 0x42);
pub(crate) const IO: u32 = _IOWR::<nvme_passthru_cmd>(N, 0x43);
pub(crate) const RESET: u32 = _IO(N, 0x44);
pub(crate) const SUBSYSTEM_RESET: u32 = _IO(N, 0x45);
pub(crate) const RESCAN: u32 = _IO(N, 0x46);
pub(super) const ADMIN64: u32 = _IOWR::<nvme_passthru_cmd64>(N, 0x47);
pub(super) const IO64: u32 = _IOWR::<nvme_passthru_cmd64>(N, 0x48);
pub(super) const IO64_VEC: u32 = _IOWR::<nvme_passthru_cmd64>(N, 0x49);

pub(super) const URING_IO: u32 = _IOWR::<nvme_uring_cmd>(N, 0x80);
pub(super) const URING_IO_VEC: u32 = _IOWR::<nvme_uring_cmd>(N, 0x81);
pub(super) const URING_ADMIN: u32 = _IOWR::<nvme_uring_cmd>(N, 0x82);
pub(super) const URING_ADMIN_VEC: u32 = _IOWR::<nvme_uring_cmd>(N, 0x83);

/// The size of an `nvme_user_io` without the padding at its end.
pub(super) const USER_IO_FIELDS: usize = offset_of!(nvme_user_io, appmask) + size_of::<u16>();

// The offsets of the result field in the two structures of the passthrough ioctls.
pub(super) const RESULT32: usize = offset_of!(nvme_passthru_cmd, result);
pub(super) const RESULT64: usize = offset_of!(nvme_passthru_cmd64, result);

// The three structures are the same up to the timeout, so each is read as an `nvme_uring_cmd`.
const _: () = {
    let timeout = offset_of!(nvme_uring_cmd, timeout_ms);
    assert!(timeout == offset_of!(nvme_passthru_cmd, timeout_ms));
    assert!(timeout == offset_of!(nvme_passthru_cmd64, timeout_ms));
    assert!(size_of::<nvme_uring_cmd>() == size_of::<nvme_passthru_cmd>());
};
