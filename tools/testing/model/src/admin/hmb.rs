// SPDX-License-Identifier: GPL-2.0

//! The host memory buffer. The model marks every page, and looks for its marks later.

use crate::{
    command::{little_endian, Checked, Command, Refusal, PAGE},
    controller::Controller,
    data::Piece,
    fields::ctrl,
    memory::Access,
};

const ENABLE: u32 = 1;
const RETURNED: u32 = 2;

#[derive(Default)]
pub struct HostMemory {
    pub enabled: bool,
    /// The buffer that was given last. A reset keeps this, so that it can be returned.
    pub pieces: Vec<Piece>,
    /// Changes with each marking, so that an old copy of the buffer does not pass.
    round: u64,
}

impl HostMemory {
    /// Returns the address and the contents of a mark in each page.
    fn marks(&self) -> impl Iterator<Item = (u64, [u8; 8])> + '_ {
        let pieces = self.pieces.iter();
        let pages = pieces.flat_map(|&(start, len)| (start..start + len).step_by(PAGE as usize));
        pages.map(|page| {
            (
                page + page / PAGE % 512 * 8,
                (!page ^ self.round).to_le_bytes(),
            )
        })
    }
}

impl Controller {
    pub fn set_host_memory(&mut self, command: &Command) -> Checked {
        let flags = command.dw[11];
        require!(
            self.id.get(ctrl::HMPRE) > 0,
            53,
            "a host memory buffer without HMPRE"
        );
        require!(
            flags & !(ENABLE | RETURNED) == 0,
            34,
            "the buffer's flags are {flags:#x}"
        );
        if flags & ENABLE == 0 {
            self.release_host_memory();
            return Ok(());
        }
        require!(
            !self.hmb.enabled,
            53,
            "the host memory buffer is enabled already"
        );
        let pieces = self.host_memory_pieces(command)?;
        if flags & RETURNED != 0 {
            require!(
                pieces == self.hmb.pieces,
                53,
                "another buffer is returned than was given"
            );
            self.find_marks()?;
        }
        self.hmb.pieces = pieces;
        self.leave_marks()?;
        self.hmb.enabled = true;
        Ok(())
    }

    fn host_memory_pieces(&mut self, command: &Command) -> Checked<Vec<Piece>> {
        let (pages, list) = (u64::from(command.dw[12]), command.qword(13));
        let (count, most) = (u64::from(command.dw[15]), self.id.get(ctrl::HMMAXD));
        require!(list % 16 == 0, 53, "the descriptor list is at {list:#x}");
        let counted = (1..=pages).contains(&count) && (most == 0 || count <= most);
        require!(counted, 53, "{count} descriptors, with HMMAXD {most}");
        require!(
            pages >= self.id.get(ctrl::HMMIN),
            53,
            "{pages} pages are less than HMMIN"
        );

        self.memory.reaches(list, 16 * count, Access::Read)?;
        let mut pieces: Vec<Piece> = Vec::new();
        for (n, entry) in (1..).zip(self.memory.read(list, 16 * count as usize)?.chunks(16)) {
            let (address, size) = (little_endian(&entry[..8]), little_endian(&entry[8..12]));
            require!(
                entry[12..] == [0; 4],
                34,
                "a buffer descriptor has reserved bits"
            );
            require!(
                address % PAGE == 0 && size > 0,
                53,
                "{size} pages at {address:#x}"
            );
            // The last piece is whatever remains.
            let large = size >= self.id.get(ctrl::HMMINDS) || n == count;
            require!(large, 53, "a piece of {size} pages is less than HMMINDS");
            self.memory.reaches(address, size * PAGE, Access::Write)?;
            pieces.push((address, size * PAGE));
        }
        let total = pieces.iter().map(|(_, len)| len / PAGE).sum::<u64>();
        require!(
            total == pages,
            53,
            "HSIZE is {pages}, and the pieces have {total} pages"
        );
        let mut sorted = pieces.clone();
        sorted.sort_unstable();
        let apart = sorted
            .windows(2)
            .all(|pair| pair[0].0 + pair[0].1 <= pair[1].0);
        require!(apart, 53, "two pieces overlap");
        self.journal
            .annotate(command.number, "segments", || serde_json::json!(pieces));
        Ok(pieces)
    }

    fn leave_marks(&mut self) -> Checked {
        self.hmb.round += 1;
        self.hmb
            .marks()
            .try_for_each(|(address, mark)| self.memory.write(address, &mark))
    }

    fn find_marks(&self) -> Checked {
        for (address, mark) in self.hmb.marks() {
            let intact = self
                .memory
                .read(address, 8)
                .is_ok_and(|found| found == mark);
            require!(
                intact,
                53,
                "the host memory buffer was changed or unmapped at {address:#x}"
            );
        }
        Ok(())
    }

    /// Uses the buffer one last time.
    pub fn release_host_memory(&mut self) {
        if std::mem::take(&mut self.hmb.enabled) {
            if let Err(Refusal::Broken(rule, text)) =
                self.find_marks().and_then(|()| self.leave_marks())
            {
                self.journal.violation(rule, &text);
            }
        }
    }
}
