// SPDX-License-Identifier: GPL-2.0

//! The queue limits of a head disk.

use crate::block::{
    zone,
    Limits, //
};

impl Limits {
    /// Returns the limits within which a bio suits both `self` and `other`, two paths to one
    /// device.
    ///
    /// What describes the device and not the path, such as the block size, is taken from `self`.
    ///
    /// # Examples
    ///
    /// ```
    /// use kernel_ext::block::Limits;
    ///
    /// let near = Limits { max_hw_sectors: 256, chunk_sectors: 96, ..Limits::default() };
    /// let far = Limits { max_hw_sectors: 128, chunk_sectors: 64, ..Limits::default() };
    /// let both = near.common_with(&far);
    /// assert_eq!((both.max_hw_sectors, both.chunk_sectors), (128, 32));
    /// ```
    pub fn common_with(&self, other: &Self) -> Self {
        let zones = self
            .zones
            .zip(other.zones)
            .map(|(own, other)| zone::Limits {
                max_append_sectors: own.max_append_sectors.min(other.max_append_sectors),
                ..own
            });
        let has_same_boundary = self.atomic_write_hw_boundary == other.atomic_write_hw_boundary;
        let atomic_write_hw_max = self.atomic_write_hw_max.min(other.atomic_write_hw_max);
        Self {
            max_hw_sectors: self.max_hw_sectors.min(other.max_hw_sectors),
            max_segments: self.max_segments.min(other.max_segments),
            virt_boundary_mask: self.virt_boundary_mask | other.virt_boundary_mask,
            dma_alignment: self.dma_alignment | other.dma_alignment,
            chunk_sectors: gcd(self.chunk_sectors, other.chunk_sectors),
            atomic_write_hw_max: if has_same_boundary {
                atomic_write_hw_max
            } else {
                0
            },
            max_hw_discard_sectors: self
                .max_hw_discard_sectors
                .min(other.max_hw_discard_sectors),
            max_write_zeroes_sectors: self
                .max_write_zeroes_sectors
                .min(other.max_write_zeroes_sectors),
            max_hw_wzeroes_unmap_sectors: self
                .max_hw_wzeroes_unmap_sectors
                .min(other.max_hw_wzeroes_unmap_sectors),
            write_cache: self.write_cache || other.write_cache,
            fua: self.fua || other.fua,
            max_integrity_segments: self
                .max_integrity_segments
                .min(other.max_integrity_segments),
            peer_to_peer: self.peer_to_peer && other.peer_to_peer,
            zones,
            ..*self
        }
    }
}

/// Returns the greatest common divisor, for which zero is a multiple of everything.
fn gcd(mut a: u32, mut b: u32) -> u32 {
    while let Some(remainder) = a.checked_rem(b) {
        (a, b) = (b, remainder);
    }
    a
}
