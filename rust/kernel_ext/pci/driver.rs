// SPDX-License-Identifier: GPL-2.0

//! Registration of a PCI driver, with power management and error recovery.

use super::{
    binding::UnbindWait,
    bound::Bound,
    Binding,
    DmaLimits, //
};
use crate::{
    bindings,
    block::ReleaseGuard, //
};
use core::{
    marker::PhantomData,
    mem::offset_of,
    ptr, //
};
use kernel::{
    device::Core,
    driver,
    pci,
    prelude::*,
    sync::Arc,
    types::Opaque,
    ThisModule, //
};

/// The state of the link to a device after an error.
#[derive(Clone, Copy)]
pub enum Channel {
    /// It still works.
    Normal,
    /// It is blocked until it has been reset.
    Frozen,
    /// It will not come back.
    Failed,
}

/// What a driver wants done about an error.
#[derive(Clone, Copy)]
pub enum Recovery {
    /// Nothing.
    Continue,
    /// Reset the link, then call [`Driver::slot_reset`].
    Reset,
    /// Give the device up.
    Disconnect,
}

/// Why a device is suspended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sleep {
    /// The system sleeps with its memory on.
    Memory,
    /// It is a step of hibernation. Memory may come back as it was at an earlier step.
    Disk,
}

/// A PCI driver. A value stands for one bound device.
///
/// The calls for one device never overlap.
pub trait Driver: Send + Sync + Unpin + Sized + 'static {
    /// What all devices of this driver share.
    type Shared: Send + Sync;

    /// The devices that this driver takes.
    const ID_TABLE: pci::IdTable<()>;

    /// Whether root may turn on a device's virtual functions, which need nothing of the driver.
    const ALLOWS_VIRTUAL_FUNCTIONS: bool;

    /// Tells whether to take only devices whose `driver_override` names this driver.
    fn needs_override() -> bool;

    /// Returns what a device can address.
    fn dma_limits(function: &pci::Device) -> DmaLimits;

    /// Takes a device. Devices are probed in parallel.
    ///
    /// On failure, every reference to `binding` must be on its way to being dropped.
    fn probe(shared: &Self::Shared, binding: Arc<Binding>) -> Result<Self>;

    /// Lets go of the device, and of every reference to its [`Binding`].
    fn unbind(&self);

    /// Prepares for power-off, reboot or kexec.
    fn shutdown(&self);

    /// Prepares for sleep.
    fn suspend(&self, sleep: Sleep);

    /// Undoes [`Self::suspend`].
    fn resume(&self, sleep: Sleep);

    /// Prepares for a reset of the function or its bus.
    fn reset_prepare(&self);

    /// Undoes [`Self::reset_prepare`].
    fn reset_done(&self);

    /// Reacts to an error on the bus.
    fn error_detected(&self, channel: Channel) -> Recovery;

    /// Reacts to the reset that error recovery made.
    fn slot_reset(&self);

    /// Reacts to the end of error recovery.
    fn error_resume(&self);
}

/// Keeps the driver `T` registered.
#[pin_data]
pub struct Registration<T: Driver> {
    // Dropped first: probe reads `shared`.
    #[pin]
    driver: driver::Registration<Adapter<T>>,
    _disks: ReleaseGuard,
    shared: T::Shared,
}

impl<T: Driver> Registration<T> {
    /// Registers the driver under `name`.
    pub fn new(
        name: &'static CStr,
        module: &'static ThisModule,
        shared: T::Shared,
    ) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            // Initialised first: probe may run before registering returns.
            shared,
            _disks: ReleaseGuard::new()?,
            driver <- driver::Registration::new(name, module),
        })
    }
}

/// The driver data of a device.
struct Data<T: Driver> {
    // Dropped first: it may hold the binding.
    bound: Bound<T>,
    wait: UnbindWait,
}

/// Presents `T` to the kernel's own adapter, and adds the callbacks that it lacks.
///
/// # Invariants
///
/// It is registered only as the `driver` of a [`Registration<T>`], whose `shared` is initialised.
struct Adapter<T>(PhantomData<T>);

impl<T: Driver> pci::Driver for Adapter<T> {
    type IdInfo = ();
    type Data<'bound> = Data<T>;

    const ID_TABLE: pci::IdTable<()> = T::ID_TABLE;

    fn probe<'bound>(
        dev: &'bound pci::Device<Core<'_>>,
        _info: Option<&'bound ()>,
    ) -> impl PinInit<Data<T>, Error> + 'bound {
        const { assert!(size_of::<driver::Registration<Self>>() == size_of::<bindings::pci_driver>()) };

        let raw: *const bindings::pci_dev = ptr::from_ref(dev).cast();
        // SAFETY: During probe, `driver` is the registered structure, with its static name. That
        // fills the `driver` field of a `Registration<T>`, by the assertion and the type
        // invariant, and unregistering waits for probe.
        let (shared, name) = unsafe {
            let driver = (*raw).driver;
            let outer = driver.byte_sub(offset_of!(Registration<T>, driver));
            (
                &(*outer.cast::<Registration<T>>()).shared,
                CStr::from_char_ptr((*driver).name),
            )
        };
        // SAFETY: The device is valid. An override for another driver would have kept it from here.
        let is_named = unsafe { bindings::pci_has_driver_override(raw.cast_mut()) };
        let bound = if is_named || !T::needs_override() {
            // SAFETY: This is probe, and `T` has not seen the device yet. The wait is dropped when
            // probe fails, and otherwise `unbind` waits for it.
            unsafe { Binding::new(dev, name, T::dma_limits(dev)) }
        } else {
            Err(ENODEV)
        };
        // Deferred until the driver data is allocated, so that `unbind` follows every success.
        pin_init::pin_init_scope(move || {
            let (binding, wait) = bound?;
            let bound = Bound::new(dev.as_ref(), || T::probe(shared, binding));
            Ok(bound.map(|bound| Data { bound, wait }))
        })
    }

    fn unbind<'bound>(_dev: &'bound pci::Device<Core<'_>>, this: Pin<&Data<T>>) {
        if let Some(driver) = this.bound.take() {
            driver.unbind();
        }
        // Once this returns, the bus frees the pin's interrupt and gives the IOMMU domain up.
        this.wait.wait();
    }
}

// SAFETY: The layout is that of the kernel's adapter, which does the probing.
unsafe impl<T: Driver> driver::DriverLayout for Adapter<T> {
    type DriverType = bindings::pci_driver;
    type DriverData<'bound> = Data<T>;

    const DEVICE_DRIVER_OFFSET: usize = offset_of!(bindings::pci_driver, driver);
}

// SAFETY: Both functions defer to the kernel's adapter.
unsafe impl<T: Driver> driver::RegistrationOps for Adapter<T> {
    unsafe fn register(
        driver: &Opaque<bindings::pci_driver>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        let raw = driver.get();
        // SAFETY: The structure is initialised and nothing else sees it yet. The caller keeps the
        // contract of `register`.
        unsafe {
            (*raw).shutdown = Some(Self::shutdown);
            #[cfg(CONFIG_PCI_IOV)]
            if T::ALLOWS_VIRTUAL_FUNCTIONS {
                (*raw).sriov_configure = Some(bindings::pci_sriov_configure_simple);
            }
            (*raw).err_handler = Self::ERROR_HANDLERS;
            (*raw).driver.pm = Self::PM_OPS;
            (*raw).driver.probe_type = bindings::probe_type_PROBE_PREFER_ASYNCHRONOUS;
            pci::Adapter::<Self>::register(driver, name, module)
        }
    }

    unsafe fn unregister(driver: &Opaque<bindings::pci_driver>) {
        // SAFETY: The caller keeps the contract of `unregister`.
        unsafe { pci::Adapter::<Self>::unregister(driver) }
    }
}

impl<T: Driver> Adapter<T> {
    const PM_OPS: &'static bindings::dev_pm_ops = &bindings::dev_pm_ops {
        suspend: Some(Self::suspend),
        resume: Some(Self::resume),
        freeze: Some(Self::freeze),
        thaw: Some(Self::thaw),
        poweroff: Some(Self::freeze),
        restore: Some(Self::thaw),
        ..pin_init::zeroed()
    };

    const ERROR_HANDLERS: &'static bindings::pci_error_handlers = &bindings::pci_error_handlers {
        error_detected: Some(Self::error_detected),
        slot_reset: Some(Self::slot_reset),
        resume: Some(Self::error_resume),
        reset_prepare: Some(Self::reset_prepare),
        reset_done: Some(Self::reset_done),
        ..pin_init::zeroed()
    };

    /// Calls `f` if `dev` is bound. The address is only compared, so it can be any.
    fn with<R>(dev: *mut bindings::pci_dev, f: impl FnOnce(&T) -> R) -> Option<R> {
        let dev = dev.wrapping_byte_add(offset_of!(bindings::pci_dev, dev));
        Bound::with(dev.cast(), f)
    }

    extern "C" fn suspend(dev: *mut bindings::device) -> c_int {
        Bound::with(dev, |it: &T| it.suspend(Sleep::Memory));
        0
    }

    extern "C" fn resume(dev: *mut bindings::device) -> c_int {
        Bound::with(dev, |it: &T| it.resume(Sleep::Memory));
        0
    }

    extern "C" fn freeze(dev: *mut bindings::device) -> c_int {
        Bound::with(dev, |it: &T| it.suspend(Sleep::Disk));
        0
    }

    extern "C" fn thaw(dev: *mut bindings::device) -> c_int {
        Bound::with(dev, |it: &T| it.resume(Sleep::Disk));
        0
    }

    extern "C" fn shutdown(dev: *mut bindings::pci_dev) {
        Self::with(dev, T::shutdown);
    }

    extern "C" fn reset_prepare(dev: *mut bindings::pci_dev) {
        Self::with(dev, T::reset_prepare);
    }

    extern "C" fn reset_done(dev: *mut bindings::pci_dev) {
        Self::with(dev, T::reset_done);
    }

    extern "C" fn error_detected(
        dev: *mut bindings::pci_dev,
        state: bindings::pci_channel_state_t,
    ) -> bindings::pci_ers_result_t {
        let channel = match state {
            bindings::pci_channel_io_normal => Channel::Normal,
            bindings::pci_channel_io_frozen => Channel::Frozen,
            _ => Channel::Failed,
        };
        match Self::with(dev, |it| it.error_detected(channel)) {
            Some(Recovery::Continue) => bindings::pci_ers_result_PCI_ERS_RESULT_CAN_RECOVER,
            Some(Recovery::Reset) => bindings::pci_ers_result_PCI_ERS_RESULT_NEED_RESET,
            Some(Recovery::Disconnect) => bindings::pci_ers_result_PCI_ERS_RESULT_DISCONNECT,
            None => bindings::pci_ers_result_PCI_ERS_RESULT_NONE,
        }
    }

    extern "C" fn slot_reset(dev: *mut bindings::pci_dev) -> bindings::pci_ers_result_t {
        Self::with(dev, T::slot_reset);
        bindings::pci_ers_result_PCI_ERS_RESULT_RECOVERED
    }

    extern "C" fn error_resume(dev: *mut bindings::pci_dev) {
        Self::with(dev, T::error_resume);
    }
}
