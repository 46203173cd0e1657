// SPDX-License-Identifier: GPL-2.0

//! Interrupt vectors with managed affinity, and their handlers.
//!
//! `kernel::pci` cannot spread vectors over the CPUs, and its vectors borrow the bound device.

use super::{
    setup::Setup,
    Binding, //
};
use crate::{
    bindings::{
        self,
        cfi, //
    },
    compat::LocalInterruptDisabled,
    sysfs, //
};
use core::ptr;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};

/// The types of interrupt that a function may be given.
///
/// `kernel::pci::IrqTypes` keeps its flags private, so they cannot be passed to
/// `pci_alloc_irq_vectors_affinity`.
#[derive(Clone, Copy)]
pub enum IrqTypes {
    /// MSI-X, MSI and INTx.
    All,
    /// MSI-X and INTx.
    WithoutMsi,
}

impl IrqTypes {
    fn flags(self) -> c_uint {
        match self {
            Self::All => bindings::PCI_IRQ_ALL_TYPES,
            Self::WithoutMsi => bindings::PCI_IRQ_MSIX | bindings::PCI_IRQ_INTX,
        }
    }
}

/// The interrupt vectors of a function. They are of the first type that is allowed and works, in
/// the order MSI-X, MSI, INTx.
///
/// # Examples
///
/// ```
/// use kernel_ext::pci::{IrqTypes, IrqVectors};
///
/// # let function = examples::Function::nvme()?;
/// # let binding = function.binding();
/// // The first vector is not tied to a CPU, and the second is for all of them.
/// let vectors = IrqVectors::spread(binding, IrqTypes::WithoutMsi, 1, 2, |count| count)?;
/// assert_eq!((vectors.count(), vectors.is_intx()), (2, false));
///
/// assert_eq!(IrqVectors::single(binding, IrqTypes::All).err(), Some(EBUSY));
/// drop(vectors);
/// assert_eq!(IrqVectors::single(binding, IrqTypes::All)?.count(), 1);
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// - This value has set `has_vectors` in `binding`, and the vectors `0..count` are allocated.
/// - It holds an enable count of the device, because enabling or disabling the device can change
///   its INTx interrupt number.
pub struct IrqVectors {
    binding: Arc<Binding>,
    count: u32,
    /// The number of vectors at the start that are not tied to CPUs.
    pre_vectors: u32,
    is_intx: bool,
}

impl IrqVectors {
    /// Allocates one vector, which is not tied to a CPU.
    pub fn single(binding: &Arc<Binding>, types: IrqTypes) -> Result<Arc<Self>> {
        Self::alloc(binding, types, 1, 1, None::<fn(u32) -> u32>)
    }

    /// Allocates up to `max` vectors, and spreads all but the first `pre_vectors` over the CPUs.
    ///
    /// The spread vectors form one or two sets, each of which covers all CPUs. `first_set` is
    /// called with their number, and returns how many of them go in the first set.
    pub fn spread<F: Fn(u32) -> u32>(
        binding: &Arc<Binding>,
        types: IrqTypes,
        pre_vectors: u16,
        max: u32,
        first_set: F,
    ) -> Result<Arc<Self>> {
        Self::alloc(binding, types, pre_vectors.into(), max, Some(first_set))
    }

    /// # Safety
    ///
    /// `sets` must be valid and not shared, and its `priv_` must point to an `F`.
    unsafe extern "C" fn split<F: Fn(u32) -> u32>(sets: *mut bindings::irq_affinity, n: c_uint) {
        // SAFETY: The IRQ core passes the `irq_affinity` of `alloc`, which nothing else uses during
        // the allocation.
        let sets = unsafe { &mut *sets };
        // SAFETY: `alloc` pointed `priv_` to its `first_set`, and is still running.
        let first_set = unsafe { &*sets.priv_.cast::<F>() };
        // The sizes must add up to `n`, whatever the driver says.
        let first = first_set(n).max(1).min(n);
        let second = n.saturating_sub(first);
        sets.set_size = [first, second, 0, 0];
        sets.nr_sets = if second == 0 { 1 } else { 2 };
    }

    /// Allocates the vectors, and spreads them only if there is a `first_set`.
    fn alloc<F: Fn(u32) -> u32>(
        binding: &Arc<Binding>,
        types: IrqTypes,
        pre_vectors: u32,
        max: u32,
        first_set: Option<F>,
    ) -> Result<Arc<Self>> {
        let mut sets = first_set.as_ref().map(|first_set| bindings::irq_affinity {
            pre_vectors,
            calc_sets: Some(Self::split::<F>),
            priv_: ptr::from_ref(first_set).cast_mut().cast(),
            ..Default::default()
        });
        let (flags, sets) = match &mut sets {
            Some(sets) => (
                types.flags() | bindings::PCI_IRQ_AFFINITY,
                ptr::from_mut(sets),
            ),
            None => (types.flags(), ptr::null_mut()),
        };
        let min = pre_vectors.max(1);
        let max = max.min(u16::MAX.into()).max(min);
        let dev = binding.as_raw();

        let mut setup = Setup::lock(binding);
        if setup.state.has_vectors {
            return Err(EBUSY);
        }
        setup.enable()?;
        // SAFETY: The device was enabled above, and has no vectors because `has_vectors` is false
        // and locked. `sets` is null, or outlives the call together with `first_set`.
        let count = unsafe { bindings::pci_alloc_irq_vectors_affinity(dev, min, max, flags, sets) };
        let Ok(count) = u32::try_from(count) else {
            setup.disable();
            return Err(Error::from_errno(count));
        };
        setup.state.has_vectors = true;
        // SAFETY: `binding` holds a reference to the device.
        let is_intx = !unsafe { bindings::pci_dev_msi_enabled(dev) };
        // If the allocation below fails, it drops the vectors, which takes this lock.
        drop(setup);
        let binding = binding.clone();
        // INVARIANT: The flag, the vectors and the enable count were all taken above.
        Ok(Arc::new(
            Self {
                binding,
                count,
                pre_vectors,
                is_intx,
            },
            GFP_KERNEL,
        )?)
    }

    /// Returns how many vectors there are.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Returns whether the interrupt is INTx, which fires for as long as the device asserts it.
    pub fn is_intx(&self) -> bool {
        self.is_intx
    }

    /// Waits until every CPU has finished any interrupt that it has already taken.
    ///
    /// Before an [`Irq`] is dropped, this avoids a false alarm. x86 tolerates one interrupt on a
    /// vector whose handler is gone, but logs a second as an emergency. A stalled CPU can have two:
    /// one that it has taken but not looked up yet, and one pending.
    pub fn sync_cpus(&self) {
        // SAFETY: The function has no preconditions. It sends every CPU an IPI and waits for them.
        unsafe { bindings::kick_all_cpus_sync() };
    }

    pub(crate) fn pre_vectors(&self) -> u32 {
        self.pre_vectors
    }

    /// Returns the number of vectors that are spread over the CPUs.
    pub(crate) fn spread_count(&self) -> u32 {
        self.count.saturating_sub(self.pre_vectors)
    }

    pub(crate) fn binding(&self) -> &Binding {
        &self.binding
    }
}

impl Drop for IrqVectors {
    fn drop(&mut self) {
        // `free_irq` does not wait for a CPU that has taken the interrupt but not yet looked up its
        // descriptor. If the vector were freed now, that CPU would log an unexpected interrupt.
        // SAFETY: The function has no preconditions. It only waits for a grace period.
        unsafe { bindings::synchronize_rcu_expedited() };
        let mut setup = Setup::lock(&self.binding);
        // SAFETY: By the type invariants we own the vectors, and their setup is locked. No handler
        // is left, because each `Irq` holds a reference to `self`.
        unsafe { bindings::pci_free_irq_vectors(self.binding.as_raw()) };
        setup.disable();
        setup.state.has_vectors = false;
    }
}

/// The handler of an interrupt, which may be shared.
pub trait Handler: Send + Sync + 'static {
    /// Handles the interrupt, and returns whether it was for this handler. It must not sleep.
    ///
    /// `context` is `Some` if interrupts are known to be disabled.
    fn handle(&self, context: Option<&LocalInterruptDisabled>) -> bool;
}

/// Where a handler runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IrqContext {
    /// In hard interrupt context.
    Interrupt,
    /// In an interrupt thread. INTx falls back to hard interrupt context, because its line would
    /// have to stay masked for the thread, which other devices on that line may not allow.
    Thread,
}

/// A handler that is installed on a vector. Dropping it waits for a running call.
///
/// # Examples
///
/// ```
/// use examples::edu;
/// use kernel::{io::Io, sync::Arc};
/// use kernel_ext::{
///     compat::LocalInterruptDisabled,
///     pci::{Binding, DmaAllowed, Handler, Irq, IrqContext, IrqTypes, IrqVectors},
/// };
///
/// struct Acknowledge(Arc<Binding>);
///
/// impl Handler for Acknowledge {
///     fn handle(&self, _context: Option<&LocalInterruptDisabled>) -> bool {
///         self.0.bar().is_ok_and(|bar| bar.try_write32(1, edu::INTERRUPT_ACKNOWLEDGE).is_ok())
///     }
/// }
///
/// # let function = examples::Function::edu()?;
/// # let binding = function.binding();
/// binding.enable()?;
/// DmaAllowed::without_reset(binding).ok_or(EBUSY)?.set_master();
/// let vectors = IrqVectors::single(binding, IrqTypes::All)?;
/// assert!(!vectors.is_intx());
/// let handler = Acknowledge(binding.clone());
/// let _irq = Irq::new(&vectors, 0, fmt!("edu"), IrqContext::Interrupt, handler)?;
///
/// let bar = binding.bar()?;
/// bar.try_write32(1, edu::INTERRUPT_RAISE)?;
/// examples::wait_until(|| bar.try_read32(edu::INTERRUPT_STATUS) == Ok(0))?;
/// examples::sh(c"grep -q 'MSI.* edu$' /proc/interrupts")?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// The interrupt of `vector` is requested, with the address of `handler` as its `dev_id`.
pub struct Irq<H> {
    handler: KBox<H>,
    vectors: Arc<IrqVectors>,
    vector: u32,
}

impl<H: Handler> Irq<H> {
    /// Installs `handler`, which appears as `name` in `/proc/interrupts`.
    pub fn new(
        vectors: &Arc<IrqVectors>,
        vector: u32,
        name: kernel::fmt::Arguments<'_>,
        context: IrqContext,
        handler: H,
    ) -> Result<Self> {
        // The handler's address is its `dev_id`, which must be unique. Zero-sized boxes share one.
        const { assert!(size_of::<H>() != 0) };
        if vector >= vectors.count {
            return Err(EINVAL);
        }
        let name = sysfs::file_name(name)?;
        let handler = KBox::new(handler, GFP_KERNEL)?;
        let (hard_irq, in_thread) = match context {
            IrqContext::Thread if !vectors.is_intx => {
                (None, cfi::irq_handler(Self::callback::<false>))
            }
            // `threadirqs` may force this handler into a thread too, but only `PREEMPT_RT` leaves
            // interrupts enabled there.
            _ => (
                cfi::irq_handler(Self::callback::<{ !cfg!(CONFIG_PREEMPT_RT) }>),
                None,
            ),
        };
        // SAFETY: The vector is allocated, as checked above, and the format takes one C string. The
        // result keeps both the vectors and the handler until `drop` has freed the interrupt.
        to_result(unsafe {
            bindings::pci_request_irq(
                vectors.binding.as_raw(),
                vector,
                hard_irq,
                in_thread,
                ptr::from_ref::<H>(&handler).cast_mut().cast(),
                c"%s".as_char_ptr(),
                name.as_char_ptr(),
            )
        })?;
        // INVARIANT: The interrupt was requested above, with this `dev_id`.
        Ok(Self {
            handler,
            vectors: vectors.clone(),
            vector,
        })
    }

    /// # Safety
    ///
    /// `handler` must point to a live `H`. If `IRQS_OFF` is set, interrupts must be disabled for
    /// the whole call.
    unsafe extern "C" fn callback<const IRQS_OFF: bool>(
        _irq: c_int,
        handler: *mut c_void,
    ) -> cfi::irqreturn {
        // SAFETY: `new` sets `IRQS_OFF` only for a handler that the kernel calls with interrupts
        // disabled.
        let context = IRQS_OFF.then(|| unsafe { LocalInterruptDisabled::assume_disabled() });
        // SAFETY: The kernel passes the `dev_id` from `new`, which points to the boxed `H`. `drop`
        // waits for this call before it frees the box.
        if unsafe { &*handler.cast::<H>() }.handle(context) {
            cfi::irqreturn::Handled
        } else {
            cfi::irqreturn::None
        }
    }
}

impl<H> Drop for Irq<H> {
    fn drop(&mut self) {
        let id = ptr::from_ref::<H>(&self.handler).cast_mut().cast();
        // SAFETY: By the type invariant the interrupt is requested with this `dev_id`.
        unsafe { bindings::pci_free_irq(self.vectors.binding.as_raw(), self.vector, id) };
    }
}
