// SPDX-License-Identifier: GPL-2.0

//! Allocation of small unique numbers.
//!
//! `kernel::id_pool::IdPool` leaves locking and growing to its user, and its numbers are not freed
//! on drop.
//!
//! C header: [`include/linux/idr.h`](srctree/include/linux/idr.h)

use crate::bindings;
use kernel::{
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// An allocator that hands out the lowest free number (`struct ida`).
///
/// # Examples
///
/// ```
/// use kernel_ext::ida::{Id, Ida};
///
/// let ida = Ida::new()?;
/// let (first, second) = (Id::new(&ida, 5)?, Id::new(&ida, 5)?);
/// assert_eq!((first.get(), second.get()), (5, 6));
/// drop(first);
/// assert_eq!(Id::new(&ida, 5)?.get(), 5);
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// `raw` is initialised, and each number allocated in it is owned by an [`Id`].
#[pin_data]
pub struct Ida {
    #[pin]
    raw: Opaque<bindings::ida>,
}

// SAFETY: Any thread may use and free an IDA.
unsafe impl Send for Ida {}
// SAFETY: `ida_alloc_range` and `ida_free` take the IDA's own lock.
unsafe impl Sync for Ida {}

impl Ida {
    /// Creates an allocator with every number free.
    pub fn new() -> Result<Arc<Self>> {
        // INVARIANT: The IDA starts empty. It needs no `ida_destroy`: each `Id` holds a reference,
        // so it is empty again when it is dropped.
        let init = pin_init!(Self {
            // SAFETY: `ffi_init` passes a `slot` that is pinned and valid for writes.
            raw <- Opaque::ffi_init(|slot| unsafe { bindings::ida_init(slot) }),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }
}

/// A number from an [`Ida`], which is free again once this is dropped.
pub struct Id {
    ida: Arc<Ida>,
    number: u32,
}

impl Id {
    /// Allocates the lowest free number of `ida` that is at least `min`.
    pub fn new(ida: &Arc<Ida>, min: u32) -> Result<Self> {
        // SAFETY: The IDA is initialised by its invariant.
        let number = unsafe {
            bindings::ida_alloc_range(ida.raw.get(), min, u32::MAX, bindings::GFP_KERNEL)
        };
        Ok(Self {
            number: u32::try_from(number).map_err(|_| Error::from_errno(number))?,
            ida: ida.clone(),
        })
    }

    /// Returns the number.
    #[inline]
    pub fn get(&self) -> u32 {
        self.number
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: The number was allocated from this IDA, and is freed only here.
        unsafe { bindings::ida_free(self.ida.raw.get(), self.number) }
    }
}
