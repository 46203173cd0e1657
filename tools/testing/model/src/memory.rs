// SPDX-License-Identifier: GPL-2.0

//! What the device can reach: the windows that QEMU has mapped, and its own memory buffer.

use std::{
    collections::{hash_map::Entry, BTreeMap, HashMap},
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    sync::{atomic::Ordering, Arc},
};

use vm_memory::{Bytes, FileOffset, MmapRegion, VolatileMemory, VolatileSlice};

use crate::command::{Checked, Refusal};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone)]
struct Window {
    len: u64,
    file: Arc<MmapRegion>,
    offset: u64,
    readable: bool,
    writable: bool,
}

#[derive(Default)]
pub struct Memory {
    windows: BTreeMap<u64, Window>,
    /// An IOMMU sends a window for each page, so each file is mapped once, by inode.
    files: HashMap<u64, Arc<MmapRegion>>,
    pub address_bits: u32,
    pub cmb: Vec<u8>,
    /// The bus address at which commands name `cmb`.
    pub cmb_base: Option<u64>,
}

impl Memory {
    pub fn map(
        &mut self,
        (address, len): (u64, u64),
        (file, offset): (File, u64),
        (readable, writable): (bool, bool),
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
        let window = Window {
            len,
            file,
            offset,
            readable,
            writable,
        };
        self.windows.insert(address, window);
        Ok(())
    }

    pub fn unmap(&mut self, address: u64, len: u64) {
        let end = address.saturating_add(len);
        let below = self.windows.range(..end).rev();
        let overlapping: Vec<_> = below
            .take_while(|(start, window)| *start + window.len > address)
            .map(|(start, window)| (*start, window.clone()))
            .collect();
        for (start, mut window) in overlapping {
            self.windows.remove(&start);
            if start + window.len > end {
                let mut rest = window.clone();
                rest.len -= end - start;
                rest.offset += end - start;
                self.windows.insert(end, rest);
            }
            if start < address {
                window.len = address - start;
                self.windows.insert(start, window);
            }
        }
    }

    /// Returns as much of a range as lies in its first window.
    fn slice(&self, address: u64, len: usize, access: Access) -> Checked<VolatileSlice<'_>> {
        let bits = self.address_bits;
        require!(
            address.checked_shr(bits).unwrap_or(0) == 0,
            39,
            "address {address:#x} has more than {bits} bits"
        );
        let nearest = self.windows.range(..=address).next_back();
        let slice = nearest.and_then(|(start, window)| {
            let skipped = address - start;
            let allowed = match access {
                Access::Read => window.readable,
                Access::Write => window.writable,
            };
            let room = window.len.checked_sub(skipped)?;
            let offset = (window.offset + skipped) as usize;
            let slice = window.file.get_slice(offset, len.min(room as usize));
            slice.ok().filter(|_| allowed && room > 0)
        });
        slice.ok_or_else(|| {
            Refusal::Broken(
                37,
                format!("{address:#x} is not mapped for a DMA {access:?}"),
            )
        })
    }

    pub fn reaches(&self, address: u64, len: u64, access: Access) -> Checked {
        let mut done = 0;
        while done < len {
            done += self
                .slice(address + done, (len - done) as usize, access)?
                .len() as u64;
        }
        Ok(())
    }

    /// Returns the part of the controller memory buffer that a range names.
    pub fn in_cmb(&self, address: u64, len: usize) -> Option<&[u8]> {
        let offset = address.checked_sub(self.cmb_base?)? as usize;
        self.cmb.get(offset..)?.get(..len)
    }

    pub fn read(&self, address: u64, len: usize) -> Checked<Vec<u8>> {
        if let Some(own) = self.in_cmb(address, len) {
            return Ok(own.to_vec());
        }
        let (mut data, mut done) = (vec![0; len], 0);
        while done < len {
            let slice = self.slice(address + done as u64, len - done, Access::Read)?;
            done += slice.copy_to(&mut data[done..]);
        }
        Ok(data)
    }

    pub fn write(&self, address: u64, data: &[u8]) -> Checked {
        let mut done = 0;
        while done < data.len() {
            let slice = self.slice(address + done as u64, data.len() - done, Access::Write)?;
            slice.copy_from(&data[done..]);
            done += slice.len();
        }
        Ok(())
    }

    /// Reads a dword that the host may be writing, in order with all other accesses.
    pub fn load(&self, address: u64) -> Checked<u32> {
        let value = self
            .slice(address, 4, Access::Read)?
            .load(0, Ordering::SeqCst);
        value.map(u32::from_le).map_err(|_| misaligned(address))
    }

    /// Writes a dword in one piece, in order with all other accesses.
    pub fn store(&self, address: u64, value: u32) -> Checked {
        let slice = self.slice(address, 4, Access::Write)?;
        let stored = slice.store(value.to_le(), 0, Ordering::SeqCst);
        stored.map_err(|_| misaligned(address))
    }
}

fn misaligned(address: u64) -> Refusal {
    Refusal::Broken(26, format!("{address:#x} is not dword aligned"))
}
