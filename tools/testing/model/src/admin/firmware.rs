// SPDX-License-Identifier: GPL-2.0

//! Firmware download and activation. An image's first eight bytes are its revision.

use std::collections::BTreeMap;

use crate::{
    admin::events,
    command::{bits, refuse, status, Command, Outcome, DONE},
    completion::Delivery,
    controller::Controller,
    fields::{ctrl, Field, Page},
    timers::Task,
};

const STORE: u32 = 0;
const STORE_AND_ACTIVATE_AT_RESET: u32 = 1;
const ACTIVATE_AT_RESET: u32 = 2;
const ACTIVATE_NOW: u32 = 3;

#[derive(Default)]
pub struct Firmware {
    /// The revision of the image that is being downloaded.
    download: Option<Vec<u8>>,
    /// Revisions by slot.
    slots: BTreeMap<u32, Vec<u8>>,
    /// The slot that was activated last, and its revision at the time.
    running: Option<(u32, Vec<u8>)>,
    pending: Option<u32>,
}

impl Firmware {
    pub fn show_revision(&mut self, id: &mut Page) {
        match &self.running {
            Some((_, revision)) => id.fill(ctrl::FR, revision, b' '),
            None => drop(self.slots.insert(1, id.bytes(ctrl::FR).to_vec())),
        }
    }

    pub fn activate_pending(&mut self, id: &mut Page) {
        if let Some(slot) = self.pending.take() {
            self.running = Some((slot, self.slots[&slot].clone()));
            self.show_revision(id);
        }
    }

    pub fn log(&self) -> Page {
        let mut page = Page::default();
        let active = self.running.as_ref().map_or(1, |(slot, _)| *slot);
        page.put(0, 1, (active | (self.pending.unwrap_or(0) << 4)).into());
        for (&slot, revision) in &self.slots {
            page.fill(
                Field {
                    offset: 8 * slot as usize,
                    len: 8,
                },
                revision,
                b' ',
            );
        }
        page
    }
}

impl Controller {
    pub fn download_firmware(&mut self, command: &Command) -> Outcome {
        let mut data = self.receive(command, 4 * (u64::from(command.dw[10]) + 1))?;
        if command.dw[11] == 0 {
            data.truncate(8);
            self.firmware.download = Some(data);
        }
        DONE
    }

    pub fn commit_firmware(&mut self, command: &Command) -> Outcome {
        let (slot, action) = (bits(command.dw[10], 0, 3), bits(command.dw[10], 3, 3));
        // Slot 0 leaves the choice to the controller.
        let (slot, firmware) = (if slot == 0 { 2 } else { slot }, &mut self.firmware);
        if slot > bits(self.id.get(ctrl::FRMW) as u32, 1, 3) {
            return refuse(status::INVALID_SLOT);
        }
        match (action, firmware.download.take()) {
            (STORE | STORE_AND_ACTIVATE_AT_RESET | ACTIVATE_NOW, Some(revision)) => {
                firmware.slots.insert(slot, revision);
            }
            (ACTIVATE_AT_RESET | ACTIVATE_NOW, _) if firmware.slots.contains_key(&slot) => {}
            (STORE..=ACTIVATE_NOW, _) => return refuse(status::INVALID_IMAGE),
            _ => return refuse(status::INVALID_FIELD),
        }
        if action != STORE {
            firmware.pending = Some(slot);
        }
        if action != ACTIVATE_NOW {
            return DONE;
        }
        self.session.paused = true;
        self.milestone("paused");
        self.notify(events::ACTIVATION_STARTING);
        self.timers.after(
            self.spec.delays.activation_ms,
            Task::FinishActivation(*command),
        );
        Ok(None)
    }

    pub fn finish_activation(&mut self, command: &Command) {
        self.firmware.activate_pending(&mut self.id);
        self.session.paused = false;
        self.milestone("resumed");
        self.complete(command, 0, 0, Delivery::Prompt);
    }
}
