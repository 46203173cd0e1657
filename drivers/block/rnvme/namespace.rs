// SPDX-License-Identifier: GPL-2.0

//! A namespace as one controller reaches it, and as open files see it.

mod fdp;
mod nodes;
mod reservations;
mod sysfs;
mod zones;

use crate::{
    base::{
        diagnostics::{
            Diagnostics,
            HasDiagnostics, //
        },
        faults::{
            FaultTarget,
            Faults, //
        }, //
    },
    format::{
        NsConfig,
        WriteStreams, //
    },
    io::{
        IoNamespace,
        Nvme, //
    },
    passthrough::Passthrough,
    subsystem::NsHead, //
};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        atomic::AtomicFlag,
        Arc,
        SetOnce,
        SpinLock, //
    },
    time::Msecs, //
};
use kernel_ext::{
    block::{
        mq::QueueRef,
        multipath::HeadRef, //
    },
    numa::Node,
    time::Deadline, //
};
use nvme_proto::{
    identify::{
        AsciiString,
        ControllerInfo,
        Identify,
        NamespaceInfo,
        Unsupported, //
    },
    multipath::Ranges, //
};

pub(crate) use fdp::read_write_streams;
pub(crate) use sysfs::{
    CommonFiles,
    HasNamespace,
    ATTRIBUTES, //
};

/// How long the Namespace Utilization is cached. Anyone can read it, which must not flood the
/// drive.
const NUSE_LIFETIME: Msecs = 5000;

/// The head of which a namespace is a path. It belongs to a higher layer.
pub(crate) trait PathOwner: Send + Sync {
    /// Has the bios that are waiting for a path look again.
    fn path_changed(self: Arc<Self>);

    /// Returns whether the next command from `node` would go to `namespace`.
    fn chooses(&self, namespace: &Namespace, node: Node) -> bool;
}

/// The data of one disk and of its generic node. Open files keep it alive after both are deleted.
#[pin_data]
pub(crate) struct Namespace {
    /// The part that requests see.
    #[pin]
    pub(crate) io: IoNamespace,
    pub(crate) passthrough: Passthrough,
    /// The head, if this is a path. Removing the path from the head breaks the cycle.
    owner: Option<Arc<dyn PathOwner>>,
    /// The disk's request queue, once the disk has been added.
    queue_ref: SetOnce<QueueRef<Nvme>>,
    /// The serial number of the drive that the namespace was found on.
    serial: AsciiString<20>,
    /// The Namespace Utilization in blocks, and when that value expires.
    #[pin]
    nuse: SpinLock<Option<(u64, Deadline)>>,
    /// Whether the bring-up that is under way has yet to check that the media are still the same.
    pub(crate) is_unverified: AtomicFlag,
    /// Whether a Format may have changed the namespace since it was last identified.
    pub(crate) format_unconfirmed: AtomicFlag,
}

impl Namespace {
    pub(crate) fn new(
        passthrough: &Passthrough,
        id: Arc<NsHead>,
        head: Option<(Arc<dyn PathOwner>, HeadRef)>,
        info: &ControllerInfo,
        config: &NsConfig,
        streams: WriteStreams,
    ) -> Result<Arc<Self>> {
        let (core, diagnostics) = (&passthrough.admin().core, Diagnostics::new()?);
        let (owner, head_disk) = head.unzip();
        let init = pin_init!(Self {
            io <- IoNamespace::new(core, id, head_disk, config, streams, diagnostics),
            passthrough: passthrough.clone(),
            owner,
            queue_ref: SetOnce::new(),
            serial: info.serial,
            nuse <- new_spinlock!(None),
            is_unverified: AtomicFlag::new(false),
            format_unconfirmed: AtomicFlag::new(false),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    #[inline]
    pub(crate) fn queue_ref(&self) -> Option<&QueueRef<Nvme>> {
        self.queue_ref.as_ref()
    }

    pub(crate) fn set_queue_ref(&self, queue_ref: QueueRef<Nvme>) {
        self.queue_ref.populate(queue_ref);
    }

    /// Tells the head, if there is one, that the path's condition has changed.
    pub(crate) fn path_changed(&self) {
        if let Some(owner) = &self.owner {
            owner.clone().path_changed();
        }
    }

    /// Returns the NUMA nodes whose next command would take this path.
    pub(crate) fn numa_nodes(&self) -> Ranges<impl Iterator<Item = u32> + Clone + '_> {
        let is_chosen = |&node: &Node| self.owner.as_ref().is_some_and(|o| o.chooses(self, node));
        Ranges(
            Node::online()
                .filter(is_chosen)
                .map(|node| node.as_raw().unsigned_abs()),
        )
    }

    /// Returns the number of blocks in use.
    pub(crate) fn nuse(&self) -> Result<u64> {
        let cached = *self.nuse.lock();
        match cached {
            Some((blocks, expiry)) if !expiry.has_passed() => return Ok(blocks),
            _ => {}
        }
        let mut sender = self.passthrough.admin().for_user()?;
        let data = sender.identify(Identify::Namespace(self.io.nsid()))?;
        let blocks = NamespaceInfo::blocks_in_use(data);
        *self.nuse.lock() = Some((blocks, Deadline::after(NUSE_LIFETIME)));
        Ok(blocks)
    }

    pub(crate) fn invalidate_nuse(&self) {
        *self.nuse.lock() = None;
    }

    /// Returns whether `info` describes the drive that the namespace was found on.
    pub(crate) fn is_on_drive(&self, info: &ControllerInfo) -> bool {
        self.serial.is_same_as(&info.serial)
    }

    /// Returns whether `found`, on the drive that `info` describes, has this namespace's identity.
    pub(crate) fn is_same_media(&self, info: &ControllerInfo, found: &NamespaceInfo) -> bool {
        self.is_on_drive(info) && found.matches_ids(self.io.ids(), self.io.core.quirks())
    }

    /// Returns whether requests that were made for the current format are also right for `found`.
    pub(crate) fn is_same_format(&self, found: &NamespaceInfo) -> bool {
        let takes_block_io = matches!(
            found.format,
            Ok(_) | Err(Unsupported::ZonedIdentifyFailed(_))
        );
        // The block size matters even without block I/O, since passthrough buffers are sized by it.
        found.lba_format == self.io.layout() && (self.io.format().is_none() || takes_block_io)
    }
}

impl HasDiagnostics for Namespace {
    fn diagnostics(&self) -> &Diagnostics {
        &self.io.diagnostics
    }
}

impl FaultTarget for Namespace {
    fn faults(&self) -> &Faults {
        &self.io.diagnostics.faults
    }

    fn faults_changed(&self) {
        self.io.repack();
    }
}
