// SPDX-License-Identifier: GPL-2.0

//! Firmware download and activation. An image's first eight bytes are its revision.

use std::collections::BTreeMap;

use crate::{
    admin::events,
    command::{bits, fail, status, Command, Outcome, SUCCESS},
    completion::Delivery,
    controller::Controller,
    fields::{ctrl, Field, Page},
    timers::Task,
};

// The Commit Actions.
const STORE: u32 = 0;
const STORE_AND_ACTIVATE_AT_RESET: u32 = 1;
const ACTIVATE_AT_RESET: u32 = 2;
const ACTIVATE_NOW: u32 = 3;

#[derive(Default)]
pub struct Firmware {
    /// The revision of the image that is being downloaded.
    download: Option<Vec<u8>>,
    /// The revision in each slot that has an image.
    slots: BTreeMap<u32, Vec<u8>>,
    /// The slot that was activated last, and its revision at the time.
    running: Option<(u32, Vec<u8>)>,
    /// The slot that the next reset, or the activation in progress, activates.
    pending: Option<u32>,
}

impl Firmware {
    /// Puts the running revision in Identify Controller. Until the first activation, the revision
    /// that is already there is taken as that of slot 1.
    pub fn update_revision(&mut self, id: &mut Page) {
        match &self.running {
            Some((_, revision)) => id.fill(ctrl::FR, revision, b' '),
            None => {
                self.slots.insert(1, id.bytes(ctrl::FR).to_vec());
            }
        }
    }

    pub fn activate_pending(&mut self, id: &mut Page) {
        if let Some(slot) = self.pending.take() {
            self.running = Some((slot, self.slots[&slot].clone()));
            self.update_revision(id);
        }
    }

    /// Returns the Firmware Slot Information log page.
    pub fn log(&self) -> Page {
        let mut page = Page::default();
        let active = self.running.as_ref().map_or(1, |(slot, _)| *slot);
        // Active Firmware Info: the running slot, and the one for the next reset.
        page.put(0, 1, (active | (self.pending.unwrap_or(0) << 4)).into());
        for (&slot, revision) in &self.slots {
            let offset = 8 * slot as usize;
            page.fill(Field { offset, len: 8 }, revision, b' ');
        }
        page
    }
}

impl Controller {
    /// Takes one part of an image. Only the revision, in the part at offset 0, is kept.
    pub fn download_firmware(&mut self, command: &Command) -> Outcome {
        let mut data = self.copy_from_host(command, 4 * (u64::from(command.dw[10]) + 1))?;
        if command.dw[11] == 0 {
            data.truncate(8);
            self.firmware.download = Some(data);
        }
        SUCCESS
    }

    pub fn commit_firmware(&mut self, command: &Command) -> Outcome {
        let slot = bits(command.dw[10], 0, 3);
        let action = bits(command.dw[10], 3, 3);
        // Slot 0 leaves the choice to the controller.
        let slot = if slot == 0 { 2 } else { slot };
        let firmware = &mut self.firmware;
        // Bits 3:1 of FRMW are the number of slots.
        if slot > bits(self.id_ctrl.get(ctrl::FRMW) as u32, 1, 3) {
            return fail(status::INVALID_SLOT);
        }
        match (action, firmware.download.take()) {
            (STORE | STORE_AND_ACTIVATE_AT_RESET | ACTIVATE_NOW, Some(revision)) => {
                firmware.slots.insert(slot, revision);
            }
            (ACTIVATE_AT_RESET | ACTIVATE_NOW, _) if firmware.slots.contains_key(&slot) => {}
            (STORE..=ACTIVATE_NOW, _) => return fail(status::INVALID_IMAGE),
            _ => return fail(status::INVALID_FIELD),
        }
        if action != STORE {
            firmware.pending = Some(slot);
        }
        if action != ACTIVATE_NOW {
            return SUCCESS;
        }
        // An immediate activation pauses I/O, and the command completes when the pause ends.
        self.runtime.paused = true;
        self.record_state("paused");
        self.notify(events::ACTIVATION_STARTING);
        self.timers.after(
            self.drive.delays.activation_ms,
            Task::FinishActivation(*command),
        );
        Ok(None)
    }

    pub fn finish_activation(&mut self, command: &Command) {
        self.firmware.activate_pending(&mut self.id_ctrl);
        self.runtime.paused = false;
        self.record_state("resumed");
        self.complete(command, 0, 0, Delivery::Normal);
    }
}
