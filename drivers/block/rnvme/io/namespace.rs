// SPDX-License-Identifier: GPL-2.0

//! The part of a namespace that requests see. It is the `queuedata` of the disk's queue.

use super::path::PathState;
use crate::{
    base::diagnostics::{
        Counter,
        Diagnostics, //
    },
    common::ControllerCore,
    format::{
        IoFormat,
        NsConfig,
        PackedFormat,
        WriteStreams, //
    },
    subsystem::NsHead, //
};
use kernel::{
    fmt,
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
        SpinLock, //
    }, //
};
use kernel_ext::{
    atomic::InlineAccess,
    block::multipath::HeadRef, //
};
use nvme_proto::{
    block::Nsid,
    command::Command,
    identify::{
        LbaFormat,
        NamespaceIds, //
    },
    multipath::Condition,
    passthrough::DataLength, //
};

/// A namespace's identity and current format. It is displayed as the name of the disk.
///
/// That name stays allocated until the last file is closed, as a mounted file system uses it too.
#[pin_data]
pub(crate) struct IoNamespace {
    /// A copy of the NSID in `head`, which saves the fast path a load.
    nsid: Nsid,
    /// A [`PackedFormat`], derived from `config`. It is written under the lock of `config`.
    packed: Atomic<u32>,
    pub(crate) core: Arc<ControllerCore>,
    pub(crate) head: Arc<NsHead>,
    #[pin]
    pub(crate) path: PathState,
    /// Whether the driver follows the ANA log of the controller.
    pub(crate) has_ana: bool,
    #[pin]
    config: SpinLock<NsConfig>,
    pub(crate) streams: WriteStreams,
    pub(crate) diagnostics: Diagnostics,
    /// Counts the commands that have been retried.
    pub(crate) retries: Counter,
}

impl IoNamespace {
    pub(crate) fn new<'a>(
        core: &'a Arc<ControllerCore>,
        head: Arc<NsHead>,
        head_disk: Option<HeadRef>,
        config: &'a NsConfig,
        streams: WriteStreams,
        diagnostics: Diagnostics,
    ) -> impl PinInit<Self> + 'a {
        let packed =
            PackedFormat::new(config, diagnostics.faults.is_enabled(), core.is_unbinding())
                .path_if(head.has_head_disk);
        pin_init!(Self {
            nsid: head.identity.nsid,
            packed: Atomic::new(packed.0),
            core: core.clone(),
            head,
            path <- PathState::new(head_disk),
            has_ana: core.ana().is_some(),
            config <- new_spinlock!(*config),
            streams,
            diagnostics,
            retries: Counter::new(),
        })
    }

    #[inline(always)]
    pub(crate) fn nsid(&self) -> Nsid {
        self.nsid
    }

    /// Returns the two numbers in the name of the disk, if that is no path.
    ///
    /// With multipath the first is the subsystem's, so that the name cannot be that of a head.
    pub(crate) fn numbers(&self) -> (u32, u32) {
        match self.head.numbers() {
            numbers if self.head.subsystem.is_multipath => numbers,
            (_, instance) => (self.core.instance(), instance),
        }
    }

    /// Returns what speaks against the namespace as a path, perhaps with errors that are over.
    #[inline(always)]
    pub(crate) fn condition(&self) -> Condition {
        self.path.condition.load() | self.core.lifecycle.path_condition.load()
    }

    /// As [`Self::condition`], without errors that are over.
    pub(crate) fn current_condition(&self) -> Condition {
        self.path.condition.current() | self.core.lifecycle.path_condition.current()
    }

    /// Returns the command set and the identifiers, without any that are not to be trusted.
    #[inline]
    pub(crate) fn ids(&self) -> &NamespaceIds {
        &self.head.identity.ids
    }

    pub(crate) fn config(&self) -> NsConfig {
        *self.config.lock()
    }

    /// Changes the format. The disk must be frozen. A stale namespace stays stale.
    pub(crate) fn set_config(&self, config: &NsConfig) {
        *self.config.lock() = *config;
        self.repack();
    }

    pub(crate) fn layout(&self) -> LbaFormat {
        self.config.lock().layout
    }

    /// Returns how much a passthrough I/O command transfers with the current format.
    pub(crate) fn length_of(&self, command: &Command) -> DataLength {
        DataLength::of_io(command, self.ids().csi, self.layout())
    }

    /// Returns how many bytes one command can transfer.
    pub(crate) fn max_transfer(&self) -> usize {
        (self.config.lock().disk.limits.max_hw_sectors as usize).saturating_mul(512)
    }

    #[inline(always)]
    pub(crate) fn packed_format(&self) -> PackedFormat {
        PackedFormat(self.packed.read_once())
    }

    /// Returns the format, or `None` if it is unsupported or the namespace is stale.
    pub(crate) fn format(&self) -> Option<IoFormat> {
        self.packed_format().format()
    }

    /// Computes the packed format again, after one of its inputs has changed.
    pub(crate) fn repack(&self) {
        let config = self.config.lock();
        if !self.is_stale() {
            let injects_faults = self.diagnostics.faults.is_enabled();
            let packed = PackedFormat::new(&config, injects_faults, self.core.is_unbinding());
            let packed = packed.path_if(self.head.has_head_disk);
            self.packed.store(packed.0, Relaxed);
        }
    }

    /// Returns whether the namespace has been detached, replaced or reformatted behind its disk.
    ///
    /// All I/O to a stale namespace fails, and the next scan deletes its disk.
    pub(crate) fn is_stale(&self) -> bool {
        self.packed_format().is_stale()
    }

    /// Makes the namespace [stale](Self::is_stale) for good.
    pub(crate) fn mark_stale(&self) {
        self.path.condition.set(Condition::GONE);
        // The lock keeps a concurrent `repack` from overwriting the mark.
        let config = self.config.lock();
        self.packed.store(PackedFormat::STALE.0, Relaxed);
        drop(config);
    }

    /// As [`Self::mark_stale`], with a warning unless the namespace is stale already.
    pub(crate) fn mark_stale_and_warn(&self) {
        if !self.is_stale() {
            self.mark_stale();
            dev_warn!(
                self.core.device(),
                "namespace {} is gone or has changed\n",
                self.nsid.get()
            );
        }
    }
}

impl fmt::Display for IoNamespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, instance) = self.numbers();
        if self.head.has_head_disk {
            write!(f, "nvme{first}c{}n{instance}", self.core.instance())
        } else {
            write!(f, "nvme{first}n{instance}")
        }
    }
}
