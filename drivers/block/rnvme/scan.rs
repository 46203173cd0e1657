// SPDX-License-Identifier: GPL-2.0

//! A controller's namespaces and disks, and the scans that keep them as the drive reports them.

mod add_disk;
mod ana;
mod attached;
mod attachment;
mod disk;
mod disks;
mod exclusive;
mod freeze;
mod lookahead;
mod pass;
mod verify;

use crate::{
    admin::{
        self,
        AdminQueue, //
    },
    base::Timer,
    common::{
        ControllerCore,
        ScanTasks, //
    },
    features::Apst,
    hardware::HardwareSlot,
    io::Pdu,
    passthrough::{
        EffectsHandler,
        Execute,
        Passthrough,
        UserCommands, //
    },
    registry::{
        Departure,
        HeadDevices, //
    },
    shared::Shared, //
};
use ana::Ana;
use attached::AttachedNamespaces;
use disks::Disks;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{
        atomic::Relaxed,
        Arc,
        Mutex, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        system_freezable,
        Work,
        WorkItem, //
    }, //
};
use kernel_ext::{
    block::mq::PassthroughResult,
    compat::ECANCELED,
    memalloc,
    time::Deadline,
    workqueue, //
};
use nvme_proto::{
    block::Nsid,
    command::Command,
    lifecycle::State,
    passthrough::Effects,
    scan::{
        Backoff,
        ScanResult,
        ScanScope, //
    }, //
};
use pass::{
    ScanOutcome,
    ScanPass, //
};

pub(crate) use verify::{
    verify_all,
    verify_and_unfreeze, //
};

/// The sysfs and hwmon files whose presence depends on the controller's Identify data.
///
/// They belong to a higher layer. The scan work updates them, since a reset must not wait for that.
pub(crate) trait OptionalFiles: Send {
    fn update(&mut self);
}

/// What the last scan could not finish.
struct RetryState {
    /// The scan that the retry timer is set for, if it is set.
    scope: Option<ScanScope>,
    /// The namespaces that were not ready.
    not_ready: RBTree<Nsid, ()>,
    backoff: Backoff,
}

/// The owner of a controller's disks and of its scan work.
///
/// Each namespace refers back to this, so [`Self::delete_disks`] has to break that cycle.
#[pin_data]
pub(crate) struct Scanner {
    core: Arc<ControllerCore>,
    admin: Arc<AdminQueue>,
    shared: Arc<Shared>,
    hardware: Arc<HardwareSlot>,
    apst: Arc<Apst>,
    user_commands: Arc<UserCommands>,
    /// The namespaces of `disks` under a spinlock, for a reset, which cannot wait for a scan.
    pub(crate) attached: Arc<AttachedNamespaces>,
    #[pin]
    pub(crate) ana: Ana,
    /// Only the scan work takes this lock, and it does so before it takes `disks`.
    #[pin]
    retry: Mutex<RetryState>,
    /// This lock is held throughout a scan, and throughout a command such as Format NVM.
    #[pin]
    disks: Mutex<Disks>,
    /// This lock is held while sysfs files are removed, so no such file may wait for the scan work.
    #[pin]
    files: Mutex<Option<KBox<dyn OptionalFiles>>>,
    #[pin]
    retry_timer: Timer<Self>,
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for Scanner { self.work }
}

impl Scanner {
    pub(crate) fn new(
        admin: &Arc<AdminQueue>,
        shared: &Arc<Shared>,
        hardware: &Arc<HardwareSlot>,
        apst: &Arc<Apst>,
        user_commands: &Arc<UserCommands>,
    ) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            core: admin.core.clone(),
            admin: admin.clone(),
            shared: shared.clone(),
            hardware: hardware.clone(),
            apst: apst.clone(),
            user_commands: user_commands.clone(),
            attached: AttachedNamespaces::new(&admin.core, shared)?,
            ana <- Ana::new(),
            retry <- new_mutex!(RetryState {
                scope: None,
                not_ready: RBTree::new(),
                backoff: Backoff::default(),
            }),
            disks <- new_mutex!(Disks::new()),
            files <- new_mutex!(None),
            retry_timer <- Timer::new(),
            work <- new_work!("Scanner::work"),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Returns what a device node of this controller needs for passthrough commands.
    pub(crate) fn passthrough(self: &Arc<Self>) -> Passthrough {
        Passthrough::new(self.user_commands.clone(), self.clone())
    }

    /// Hands over the files that the scan work keeps up to date, or with `None` deletes them.
    pub(crate) fn set_files(&self, files: Option<KBox<dyn OptionalFiles>>) {
        let old = core::mem::replace(&mut *self.files.lock(), files);
        // This is outside the lock, because it waits for everyone who is using a file.
        drop(old);
    }

    /// Allows scans to be retried after a delay, until [`Self::stop_timer`].
    pub(crate) fn start_timer(self: &Arc<Self>) -> Result {
        // The workqueue is frozen during a suspend, when a scan would wake a drive that has stayed
        // on.
        let retry = |this: &Arc<Self>| this.add_tasks(ScanTasks::RETRY);
        self.retry_timer.start(system_freezable(), retry, self)
    }

    pub(crate) fn stop_timer(&self) {
        self.retry_timer.stop();
    }

    /// Queues the scan work. The caller must hold the lock of the controller's life cycle.
    pub(crate) fn queue_work(self: &Arc<Self>) {
        self.shared.scan_queue.enqueue(self.clone());
    }

    pub(crate) fn flush_work(&self) {
        workqueue::flush(&self.work);
    }

    /// Waits until the subsystem's heads have their partitions, as other disks have after a scan.
    ///
    /// The wait has a deadline, because a head holds I/O for as long as its paths are unusable.
    pub(crate) fn wait_for_partitions(&self) -> Result {
        let heads = self.shared.subsystems.heads(self.core.subsystem()?)?;
        let is_reading = |head: &Arc<HeadDevices>| head.is_reading_partitions.load(Relaxed);
        Deadline::after(self.core.io_timeout())
            .poll(|| (!heads.iter().any(is_reading)).then_some(()))
    }

    /// Queues a scan of all namespaces. If the controller is not live, the scan follows when it is.
    pub(crate) fn request_scan(self: &Arc<Self>) {
        self.add_tasks(ScanTasks::SCAN);
    }

    fn add_tasks(self: &Arc<Self>, tasks: ScanTasks) {
        self.core
            .lifecycle
            .add_scan_tasks(tasks, || self.queue_work());
    }

    /// Waits for all I/O to end, and keeps the disks frozen while `f` runs.
    pub(crate) fn with_disks_frozen<R>(&self, f: impl FnOnce() -> R) -> R {
        let mut disks = self.disks.lock();
        disks.freeze();
        let result = f();
        disks.unfreeze();
        result
    }

    /// Deletes every disk. Their dirty data are written back first if the controller `was_live`.
    pub(crate) fn delete_disks(&self, was_live: bool) {
        let mut disks = self.disks.lock();
        if !was_live {
            disks.mark_dead();
        }
        // Dropping a disk deletes it.
        *disks = Disks::new();
    }

    /// Runs the scan that `tasks` ask for, if any, and sets the timer for what it cannot finish.
    fn scan_and_schedule_retry(self: &Arc<Self>, tasks: ScanTasks) {
        let mut retry = self.retry.lock();
        let scope = if tasks.scan {
            retry.backoff = Backoff::default();
            ScanScope::All
        } else if let (true, Some(scope)) = (tasks.retry, retry.scope) {
            scope
        } else {
            return;
        };
        let has_failed = match self.scan(scope, &mut retry.not_ready) {
            Ok(outcome) => outcome == ScanOutcome::WorthRetrying,
            Err(ECANCELED) => return self.core.lifecycle.put_back_scan_tasks(tasks),
            Err(error) => {
                dev_err!(self.core.device(), "cannot scan namespaces: {:?}\n", error);
                true
            }
        };
        let has_unready_namespace = !retry.not_ready.is_empty();
        let next = retry.backoff.next(ScanResult {
            has_failed,
            has_unready_namespace,
        });
        retry.scope = next.map(|(scope, _)| scope);
        if let Some((_, delay)) = next {
            self.retry_timer.schedule(delay);
        }
    }

    fn scan(
        self: &Arc<Self>,
        scope: ScanScope,
        not_ready: &mut RBTree<Nsid, ()>,
    ) -> Result<ScanOutcome> {
        let mut disks = self.disks.lock();
        disks.remove_stale();
        if !self.core.is_live() {
            return Err(ECANCELED);
        }
        admin::refresh_nvm_limits(&self.admin)?;
        let (Some(hardware), Some(identity)) = (self.hardware.get(), self.core.identity()) else {
            return Ok(ScanOutcome::Done);
        };
        if identity.io_queues.is_none() {
            *not_ready = RBTree::new();
            return Ok(ScanOutcome::Done);
        }
        // A new path needs its ANA state. Acting on the rest of the log is for the path work.
        let ana = self.ana.update(&self.admin, &self.attached);
        if ana.needs_scan {
            self.request_scan();
        }
        if ana.next_read.is_some() || ana.needs_reset {
            hardware.tag_sets.events.clone().ana_change();
        }
        let passthrough = self.passthrough();
        ScanPass::new(
            &self.attached,
            &self.ana,
            &passthrough,
            &hardware,
            &identity,
            &mut disks,
            not_ready,
        )
        .run(scope)
    }

    /// Fails the disks of a dead controller, and lets another controller take its place.
    fn release_dead_controller(&self) {
        let (subsystems, instance) = (&self.shared.subsystems, self.core.instance());
        subsystems.release_cntlid(instance);
        for namespace in self.attached.iter() {
            subsystems.remove_namespace(instance, &namespace.io.head, Departure::ControllerDead);
        }
        self.disks.lock().mark_dead();
    }
}

impl WorkItem for Scanner {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        // A user may have changed the latency tolerance while the controller was not live.
        this.apst.update_if_live();
        if this.core.state() == State::Dead {
            return this.release_dead_controller();
        }
        let Some(tasks) = this.core.lifecycle.take_scan_tasks() else {
            return;
        };
        if tasks.update_files {
            this.disks.lock().send_head_uevents();
        }
        this.scan_and_schedule_retry(tasks);
        if this.core.lifecycle.release_paths() {
            // No head could be published on a path that was being held.
            this.request_scan();
        }
        this.attached.paths_changed();
        // If the controller is no longer live, becoming live again asks for another update.
        if tasks.update_files && this.core.is_live() {
            if let Some(files) = &mut *this.files.lock() {
                files.update();
            }
        }
    }
}

impl EffectsHandler for Scanner {
    fn run_with_effects(
        self: Arc<Self>,
        command: &Command,
        effects: Effects,
        sender: &mut dyn Execute,
    ) -> Result<PassthroughResult<Pdu>> {
        let ended = if effects.needs_freeze() {
            // Memory reclaim could otherwise wait for a write to a disk that is frozen.
            memalloc::noio(|| {
                // The command gets its tag only after this lock. Otherwise commands that wait for
                // the lock could hold all tags, and its holder could get none.
                let mut disks = self.disks.lock();
                exclusive::run(
                    &self.admin,
                    &self.hardware,
                    &self.shared.subsystems,
                    &mut disks,
                    command,
                    effects,
                    sender,
                )
            })?
        } else {
            sender.execute()?
        };
        if effects.changes_controller() && self.core.may_log() {
            dev_info!(
                self.core.device(),
                "a command may have changed the controller: reset it to be sure\n"
            );
        }
        if effects.needs_rescan() {
            self.request_scan();
            self.flush_work();
        }
        Ok(ended)
    }

    fn rescan(self: Arc<Self>, holds_paths: bool) {
        if holds_paths {
            self.core
                .lifecycle
                .hold_paths_for_scan(|| self.queue_work());
        } else {
            self.request_scan();
        }
    }
}
