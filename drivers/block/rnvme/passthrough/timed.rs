// SPDX-License-Identifier: GPL-2.0

//! Commands whose caller waits for less than the driver's own timeout.
//!
//! A drive cannot be made to give a command back, short of a reset that every user would suffer. So
//! such a command runs in a worker, on a copy of the buffer, and its caller is free to leave.

use crate::{
    controller::Controller,
    io::{
        Nvme,
        Pdu, //
    },
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        Mutex, //
    },
    time::Msecs,
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    },
};
use kernel_ext::{
    block::mq::{
        Bounce,
        Ended,
        Handle,
        UserCommand,
        UserMemory, //
    },
    time::Completion,
    workqueue::ReclaimQueue,
};
use nvme_proto::passthrough::Effects;

enum Progress {
    Queued(Bounce),
    /// The worker has the buffer.
    Running,
    Ended(Bounce, Result<Ended<Pdu>>),
    /// The caller has left.
    Abandoned,
}

#[pin_data]
struct TimedCommand {
    controller: Arc<Controller>,
    queue: Handle<Nvme>,
    command: UserCommand<Pdu>,
    effects: Effects,
    #[pin]
    progress: Mutex<Progress>,
    #[pin]
    ended: Completion,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for TimedCommand { self.work }
}

impl TimedCommand {
    /// Takes the buffer for the worker, unless the caller has left.
    fn begin(&self) -> Option<Bounce> {
        let mut progress = self.progress.lock();
        match core::mem::replace(&mut *progress, Progress::Running) {
            Progress::Queued(bounce) => Some(bounce),
            _ => None,
        }
    }

    fn is_wanted(&self) -> bool {
        matches!(*self.progress.lock(), Progress::Running)
    }

    fn abandon(&self) -> Progress {
        core::mem::replace(&mut *self.progress.lock(), Progress::Abandoned)
    }
}

impl WorkItem for TimedCommand {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Some(mut bounce) = this.begin() else {
            return;
        };
        let execute = || {
            this.queue
                .execute_bounced(this.command, &mut bounce, || this.is_wanted())
        };
        let command = &this.command.pdu.command;
        let result = this.controller.with_effects(command, this.effects, execute);
        *this.progress.lock() = Progress::Ended(bounce, result);
        this.ended.complete_all();
    }
}

/// What a controller keeps for the commands of its users.
#[pin_data]
pub(crate) struct UserCommands {
    /// Made for the first timed command. One for each controller, so that a drive that hangs cannot
    /// use up the workers of another.
    #[pin]
    workers: Mutex<Option<ReclaimQueue>>,
    is_closed: AtomicFlag,
}

impl UserCommands {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            workers <- new_mutex!(None),
            is_closed: AtomicFlag::new(false),
        })
    }

    /// Tells whether the controller is being unbound, and sends no more commands for users.
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub(crate) fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    /// Waits for the workers, after [`Self::close`]. The controller must be failing all commands.
    pub(crate) fn wait_for_workers(&self) {
        let workers = self.workers.lock().take();
        drop(workers);
    }

    fn start(&self, command: Arc<TimedCommand>) -> Result {
        let mut workers = self.workers.lock();
        if self.is_closed() {
            return Err(ENODEV);
        }
        let workers = match &mut *workers {
            Some(workers) => workers,
            none => none.insert(ReclaimQueue::new(c"rnvme-user")?),
        };
        workers.enqueue(command);
        Ok(())
    }
}

/// Runs `command` and waits for up to `patience`. After that it fails with `EINTR`, and the drive
/// may still carry the command out.
pub(super) fn run(
    controller: &Arc<Controller>,
    queue: &Handle<Nvme>,
    (command, effects): (UserCommand<Pdu>, Effects),
    memory: &UserMemory<'_>,
    patience: Msecs,
) -> Result<Ended<Pdu>> {
    let bounce = memory.bounce()?;
    let init = pin_init!(TimedCommand {
        controller: controller.clone(),
        queue: queue.clone(),
        command,
        effects,
        progress <- new_mutex!(Progress::Queued(bounce)),
        ended <- Completion::new(),
        work <- new_work!("TimedCommand::work"),
    });
    let timed = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
    controller.user_commands.start(timed.clone())?;
    timed.ended.wait_killable(patience);
    // A command that has no tag yet is never sent after this.
    let Progress::Ended(bounce, result) = timed.abandon() else {
        return Err(EINTR);
    };
    memory.copy_back(&bounce);
    result
}
