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
    sync::Arc,
    workqueue::WorkItem, //
};
use kernel_ext::class;
use nvme_proto::{
    command::{
        Command,
        Log, //
    },
    event::{
        self,
        Event, //
    },
    lifecycle::{
        self,
        Cause,
        State, //
    },
    status::Status,
};

/// Where the one event request is. The admin queue has a slot and an id for no more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EventRequest {
    Unsent,
    /// The controller has it, or has refused it.
    Open,
    /// The event work has yet to take the answer.
    Answered(Event),
}

impl EventRequest {
    /// Changes to `to` if it is `from`, and returns whether it was.
    fn advance(&mut self, from: Self, to: Self) -> bool {
        let applies = *self == from;
        if applies {
            *self = to;
        }
        applies
    }

    fn take_answer(&mut self) -> Option<Event> {
        let Self::Answered(event) = *self else {
            return None;
        };
        *self = Self::Unsent;
        Some(event)
    }
}

impl Controller {
    /// Takes in the completion of the event request. It runs in an interrupt handler.
    pub(crate) fn event_arrived(self: &Arc<Self>, status: Status, result: u32) {
        // After a failure the request still counts as open, so that no other is sent.
        let Some(answered) = Event::from_completion(status, result).map(EventRequest::Answered)
        else {
            return;
        };
        if self.event.lock().advance(EventRequest::Open, answered) {
            self.shared.scans.enqueue::<_, EVENT_WORK>(self.clone());
        }
    }

    /// Takes note that a disabled controller has no event request.
    pub(super) fn forget_event_request(&self) {
        self.event
            .lock()
            .advance(EventRequest::Open, EventRequest::Unsent);
    }

    /// Sends the event request, unless it is open or its answer is waiting.
    pub(super) fn await_event(&self) {
        let wants_events = |facts: super::Facts| Command::enable_notices(&facts.info).is_some();
        let Some(hardware) = self
            .hardware()
            .filter(|_| self.facts().is_some_and(wants_events))
        else {
            return;
        };
        // Under the queue's lock, so it cannot count as open on a queue that is stopped.
        hardware.with_admin_sq(|sq| {
            if self
                .event
                .lock()
                .advance(EventRequest::Unsent, EventRequest::Open)
            {
                sq.push(&Command::event_request(), event::REQUEST_ID);
                sq.commit();
            }
        });
    }

    fn handle(self: &Arc<Self>, event: Event) -> Result {
        // The controller sends no more notices of a kind until its log has been read.
        match event {
            Event::Rescan => {
                let cleared = answer(self.admin()?.log(Log::ChangedNamespaces)).map(drop);
                self.request_scan();
                cleared?
            }
            Event::FirmwareActivation => self.follow_activation()?,
            Event::Report(variable) => {
                class::announce_change(self.device(), fmt!("{}", Shown(variable)))?
            }
            Event::Reset => _ = self.start_reset(lifecycle::Event::Reset, Cause::InternalError),
            Event::UnknownNotice(result) if self.may_log() => {
                dev_warn!(self.device(), "unknown notice {:#010x}\n", result);
            }
            _ => {}
        }
        Ok(())
    }
}

impl WorkItem<EVENT_WORK> for Controller {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Some(event) = this.event.lock().take_answer() else {
            return;
        };
        match this.handle(event) {
            // A bring-up starts afresh.
            Ok(()) | Err(ECANCELED) => {}
            Err(error) => dev_warn!(this.device(), "cannot handle an event: {:?}\n", error),
        }
        if this.state() == State::Live {
            this.await_event();
        }
    }
}
