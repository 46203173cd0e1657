// SPDX-License-Identifier: GPL-2.0

//! What the queues' files need from the `kernel` crate, from C and from the rest of `kernel_ext`.
//!
//! Only `bindings` and `compiler_barrier` order anything, and each records that under its name in
//! C. The rest allocates memory.

pub mod bindings {
    macro_rules! barriers {
        ($($name:ident)*) => {$(
            pub unsafe fn $name() {
                recorder::event(stringify!($name));
            }
        )*};
    }

    barriers!(dma_mb dma_rmb dma_wmb);

    pub unsafe fn writel(value: u32, address: *mut u32) {
        recorder::event("writel");
        // SAFETY: The caller passes the address of a register.
        unsafe { writel_relaxed(value, address) }
    }

    pub unsafe fn writel_relaxed(value: u32, address: *mut u32) {
        // SAFETY: The caller passes the address of a register.
        unsafe { address.write_volatile(value) }
    }
}

pub mod atomic {
    pub const HAS_TOTAL_STORE_ORDER: bool = cfg!(feature = "total_store_order");

    pub fn compiler_barrier() {
        recorder::event("barrier");
    }

    /// The device never sees an atomic.
    pub struct Atomic<T>(core::cell::Cell<T>);

    impl<T> Atomic<T> {
        pub fn new(value: T) -> Self {
            Self(value.into())
        }
    }

    pub trait InlineAccess {
        fn read_once(&self) -> u32;
        fn write_once(&self, value: u32);
    }

    impl InlineAccess for Atomic<u32> {
        fn read_once(&self) -> u32 {
            self.0.get()
        }

        fn write_once(&self, value: u32) {
            self.0.set(value);
        }
    }
}

pub mod prelude {
    pub type Result<T> = core::result::Result<T, ()>;
    pub type KBox<T> = Box<T>;
    pub const EINVAL: () = ();
    pub const GFP_KERNEL: u32 = 0;
}

pub mod sync {
    pub use super::atomic;

    pub struct Arc<T>(std::rc::Rc<T>);

    impl<T> Arc<T> {
        pub fn new(value: T, _flags: u32) -> super::prelude::Result<Self> {
            Ok(Self(value.into()))
        }
    }

    impl<T> Clone for Arc<T> {
        fn clone(&self) -> Self {
            Self(self.0.clone())
        }
    }

    impl<T> core::ops::Deref for Arc<T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.0
        }
    }
}

pub mod numa {
    pub struct Node;
}

pub mod dma {
    use super::{
        numa::Node,
        pci::Binding,
        prelude::*, //
    };
    pub use crate::word::*;

    /// Its DMA address is its address in this process. It is never freed.
    pub struct SharedArray<W: 'static, const N: usize>(&'static [[Word<W>; N]]);

    impl<W, const N: usize> SharedArray<W, N> {
        pub fn new(_binding: &Binding, _node: Node, len: usize) -> Result<Self> {
            // SAFETY: The queues use only words of integers, for which zero is valid.
            let zeroed = (0..len).map(|_| unsafe { core::mem::zeroed() });
            Ok(Self(Vec::from_iter(zeroed).leak()))
        }

        pub fn entries(&self) -> &[[Word<W>; N]] {
            self.0
        }

        pub fn address(&self) -> u64 {
            self.0.as_ptr() as u64
        }
    }
}

pub mod pci {
    use super::{
        numa::Node,
        prelude::*, //
    };
    pub use crate::register::Register;

    pub struct PeerMemory;

    pub struct Binding;

    impl Binding {
        pub fn bar(&self) -> Result<()> {
            Ok(())
        }

        pub fn node(&self) -> Node {
            Node
        }
    }
}

pub mod compat {
    pub use crate::barrier;

    pub mod pci {
        /// Returns the address and the length of the only BAR.
        pub fn mapping<T>(_bar: T) -> (usize, usize) {
            const DWORDS: usize = 2048;
            static mut BAR: [u32; DWORDS] = [0; DWORDS];
            (&raw mut BAR as usize, 4 * DWORDS)
        }
    }
}
