// SPDX-License-Identifier: GPL-2.0

//! The check that the host does not fail a write over too early.
//!
//! If the first controller can still execute the write, it may do so after the second has completed
//! both the copy and a later write to the same blocks. The older data then replaces the newer.

use crate::{
    command::{bits, nvm, Command},
    controller::Controller,
};

/// Returns the opcode, NSID, SLBA and NLB of a Write or a Write Zeroes.
fn written_range(command: &Command) -> Option<(u8, u32, u64, u32)> {
    if command.sqid == 0 || ![nvm::WRITE, nvm::WRITE_ZEROES].contains(&command.opcode()) {
        return None;
    }
    let blocks = bits(command.dw[12], 0, 16);
    Some((command.opcode(), command.nsid(), command.qword(10), blocks))
}

impl Controller {
    /// Returns the commands that the host must assume this controller can still execute.
    pub fn unfinished_commands(&self) -> Vec<Command> {
        if self.removed || self.registers.fatal || !self.pci.can_dma() {
            return Vec::new();
        }
        let mut commands = self.runtime.being_reset.clone();
        commands.extend(self.outstanding());
        commands.extend(self.unfetched());
        commands
    }

    /// Checks that no other controller has an unfinished write to the same blocks.
    pub fn check_failover(&mut self, command: &Command) {
        let Some(range) = written_range(command) else {
            return;
        };
        for peer in &self.peers {
            let unfinished = peer.unfinished_commands();
            let repeated = unfinished.iter().any(|it| written_range(it) == Some(range));
            check!(self, !repeated,
                rule 64: "controller {} can still execute this write: {command}", peer.cntlid());
        }
    }
}
