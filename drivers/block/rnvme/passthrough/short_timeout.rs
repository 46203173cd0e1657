// SPDX-License-Identifier: GPL-2.0

//! Commands whose caller waits for less than the queue's own timeout.
//!
//! Only a reset can take a command back from a drive, and every user would suffer from that. So
//! such a command runs in a worker, on a bounce buffer, and its caller can return while it is in
//! flight.

use super::effects::{
    self,
    EffectsHandler, //
};
use crate::{
    common::ControllerCore,
    io::{
        Nvme,
        Pdu, //
    }, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Completion,
        Mutex, //
    },
    time::Msecs,
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    }, //
};
use kernel_ext::{
    block::mq::{
        BounceBuffer,
        PassthroughResult,
        QueueRef,
        UserCommand,
        UserMemory, //
    },
    time,
    workqueue::ReclaimQueue, //
};
use nvme_proto::passthrough::Effects;

/// What a worker needs in order to run a command.
pub(super) struct Job {
    pub(super) handler: Arc<dyn EffectsHandler>,
    pub(super) queue: QueueRef<Nvme>,
    pub(super) request: UserCommand<Pdu>,
    pub(super) effects: Effects,
}

enum Progress {
    Queued(BounceBuffer),
    /// The worker has the bounce buffer.
    Running,
    Done(BounceBuffer, Result<PassthroughResult<Pdu>>),
    /// The caller has returned.
    Abandoned,
}

#[pin_data]
struct CommandWork {
    job: Job,
    #[pin]
    progress: Mutex<Progress>,
    #[pin]
    ended: Completion,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for CommandWork { self.work }
}

impl CommandWork {
    fn swap_progress(&self, progress: Progress) -> Progress {
        core::mem::replace(&mut *self.progress.lock(), progress)
    }

    fn caller_is_waiting(&self) -> bool {
        matches!(*self.progress.lock(), Progress::Running)
    }
}

impl WorkItem for CommandWork {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Progress::Queued(mut bounce) = this.swap_progress(Progress::Running) else {
            return;
        };
        let Job {
            handler,
            queue,
            request,
            effects,
        } = &this.job;
        // If the caller returns while this waits for a tag, the command is not sent at all.
        let mut execute =
            || queue.execute_bounced(*request, &mut bounce, || this.caller_is_waiting());
        let result = effects::run(handler, &request.pdu.command, *effects, &mut execute);
        this.swap_progress(Progress::Done(bounce, result));
        this.ended.complete_all();
    }
}

/// The workqueue of one controller. A drive that hangs thus cannot use up the workers of another.
#[pin_data]
pub(crate) struct Workers {
    core: Arc<ControllerCore>,
    /// Created for the first command.
    #[pin]
    queue: Mutex<Option<ReclaimQueue>>,
}

impl Workers {
    pub(super) fn new(core: Arc<ControllerCore>) -> impl PinInit<Self> {
        pin_init!(Self {
            core,
            queue <- new_mutex!(None),
        })
    }

    /// Runs `job`, and waits for up to `timeout`.
    ///
    /// Fails with `EINTR` if the timeout expires or a fatal signal arrives first. The drive may
    /// still carry out the command.
    pub(super) fn run(
        &self,
        job: Job,
        memory: &UserMemory<'_>,
        timeout: Msecs,
    ) -> Result<PassthroughResult<Pdu>> {
        let bounce = memory.bounce()?;
        let init = pin_init!(CommandWork {
            job,
            progress <- new_mutex!(Progress::Queued(bounce)),
            ended <- Completion::new(),
            work <- new_work!("CommandWork::work"),
        });
        let work = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        self.enqueue(work.clone())?;
        time::wait_killable(&work.ended, timeout);
        let Progress::Done(bounce, result) = work.swap_progress(Progress::Abandoned) else {
            return Err(EINTR);
        };
        memory.copy_back(&bounce);
        result
    }

    fn enqueue(&self, work: Arc<CommandWork>) -> Result {
        let mut queue = self.queue.lock();
        // Checked under the lock, so that no workqueue is created after `Self::stop`.
        if self.core.is_unbinding() {
            return Err(ENODEV);
        }
        let queue = match &mut *queue {
            Some(queue) => queue,
            none => none.insert(ReclaimQueue::new(c"rnvme-user")?),
        };
        queue.enqueue(work);
        Ok(())
    }

    /// Waits for all workers during an unbind. The controller must be failing all commands by then.
    pub(crate) fn stop(&self) {
        let queue = self.queue.lock().take();
        drop(queue);
    }
}
