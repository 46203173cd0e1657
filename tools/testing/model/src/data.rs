// SPDX-License-Identifier: GPL-2.0

//! Data pointers: from PRPs or an SGL to pieces of memory, and transfers through those.

use serde_json::json;

use crate::{
    command::{bits, little_endian, nvm, Checked, Command, Refusal, PAGE},
    controller::Controller,
    fields::ctrl,
    memory::Access,
};

/// A bus address and a length.
pub type Piece = (u64, u64);

/// The largest transfer that is recorded with its data.
const RECORDED: usize = 4096;
/// The most that the model moves for one command, also when MDTS sets no limit.
const LARGEST: u64 = 1 << 30;

const DATA_BLOCK: u8 = 0x00;
const SEGMENT: u8 = 0x20;
const LAST_SEGMENT: u8 = 0x30;

/// Where a command's data is, and where the lists are that say so.
#[derive(Default)]
struct Buffers {
    data: Vec<Piece>,
    lists: Vec<Piece>,
}

impl Controller {
    /// Returns the bytes in a power of two of the smallest pages, or `None` for no limit.
    pub fn size_limit(&self, power: u64) -> Option<u64> {
        let shift = 12 + u64::from(self.spec.cap.mpsmin) + power;
        (power > 0 && shift < 64).then(|| 1 << shift)
    }

    fn buffers(&self, command: &Command, len: u64) -> Checked<Buffers> {
        let limit = self.size_limit(self.id.get(ctrl::MDTS)).unwrap_or(LARGEST);
        require!(
            len <= limit.min(LARGEST),
            32,
            "{len} bytes are more than MDTS allows"
        );
        match bits(command.dw[0], 14, 2) {
            0 => self.walk_prps(command, len),
            kind => {
                require!(command.sqid > 0, 31, "an SGL on the admin queue");
                require!(self.id.get(ctrl::SGLS) & 3 != 0, 31, "an SGL without SGLS");
                let allowed = kind == 1 || kind == 2 && self.id.has(ctrl::SGLS, 19);
                require!(allowed, 31, "PSDT is {kind}");
                self.walk_sgl(command, len)
            }
        }
    }

    fn read_list(&self, address: u64, len: u64, buffers: &mut Buffers) -> Checked<Vec<u8>> {
        let step = self.spec.quirks.list_alignment;
        require!(
            address % 8 == 0,
            26,
            "the list at {address:#x} is not qword aligned"
        );
        require!(
            address % step == 0,
            29,
            "reading {address:#x} in steps of {step} leaves its page"
        );
        buffers.lists.push((address, len));
        self.memory.read(address, len as usize)
    }

    fn walk_prps(&self, command: &Command, len: u64) -> Checked<Buffers> {
        let (first, second) = (command.prp1(), command.prp2());
        require!(first != 0 && first % 4 == 0, 26, "PRP1 is {first:#x}");
        let mut buffers = Buffers::default();
        let head = len.min(PAGE - first % PAGE);
        buffers.data.push((first, head));

        let mut left = len - head;
        let count = left.div_ceil(PAGE) as usize;
        let mut pages = Vec::new();
        require!(
            (count == 0) == (second == 0),
            27,
            "PRP2 is {second:#x} with {left} bytes left"
        );
        if count == 1 {
            pages.push(second);
        }
        let mut list = second;
        while pages.len() < count {
            let (wanted, slots) = (count - pages.len(), (PAGE - list % PAGE) as usize / 8);
            let entries = self.read_list(list, 8 * wanted.min(slots) as u64, &mut buffers)?;
            pages.extend(entries.chunks(8).map(little_endian));
            if wanted > slots {
                list = pages.pop().unwrap_or(0);
                require!(
                    list != 0 && list % PAGE == 0,
                    28,
                    "a PRP list is linked to {list:#x}"
                );
            }
        }
        for page in pages {
            require!(
                page != 0 && page % PAGE == 0,
                26,
                "a PRP after the first is {page:#x}"
            );
            buffers.data.push((page, left.min(PAGE)));
            left -= left.min(PAGE);
        }
        Ok(buffers)
    }

    fn walk_sgl(&self, command: &Command, len: u64) -> Checked<Buffers> {
        let mut buffers = Buffers::default();
        let mut segment: Vec<u8> = command.dw[6..10]
            .iter()
            .flat_map(|d| d.to_le_bytes())
            .collect();
        let mut may_continue = true;
        while !segment.is_empty() {
            let descriptors = std::mem::take(&mut segment);
            for (n, descriptor) in descriptors.chunks(16).enumerate() {
                let address = little_endian(&descriptor[..8]);
                let (size, kind) = (little_endian(&descriptor[8..12]), descriptor[15]);
                require!(
                    descriptor[12..15] == [0; 3],
                    34,
                    "an SGL descriptor has reserved bits"
                );
                let aligned = size > 0 && (address | size) % 4 == 0;
                require!(
                    aligned,
                    31,
                    "an SGL descriptor for {size} bytes at {address:#x}"
                );
                if kind == DATA_BLOCK {
                    buffers.data.push((address, size));
                    continue;
                }
                let is_link = matches!(kind, SEGMENT | LAST_SEGMENT) && size % 16 == 0;
                let in_place = may_continue && 16 * (n + 1) == descriptors.len();
                let bounded = size <= 256 * PAGE && buffers.lists.len() < 4096;
                require!(
                    is_link && in_place && bounded,
                    31,
                    "an SGL descriptor of type {kind:#x}"
                );
                may_continue = kind == SEGMENT;
                segment = self.read_list(address, size, &mut buffers)?;
            }
        }
        let total: u64 = buffers.data.iter().map(|(_, size)| size).sum();
        let fits = total == len || total > len && self.id.has(ctrl::SGLS, 18);
        require!(
            fits,
            31,
            "the SGL has {total} bytes for a transfer of {len}"
        );
        let mut left = len;
        for (_, size) in &mut buffers.data {
            *size = left.min(*size);
            left -= *size;
        }
        Ok(buffers)
    }

    fn recorded_buffers(&mut self, command: &Command, len: u64) -> Checked<Vec<Piece>> {
        let Buffers { data, lists } = self.buffers(command, len)?;
        self.journal
            .annotate(command.number, "segments", || json!(data));
        self.journal
            .annotate(command.number, "lists", || json!(lists));
        Ok(data)
    }

    pub fn receive(&mut self, command: &Command, len: u64) -> Checked<Vec<u8>> {
        let mut data = Vec::new();
        for (address, size) in self.recorded_buffers(command, len)? {
            data.extend_from_slice(&self.memory.read(address, size as usize)?);
        }
        if data.len() <= RECORDED && !(command.sqid > 0 && command.opcode() == nvm::WRITE) {
            self.journal
                .annotate(command.number, "data", || json!(data));
        }
        Ok(data)
    }

    /// Sends `len` bytes: the data, and then zeroes.
    pub fn send(&mut self, command: &Command, mut data: Vec<u8>, len: u64) -> Checked {
        let pieces = self.recorded_buffers(command, len)?;
        data.resize(len as usize, 0);
        let mut rest = &data[..];
        for (address, size) in pieces {
            let (piece, after) = rest.split_at(size as usize);
            self.memory.write(address, piece)?;
            rest = after;
        }
        Ok(())
    }

    /// Records the buffers of a read or a write that does not run yet.
    pub fn note_buffers(&mut self, command: &Command) {
        if let Some((len, _)) = self.transfer(command) {
            // Running it will report any error.
            let _ = self.recorded_buffers(command, len);
        }
    }

    /// A held command may do its DMA at any time until its queue, or every queue, has stopped.
    pub fn check_buffers_are_mapped(&mut self, sqid: Option<u16>) {
        for command in &self.session.held {
            let stopping = sqid.is_none_or(|sqid| sqid == command.sqid);
            let Some((len, access)) = self.transfer(command).filter(|_| stopping) else {
                continue;
            };
            let reach = |&(address, size): &Piece| self.memory.reaches(address, size, access);
            let mapped = self
                .buffers(command, len)
                .and_then(|b| b.data.iter().try_for_each(reach));
            if let Err(Refusal::Broken(_, text)) = mapped {
                check!(
                    self,
                    false,
                    44,
                    "{text}, before the controller had let go: {command}"
                );
            }
        }
    }

    /// Returns the length and the direction of a read or a write.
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
