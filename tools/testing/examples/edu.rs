// SPDX-License-Identifier: GPL-2.0

//! The registers of QEMU's `edu` device.
//!
//! Reference: <https://www.qemu.org/docs/master/specs/edu.html>

use kernel::{
    io::Io,
    prelude::*, //
};
use kernel_ext::pci::Binding;

/// Reads as the complement of what was last written to it.
pub const LIVENESS: usize = 0x04;
/// The bits of the pending interrupts.
pub const INTERRUPT_STATUS: usize = 0x24;
/// A write sets these bits in [`INTERRUPT_STATUS`], and raises the interrupt.
pub const INTERRUPT_RAISE: usize = 0x60;
/// A write clears these bits in [`INTERRUPT_STATUS`].
pub const INTERRUPT_ACKNOWLEDGE: usize = 0x64;

const DMA_SOURCE: usize = 0x80;
const DMA_DESTINATION: usize = 0x88;
const DMA_COUNT: usize = 0x90;
pub(crate) const DMA_COMMAND: usize = 0x98;
pub(crate) const DMA_RUN: u32 = 1 << 0;
const DMA_TO_HOST: u32 = 1 << 1;

/// The address that a transfer uses for the device's own buffer.
const BUFFER: u64 = 0x4_0000;
const BUFFER_BYTES: u32 = 4096;

/// Has the device copy up to 4096 bytes from one DMA address to another, and waits for that.
///
/// It copies nothing unless bus mastering is on.
pub fn copy(binding: &Binding, from: u64, to: u64, bytes: u32) -> Result {
    if !(1..=BUFFER_BYTES).contains(&bytes) {
        return Err(EINVAL);
    }
    transfer(binding, from, BUFFER, bytes, DMA_RUN)?;
    transfer(binding, BUFFER, to, bytes, DMA_RUN | DMA_TO_HOST)
}

fn transfer(binding: &Binding, from: u64, to: u64, bytes: u32, command: u32) -> Result {
    let bar = binding.bar()?;
    // The guest's memory is below 4 GiB.
    bar.try_write32(from.try_into()?, DMA_SOURCE)?;
    bar.try_write32(to.try_into()?, DMA_DESTINATION)?;
    bar.try_write32(bytes, DMA_COUNT)?;
    bar.try_write32(command, DMA_COMMAND)?;
    crate::wait_until(|| bar.try_read32(DMA_COMMAND) == Ok(command & !DMA_RUN))
}
