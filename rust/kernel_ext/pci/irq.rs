// SPDX-License-Identifier: GPL-2.0

//! Interrupt vectors that are spread over the CPUs, and their handlers.

use super::Binding;
use crate::bindings;
use core::ptr;
use kernel::{
    error::to_result,
    interrupt::LocalInterruptDisabled,
    prelude::*,
    str::CString,
    sync::Arc, //
};

/// The kinds of interrupt that a function may be given.
#[derive(Clone, Copy)]
pub enum IrqTypes {
    /// MSI-X, MSI and the pin.
    All,
    /// MSI-X and the pin.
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

/// The interrupt vectors of a function: MSI-X, MSI or its pin, the first that is allowed and works.
///
/// # Invariants
///
/// - This value set `binding.has_vectors`, and vectors `0..count` are allocated.
/// - It holds an enable count of the device, because enabling and disabling can renumber the pin.
pub struct Vectors {
    binding: Arc<Binding>,
    count: u32,
    is_pin: bool,
}

impl Vectors {
    /// Allocates one vector.
    pub fn single(binding: &Arc<Binding>, types: IrqTypes) -> Result<Arc<Self>> {
        // SAFETY: Null asks for no spreading.
        unsafe { Self::alloc(binding, types, 1, ptr::null_mut()) }
    }

    /// Allocates between one and `max` vectors, of which all but the first are tied to CPUs.
    ///
    /// Those form one or two sets, each spread over all CPUs. `first_set` is given their number
    /// and returns how many go in the first set.
    pub fn spread<F: Fn(u32) -> u32>(
        binding: &Arc<Binding>,
        types: IrqTypes,
        max: u32,
        first_set: F,
    ) -> Result<Arc<Self>> {
        /// # Safety
        ///
        /// `sets` must be valid and not shared, with an `F` behind its private pointer.
        unsafe extern "C" fn split<F: Fn(u32) -> u32>(
            sets: *mut bindings::irq_affinity,
            n: c_uint,
        ) {
            // SAFETY: By the caller's promise.
            let (sets, first_set) = unsafe { (&mut *sets, &*(*sets).priv_.cast::<F>()) };
            // The sizes must add up to `n`, whatever the driver says.
            let first = first_set(n).max(1).min(n);
            let second = n.saturating_sub(first);
            sets.set_size = [first, second, 0, 0];
            sets.nr_sets = if second == 0 { 1 } else { 2 };
        }

        let mut sets = bindings::irq_affinity {
            pre_vectors: 1,
            calc_sets: Some(split::<F>),
            priv_: ptr::from_ref(&first_set).cast_mut().cast(),
            ..Default::default()
        };
        // SAFETY: `sets` and `first_set` outlive the call, which is the only user of `split`.
        unsafe { Self::alloc(binding, types, max, &mut sets) }
    }

    /// # Safety
    ///
    /// `sets` must be null or valid for `pci_alloc_irq_vectors_affinity`.
    unsafe fn alloc(
        binding: &Arc<Binding>,
        types: IrqTypes,
        max: u32,
        sets: *mut bindings::irq_affinity,
    ) -> Result<Arc<Self>> {
        let affinity = if sets.is_null() {
            0
        } else {
            bindings::PCI_IRQ_AFFINITY
        };
        let flags = types.flags() | affinity;
        let max = max.clamp(1, u16::MAX.into());
        let dev = binding.as_raw();

        let mut has_vectors = binding.has_vectors.lock();
        if *has_vectors {
            return Err(EBUSY);
        }
        // SAFETY: The device is bound to this driver.
        to_result(unsafe { bindings::pci_enable_device_mem(dev) })?;
        // SAFETY: The device is enabled and has no vectors. The caller vouches for `sets`.
        let count = unsafe { bindings::pci_alloc_irq_vectors_affinity(dev, 1, max, flags, sets) };
        let Ok(count) = u32::try_from(count) else {
            // SAFETY: The count was taken above.
            unsafe { bindings::pci_disable_device(dev) };
            return Err(Error::from_errno(count));
        };
        *has_vectors = true;
        // SAFETY: The device is valid.
        let is_pin = !unsafe { bindings::pci_dev_msi_enabled(dev) };
        // A failure below drops the vectors, which takes the lock.
        drop(has_vectors);
        let binding = binding.clone();
        // INVARIANT: All was taken above.
        Ok(Arc::new(
            Self {
                binding,
                count,
                is_pin,
            },
            GFP_KERNEL,
        )?)
    }

    /// Returns how many vectors there are.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Tells whether it is the pin, which interrupts for as long as the device asserts it.
    pub fn is_pin(&self) -> bool {
        self.is_pin
    }

    /// Waits for each CPU that has taken an interrupt, even if it has yet to look the handler up.
    ///
    /// Once a handler is gone, x86 forgives one late interrupt but reports a second as an
    /// emergency. A CPU that stalls can hold two: one taken, and one pending.
    pub fn settle(&self) {
        // SAFETY: Always safe to call.
        unsafe { bindings::kick_all_cpus_sync() };
    }

    pub(crate) fn binding(&self) -> &Binding {
        &self.binding
    }
}

impl Drop for Vectors {
    fn drop(&mut self) {
        // Freeing a handler does not wait for a CPU that has only just taken the interrupt. If the
        // vector went too, that CPU would report an unexpected one.
        // SAFETY: Always safe to call.
        unsafe { bindings::synchronize_rcu_expedited() };
        let mut has_vectors = self.binding.has_vectors.lock();
        // SAFETY: The vectors and an enable count are ours, by the type invariants. There is no
        // handler, as each `Irq` holds a reference.
        unsafe {
            bindings::pci_free_irq_vectors(self.binding.as_raw());
            bindings::pci_disable_device(self.binding.as_raw());
        }
        *has_vectors = false;
    }
}

/// Serves an interrupt, which may be shared.
pub trait Handler: Send + Sync + 'static {
    /// Returns whether the interrupt was meant for this handler. It must not sleep.
    ///
    /// There is a `context` if interrupts are known to be off.
    fn handle(&self, context: Option<&LocalInterruptDisabled>) -> bool;
}

/// Where a handler runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    /// In the interrupt itself.
    Interrupt,
    /// In a thread of its own, unless the vector is the pin. That would have to stay masked
    /// meanwhile, which whoever shares it need not agree to.
    Thread,
}

/// Keeps a handler on a vector. Dropping it waits for a call that is running.
///
/// # Invariants
///
/// `vector` is requested, with the address of `handler` as its id.
pub struct Irq<H> {
    handler: KBox<H>,
    vectors: Arc<Vectors>,
    vector: u32,
}

impl<H: Handler> Irq<H> {
    /// Installs `handler`, which appears as `name` in `/proc/interrupts`.
    pub fn new(
        vectors: &Arc<Vectors>,
        vector: u32,
        name: kernel::fmt::Arguments<'_>,
        context: Context,
        handler: H,
    ) -> Result<Self> {
        // The address identifies the handler, so it has to be unique.
        const { assert!(size_of::<H>() != 0) };
        if vector >= vectors.count {
            return Err(EINVAL);
        }
        let name = CString::try_from_fmt(name)?;
        let handler = KBox::new(handler, GFP_KERNEL)?;
        let (at_once, in_thread): (bindings::irq_handler_t, bindings::irq_handler_t) = match context
        {
            Context::Thread if !vectors.is_pin => (None, Some(Self::callback::<false>)),
            // The kernel may move this one to a thread too, but only RT leaves interrupts on there.
            _ => (Some(Self::callback::<{ !cfg!(CONFIG_PREEMPT_RT) }>), None),
        };
        // SAFETY: The vector is allocated, and the format takes one C string. Both the vector and
        // the handler are kept until `drop` has freed the interrupt.
        to_result(unsafe {
            bindings::pci_request_irq(
                vectors.binding.as_raw(),
                vector,
                at_once,
                in_thread,
                ptr::from_ref::<H>(&handler).cast_mut().cast(),
                c"%s".as_char_ptr(),
                name.as_char_ptr(),
            )
        })?;
        // INVARIANT: Requested above.
        Ok(Self {
            handler,
            vectors: vectors.clone(),
            vector,
        })
    }

    /// # Safety
    ///
    /// `handler` must point to an `H`. If `IRQS_OFF`, interrupts must be off throughout.
    unsafe extern "C" fn callback<const IRQS_OFF: bool>(
        _irq: c_int,
        handler: *mut c_void,
    ) -> bindings::irqreturn_t {
        // SAFETY: By the caller's promise.
        let context = IRQS_OFF.then(|| unsafe { LocalInterruptDisabled::assume_disabled() });
        // SAFETY: By the caller's promise.
        if unsafe { &*handler.cast::<H>() }.handle(context) {
            bindings::irqreturn::IRQ_HANDLED
        } else {
            bindings::irqreturn::IRQ_NONE
        }
    }
}

impl<H> Drop for Irq<H> {
    fn drop(&mut self) {
        let id = ptr::from_ref::<H>(&self.handler).cast_mut().cast();
        // SAFETY: The interrupt is requested with this id, by the type invariant.
        unsafe { bindings::pci_free_irq(self.vectors.binding.as_raw(), self.vector, id) };
    }
}
