// SPDX-License-Identifier: GPL-2.0

//! A namespace, as requests and open files see it.

mod reservations;
mod shape;
mod streams;
mod summary;
mod sysfs;
mod zones;

use crate::{
    controller::Controller,
    diagnostics::{
        Counter,
        Diagnostics, //
    },
    io::Nvme,
    subsystem::Head,
};
use kernel::{
    fmt, new_spinlock,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            AtomicFlag,
            Relaxed, //
        },
        Arc, SetOnce, SpinLock,
    },
    time::Msecs,
};
use kernel_ext::{
    block::mq::Handle,
    time::Deadline, //
};
use nvme_proto::{
    block::Nsid,
    command::Command,
    identify::{
        ControllerInfo,
        Identify,
        Layout,
        NamespaceIds,
        NamespaceInfo,
        Text,
        Unsupported, //
    },
    passthrough::Length,
};
pub(crate) use shape::{
    block_limits,
    Shape, //
};
pub(crate) use streams::Streams;
pub(crate) use summary::{
    IoFormat,
    Summary, //
};
pub(crate) use sysfs::ATTRIBUTES;

/// How long an answer about the blocks in use is given out again. Anyone can ask.
const USAGE_LIFETIME: Msecs = 5000;

/// The media behind one disk. It displays as the disk's name.
///
/// That name stays taken until the last file is closed, since a mounted file system uses it too.
#[pin_data]
pub(crate) struct Namespace {
    nsid: Nsid,
    /// A [`Summary`]. It changes under the lock of `shape`.
    summary: Atomic<u32>,
    controller: Arc<Controller>,
    head: Arc<Head>,
    /// Set once the disk has been added.
    handle: SetOnce<Handle<Nvme>>,
    serial: Text<20>,
    #[pin]
    shape: SpinLock<Shape>,
    #[pin]
    usage: SpinLock<Option<(u64, Deadline)>>,
    /// Whether the bring-up that is under way has yet to check that it is the same media.
    pub(crate) is_unverified: AtomicFlag,
    /// Whether a Format may have changed its blocks since the drive last described them.
    pub(crate) may_be_formatted: AtomicFlag,
    pub(crate) streams: Streams,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) retries: Counter,
}

impl Namespace {
    pub(crate) fn new(
        controller: &Arc<Controller>,
        head: Arc<Head>,
        info: &ControllerInfo,
        shape: &Shape,
        streams: Streams,
    ) -> Result<Arc<Self>> {
        let diagnostics = Diagnostics::new()?;
        let is_closed = controller.user_commands.is_closed();
        let init = pin_init!(Self {
            nsid: head.claim.nsid,
            summary: Atomic::new(Summary::new(shape, diagnostics.faults.is_armed(), is_closed).0),
            controller: controller.clone(),
            head,
            handle: SetOnce::new(),
            serial: info.serial,
            shape <- new_spinlock!(*shape),
            usage <- new_spinlock!(None),
            may_be_formatted: AtomicFlag::new(false),
            is_unverified: AtomicFlag::new(false),
            streams,
            diagnostics,
            retries: Counter::new(),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    #[inline(always)]
    pub(crate) fn nsid(&self) -> Nsid {
        self.nsid
    }

    /// Returns the H in `nvmeCnH`.
    pub(crate) fn number(&self) -> u32 {
        self.head.number.get()
    }

    /// Returns the identifiers, less any that are not to be trusted.
    #[inline]
    pub(crate) fn ids(&self) -> &NamespaceIds {
        &self.head.claim.ids
    }

    #[inline]
    pub(crate) fn controller(&self) -> &Arc<Controller> {
        &self.controller
    }

    #[inline]
    pub(crate) fn handle(&self) -> Option<&Handle<Nvme>> {
        self.handle.as_ref()
    }

    pub(crate) fn set_handle(&self, handle: Handle<Nvme>) {
        self.handle.populate(handle);
    }

    pub(crate) fn shape(&self) -> Shape {
        *self.shape.lock()
    }

    pub(crate) fn layout(&self) -> Layout {
        self.shape.lock().layout
    }

    /// Returns how much an I/O command from user space transfers, with the blocks as they are now.
    pub(crate) fn length_of(&self, command: &Command) -> Length {
        Length::of_io(command, self.ids().csi, self.layout())
    }

    /// Returns how many bytes one command can move.
    fn max_transfer(&self) -> usize {
        (self.shape().config.limits.max_hw_sectors as usize).saturating_mul(512)
    }

    fn blocks_in_use(&self) -> Result<u64> {
        if let Some((blocks, _)) = self.usage.lock().filter(|(_, expiry)| !expiry.has_passed()) {
            return Ok(blocks);
        }
        let mut admin = self.controller.admin_for_user()?;
        let blocks = NamespaceInfo::blocks_in_use(admin.identify(Identify::Namespace(self.nsid))?);
        *self.usage.lock() = Some((blocks, Deadline::after(USAGE_LIFETIME)));
        Ok(blocks)
    }

    pub(crate) fn forget_blocks_in_use(&self) {
        *self.usage.lock() = None;
    }

    #[inline(always)]
    pub(crate) fn summary(&self) -> Summary {
        Summary(self.summary.load(Relaxed))
    }

    /// Returns the format, or `None` if the namespace takes no I/O.
    pub(crate) fn format(&self) -> Option<IoFormat> {
        self.summary().format()
    }

    /// Changes the format, unless the namespace is retired. The disk must be frozen.
    pub(crate) fn set_shape(&self, shape: &Shape) {
        *self.shape.lock() = *shape;
        self.summarize();
    }

    /// Brings the summary up to date.
    pub(crate) fn summarize(&self) {
        let shape = self.shape.lock();
        if !self.is_retired() {
            let is_closed = self.controller.user_commands.is_closed();
            let summary = Summary::new(&shape, self.diagnostics.faults.is_armed(), is_closed);
            self.summary.store(summary.0, Relaxed);
        }
    }

    /// Fails all I/O from now on, because the NSID stands for other media or for none.
    pub(crate) fn retire(&self) {
        let _shape = self.shape.lock();
        self.summary.store(Summary::RETIRED.0, Relaxed);
    }

    /// The same, with a line in the log, unless it is retired already.
    pub(crate) fn retire_and_report(&self) {
        if !self.is_retired() {
            self.retire();
            let (dev, nsid) = (self.controller.device(), self.nsid.get());
            dev_warn!(dev, "namespace {} is gone or has changed\n", nsid);
        }
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.summary().is_retired()
    }

    /// Tells whether `info` describes the drive that the namespace was found on.
    pub(crate) fn is_on(&self, info: &ControllerInfo) -> bool {
        self.serial.is_same_as(&info.serial)
    }

    /// Tells whether `found`, on the drive that `info` describes, is the same media.
    pub(crate) fn is(&self, info: &ControllerInfo, found: &NamespaceInfo) -> bool {
        self.is_on(info) && found.had_ids(self.ids(), self.controller.quirks())
    }

    /// Tells whether requests that were made for this namespace still fit `found`.
    pub(crate) fn has_blocks_of(&self, found: &NamespaceInfo) -> bool {
        let has_blocks = matches!(found.format, Ok(_) | Err(Unsupported::ZonesRefused(_)));
        // Passthrough commands are sized for the layout even where there is no block I/O.
        found.layout == self.layout() && (self.format().is_none() || has_blocks)
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nvme{}n{}", self.controller.instance(), self.number())
    }
}
