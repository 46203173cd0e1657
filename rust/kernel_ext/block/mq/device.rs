// SPDX-License-Identifier: GPL-2.0

//! The two kinds of driver: one whose device moves the data by DMA, and one that copies it.

use super::{
    mapping::Mapper,
    Op,
    Operations,
    OwnedRequest, //
};
use crate::{
    bindings,
    block::Status,
    numa::Node,
    pci::Binding, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// The device behind a [`TagSet`](super::TagSet): an `Arc<Binding>` for DMA, or [`NoDevice`].
pub trait Device: sealed::Device {}

/// The [`Device`] of a driver that copies the data itself.
pub struct NoDevice;

impl Device for Arc<Binding> {}
impl Device for NoDevice {}

/// A driver whose requests are mapped for DMA by a PCI function.
pub trait DmaOperations: Operations<Device = Arc<Binding>> {}

impl<T: Operations<Device = Arc<Binding>>> DmaOperations for T {}

pub(super) mod sealed {
    use super::*;

    pub trait Device: Send + Sync + 'static {
        /// The state that each hardware queue keeps for this kind of device.
        type PerQueue: Send + Sync;

        fn node(&self) -> Node;
        fn per_queue<T: Operations>(&self, node: Node, reserved: usize) -> Result<Self::PerQueue>;
        fn mapper(per_queue: &Self::PerQueue) -> Option<&Mapper>;
    }

    impl Device for Arc<Binding> {
        type PerQueue = Mapper;

        fn node(&self) -> Node {
            Binding::node(self)
        }

        fn per_queue<T: Operations>(&self, node: Node, reserved: usize) -> Result<Mapper> {
            Mapper::new::<T>(self, node, reserved)
        }

        #[inline(always)]
        fn mapper(mapper: &Mapper) -> Option<&Mapper> {
            Some(mapper)
        }
    }

    impl Device for NoDevice {
        type PerQueue = ();

        fn node(&self) -> Node {
            Node::ANY
        }

        fn per_queue<T: Operations>(&self, _: Node, _: usize) -> Result {
            Ok(())
        }

        #[inline(always)]
        fn mapper((): &()) -> Option<&Mapper> {
            None
        }
    }
}

impl<T: Operations<Device = NoDevice>> OwnedRequest<T> {
    fn require(&self, op: Op, bytes: usize) -> Result<(), Status> {
        if self.op() != op || self.extent().bytes as usize != bytes {
            return Err(Status::Invalid);
        }
        Ok(())
    }

    /// Copies `data` into the buffer of a read. The two must have the same length.
    pub fn fill_from(&self, data: &[u8]) -> Result<(), Status> {
        self.require(Op::Read, data.len())?;
        // SAFETY: `self` owns the request, which is a read, so its pages may be written. The shim
        // reads no more than `data.len()` bytes.
        unsafe { bindings::blk_rq_copy_in(self.as_raw(), data.as_ptr().cast(), data.len()) };
        Ok(())
    }

    /// Copies the buffer of a write into `data`. The two must have the same length.
    pub fn copy_to(&self, data: &mut [u8]) -> Result<(), Status> {
        self.require(Op::Write, data.len())?;
        // SAFETY: `self` owns the request, which is a write, so it has pages to read. The shim
        // writes no more than `data.len()` bytes.
        unsafe { bindings::blk_rq_copy_out(self.as_raw(), data.as_mut_ptr().cast(), data.len()) };
        Ok(())
    }
}
