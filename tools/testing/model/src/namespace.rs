// SPDX-License-Identifier: GPL-2.0

//! A namespace, and the file that backs it.
//!
//! The file always holds the newest data. To model a volatile write cache, the namespace keeps the
//! earlier contents of each block that was written since the last flush. A power cut restores some
//! of those.

use std::{
    collections::BTreeMap,
    fs::{File, OpenOptions},
    io,
    os::unix::fs::FileExt,
};

use vmm_sys_util::write_zeroes::WriteZeroesAt;

use crate::{
    config::NamespaceConfig,
    fields::{ns, Page},
    reservations::Reservations,
};

pub struct Namespace {
    /// The test's description.
    pub config: NamespaceConfig,
    /// Identify Namespace.
    pub id: Page,
    pub reservations: Reservations,
    /// What Namespace Attachment has set, by CNTLID. It overrides `config`.
    pub attachments: BTreeMap<u16, bool>,
    /// The backing file. A namespace of size 0 has none.
    file: Option<File>,
    /// The earlier contents of each block that has changed since the last flush, by byte offset.
    unflushed: BTreeMap<u64, Vec<Vec<u8>>>,
}

impl Namespace {
    pub fn new(config: &NamespaceConfig, image_prefix: &str) -> Result<Self, String> {
        let mut id = Page::default();
        // The LBA formats are 512 bytes, 4 KiB, and the configured block size if it is another.
        let mut formats = vec![9, 12];
        let shift = config.block_size.ilog2();
        if !formats.contains(&shift) {
            formats.push(shift);
        }
        for (n, &format) in formats.iter().enumerate() {
            id.put(ns::LBAF.offset + 4 * n + 2, 1, format.into());
            if format == shift {
                id.set(ns::FLBAS, n as u64);
            }
        }
        id.set(ns::NLBAF, formats.len() as u64 - 1);
        for field in [ns::NSZE, ns::NCAP, ns::NUSE] {
            id.set(field, config.size >> shift);
        }
        id.apply(ns::LAYOUT, &config.identify)?;

        let path = format!("{image_prefix}{}.img", config.nsid);
        let open = || -> io::Result<File> {
            let mut options = OpenOptions::new();
            let file = options.read(true).write(true).create(true).open(&path)?;
            file.set_len(config.size)?;
            Ok(file)
        };
        let file = (config.size > 0).then(open).transpose();
        Ok(Self {
            config: config.clone(),
            id,
            reservations: Reservations::default(),
            attachments: BTreeMap::new(),
            file: file.map_err(|error| format!("{path}: {error}"))?,
            unflushed: BTreeMap::new(),
        })
    }

    /// Whether the namespace is attached to the controller with this CNTLID.
    pub fn is_attached(&self, cntlid: u16) -> bool {
        let config = &self.config;
        let at_first = config.attached && config.private_to.is_none_or(|only| only == cntlid);
        self.attachments.get(&cntlid).copied().unwrap_or(at_first)
    }

    pub fn ana_group(&self) -> u32 {
        self.id.get(ns::ANAGRPID) as u32
    }

    /// Returns the block size of an LBA format, if it exists, has no metadata and is of a sane
    /// size.
    pub fn block_size_of(&self, index: u64) -> Option<u64> {
        let format = &self.id.bytes(ns::LBAF)[4 * index as usize..];
        let usable = format[..2] == [0, 0] && (9..=21).contains(&format[2]);
        (usable && index <= self.id.get(ns::NLBAF)).then(|| 1 << format[2])
    }

    /// Returns the block size of the current format, whose index is bits 3:0 and 6:5 of FLBAS.
    pub fn block_size(&self) -> Option<u64> {
        let flbas = self.id.get(ns::FLBAS);
        self.block_size_of(flbas & 0xf | (flbas >> 1) & 0x30)
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }

    pub fn read(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut data = vec![0; len as usize];
        self.file()?.read_exact_at(&mut data, offset)?;
        Ok(data)
    }

    /// Saves the contents of a range before a volatile write, or drops them before a durable one.
    fn track_change(&mut self, offset: u64, len: u64, volatile: bool) -> io::Result<()> {
        if !volatile {
            self.unflushed
                .retain(|at, _| !(offset..offset + len).contains(at));
            return Ok(());
        }
        let block = self.block_size().unwrap_or(512) as usize;
        let old = self.read(offset, len)?;
        for (at, contents) in (offset..).step_by(block).zip(old.chunks(block)) {
            self.unflushed
                .entry(at)
                .or_default()
                .push(contents.to_vec());
        }
        Ok(())
    }

    pub fn write(&mut self, offset: u64, data: &[u8], volatile: bool) -> io::Result<()> {
        self.track_change(offset, data.len() as u64, volatile)?;
        self.file()?.write_all_at(data, offset)
    }

    pub fn zero(&mut self, offset: u64, len: u64, volatile: bool) -> io::Result<()> {
        self.track_change(offset, len, volatile)?;
        self.file()?
            .try_clone()?
            .write_all_zeroes_at(offset, len as usize)
    }

    /// Erases everything, and returns the size in bytes.
    pub fn erase(&mut self) -> io::Result<u64> {
        self.flush();
        let file = self.file()?;
        let size = file.metadata()?.len();
        file.set_len(0)?;
        file.set_len(size)?;
        Ok(size)
    }

    pub fn flush(&mut self) {
        self.unflushed.clear();
    }

    /// Restores a random share of the unflushed blocks to earlier contents, and returns their
    /// number.
    pub fn lose_cache(&mut self, random: &mut fastrand::Rng) -> io::Result<u64> {
        let share = random.f64();
        let mut lost = 0;
        for (offset, versions) in std::mem::take(&mut self.unflushed) {
            if random.f64() < share {
                self.file()?
                    .write_all_at(&versions[random.usize(..versions.len())], offset)?;
                lost += 1;
            }
        }
        Ok(lost)
    }
}
