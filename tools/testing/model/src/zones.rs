// SPDX-License-Identifier: GPL-2.0

//! Enough of the Zoned Namespace Command Set for a disk that can be read: its zones stay empty.

use crate::{
    command::{refuse, status, Checked, Command},
    controller::Controller,
    fields::{ns, Page},
};

pub const COMMAND_SET: u8 = 2;

const ZONE_BLOCKS: u64 = 1 << 15;

/// Returns the command set's Identify Namespace.
pub fn namespace_page() -> Page {
    let mut page = Page::default();
    // MAR and MOR: no limits.
    page.put(4, 8, u64::MAX);
    for format in 0..64 {
        page.put(2816 + 16 * format, 8, ZONE_BLOCKS);
    }
    page
}

impl Controller {
    pub fn report_zones(&mut self, command: &Command) -> Checked {
        let namespace = self.active(command.nsid())?;
        if namespace.command_set != COMMAND_SET {
            return refuse(status::INVALID_OPCODE);
        }
        let len = 4 * (u64::from(command.dw[12]) + 1);
        let zones = command.qword(10) / ZONE_BLOCKS..namespace.id.get(ns::NSZE) / ZONE_BLOCKS;
        let zones: Vec<_> = zones.take((len / 64).saturating_sub(1) as usize).collect();
        let mut words = vec![zones.len() as u64, 0, 0, 0, 0, 0, 0, 0];
        for start in zones.iter().map(|zone| zone * ZONE_BLOCKS) {
            // Sequential and empty, then its capacity, its start and its write pointer.
            words.extend([0x1002, ZONE_BLOCKS, start, start, 0, 0, 0, 0]);
        }
        let data = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.send(command, data, len)
    }
}
