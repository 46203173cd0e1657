// SPDX-License-Identifier: GPL-2.0

//! The host memory buffer (HMB).
//!
//! The model writes a marker into every page of the buffer. It checks the markers when it gives the
//! buffer up and when the host returns it, which shows whether the host has changed or unmapped it.

use crate::{
    command::{little_endian, Command, CommandResult, Failure, PAGE},
    controller::Controller,
    data_pointer::DmaRange,
    fields::ctrl,
    memory::Access,
};

// Enable Host Memory (EHM) and Memory Return (MR), in dword 11.
const ENABLE: u32 = 1;
const RETURNED: u32 = 2;

#[derive(Default)]
pub struct HostMemoryBuffer {
    pub enabled: bool,
    /// The buffer that the host gave last. It survives a reset, so that the host can return it.
    pub chunks: Vec<DmaRange>,
    /// Changes each time the markers are written, so that an old copy of the buffer fails the
    /// check.
    generation: u64,
}

impl HostMemoryBuffer {
    /// Returns the address and the contents of each page's marker. Its offset varies with the page.
    fn markers(&self) -> impl Iterator<Item = (u64, [u8; 8])> + '_ {
        let chunks = self.chunks.iter();
        let pages = chunks.flat_map(|&(start, len)| (start..start + len).step_by(PAGE as usize));
        pages.map(|page| {
            let offset = page / PAGE % 512 * 8;
            (page + offset, (!page ^ self.generation).to_le_bytes())
        })
    }
}

impl Controller {
    /// Handles Set Features for the host memory buffer.
    pub fn set_host_memory(&mut self, command: &Command) -> CommandResult {
        let flags = command.dw[11];
        require!(self.id_ctrl.get(ctrl::HMPRE) > 0, rule 53: "a host memory buffer without HMPRE");
        require!(flags & !(ENABLE | RETURNED) == 0, rule 34: "the buffer's flags are {flags:#x}");
        if flags & ENABLE == 0 {
            self.release_host_memory();
            return Ok(());
        }
        require!(!self.hmb.enabled, rule 53: "the host memory buffer is enabled already");
        let chunks = self.read_hmb_descriptors(command)?;
        if flags & RETURNED != 0 {
            require!(chunks == self.hmb.chunks,
                rule 53: "another buffer is returned than was given");
            self.check_markers()?;
        }
        self.hmb.chunks = chunks;
        self.write_markers()?;
        self.hmb.enabled = true;
        Ok(())
    }

    /// Reads the descriptor list, checks it against Identify Controller, and returns its chunks.
    fn read_hmb_descriptors(&mut self, command: &Command) -> CommandResult<Vec<DmaRange>> {
        let pages = u64::from(command.dw[12]);
        let list = command.qword(13);
        let count = u64::from(command.dw[15]);
        let max_count = self.id_ctrl.get(ctrl::HMMAXD);
        require!(list % 16 == 0, rule 53: "the descriptor list is at {list:#x}");
        let count_ok = (1..=pages).contains(&count) && (max_count == 0 || count <= max_count);
        require!(count_ok, rule 53: "{count} descriptors, with HMMAXD {max_count}");
        require!(pages >= self.id_ctrl.get(ctrl::HMMIN),
            rule 53: "{pages} pages are less than HMMIN");

        self.memory.check_mapped(list, 16 * count, Access::Read)?;
        let mut chunks: Vec<DmaRange> = Vec::new();
        for (n, entry) in (1..).zip(self.memory.read(list, 16 * count as usize)?.chunks(16)) {
            let address = little_endian(&entry[..8]);
            let size = little_endian(&entry[8..12]);
            require!(entry[12..] == [0; 4], rule 34: "a buffer descriptor has reserved bits");
            require!(address % PAGE == 0 && size > 0, rule 53: "{size} pages at {address:#x}");
            // The last chunk may be smaller than HMMINDS, since it holds whatever remains.
            let large_enough = size >= self.id_ctrl.get(ctrl::HMMINDS) || n == count;
            require!(large_enough, rule 53: "a piece of {size} pages is less than HMMINDS");
            self.memory
                .check_mapped(address, size * PAGE, Access::Write)?;
            chunks.push((address, size * PAGE));
        }
        let total = chunks.iter().map(|(_, len)| len / PAGE).sum::<u64>();
        require!(total == pages, rule 53: "HSIZE is {pages}, and the pieces have {total} pages");
        let mut sorted = chunks.clone();
        sorted.sort_unstable();
        let disjoint = sorted
            .windows(2)
            .all(|pair| pair[0].0 + pair[0].1 <= pair[1].0);
        require!(disjoint, rule 53: "two pieces overlap");
        self.journal
            .annotate(command.number, "segments", || serde_json::json!(chunks));
        Ok(chunks)
    }

    fn write_markers(&mut self) -> CommandResult {
        self.hmb.generation += 1;
        self.hmb
            .markers()
            .try_for_each(|(address, marker)| self.memory.write(address, &marker))
    }

    fn check_markers(&self) -> CommandResult {
        for (address, marker) in self.hmb.markers() {
            let intact = self
                .memory
                .read(address, 8)
                .is_ok_and(|found| found == marker);
            require!(intact,
                rule 53: "the host memory buffer was changed or unmapped at {address:#x}");
        }
        Ok(())
    }

    /// Disables the buffer. The markers are checked, and written again for a later return.
    pub fn release_host_memory(&mut self) {
        if !self.hmb.enabled {
            return;
        }
        self.hmb.enabled = false;
        let result = self.check_markers().and_then(|()| self.write_markers());
        if let Err(Failure::Violation(rule, text)) = result {
            self.journal.violation(rule, &text);
        }
    }
}
