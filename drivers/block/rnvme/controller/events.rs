// SPDX-License-Identifier: GPL-2.0

//! Asynchronous events.

use super::{
    Controller,
    EVENT_WORK, //
};
use crate::{
    admin::answer,
    log::Shown, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Full,
            Relaxed, //
        },
        Arc,
    },
    workqueue::WorkItem,
};
use kernel_ext::class;
use nvme_proto::{
    command::Command,
    event::Event,
    lifecycle::{
        self,
        Cause,
        State, //
    },
    status::Status,
};

impl Controller {
    /// Takes in the completion of the event request. It runs in an interrupt handler.
    pub(crate) fn event_arrived(self: &Arc<Self>, status: Status, result: u32) {
        // After a failure the request still counts as open, so that no other is sent.
        if let Some(event) = Event::from_completion(status, result) {
            *self.event.lock() = Some(event);
            self.shared.scans.enqueue::<_, EVENT_WORK>(self.clone());
        }
    }

    /// Sends the event request, unless the controller has it already.
    pub(super) fn await_event(&self) {
        let wants_events = |facts: super::Facts| Command::enable_notices(&facts.info).is_some();
        let Some(hardware) = self
            .hardware()
            .filter(|_| self.facts().is_some_and(wants_events))
        else {
            return;
        };
        // Under the queue's lock, so the flag cannot be set for a queue that is stopped.
        hardware.with_admin_sq(|sq| {
            if !self.awaits_event.xchg(true, Full) {
                sq.push(Command::event_request());
                sq.commit();
            }
        });
    }

    fn handle(self: &Arc<Self>, event: Event) -> Result {
        // The controller sends no more notices of a kind until its log has been read.
        let cleared = event
            .log()
            .map_or(Ok(()), |log| answer(self.admin()?.log(log)).map(drop));
        match event {
            Event::Rescan => self.request_scan(),
            Event::Report(variable) => {
                class::announce_change(self.device(), fmt!("{}", Shown(variable)))?
            }
            Event::Reset => _ = self.start_reset(lifecycle::Event::Reset, Cause::InternalError),
            Event::UnknownNotice(result) if self.may_log() => {
                dev_warn!(self.device(), "unknown notice {:#010x}\n", result);
            }
            _ => {}
        }
        cleared
    }
}

impl WorkItem<EVENT_WORK> for Controller {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Some(event) = this.event.lock().take() else {
            return;
        };
        match this.handle(event) {
            // A bring-up starts afresh.
            Ok(()) | Err(ECANCELED) => {}
            Err(error) => dev_warn!(this.device(), "cannot handle an event: {:?}\n", error),
        }
        if this.state() == State::Live {
            this.awaits_event.store(false, Relaxed);
            this.await_event();
        }
    }
}
