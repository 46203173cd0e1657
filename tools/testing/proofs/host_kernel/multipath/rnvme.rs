// SPDX-License-Identifier: GPL-2.0

//! The driver's files that switch paths, and stand-ins for what they import from its other layers.
//!
//! The crate's root imports these modules, so that they have the paths that they have in rnvme.

#![forbid(unsafe_code)]
#![allow(dead_code, reason = "sysfs, debugfs and ioctls are left out")]

pub(crate) const __LOG_PREFIX: &[u8] = b"rnvme\0";

#[path = "../../../../../drivers/block/rnvme/common/conditions.rs"]
mod conditions;

#[path = "../../../../../drivers/block/rnvme/head"]
pub(crate) mod head {
    mod data;
    mod paths;
    mod zoned;

    pub(crate) use {data::Head, paths::Path};

    use kernel::{prelude::*, sync::Arc};
    use kernel_ext::block::{multipath, DiskOperations};
    use kernel_ext::{debugfs::File, sysfs::Group};

    pub(crate) const LINKS_GROUP: &CStr = c"multipath";
    pub(crate) static DEBUGFS_FILES: &[File<Head>] = &[];
    pub(crate) static ATTRIBUTES: &[Group<Head>] = &[Group {
        name: Some(LINKS_GROUP),
        attributes: &[],
    }];

    impl DiskOperations for Head {
        type Queue = ();

        const GEOMETRY: (u8, u8) = (0, 0);
    }

    impl multipath::HeadOperations for Head {
        type Driver = crate::multipath::Driver;

        fn submit_bio(this: &Arc<Self>, bio: multipath::Bio) {
            this.submit(bio);
        }
    }
}

pub(crate) mod base {
    pub(crate) mod diagnostics {
        pub(crate) struct Counter;

        impl Counter {
            pub(crate) fn new() -> Self {
                Self
            }

            pub(crate) fn increment(&self) {}
        }
    }
}

pub(crate) mod format {
    #[derive(Clone, Copy)]
    pub(crate) struct NsConfig {
        pub(crate) disk: kernel_ext::block::DiskConfig,
    }

    impl NsConfig {
        pub(crate) fn has_format_of(&self, _other: &Self) -> bool {
            true
        }
    }
}

pub(crate) mod generic {
    use kernel::{prelude::*, sync::Arc};
    use kernel_ext::device::RegisteredDevice;

    pub(crate) struct GenericClass;
    pub(crate) struct GenericNode;

    pub(crate) enum GenericFile {
        Head(Arc<crate::head::Head>),
    }

    impl GenericNode {
        pub(crate) fn new(_: &GenericClass, _: &RegisteredDevice, _: GenericFile) -> Result<Self> {
            Ok(Self)
        }
    }
}

pub(crate) mod subsystem {
    use kernel::sync::atomic::{AtomicFlag, Relaxed};
    use kernel::{fmt, sync::Arc, sync::Mutex};
    use nvme_proto::multipath::IoPolicy;

    pub(crate) struct Subsystem {
        pub(crate) policy: IoPolicy,
        pub(crate) exclusive: Arc<Mutex<()>>,
    }

    impl Subsystem {
        pub(crate) fn io_policy(&self) -> IoPolicy {
            self.policy
        }
    }

    pub(crate) struct NsHead {
        pub(crate) subsystem: Subsystem,
        pub(crate) is_retired: AtomicFlag,
    }

    impl NsHead {
        pub(crate) fn is_retired(&self) -> bool {
            self.is_retired.load(Relaxed)
        }

        pub(crate) fn retire(&self) {
            self.is_retired.store(true, Relaxed);
        }
    }

    impl fmt::Display for NsHead {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("head")
        }
    }
}

pub(crate) mod namespace {
    pub(crate) use super::conditions::AtomicCondition;
    use crate::format::NsConfig;
    use kernel::sync::{atomic::Atomic, Arc};
    use kernel_ext::numa::Node;
    use nvme_proto::multipath::Condition;

    pub(crate) trait PathOwner {
        fn path_changed(self: Arc<Self>);
        fn chooses(&self, namespace: &Namespace, node: Node) -> bool;
    }

    pub(crate) struct Namespace {
        pub(crate) io: IoNamespace,
        pub(crate) passthrough: Passthrough,
    }

    pub(crate) struct IoNamespace {
        pub(crate) core: ControllerCore,
        pub(crate) path: PathState,
        pub(crate) config: NsConfig,
    }

    /// One condition stands for both the path's and its controller's.
    pub(crate) struct PathState {
        pub(crate) condition: AtomicCondition,
    }

    impl IoNamespace {
        pub(crate) fn condition(&self) -> Condition {
            self.path.condition.load()
        }

        pub(crate) fn current_condition(&self) -> Condition {
            self.path.condition.current()
        }

        pub(crate) fn config(&self) -> NsConfig {
            self.config
        }

        pub(crate) fn mark_stale(&self) {
            unreachable!("no test changes a format")
        }
    }

    pub(crate) struct ControllerCore {
        pub(crate) instance: u32,
        pub(crate) numa_node: Node,
        pub(crate) queue_depth: Atomic<u32>,
    }

    impl ControllerCore {
        pub(crate) fn instance(&self) -> u32 {
            self.instance
        }
    }

    pub(crate) struct Passthrough;

    impl Passthrough {
        pub(crate) fn request_scan(&self, _all: bool) {
            unreachable!("no test changes a format")
        }
    }
}
