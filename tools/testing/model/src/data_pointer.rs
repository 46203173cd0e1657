// SPDX-License-Identifier: GPL-2.0

//! Data pointers: walking and checking PRPs and SGLs, and copying data through them.

use serde_json::json;

use crate::{
    command::{bits, little_endian, nvm, Command, CommandResult, Failure, PAGE},
    controller::Controller,
    fields::{ctrl, flag},
    memory::Access,
};

/// A bus address and a length.
pub type DmaRange = (u64, u64);

/// The largest transfer that is recorded with its data.
const MAX_RECORDED_BYTES: usize = 4096;
/// The largest transfer that the model accepts, even if MDTS allows more.
const MAX_TRANSFER_BYTES: u64 = 1 << 30;

// SGL descriptor types, as the last byte of a descriptor holds them.
const DATA_BLOCK: u8 = 0x00;
const SEGMENT: u8 = 0x20;
const LAST_SEGMENT: u8 = 0x30;

/// The host memory that a data pointer refers to.
#[derive(Default)]
struct Buffers {
    data: Vec<DmaRange>,
    /// The PRP lists or SGL segments that describe the data.
    lists: Vec<DmaRange>,
}

impl Controller {
    /// Converts a limit such as MDTS, a power of two of the minimum page size, to bytes.
    ///
    /// Returns `None` if there is no limit.
    pub fn size_limit(&self, power: u64) -> Option<u64> {
        let shift = 12 + u64::from(self.drive.cap.mpsmin) + power;
        (power > 0 && shift < 64).then(|| 1 << shift)
    }

    /// Walks and checks a command's data pointer, for a transfer of `len` bytes.
    fn buffers(&self, command: &Command, len: u64) -> CommandResult<Buffers> {
        let limit = self
            .size_limit(self.id_ctrl.get(ctrl::MDTS))
            .unwrap_or(MAX_TRANSFER_BYTES);
        require!(len <= limit.min(MAX_TRANSFER_BYTES),
            rule 32: "{len} bytes are more than MDTS allows");
        let psdt = bits(command.dw[0], 14, 2);
        if psdt == 0 {
            return self.walk_prps(command, len);
        }
        require!(command.sqid > 0, rule 31: "an SGL on the admin queue");
        require!(self.id_ctrl.get(ctrl::SGLS) & 3 != 0, rule 31: "an SGL without SGLS");
        // PSDT 1 uses an SGL for the data, and PSDT 2 for the metadata too.
        let allowed = psdt == 1 || psdt == 2 && self.id_ctrl.has(flag::SGL_IN_METADATA_POINTER);
        require!(allowed, rule 31: "PSDT is {psdt}");
        self.walk_sgl(command, len)
    }

    /// Reads a PRP list or an SGL segment, and adds it to `buffers.lists`.
    fn read_list(&self, address: u64, len: u64, buffers: &mut Buffers) -> CommandResult<Vec<u8>> {
        let step = self.drive.quirks.list_alignment;
        require!(address % 8 == 0, rule 26: "the list at {address:#x} is not qword aligned");
        require!(address % step == 0,
            rule 29: "reading {address:#x} in steps of {step} leaves its page");
        buffers.lists.push((address, len));
        self.memory.read(address, len as usize)
    }

    fn walk_prps(&self, command: &Command, len: u64) -> CommandResult<Buffers> {
        let prp1 = command.prp1();
        let prp2 = command.prp2();
        require!(prp1 != 0 && prp1 % 4 == 0, rule 26: "PRP1 is {prp1:#x}");
        let mut buffers = Buffers::default();
        let head = len.min(PAGE - prp1 % PAGE);
        buffers.data.push((prp1, head));

        let mut left = len - head;
        let count = left.div_ceil(PAGE) as usize;
        let mut pages = Vec::new();
        require!((count == 0) == (prp2 == 0), rule 27: "PRP2 is {prp2:#x} with {left} bytes left");
        if count == 1 {
            pages.push(prp2);
        }
        let mut list = prp2;
        while pages.len() < count {
            let wanted = count - pages.len();
            let slots = (PAGE - list % PAGE) as usize / 8;
            let entries = self.read_list(list, 8 * wanted.min(slots) as u64, &mut buffers)?;
            pages.extend(entries.chunks(8).map(little_endian));
            if wanted > slots {
                // The list continues, so the last entry in this page points to the next list.
                list = pages.pop().unwrap_or(0);
                require!(list != 0 && list % PAGE == 0,
                    rule 28: "a PRP list is linked to {list:#x}");
            }
        }
        for page in pages {
            require!(page != 0 && page % PAGE == 0, rule 26: "a PRP after the first is {page:#x}");
            buffers.data.push((page, left.min(PAGE)));
            left -= left.min(PAGE);
        }
        Ok(buffers)
    }

    fn walk_sgl(&self, command: &Command, len: u64) -> CommandResult<Buffers> {
        let mut buffers = Buffers::default();
        // The descriptor in the command is treated as a first segment with one entry.
        let mut segment: Vec<u8> = command.dw[6..10]
            .iter()
            .flat_map(|d| d.to_le_bytes())
            .collect();
        let mut may_continue = true;
        while !segment.is_empty() {
            let descriptors = std::mem::take(&mut segment);
            for (n, descriptor) in descriptors.chunks(16).enumerate() {
                let address = little_endian(&descriptor[..8]);
                let size = little_endian(&descriptor[8..12]);
                let kind = descriptor[15];
                require!(descriptor[12..15] == [0; 3],
                    rule 34: "an SGL descriptor has reserved bits");
                let aligned = size > 0 && (address | size) % 4 == 0;
                require!(aligned, rule 31: "an SGL descriptor for {size} bytes at {address:#x}");
                if kind == DATA_BLOCK {
                    buffers.data.push((address, size));
                    continue;
                }
                // Any other descriptor must link to the next segment. It must be the last of its
                // segment, and a Last Segment cannot have one. The bound ends a loop of links.
                let is_link = matches!(kind, SEGMENT | LAST_SEGMENT) && size % 16 == 0;
                let may_link = may_continue && 16 * (n + 1) == descriptors.len();
                let bounded = size <= 256 * PAGE && buffers.lists.len() < 4096;
                require!(is_link && may_link && bounded,
                    rule 31: "an SGL descriptor of type {kind:#x}");
                may_continue = kind == SEGMENT;
                segment = self.read_list(address, size, &mut buffers)?;
            }
        }
        let total: u64 = buffers.data.iter().map(|(_, size)| size).sum();
        let fits = total == len || total > len && self.id_ctrl.has(flag::SGL_LONGER_THAN_DATA);
        require!(fits, rule 31: "the SGL has {total} bytes for a transfer of {len}");
        let mut left = len;
        for (_, size) in &mut buffers.data {
            *size = left.min(*size);
            left -= *size;
        }
        Ok(buffers)
    }

    /// Walks a data pointer, adds its ranges to the record, and returns those of the data.
    fn record_buffers(&mut self, command: &Command, len: u64) -> CommandResult<Vec<DmaRange>> {
        let Buffers { data, lists } = self.buffers(command, len)?;
        self.journal
            .annotate(command.number, "segments", || json!(data));
        self.journal
            .annotate(command.number, "lists", || json!(lists));
        Ok(data)
    }

    /// Reads `len` bytes from a command's buffer.
    pub fn copy_from_host(&mut self, command: &Command, len: u64) -> CommandResult<Vec<u8>> {
        let mut data = Vec::new();
        for (address, size) in self.record_buffers(command, len)? {
            data.extend_from_slice(&self.memory.read(address, size as usize)?);
        }
        let is_write = command.sqid > 0 && command.opcode() == nvm::WRITE;
        if data.len() <= MAX_RECORDED_BYTES && !is_write {
            self.journal
                .annotate(command.number, "data", || json!(data));
        }
        Ok(data)
    }

    /// Writes data to a command's buffer, cut or padded with zeroes to `len` bytes.
    pub fn copy_to_host(
        &mut self,
        command: &Command,
        mut data: Vec<u8>,
        len: u64,
    ) -> CommandResult {
        let ranges = self.record_buffers(command, len)?;
        data.resize(len as usize, 0);
        let mut rest = &data[..];
        for (address, size) in ranges {
            let (chunk, after) = rest.split_at(size as usize);
            self.memory.write(address, chunk)?;
            rest = after;
        }
        Ok(())
    }

    /// Records the buffers of a Read or a Write that is held, so that a test can inspect them.
    pub fn record_held_buffers(&mut self, command: &Command) {
        if let Some((len, _)) = self.transfer(command) {
            // A bad data pointer is reported when the command is executed.
            let _ = self.record_buffers(command, len);
        }
    }

    /// Checks that the buffers of the held commands of one queue, or of all, are still mapped.
    ///
    /// This runs when the queue or the controller stops, since until then DMA could happen.
    pub fn check_buffers_are_mapped(&mut self, sqid: Option<u16>) {
        for command in &self.runtime.held {
            if sqid.is_some_and(|sqid| sqid != command.sqid) {
                continue;
            }
            let Some((len, access)) = self.transfer(command) else {
                continue;
            };
            let check_range =
                |&(address, size): &DmaRange| self.memory.check_mapped(address, size, access);
            let mapped = self
                .buffers(command, len)
                .and_then(|b| b.data.iter().try_for_each(check_range));
            if let Err(Failure::Violation(_, text)) = mapped {
                report!(self, rule 44: "{text}, before the controller had let go: {command}");
            }
        }
    }

    /// Returns the length and the DMA direction of a Read or a Write, or `None` for other commands.
    fn transfer(&self, command: &Command) -> Option<(u64, Access)> {
        let access = match command.opcode() {
            nvm::READ if command.sqid > 0 => Access::Write,
            nvm::WRITE if command.sqid > 0 => Access::Read,
            _ => return None,
        };
        let block = self.namespaces.get(&command.nsid())?.block_size()?;
        Some((u64::from(bits(command.dw[12], 0, 16) + 1) * block, access))
    }
}
