// SPDX-License-Identifier: GPL-2.0

//! NUMA nodes.

use crate::{
    bindings,
    device::as_raw, //
};
use core::{
    alloc::Layout,
    mem::MaybeUninit, //
};
use kernel::{
    alloc::{
        allocator::Kmalloc,
        Allocator,
        NumaNode, //
    },
    device::Device,
    prelude::*,
};

/// A NUMA node, or no preference.
///
/// [`NumaNode`] keeps its number private, so it can be neither passed to C nor shown to users.
///
/// # Examples
///
/// ```
/// use kernel_ext::numa::Node;
///
/// let here = Node::current();
/// assert!(Node::online().any(|node| node == here));
/// assert!(Node::online().all(|node| here.distance(node) >= here.distance(here)));
/// assert_eq!(here.distance(Node::ANY), here.distance(here));
/// ```
///
/// # Invariants
///
/// The number is `NUMA_NO_NODE` or that of a possible node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Node(c_int);

impl Node {
    /// No preference.
    pub const ANY: Self = Self(bindings::NUMA_NO_NODE);

    /// Returns the node of the CPU that the caller is running on, which may change at any time.
    #[inline(always)]
    pub fn current() -> Self {
        // INVARIANT: A running CPU is on a possible node.
        // SAFETY: The function has no preconditions.
        Self(unsafe { bindings::numa_node_id() })
    }

    /// Returns the nodes that are online, in ascending order.
    pub fn online() -> impl Iterator<Item = Self> + Clone {
        // INVARIANT: A node that is online is possible.
        // SAFETY: The shim accepts any number.
        let next = |node: &Self| Some(Self(unsafe { bindings::next_online_node(node.0) }));
        core::iter::successors(next(&Self::ANY), next).take_while(|&node| node != Self::ANY)
    }

    /// Returns the distance to `other`. [`Self::ANY`] is as near as a node is to itself.
    pub fn distance(self, other: Self) -> u32 {
        if self == Self::ANY || other == Self::ANY {
            return bindings::LOCAL_DISTANCE;
        }
        // SAFETY: By the type invariant both are possible nodes.
        unsafe { bindings::node_distance(self.0, other.0) }.unsigned_abs()
    }

    /// Returns the node of `cpu`, if that is a possible CPU.
    pub(crate) fn of_cpu(cpu: u32) -> Option<Self> {
        // SAFETY: The shim checks that `cpu` is a possible CPU before it looks up the node.
        let node = unsafe { bindings::possible_cpu_to_node(cpu) };
        // INVARIANT: `cpu_to_node` returns a possible node.
        (node != bindings::NUMA_NO_NODE).then_some(Self(node))
    }

    /// Returns the node that `dev` is attached to.
    pub(crate) fn of_device(dev: &Device) -> Self {
        // INVARIANT: A device's node is `NUMA_NO_NODE` or a possible node.
        // SAFETY: The reference keeps the device valid.
        Self(unsafe { bindings::dev_to_node(as_raw(dev)) })
    }

    /// Returns the number, which is -1 for no preference.
    pub fn as_raw(self) -> c_int {
        self.0
    }

    fn kmalloc(self, layout: Layout) -> Result<*mut u8> {
        let node = NumaNode::new(self.0).unwrap_or(NumaNode::NO_NODE);
        Ok(Kmalloc::alloc(layout, GFP_KERNEL, node)?.as_ptr().cast())
    }

    /// Allocates an uninitialised box on this node. `KBox`'s own constructors take no node.
    pub(crate) fn alloc<T>(self) -> Result<KBox<MaybeUninit<T>>> {
        let memory = self.kmalloc(Layout::new::<T>())?;
        // SAFETY: The memory is from `Kmalloc`, with the layout of `MaybeUninit<T>`.
        Ok(unsafe { KBox::from_raw(memory.cast()) })
    }

    /// Allocates a slice of `len` elements on this node, and initialises each with `make`.
    pub(crate) fn alloc_slice<T>(self, len: usize, make: impl Fn() -> T) -> Result<KBox<[T]>> {
        let first = self
            .kmalloc(Layout::array::<T>(len).map_err(|_| ENOMEM)?)?
            .cast::<T>();
        for index in 0..len {
            let (slot, element) = (first.wrapping_add(index), make());
            // SAFETY: The allocation has room for `len` elements, and `index` is below that.
            unsafe { slot.write(element) };
        }
        // SAFETY: The memory is from `Kmalloc`, with the layout of this slice, and initialised.
        Ok(unsafe { KBox::from_raw(core::ptr::slice_from_raw_parts_mut(first, len)) })
    }
}
