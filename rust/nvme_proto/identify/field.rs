// SPDX-License-Identifier: GPL-2.0

//! Readers for fields at fixed byte offsets in Identify data and in smaller data structures.

use zerocopy::FromBytes;

use super::DATA_SIZE;

/// Returns the bytes at `OFFSET` as a `T`, or zeroes if `data` is too short to hold them.
pub(crate) fn field<T: FromBytes, const OFFSET: usize>(data: &[u8]) -> T {
    const { assert!(OFFSET + size_of::<T>() <= DATA_SIZE) };

    data.get(OFFSET..)
        .and_then(|bytes| T::read_from_prefix(bytes).ok())
        .map_or_else(T::new_zeroed, |(value, _)| value)
}

/// Returns the byte at `OFFSET`.
pub(crate) fn byte<const OFFSET: usize>(data: &[u8]) -> u8 {
    field::<_, OFFSET>(data)
}

/// Returns the little-endian word at `OFFSET`.
pub(crate) fn le16<const OFFSET: usize>(data: &[u8]) -> u16 {
    u16::from_le(field::<_, OFFSET>(data))
}

/// Returns the little-endian dword at `OFFSET`.
pub(crate) fn le32<const OFFSET: usize>(data: &[u8]) -> u32 {
    u32::from_le(field::<_, OFFSET>(data))
}

/// Returns the little-endian qword at `OFFSET`.
pub(crate) fn le64<const OFFSET: usize>(data: &[u8]) -> u64 {
    u64::from_le(field::<_, OFFSET>(data))
}

/// Returns the count that a 0's based field stands for.
pub(crate) fn zeros_based(value: impl Into<u16>) -> u32 {
    u32::from(value.into()).saturating_add(1)
}
