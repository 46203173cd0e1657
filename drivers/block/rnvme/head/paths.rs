// SPDX-License-Identifier: GPL-2.0

//! The paths of a head disk, and the choice among them.

use crate::{
    namespace::Namespace,
    subsystem::NsHead, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            AtomicFlag,
            Full,
            Relaxed, //
        },
        Arc, //
    }, //
};
use kernel_ext::{
    block::multipath::PathRef,
    numa::Node,
    srcu::{
        ReadGuard,
        SrcuList, //
    }, //
};
use nvme_proto::multipath::{
    Candidate,
    Condition,
    IoPolicy, //
};

/// A namespace and its hidden disk.
pub(crate) struct Path {
    pub(crate) namespace: Arc<Namespace>,
    pub(crate) disk: PathRef,
    /// Whether the path has ever been chosen, so that its controller may have writes to flush.
    is_used: AtomicFlag,
    /// Whether the head disk has a link to it in sysfs. It changes under the lock of that disk.
    pub(crate) is_linked: AtomicFlag,
}

impl Path {
    pub(crate) fn is(&self, namespace: &Namespace) -> bool {
        core::ptr::eq(&*self.namespace, namespace)
    }

    /// Returns the instance number of the controller, which tells the paths of a head apart.
    pub(super) fn id(&self) -> u32 {
        self.namespace.io.core.instance()
    }

    pub(crate) fn condition(&self) -> Condition {
        self.namespace.io.current_condition()
    }

    fn candidate(&self, from: Node) -> Candidate {
        let core = &self.namespace.io.core;
        Candidate {
            id: self.id(),
            condition: self.condition(),
            distance: from.distance(core.numa_node),
            depth: core.queue_depth.load(Relaxed),
        }
    }

    /// Returns whether no path can be better for the `numa` policy.
    #[inline(always)]
    fn is_ideal(&self) -> bool {
        let (io, node) = (&self.namespace.io, self.namespace.io.core.numa_node);
        io.condition() == Condition::GOOD && (node == Node::ANY || node == Node::current())
    }
}

#[pin_data]
pub(crate) struct Paths {
    pub(super) id: Arc<NsHead>,
    /// A bio is sent inside the read-side critical section in which its path was chosen.
    #[pin]
    list: SrcuList<Path>,
    /// The path that `round-robin` has chosen last.
    last: Atomic<u32>,
    /// The number of namespaces that are about to become paths.
    joining: Atomic<u32>,
    /// How many seconds the disk outlasts its last path.
    pub(crate) delayed_removal_secs: Atomic<u32>,
    /// False once the last controller has died with no such delay set. No timer would end a wait.
    expects_path: AtomicFlag,
}

impl Paths {
    pub(super) fn new(id: Arc<NsHead>) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            id,
            list <- SrcuList::new(),
            last: Atomic::new(u32::MAX),
            joining: Atomic::new(0),
            delayed_removal_secs: Atomic::new(0),
            expects_path: AtomicFlag::new(true),
        })
    }

    #[inline(always)]
    pub(crate) fn read(&self) -> PathsGuard<'_> {
        PathsGuard {
            paths: self,
            list: self.list.read(),
        }
    }

    /// Makes bios wait for a path that is still being created, until [`Self::end_joining`].
    pub(crate) fn start_joining(&self) {
        self.expects_path.store(true, Relaxed);
        self.joining.fetch_add(1, Full);
    }

    /// Keeps a later change of `delayed_removal_secs` from making bios wait.
    pub(crate) fn stop_expecting_path(&self) {
        self.expects_path.store(false, Relaxed);
    }

    pub(crate) fn end_joining(&self) {
        self.joining.fetch_sub(1, Full);
    }

    pub(crate) fn add(&self, namespace: Arc<Namespace>, disk: PathRef) -> Result {
        self.list.push(Path {
            namespace,
            disk,
            is_used: AtomicFlag::new(false),
            is_linked: AtomicFlag::new(false),
        })
    }

    pub(crate) fn remove(&self, namespace: &Namespace) {
        self.list.remove(|path| path.is(namespace));
    }

    /// Waits until every bio whose path has been chosen has become a request.
    pub(crate) fn synchronize(&self) {
        self.list.synchronize();
    }
}

/// Keeps the paths from being deleted.
pub(crate) struct PathsGuard<'a> {
    paths: &'a Paths,
    list: ReadGuard<'a, Path>,
}

impl PathsGuard<'_> {
    #[inline(always)]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Path> + Clone {
        self.list.iter()
    }

    /// Returns the path that the policy would choose for a submitter on `node`, if any is usable.
    pub(crate) fn best(&self, node: Node) -> Option<&Path> {
        let candidates = self.iter().map(|path| (path, path.candidate(node)));
        let policy = self.paths.id.subsystem.io_policy();
        let (path, _) = policy.choose(candidates, self.paths.last.load(Relaxed))?;
        Some(path)
    }

    /// Returns the path for the next command, if any is usable.
    #[inline(always)]
    pub(super) fn choose(&self) -> Option<&Path> {
        if self.paths.id.subsystem.io_policy() == IoPolicy::Numa {
            match self.iter().find(|path| path.is_ideal()) {
                Some(path) if path.is_used.load(Relaxed) => return Some(path),
                _ => {}
            }
        }
        self.choose_by_policy()
    }

    #[inline(never)]
    fn choose_by_policy(&self) -> Option<&Path> {
        let path = self.best(Node::current())?;
        // CPUs share these two, so they are written only when they have to be.
        if self.paths.id.subsystem.io_policy() == IoPolicy::RoundRobin {
            self.paths.last.store(path.id(), Relaxed);
        }
        if !path.is_used.load(Relaxed) {
            path.is_used.store(true, Relaxed);
        }
        Some(path)
    }

    /// Returns the paths that have been chosen before and that are usable now.
    ///
    /// One that is having path errors cannot reach the namespace. It is left out unless all are.
    pub(super) fn used(&self) -> impl Iterator<Item = &Path> {
        let has_errors = |path: &Path| path.condition().has_any(Condition::PATH_ERRORS);
        let all_have_errors = self.best(Node::ANY).is_some_and(has_errors);
        self.iter().filter(move |path| {
            let works = path.condition().is_usable() && (all_have_errors || !has_errors(path));
            works && path.is_used.load(Relaxed)
        })
    }

    /// Returns whether a bio that has found no usable path may yet get one.
    pub(super) fn is_worth_waiting(&self) -> bool {
        let paths = self.paths;
        // A path is in the list before it stops joining, so this order cannot miss it.
        let may_get_path = paths.joining.load(Acquire) != 0
            || (paths.delayed_removal_secs.load(Relaxed) != 0 && paths.expects_path.load(Relaxed))
            || self.iter().any(|path| path.condition().is_available());
        may_get_path && !paths.id.is_retired()
    }
}
