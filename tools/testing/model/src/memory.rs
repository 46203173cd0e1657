// SPDX-License-Identifier: GPL-2.0

//! DMA: the guest memory that QEMU has mapped for the device, and the controller memory buffer.

use std::{
    collections::{hash_map::Entry, BTreeMap, HashMap},
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    sync::{atomic::Ordering, Arc},
};

use vm_memory::{Bytes, FileOffset, MmapRegion, VolatileMemory, VolatileSlice};

use crate::command::{CommandResult, Failure};

/// The direction of a DMA, as the device sees it.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy)]
pub struct Permissions {
    pub read: bool,
    pub write: bool,
}

/// A range of bus addresses that is backed by a part of the guest's memory file.
#[derive(Clone)]
struct Mapping {
    len: u64,
    file: Arc<MmapRegion>,
    /// Where the range starts in `file`.
    offset: u64,
    permissions: Permissions,
}

#[derive(Default)]
pub struct Memory {
    /// The mappings by their first bus address. They do not overlap.
    mappings: BTreeMap<u64, Mapping>,
    /// The memory files by inode. With an IOMMU, QEMU sends a mapping for every page, so the
    /// mappings share one mmap of each file.
    files: HashMap<u64, Arc<MmapRegion>>,
    /// The width of the addresses that the device can generate.
    pub address_bits: u32,
    /// The contents of the controller memory buffer.
    pub cmb: Vec<u8>,
    /// The bus address that commands use for the start of `cmb`.
    pub cmb_base: Option<u64>,
}

impl Memory {
    /// Maps `len` bytes at `offset` in a file to a bus address, in place of any earlier mapping.
    pub fn map(
        &mut self,
        address: u64,
        len: u64,
        file: File,
        offset: u64,
        permissions: Permissions,
    ) -> io::Result<()> {
        let metadata = file.metadata()?;
        let file = match self.files.entry(metadata.ino()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let whole = FileOffset::new(file, 0);
                let region = MmapRegion::from_file(whole, metadata.len() as usize);
                new.insert(Arc::new(region.map_err(io::Error::other)?))
                    .clone()
            }
        };
        self.unmap(address, len);
        let mapping = Mapping {
            len,
            file,
            offset,
            permissions,
        };
        self.mappings.insert(address, mapping);
        Ok(())
    }

    /// Unmaps a range. The parts of a mapping that lie outside it stay.
    pub fn unmap(&mut self, address: u64, len: u64) {
        let end = address.saturating_add(len);
        let below = self.mappings.range(..end).rev();
        let overlapping: Vec<_> = below
            .take_while(|(start, mapping)| *start + mapping.len > address)
            .map(|(start, mapping)| (*start, mapping.clone()))
            .collect();
        for (start, mut mapping) in overlapping {
            self.mappings.remove(&start);
            if start + mapping.len > end {
                let mut rest = mapping.clone();
                rest.len -= end - start;
                rest.offset += end - start;
                self.mappings.insert(end, rest);
            }
            if start < address {
                mapping.len = address - start;
                self.mappings.insert(start, mapping);
            }
        }
    }

    /// Returns the start of a range, up to the end of the mapping that contains `address`.
    fn slice(&self, address: u64, len: usize, access: Access) -> CommandResult<VolatileSlice<'_>> {
        let bits = self.address_bits;
        require!(address.checked_shr(bits).unwrap_or(0) == 0,
            rule 39: "address {address:#x} has more than {bits} bits");
        let unmapped = || {
            Failure::Violation(
                37,
                format!("{address:#x} is not mapped for a DMA {access:?}"),
            )
        };
        let Some((start, mapping)) = self.mappings.range(..=address).next_back() else {
            return Err(unmapped());
        };
        let skipped = address - start;
        let allowed = match access {
            Access::Read => mapping.permissions.read,
            Access::Write => mapping.permissions.write,
        };
        if !allowed || skipped >= mapping.len {
            return Err(unmapped());
        }
        let offset = (mapping.offset + skipped) as usize;
        let len = len.min((mapping.len - skipped) as usize);
        mapping.file.get_slice(offset, len).map_err(|_| unmapped())
    }

    /// Checks that a whole range is mapped, without accessing it.
    pub fn check_mapped(&self, address: u64, len: u64, access: Access) -> CommandResult {
        let mut done = 0;
        while done < len {
            done += self
                .slice(address + done, (len - done) as usize, access)?
                .len() as u64;
        }
        Ok(())
    }

    /// Returns the bytes of a range, if it lies wholly in the controller memory buffer.
    pub fn in_cmb(&self, address: u64, len: usize) -> Option<&[u8]> {
        let offset = address.checked_sub(self.cmb_base?)? as usize;
        self.cmb.get(offset..)?.get(..len)
    }

    pub fn read(&self, address: u64, len: usize) -> CommandResult<Vec<u8>> {
        if let Some(own) = self.in_cmb(address, len) {
            return Ok(own.to_vec());
        }
        let mut data = vec![0; len];
        let mut done = 0;
        while done < len {
            let slice = self.slice(address + done as u64, len - done, Access::Read)?;
            done += slice.copy_to(&mut data[done..]);
        }
        Ok(data)
    }

    pub fn write(&self, address: u64, data: &[u8]) -> CommandResult {
        let mut done = 0;
        while done < data.len() {
            let slice = self.slice(address + done as u64, data.len() - done, Access::Write)?;
            slice.copy_from(&data[done..]);
            done += slice.len();
        }
        Ok(())
    }

    /// Reads a dword atomically, with a full barrier, because the guest may be writing it.
    pub fn load(&self, address: u64) -> CommandResult<u32> {
        let value = self
            .slice(address, 4, Access::Read)?
            .load(0, Ordering::SeqCst);
        value.map(u32::from_le).map_err(|_| misaligned(address))
    }

    /// Writes a dword atomically, with a full barrier, because the guest may be polling it.
    pub fn store(&self, address: u64, value: u32) -> CommandResult {
        let slice = self.slice(address, 4, Access::Write)?;
        let stored = slice.store(value.to_le(), 0, Ordering::SeqCst);
        stored.map_err(|_| misaligned(address))
    }
}

fn misaligned(address: u64) -> Failure {
    Failure::Violation(26, format!("{address:#x} is not dword aligned"))
}
