// SPDX-License-Identifier: GPL-2.0

//! The attributes that a namespace adds to its disk's directory in sysfs.

use super::Namespace;
use crate::{
    base::{
        diagnostics,
        AsDisplay, //
    },
    format::NsConfig,
    subsystem::NsHead, //
};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::atomic::Relaxed, //
};
use kernel_ext::{
    compat::ENODATA,
    sysfs::{
        Attribute,
        Group,
        Output, //
    }, //
};
use nvme_proto::{
    identify::NamespaceIds,
    multipath::IoPolicy, //
};

/// A namespace or a head, whose disks both have the [`CommonFiles`].
pub(crate) trait HasNamespace: 'static {
    fn ns_head(&self) -> &NsHead;

    fn ns_config(&self) -> NsConfig;

    /// Returns the number of blocks in use.
    fn nuse(&self) -> Result<u64>;

    fn ids(&self) -> &NamespaceIds {
        &self.ns_head().identity.ids
    }
}

impl HasNamespace for Namespace {
    fn ns_head(&self) -> &NsHead {
        &self.io.head
    }

    fn ns_config(&self) -> NsConfig {
        self.io.config()
    }

    fn nuse(&self) -> Result<u64> {
        Self::nuse(self)
    }
}

/// The files that describe the namespace itself, whichever way it is reached.
pub(crate) struct CommonFiles<T>(PhantomData<T>);

impl<T: HasNamespace> CommonFiles<T> {
    pub(crate) const ALL: &'static [Attribute<T>] = &[
        Attribute::<T>::read_only(c"nsid", |this, out| {
            out.show(this.ns_head().identity.nsid.get())
        }),
        Attribute::<T>::read_only(c"csi", |this, out| out.show(this.ids().csi)),
        Attribute::<T>::read_only(c"wwid", |this, out| {
            let (subsystem, nsid) = (&this.ns_head().subsystem, this.ns_head().identity.nsid);
            out.show(AsDisplay(this.ids().wwid(&subsystem.identity, nsid)))
        }),
        Attribute::<T>::read_only(c"uuid", |this, out| {
            show_id(out, this.ids().uuid_attribute())
        })
        .only_if(|this| this.ids().uuid_attribute().is_some()),
        Attribute::<T>::read_only(c"nguid", |this, out| {
            show_id(out, this.ids().nguid_attribute())
        })
        .only_if(|this| this.ids().nguid_attribute().is_some()),
        Attribute::<T>::read_only(c"eui", |this, out| show_id(out, this.ids().eui_attribute()))
            .only_if(|this| this.ids().eui_attribute().is_some()),
        Attribute::<T>::read_only(c"metadata_bytes", |this, out| {
            out.show(this.ns_config().layout.metadata_bytes)
        }),
        Attribute::<T>::read_only(c"nuse", |this, out| out.show(this.nuse()?)),
        Attribute::<T>::read_only(c"unusable_reason", |this, out| {
            match this.ns_config().format {
                Ok(_) => out.show("none"),
                Err(reason) => out.show(AsDisplay(reason)),
            }
        }),
        Attribute::<T>::read_write(
            c"passthru_err_log_enabled",
            |this, out| this.ns_head().logs_passthrough.show(out),
            |this, input| this.ns_head().logs_passthrough.store(input),
        ),
    ];
}

type File = Attribute<Namespace>;

pub(crate) static ATTRIBUTES: &[Group<Namespace>] = &[
    Group {
        name: None,
        attributes: CommonFiles::ALL,
    },
    Group {
        name: None,
        attributes: PATH_FILES,
    },
    Group {
        name: Some(c"diag"),
        attributes: COUNTERS,
    },
];

/// As in the C driver, a disk has these even if it is no path, and each policy's file is empty
/// under the other policies.
static PATH_FILES: &[File] = &[
    File::read_only(c"ana_grpid", |this, out| {
        out.show(this.io.path.ana_group().map_or(0, |group| group.id))
    })
    .only_if(|this| this.io.has_ana),
    File::read_only(c"ana_state", |this, out| {
        let group = this.io.path.ana_group();
        out.show(group.map_or("invalid state", |group| group.state.name()))
    })
    .only_if(|this| this.io.has_ana),
    File::read_only(c"numa_nodes", |this, out| {
        match this.io.head.subsystem.io_policy() {
            IoPolicy::Numa => out.show(AsDisplay(this.numa_nodes())),
            _ => Ok(()),
        }
    }),
    File::read_only(c"queue_depth", |this, out| {
        match this.io.head.subsystem.io_policy() {
            IoPolicy::QueueDepth => out.show(this.io.core.queue_depth.load(Relaxed)),
            _ => Ok(()),
        }
    }),
];

static COUNTERS: &[File] = &[
    diagnostics::error_count_attribute(),
    File::read_write(
        c"command_retries_count",
        |this, out| this.io.retries.show(out),
        |this, input| this.io.retries.store(input),
    ),
    File::read_write(
        c"multipath_failover_count",
        |this, out| this.io.path.failovers.show(out),
        |this, input| this.io.path.failovers.store(input),
    ),
];

fn show_id(out: &mut Output<'_>, id: Option<impl core::fmt::Display>) -> Result {
    out.show(AsDisplay(id.ok_or(ENODATA)?))
}
