// SPDX-License-Identifier: GPL-2.0

//! Security Send and Security Receive.

use crate::{
    command::{bits, refuse, status, Command, Outcome, DONE},
    controller::Controller,
    opal,
};

const INFORMATION: u32 = 0;
const TCG: u32 = 1;
/// Six reserved bytes, the length of the list, and the list.
const PROTOCOLS: [u8; 10] = [0, 0, 0, 0, 0, 0, 0, 2, INFORMATION as u8, TCG as u8];

/// Returns the protocol, and the field whose meaning depends on it.
fn addressee(command: &Command) -> (u32, u16) {
    (
        bits(command.dw[10], 24, 8),
        bits(command.dw[10], 8, 16) as u16,
    )
}

impl Controller {
    pub fn security_send(&mut self, command: &Command) -> Outcome {
        if addressee(command) != (TCG, opal::COM_ID) {
            return refuse(status::INVALID_FIELD);
        }
        let packet = self.receive(command, command.dw[11].into())?;
        let step = self.opal.accept(&packet, &self.spec.opal_password)?;
        self.journal
            .annotate(command.number, "name", || step.into());
        DONE
    }

    pub fn security_receive(&mut self, command: &Command) -> Outcome {
        let (step, data) = match addressee(command) {
            (INFORMATION, 0) => ("protocols", PROTOCOLS.to_vec()),
            (TCG, opal::DISCOVERY) => ("discovery", self.opal.discovery(&self.spec.opal_password)),
            (TCG, opal::COM_ID) => ("response", self.opal.take_response()),
            _ => return refuse(status::INVALID_FIELD),
        };
        self.journal
            .annotate(command.number, "name", || step.into());
        self.send(command, data, command.dw[11].into())?;
        DONE
    }
}
