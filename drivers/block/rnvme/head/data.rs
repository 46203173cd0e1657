// SPDX-License-Identifier: GPL-2.0

//! The data of a head disk, and the way that its bios take.
//!
//! [`Paths`] chooses a path for each bio. A bio that finds none, or that comes back from a path
//! that has failed, waits in a list. The requeue work submits it again whenever the paths have
//! changed.

use super::{
    paths::Paths,
    zoned::ZoneWrites, //
};
use crate::{
    base::diagnostics::Counter,
    format::NsConfig,
    namespace::{
        Namespace,
        PathOwner, //
    },
    subsystem::NsHead, //
};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        Arc,
        SpinLock, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    }, //
};
use kernel_ext::{
    block::{
        multipath::{
            self,
            Bio,
            BioList,
            Requeue, //
        },
        Status, //
    },
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    numa::Node,
    ratelimit::RateLimit,
    workqueue, //
};

/// The data of a head disk and of its generic node. Open files keep it alive after both are
/// deleted.
#[pin_data]
pub(crate) struct Head {
    #[pin]
    pub(crate) paths: Paths,
    /// The configuration that a path must agree with in order to be used.
    #[pin]
    config: SpinLock<NsConfig>,
    /// A disk cannot gain or lose zones.
    is_zoned: bool,
    /// The bios for the requeue work.
    #[pin]
    waiting: SpinLockIrq<BioList>,
    #[pin]
    zone_writes: ZoneWrites,
    #[pin]
    requeue_work: Work<Self>,
    /// Counts the bios that have had to wait for a usable path.
    pub(super) held_bios: Counter,
    /// Counts the bios that have failed because no path was available.
    pub(super) failed_bios: Counter,
    #[pin]
    log_limit: RateLimit,
}

impl_has_work! {
    impl HasWork<Self> for Head { self.requeue_work }
}

impl Head {
    pub(crate) fn new(id: &Arc<NsHead>, config: &NsConfig) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            paths <- Paths::new(id.clone()),
            is_zoned: config.disk.limits.zones.is_some(),
            config <- new_spinlock!(*config),
            waiting <- new_spinlock_irq!(BioList::default()),
            zone_writes <- ZoneWrites::new(),
            requeue_work <- new_work!("Head::requeue_work"),
            held_bios: Counter::new(),
            failed_bios: Counter::new(),
            log_limit <- RateLimit::new(c"rnvme"),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(crate) fn id(&self) -> &NsHead {
        &self.paths.id
    }

    pub(crate) fn config(&self) -> NsConfig {
        *self.config.lock()
    }

    pub(crate) fn set_config(&self, config: &NsConfig) {
        *self.config.lock() = *config;
    }

    /// Returns the namespace of the path that the next command should take.
    ///
    /// The reference lets the caller wait for as long as it likes, and even delete the path.
    pub(super) fn choose(&self) -> Result<Arc<Namespace>> {
        let paths = self.paths.read();
        Ok(paths.choose().ok_or(EAGAIN)?.namespace.clone())
    }

    #[inline(always)]
    pub(super) fn submit(self: &Arc<Self>, bio: Bio) {
        if (self.is_zoned && bio.changes_media()) || bio.is_flush() {
            return self.submit_other(bio);
        }
        let paths = self.paths.read();
        match paths.choose() {
            Some(path) => bio.submit(&path.disk),
            None => self.hold(bio),
        }
    }

    /// Submits a flush, or a bio that changes a zone.
    #[inline(never)]
    fn submit_other(self: &Arc<Self>, bio: Bio) {
        let paths = self.paths.read();
        // A zone write that is also a flush must keep its place, so it flushes its own path only.
        if self.is_zoned && (bio.sectors() != 0 || !bio.is_flush()) {
            if self.zone_writes.submit(&paths, bio) {
                multipath::schedule_work(self.clone());
            }
            return;
        }
        // A Flush need only cover the commands that its own controller has completed.
        let mut used = paths.used().map(|path| &path.disk);
        match used.next().or_else(|| Some(&paths.choose()?.disk)) {
            Some(first) => bio.flush(first, used),
            None => self.hold(bio),
        }
    }

    /// Keeps a bio that has found no usable path until there is one, or fails it.
    #[cold]
    fn hold(self: &Arc<Self>, bio: Bio) {
        let paths = self.paths.read();
        if !paths.is_worth_waiting() {
            return self.fail(bio);
        }
        self.held_bios.increment();
        self.waiting.lock().push(bio);
        // The kick for a change that came before the push has not found this bio.
        if paths.choose().is_some() || !paths.is_worth_waiting() {
            multipath::schedule_work(self.clone());
        }
    }

    fn fail(&self, bio: Bio) {
        self.failed_bios.increment();
        if self.log_limit.allows() {
            pr_err!("no path is left for {}: failing its I/O\n", self.id());
        }
        drop(bio);
    }

    /// Has the waiting bios look at the paths again. Call it after any change to those.
    pub(crate) fn kick(self: &Arc<Self>) {
        if !self.waiting.lock().is_empty() || self.zone_writes.needs_work() {
            multipath::schedule_work(self.clone());
        }
    }

    /// Waits for the requeue work, which must not outlast the module.
    pub(crate) fn flush_work(&self) {
        workqueue::flush(&self.requeue_work);
    }
}

impl WorkItem for Head {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let mut bios = core::mem::take(&mut *this.waiting.lock());
        while let Some(bio) = bios.pop() {
            bio.resubmit();
        }
        this.zone_writes.run(&this.paths, |bio| this.fail(bio));
    }
}

impl Requeue for Head {
    fn requeue(self: Arc<Self>, bio: Bio) {
        self.waiting.lock().push(bio);
        multipath::schedule_work(self);
    }

    fn clone_failed(self: Arc<Self>, bio: Bio, status: Status) {
        if self.zone_writes.end(Some((bio, status))) {
            multipath::schedule_work(self);
        }
    }

    fn clone_ended(self: Arc<Self>) {
        if self.zone_writes.end(None) {
            multipath::schedule_work(self);
        }
    }
}

impl PathOwner for Head {
    fn path_changed(self: Arc<Self>) {
        self.kick();
    }

    fn chooses(&self, namespace: &Namespace, node: Node) -> bool {
        let paths = self.paths.read();
        paths.best(node).is_some_and(|path| path.is(namespace))
    }
}
