// SPDX-License-Identifier: GPL-2.0

//! Asynchronous events.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    command::{Command, Outcome},
    completion::Delivery,
    controller::Controller,
};

/// An event as dword 0 reports it, and the bit of the configuration feature that allows it.
pub type Event = (u32, u32);

pub const TEMPERATURE: Event = (0x02_01_01, 1);
pub const NAMESPACE_CHANGED: Event = (0x04_00_02, 8);
pub const ACTIVATION_STARTING: Event = (0x03_01_02, 9);

#[derive(Default)]
pub struct Events {
    pub requests: VecDeque<Command>,
    pub request_failed: bool,
    pub configuration: u32,
    pub changed_namespaces: BTreeSet<u32>,
    waiting: Vec<u32>,
    /// For each type that was reported, the log page whose reading lets it be reported again.
    masked: BTreeMap<u8, u8>,
}

impl Controller {
    pub fn request_event(&mut self, command: &Command) -> Outcome {
        self.session.events.requests.push_back(*command);
        self.report_events();
        Ok(None)
    }

    /// Posts an event if the host has asked for its kind.
    pub fn notify(&mut self, (result, bit): Event) {
        if (self.session.events.configuration >> bit) & 1 == 1 {
            self.post_event(result);
        }
    }

    pub fn post_event(&mut self, result: u32) {
        if !self.session.events.waiting.contains(&result) {
            self.session.events.waiting.push(result);
        }
        self.report_events();
    }

    pub fn clear_events(&mut self, log: u8) {
        let events = &mut self.session.events;
        events.masked.retain(|_, page| *page != log);
        // The log has told the host about these too.
        events.waiting.retain(|result| (result >> 16) as u8 != log);
        self.report_events();
    }

    fn report_events(&mut self) -> Option<()> {
        loop {
            let events = &mut self.session.events;
            let unmasked = |result: &u32| !events.masked.contains_key(&(*result as u8 & 7));
            let place = events.waiting.iter().position(unmasked)?;
            let request = events.requests.pop_front()?;
            let result = events.waiting.remove(place);
            events.masked.insert(result as u8 & 7, (result >> 16) as u8);
            self.complete(&request, 0, result, Delivery::Prompt);
        }
    }
}
