// SPDX-License-Identifier: GPL-2.0

//! The Asynchronous Event Request, a command that the controller completes when it has news.
//!
//! It may stay in flight for good, so it is not a blk-mq request. The admin queue keeps one slot
//! and one Command Identifier for it.

use crate::{
    common::ControllerCore,
    hardware::Hardware, //
};
use kernel::prelude::*;
use kernel_ext::compat::{
    new_spinlock_irq,
    SpinLockIrq, //
};
use nvme_proto::{
    command::Command,
    event::{
        self,
        AsyncEvent, //
    }, //
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Idle,
    /// The controller has the command. A command that has failed stays here, so no other is sent.
    Submitted,
    /// The event work has yet to take this event.
    Completed(AsyncEvent),
}

#[pin_data]
pub(super) struct AsyncEventRequest {
    #[pin]
    progress: SpinLockIrq<Progress>,
}

impl AsyncEventRequest {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { progress <- new_spinlock_irq!(Progress::Idle) })
    }

    /// Changes the progress to `to` if it is `from`, and returns whether it was.
    fn advance(&self, from: Progress, to: Progress) -> bool {
        let mut progress = self.progress.lock();
        if *progress != from {
            return false;
        }
        *progress = to;
        true
    }

    /// Submits the command, if the controller reports events and the last one has been taken.
    pub(super) fn submit(&self, core: &ControllerCore, hardware: &Hardware) {
        let has_events = core
            .identity()
            .is_some_and(|identity| Command::set_async_event_config(&identity.info).is_some());
        if !has_events {
            return;
        }
        // The progress changes under the queue's lock, so that it cannot do so for a stopped queue.
        hardware.tag_sets.with_admin_sq(|sq| {
            if self.advance(Progress::Idle, Progress::Submitted) {
                sq.push(&Command::async_event_request(), event::REQUEST_ID);
                sq.commit();
            }
        });
    }

    /// Stores `event`, and returns whether the command had been submitted.
    pub(super) fn complete(&self, event: AsyncEvent) -> bool {
        self.advance(Progress::Submitted, Progress::Completed(event))
    }

    pub(super) fn take_event(&self) -> Option<AsyncEvent> {
        let mut progress = self.progress.lock();
        let Progress::Completed(event) = *progress else {
            return None;
        };
        *progress = Progress::Idle;
        Some(event)
    }

    /// Records that the controller, which is disabled, no longer has the command.
    pub(super) fn cancel(&self) {
        self.advance(Progress::Submitted, Progress::Idle);
    }
}
