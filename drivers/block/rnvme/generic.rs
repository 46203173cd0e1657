// SPDX-License-Identifier: GPL-2.0

//! The generic nodes `/dev/ng*`, which take passthrough commands whatever a namespace's format is.

use crate::{
    head::Head,
    io::Nvme,
    namespace::Namespace, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::{
        UringCmd,
        UringPoll, //
    },
    chrdev::{
        File,
        Node,
        Region, //
    },
    class::{
        self,
        Registration, //
    },
    device::RegisteredDevice,
    ida::{
        Id,
        Ida, //
    },
    user::{
        Access,
        Ioctl, //
    }, //
};

/// What a generic node stands for. Both kinds share a major number.
pub(crate) enum GenericFile {
    Namespace(Arc<Namespace>),
    Head(Arc<Head>),
}

impl File for GenericFile {
    type Driver = Nvme;

    const CAN_POLL: bool = true;

    fn open(&self) -> Result {
        Ok(())
    }

    fn ioctl(&self, ioctl: Ioctl) -> Result<u32> {
        match self {
            Self::Namespace(namespace) => namespace.ioctl(ioctl),
            Self::Head(head) => head.ioctl(ioctl),
        }
    }

    #[inline(always)]
    fn uring_cmd(&self, command: &mut UringCmd<'_, Nvme>, access: Access) -> Result {
        match self {
            Self::Namespace(namespace) => namespace.uring_cmd(command, access),
            Self::Head(head) => head.uring_cmd(command, access),
        }
    }

    #[inline(always)]
    fn poll(&self, command: &UringPoll) -> Option<bool> {
        match self {
            Self::Namespace(namespace) => namespace.poll(command),
            Self::Head(head) => head.poll(command),
        }
    }
}

/// The class and the device numbers of all generic nodes.
pub(crate) struct GenericClass {
    class: Arc<Registration>,
    region: Arc<Region<GenericFile>>,
    minors: Arc<Ida>,
}

impl GenericClass {
    pub(crate) fn new(
        class: Arc<Registration>,
        region: Arc<Region<GenericFile>>,
    ) -> Result<Arc<Self>> {
        let this = Self {
            class,
            region,
            minors: Ida::new()?,
        };
        Ok(Arc::new(this, GFP_KERNEL)?)
    }
}

pub(crate) struct GenericNode {
    _device: class::Device<()>,
    _node: Node<GenericFile>,
    _minor: Id,
}

impl GenericNode {
    /// Adds the node below `parent`. Its name has the two numbers of the disk's name.
    pub(crate) fn new(
        class: &GenericClass,
        parent: &RegisteredDevice,
        file: GenericFile,
    ) -> Result<Self> {
        let (first, second) = match &file {
            GenericFile::Namespace(namespace) => namespace.io.numbers(),
            GenericFile::Head(head) => head.id().numbers(),
        };
        let minor = Id::new(&class.minors, 0)?;
        let node = Node::new(&class.region, minor.get(), Arc::new(file, GFP_KERNEL)?)?;
        let device = class::Device::new(
            &class.class,
            Some(parent),
            fmt!("ng{}n{}", first, second),
            Some(node.number()),
            (),
            &[],
        )?;
        Ok(Self {
            _device: device,
            _node: node,
            _minor: minor,
        })
    }
}
