// SPDX-License-Identifier: GPL-2.0

//! A minimal Zoned Namespace Command Set. The zones can be reported and read, and stay empty.

use crate::{
    command::{fail, status, Command, CommandResult},
    controller::Controller,
    fields::{ns, Page},
};

/// The Command Set Identifier (CSI).
pub const COMMAND_SET: u8 = 2;

const ZONE_BLOCKS: u64 = 1 << 15;

/// Returns the command set's Identify Namespace.
pub fn namespace_page() -> Page {
    let mut page = Page::default();
    // MAR and MOR: any number of zones can be active or open.
    page.put(4, 8, u64::MAX);
    // The zone size (ZSZE) of every LBA format.
    for format in 0..64 {
        page.put(2816 + 16 * format, 8, ZONE_BLOCKS);
    }
    page
}

impl Controller {
    /// Answers Zone Management Receive with the zones from SLBA on that fit in the buffer.
    pub fn report_zones(&mut self, command: &Command) -> CommandResult {
        let namespace = self.active_namespace(command.nsid())?;
        if namespace.config.command_set != COMMAND_SET {
            return fail(status::INVALID_OPCODE);
        }
        let len = 4 * (u64::from(command.dw[12]) + 1);
        let zones = command.qword(10) / ZONE_BLOCKS..namespace.id.get(ns::NSZE) / ZONE_BLOCKS;
        let zones: Vec<_> = zones.take((len / 64).saturating_sub(1) as usize).collect();
        // The header and each descriptor are eight 64-bit words. The header starts with the count.
        let mut words = vec![zones.len() as u64, 0, 0, 0, 0, 0, 0, 0];
        for start in zones.iter().map(|zone| zone * ZONE_BLOCKS) {
            // The type (Sequential Write Required) and state (Empty), the capacity, the first block
            // and the write pointer.
            words.extend([0x1002, ZONE_BLOCKS, start, start, 0, 0, 0, 0]);
        }
        let data = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.copy_to_host(command, data, len)
    }
}
