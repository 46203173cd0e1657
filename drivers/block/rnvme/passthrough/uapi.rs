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
/// As 32-bit x86 has it, with no padding after the last field.
#[cfg(CONFIG_COMPAT_FOR_U64_ALIGNMENT)]
pub(super) const SUBMIT_IO_PACKED: u32 = _IOW::<[u8; USER_IO_FIELDS]>(N, 0x42);
pub(super) const IO: u32 = _IOWR::<nvme_passthru_cmd>(N, 0x43);
pub(super) const RESET: u32 = _IO(N, 0x44);
pub(super) const SUBSYSTEM_RESET: u32 = _IO(N, 0x45);
pub(super) const RESCAN: u32 = _IO(N, 0x46);
pub(super) const ADMIN64: u32 = _IOWR::<nvme_passthru_cmd64>(N, 0x47);
pub(super) const IO64: u32 = _IOWR::<nvme_passthru_cmd64>(N, 0x48);
pub(super) const IO64_VEC: u32 = _IOWR::<nvme_passthru_cmd64>(N, 0x49);

pub(super) const URING_IO: u32 = _IOWR::<nvme_uring_cmd>(N, 0x80);
pub(super) const URING_IO_VEC: u32 = _IOWR::<nvme_uring_cmd>(N, 0x81);
pub(super) const URING_ADMIN: u32 = _IOWR::<nvme_uring_cmd>(N, 0x82);
pub(super) const URING_ADMIN_VEC: u32 = _IOWR::<nvme_uring_cmd>(N, 0x83);

/// The bytes of an `nvme_user_io` before its padding.
pub(super) const USER_IO_FIELDS: usize = offset_of!(nvme_user_io, appmask) + size_of::<u16>();

/// Where the two forms of ioctl take their result.
pub(super) const RESULT32: usize = offset_of!(nvme_passthru_cmd, result);
pub(super) const RESULT64: usize = offset_of!(nvme_passthru_cmd64, result);

// Up to the timeout all three commands are alike, so each is read as an `nvme_uring_cmd`.
const _: () = {
    let timeout = offset_of!(nvme_uring_cmd, timeout_ms);
    assert!(timeout == offset_of!(nvme_passthru_cmd, timeout_ms));
    assert!(timeout == offset_of!(nvme_passthru_cmd64, timeout_ms));
    assert!(size_of::<nvme_uring_cmd>() == size_of::<nvme_passthru_cmd>());
};
