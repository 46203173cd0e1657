// SPDX-License-Identifier: GPL-2.0

//! A namespace and the file behind it.
//!
//! The file always holds the newest data. What is volatile is the other way round: the model
//! keeps what each block held since the last flush, and a power cut brings some of that back.

use std::{
    collections::BTreeMap,
    fs::{File, OpenOptions},
    io,
    os::unix::fs::FileExt,
};

use vmm_sys_util::write_zeroes::WriteZeroesAt;

use crate::{
    fields::{ns, Page},
    reservations::Reservations,
    spec::{NamespaceSpec, Spec},
};

pub struct Namespace {
    pub id: Page,
    pub uuid: Option<[u8; 16]>,
    pub attached: bool,
    pub no_write_cache: bool,
    pub rotational: bool,
    pub ready: bool,
    pub command_set: u8,
    pub reservations: Reservations,
    /// An empty namespace has none.
    file: Option<File>,
    /// By offset, the earlier contents of each block that is only in the cache.
    earlier: BTreeMap<u64, Vec<Vec<u8>>>,
}

impl Namespace {
    pub fn new(spec: &NamespaceSpec, drive: &Spec) -> Result<Self, String> {
        let mut id = Page::default();
        let mut formats = vec![9, 12];
        let shift = spec.block_size.ilog2();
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
            id.set(field, spec.size >> shift);
        }
        id.apply(ns::LAYOUT, &spec.identify)?;

        let path = format!("{}{}.img", drive.image_prefix, spec.nsid);
        let open = || -> io::Result<File> {
            let mut options = OpenOptions::new();
            let file = options.read(true).write(true).create(true).open(&path)?;
            file.set_len(spec.size)?;
            Ok(file)
        };
        let file = (spec.size > 0).then(open).transpose();
        Ok(Self {
            id,
            uuid: spec.uuid,
            attached: spec.attached,
            no_write_cache: spec.no_write_cache,
            rotational: spec.rotational,
            ready: spec.ready,
            command_set: spec.command_set,
            reservations: Reservations::default(),
            file: file.map_err(|error| format!("{path}: {error}"))?,
            earlier: BTreeMap::new(),
        })
    }

    /// Returns the block size of a format, if the model can do I/O in it.
    pub fn format_size(&self, index: u64) -> Option<u64> {
        let format = &self.id.bytes(ns::LBAF)[4 * index as usize..];
        let usable = format[..2] == [0, 0] && (9..=21).contains(&format[2]);
        (usable && index <= self.id.get(ns::NLBAF)).then(|| 1 << format[2])
    }

    pub fn block_size(&self) -> Option<u64> {
        let flbas = self.id.get(ns::FLBAS);
        self.format_size(flbas & 0xf | (flbas >> 1) & 0x30)
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }

    pub fn read(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut data = vec![0; len as usize];
        self.file()?.read_exact_at(&mut data, offset)?;
        Ok(data)
    }

    /// Notes that a range is about to change, either in the cache alone or for good.
    fn remember(&mut self, offset: u64, len: u64, volatile: bool) -> io::Result<()> {
        if !volatile {
            self.earlier
                .retain(|at, _| !(offset..offset + len).contains(at));
            return Ok(());
        }
        let block = self.block_size().unwrap_or(512) as usize;
        let old = self.read(offset, len)?;
        for (at, contents) in (offset..).step_by(block).zip(old.chunks(block)) {
            self.earlier.entry(at).or_default().push(contents.to_vec());
        }
        Ok(())
    }

    pub fn write(&mut self, offset: u64, data: &[u8], volatile: bool) -> io::Result<()> {
        self.remember(offset, data.len() as u64, volatile)?;
        self.file()?.write_all_at(data, offset)
    }

    pub fn zero(&mut self, offset: u64, len: u64, volatile: bool) -> io::Result<()> {
        self.remember(offset, len, volatile)?;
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
        self.earlier.clear();
    }

    /// Puts a random share of the cached blocks back to an earlier state, and returns how many.
    pub fn lose_cache(&mut self, random: &mut fastrand::Rng) -> io::Result<u64> {
        let (share, mut lost) = (random.f64(), 0);
        for (offset, versions) in std::mem::take(&mut self.earlier) {
            if random.f64() < share {
                self.file()?
                    .write_all_at(&versions[random.usize(..versions.len())], offset)?;
                lost += 1;
            }
        }
        Ok(lost)
    }
}
