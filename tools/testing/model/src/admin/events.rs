// SPDX-License-Identifier: GPL-2.0

//! Asynchronous events.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    command::{Command, Outcome},
    completion::Delivery,
    controller::Controller,
};

/// An event that the controller raises by itself.
pub struct Event {
    /// Dword 0 of the completion: the log page, the event information and the type, a byte each.
    result: u32,
    /// The bit of Asynchronous Event Configuration that enables the event.
    enable_bit: u32,
}

pub const TEMPERATURE: Event = Event {
    result: 0x02_01_01,
    enable_bit: 1,
};
pub const NAMESPACE_CHANGED: Event = Event {
    result: 0x04_00_02,
    enable_bit: 8,
};
pub const ACTIVATION_STARTING: Event = Event {
    result: 0x03_01_02,
    enable_bit: 9,
};
pub const ANA_CHANGE: Event = Event {
    result: 0x0c_03_02,
    enable_bit: 11,
};

#[derive(Default)]
pub struct Events {
    /// The outstanding Asynchronous Event Requests, oldest first.
    pub requests: VecDeque<Command>,
    /// One of them has failed, after which the host must send no more.
    pub request_failed: bool,
    /// The Asynchronous Event Configuration feature.
    pub configuration: u32,
    /// The contents of the Changed Namespace List log.
    pub changed_namespaces: BTreeSet<u32>,
    /// Dword 0 of each event that is not yet reported.
    waiting: Vec<u32>,
    /// The event types that are masked since their last report, each with the log page that the
    /// host must read to unmask it.
    masked: BTreeMap<u8, u8>,
}

impl Controller {
    pub fn request_event(&mut self, command: &Command) -> Outcome {
        self.runtime.events.requests.push_back(*command);
        self.report_events();
        Ok(None)
    }

    /// Posts an event if the host has enabled it.
    pub fn notify(&mut self, event: Event) {
        if (self.runtime.events.configuration >> event.enable_bit) & 1 == 1 {
            self.post_event(event.result);
        }
    }

    /// Posts the event with this dword 0, whether the host has enabled it or not.
    pub fn post_event(&mut self, result: u32) {
        if !self.runtime.events.waiting.contains(&result) {
            self.runtime.events.waiting.push(result);
        }
        self.report_events();
    }

    /// Unmasks the event types of a log page that the host has just read.
    pub fn clear_events(&mut self, log: u8) {
        let events = &mut self.runtime.events;
        events.masked.retain(|_, page| *page != log);
        // The log page also covers its events that were not yet reported.
        events.waiting.retain(|result| (result >> 16) as u8 != log);
        self.report_events();
    }

    /// Completes one outstanding request for each waiting event whose type is not masked.
    fn report_events(&mut self) {
        loop {
            let events = &mut self.runtime.events;
            let unmasked = |result: &u32| !events.masked.contains_key(&(*result as u8 & 7));
            let Some(index) = events.waiting.iter().position(unmasked) else {
                return;
            };
            let Some(request) = events.requests.pop_front() else {
                return;
            };
            let result = events.waiting.remove(index);
            events.masked.insert(result as u8 & 7, (result >> 16) as u8);
            self.complete(&request, 0, result, Delivery::Normal);
        }
    }
}
