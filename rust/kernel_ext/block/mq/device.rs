// SPDX-License-Identifier: GPL-2.0

//! What moves the data of a driver's requests: a device by DMA, or the CPU.

use super::{
    mapping::Mapper,
    Op,
    Operations,
    Owned, //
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

/// What serves a [`TagSet`](super::TagSet): an `Arc<Binding>`, or [`NoDevice`].
pub trait Device: sealed::Device {}

/// The [`Device`] of a driver that copies the data itself.
pub struct NoDevice;

impl Device for Arc<Binding> {}
impl Device for NoDevice {}

/// A driver whose requests are mapped for a PCI function.
pub trait DmaOperations: Operations<Device = Arc<Binding>> {}

impl<T: Operations<Device = Arc<Binding>>> DmaOperations for T {}

pub(super) mod sealed {
    use super::*;

    pub trait Device: Send + Sync + 'static {
        /// What each hardware queue keeps.
        type PerQueue: Send + Sync;

        fn node(&self) -> Node;
        fn per_queue(&self, node: Node, reserved_lists: usize) -> Result<Self::PerQueue>;
        fn mapper(per_queue: &Self::PerQueue) -> Option<&Mapper>;
    }

    impl Device for Arc<Binding> {
        type PerQueue = Mapper;

        fn node(&self) -> Node {
            Binding::node(self)
        }

        fn per_queue(&self, node: Node, reserved_lists: usize) -> Result<Mapper> {
            Mapper::new(self, node, reserved_lists)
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

        fn per_queue(&self, _: Node, _: usize) -> Result {
            Ok(())
        }

        #[inline(always)]
        fn mapper((): &()) -> Option<&Mapper> {
            None
        }
    }
}

impl<T: Operations<Device = NoDevice>> Owned<T> {
    fn require(&self, op: Op, bytes: usize) -> Result<(), Status> {
        let matches = self.op() == op && self.extent().bytes as usize == bytes;
        matches.then_some(()).ok_or(Status::Invalid)
    }

    /// Gives a read its data, which must have the request's length.
    pub fn fill_from(&self, data: &[u8]) -> Result<(), Status> {
        self.require(Op::Read, data.len())?;
        // SAFETY: The request is ours and a read, so its buffer is there to be written. `data` is
        // as long, and nothing is mapped.
        unsafe { bindings::blk_rq_copy_in(self.as_raw(), data.as_ptr().cast(), data.len()) };
        Ok(())
    }

    /// Copies the data of a write to `data`, which must have the request's length.
    pub fn copy_to(&self, data: &mut [u8]) -> Result<(), Status> {
        self.require(Op::Write, data.len())?;
        // SAFETY: The request is ours and a write, so it has a buffer. `data` is as long.
        unsafe { bindings::blk_rq_copy_out(self.as_raw(), data.as_mut_ptr().cast(), data.len()) };
        Ok(())
    }
}
