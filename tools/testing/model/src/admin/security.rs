// SPDX-License-Identifier: GPL-2.0

//! Security Send and Security Receive.

use crate::{
    command::{bits, fail, status, Command, Outcome, SUCCESS},
    controller::Controller,
    opal,
};

// Security protocols (SECP).
const INFORMATION: u32 = 0;
const TCG: u32 = 1;
/// The list of supported protocols: six reserved bytes, the list's length, and the protocols.
const PROTOCOLS: [u8; 10] = [0, 0, 0, 0, 0, 0, 0, 2, INFORMATION as u8, TCG as u8];

/// Returns the security protocol (SECP) and its specific field (SPSP), which for TCG is the ComID.
fn protocol_and_comid(command: &Command) -> (u32, u16) {
    (
        bits(command.dw[10], 24, 8),
        bits(command.dw[10], 8, 16) as u16,
    )
}

impl Controller {
    pub fn security_send(&mut self, command: &Command) -> Outcome {
        if protocol_and_comid(command) != (TCG, opal::COM_ID) {
            return fail(status::INVALID_FIELD);
        }
        let packet = self.copy_from_host(command, command.dw[11].into())?;
        let step = self
            .opal
            .handle_packet(&packet, &self.drive.opal_password)?;
        self.journal
            .annotate(command.number, "name", || step.into());
        SUCCESS
    }

    pub fn security_receive(&mut self, command: &Command) -> Outcome {
        let (step, data) = match protocol_and_comid(command) {
            (INFORMATION, 0) => ("protocols", PROTOCOLS.to_vec()),
            (TCG, opal::DISCOVERY) => ("discovery", self.opal.discovery(&self.drive.opal_password)),
            (TCG, opal::COM_ID) => ("response", self.opal.take_response()),
            _ => return fail(status::INVALID_FIELD),
        };
        self.journal
            .annotate(command.number, "name", || step.into());
        self.copy_to_host(command, data, command.dw[11].into())?;
        SUCCESS
    }
}
