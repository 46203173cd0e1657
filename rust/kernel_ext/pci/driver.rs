// SPDX-License-Identifier: GPL-2.0

//! Registration of a PCI driver, with power management and error recovery.

use super::{
    binding::UnbindWait,
    driver_data::DriverData,
    Binding,
    DmaLimits, //
};
use crate::{
    bindings,
    block::ReleaseGuard,
    compat::pci::IdInfo, //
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

/// The state of the link to a device after an error (`pci_channel_state_t`).
#[derive(Clone, Copy)]
pub enum ChannelState {
    /// The link still works.
    Normal,
    /// I/O to the device is blocked until the link has been reset.
    Frozen,
    /// The device has failed permanently.
    Failed,
}

/// What a driver asks error recovery to do (`pci_ers_result_t`).
#[derive(Clone, Copy)]
pub enum RecoveryAction {
    /// Go on without a reset.
    Continue,
    /// Reset the link, then call [`Driver::slot_reset`].
    Reset,
    /// Give up on the device.
    Disconnect,
}

/// The system transition for which a device is suspended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SleepState {
    /// Suspend to idle or to RAM.
    Suspend,
    /// A step of hibernation. Memory may afterwards be restored to its state at an earlier step.
    Hibernate,
}

/// A PCI driver. Each value is the driver's data for one bound device.
///
/// The calls for one device never overlap.
pub trait Driver: Send + Sync + Unpin + Sized + 'static {
    /// The data that all devices of this driver share.
    type Shared: Send + Sync;

    /// The devices that this driver binds to.
    const ID_TABLE: pci::IdTable<()>;

    /// The number of the BAR that holds the device's registers, from 0 to 5. It is mapped before
    /// [`Self::probe`] is called.
    const BAR: u8;

    /// Bits that are all zero only while the device is reset, and so has no commands. See
    /// [`DmaAllowed`](super::DmaAllowed).
    const ZERO_AFTER_RESET: &'static [super::RegisterBits];

    /// Whether root may enable a device's SR-IOV virtual functions. The driver is not involved.
    const ALLOWS_VIRTUAL_FUNCTIONS: bool;

    /// Returns whether to bind only to devices whose `driver_override` names this driver.
    fn needs_override() -> bool;

    /// Returns the DMA addressing limits of a device.
    fn dma_limits(pci_device: &pci::Device) -> DmaLimits;

    /// Logs that a device is refused, because [`Self::BAR`] is not an assigned memory BAR.
    fn bar_is_not_memory(pci_device: &pci::Device);

    /// Binds to a device. Devices are probed in parallel.
    ///
    /// If this fails, the bus waits until every reference to `binding` has been dropped.
    fn probe(shared: &Self::Shared, binding: Arc<Binding>) -> Result<Self>;

    /// Unbinds from the device. The bus then waits until every reference to its [`Binding`] has
    /// been dropped.
    fn unbind(&self);

    /// Prepares for power-off, reboot or kexec.
    fn shutdown(&self);

    /// Prepares for system sleep.
    fn suspend(&self, sleep: SleepState);

    /// Undoes [`Self::suspend`].
    fn resume(&self, sleep: SleepState);

    /// Prepares for a reset of the function or its bus.
    fn reset_prepare(&self);

    /// Undoes [`Self::reset_prepare`].
    fn reset_done(&self);

    /// Handles an error on the bus.
    fn error_detected(&self, channel: ChannelState) -> RecoveryAction;

    /// Is called after error recovery has reset the link.
    fn slot_reset(&self);

    /// Is called when error recovery has finished.
    fn error_resume(&self);
}

/// Keeps the driver `T` registered.
///
/// # Examples
///
/// ```
/// // This holds a `Registration` for the driver in `tools/testing/examples/function.rs`.
/// let function = examples::Function::edu()?;
/// examples::sh(c"grep -x 0x11e8 /sys/bus/pci/drivers/examples/0*/device")?;
/// drop(function);
/// examples::sh(c"test ! -e /sys/bus/pci/drivers/examples")?;
/// # Ok::<(), Error>(())
/// ```
#[pin_data]
pub struct Registration<T: Driver> {
    // This is dropped first, because probe reads `for_probe`.
    #[pin]
    driver: driver::Registration<Adapter<T>>,
    /// Makes unloading wait for the disks, after all devices have been unbound.
    _disks: ReleaseGuard,
    for_probe: ForProbe<T>,
}

struct ForProbe<T: Driver> {
    name: &'static CStr,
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
            // This is initialised first, because probe may run before registering returns.
            for_probe: ForProbe { name, shared },
            _disks: ReleaseGuard::new()?,
            driver <- driver::Registration::new(name, module),
        })
    }
}

/// What the `kernel` crate's adapter stores as the `drvdata` of a device.
struct DeviceState<T: Driver> {
    // This is dropped first, because it may hold the binding that `wait` waits for.
    driver: DriverData<T>,
    wait: UnbindWait,
}

/// Implements `kernel::pci::Driver` for `T`, and adds the callbacks that this trait lacks.
///
/// # Invariants
///
/// It is registered only as the `driver` of a [`Registration<T>`] with an initialised `for_probe`.
struct Adapter<T>(PhantomData<T>);

impl<T: Driver> pci::Driver for Adapter<T> {
    type IdInfo = ();
    type Data<'bound> = DeviceState<T>;

    const ID_TABLE: pci::IdTable<()> = T::ID_TABLE;

    fn probe<'bound>(
        dev: &'bound pci::Device<Core<'_>>,
        _info: IdInfo<'bound>,
    ) -> impl PinInit<DeviceState<T>, Error> + 'bound {
        const {
            let size = size_of::<driver::Registration<Self>>();
            assert!(size == size_of::<bindings::pci_driver>());
        }

        let raw: *const bindings::pci_dev = ptr::from_ref(dev).cast();
        // SAFETY: `raw` comes from the reference `dev`, and the field is fixed during probe.
        let for_probe = unsafe { (*raw).driver }
            .wrapping_byte_sub(offset_of!(Registration<T>, driver))
            .wrapping_byte_add(offset_of!(Registration<T>, for_probe));
        // SAFETY: During probe, `pci_dev::driver` points to the registered `pci_driver`. By the
        // assertion and the type invariant, that is the `driver` field of a `Registration<T>` with
        // an initialised `for_probe`. Unregistering waits for probe.
        let ForProbe { name, shared } = unsafe { &*for_probe.cast::<ForProbe<T>>() };
        // The bus has matched us, so if the device has an override then it names this driver.
        // SAFETY: `raw` comes from the reference `dev`, so it is valid.
        let is_named = unsafe { bindings::pci_has_driver_override(raw.cast_mut()) };
        let bound = if is_named || !T::needs_override() {
            // SAFETY: This is probe, and `T` has not been able to map anything yet. If probe fails,
            // dropping the `UnbindWait` waits for it, and otherwise `unbind` does.
            unsafe { Binding::new::<T>(dev, name) }
        } else {
            Err(ENODEV)
        };
        // `T::probe` runs only once the `drvdata` has been allocated. Nothing can fail after it, so
        // `unbind` follows every successful probe.
        pin_init::pin_init_scope(move || {
            let (binding, wait) = bound?;
            let driver = DriverData::new(dev.as_ref(), || T::probe(shared, binding));
            Ok(driver.map(|driver| DeviceState { driver, wait }))
        })
    }

    fn unbind<'bound>(_dev: &'bound pci::Device<Core<'_>>, this: Pin<&DeviceState<T>>) {
        if let Some(driver) = this.driver.take() {
            driver.unbind();
        }
        // When this returns, the bus frees the INTx interrupt and releases the IOMMU domain.
        this.wait.wait();
    }
}

// SAFETY: `pci_driver` is a C struct with its `device_driver` at this offset, and `DriverData` is
// what the kernel's adapter stores when it probes for `Self`.
unsafe impl<T: Driver> driver::DriverLayout for Adapter<T> {
    type DriverType = bindings::pci_driver;
    type DriverData<'bound> = DeviceState<T>;

    const DEVICE_DRIVER_OFFSET: usize = offset_of!(bindings::pci_driver, driver);
}

// SAFETY: Both functions forward to the kernel's adapter, so `unregister` is valid exactly after
// `register` has succeeded.
unsafe impl<T: Driver> driver::RegistrationOps for Adapter<T> {
    unsafe fn register(
        driver: &Opaque<bindings::pci_driver>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        // SAFETY: The structure is initialised and not registered yet, so nothing else uses it.
        let raw = unsafe { &mut *driver.get() };
        raw.shutdown = Some(Self::shutdown);
        #[cfg(CONFIG_PCI_IOV)]
        if T::ALLOWS_VIRTUAL_FUNCTIONS {
            raw.sriov_configure = Some(bindings::pci_sriov_configure_simple);
        }
        raw.err_handler = Self::ERROR_HANDLERS;
        raw.driver.pm = Self::PM_OPS;
        raw.driver.probe_type = bindings::probe_type_PROBE_PREFER_ASYNCHRONOUS;
        // SAFETY: Our caller keeps the structure pinned until it calls `unregister`, as the adapter
        // requires. The tables that were added to it are static.
        unsafe { pci::Adapter::<Self>::register(driver, name, module) }
    }

    unsafe fn unregister(driver: &Opaque<bindings::pci_driver>) {
        // SAFETY: The caller guarantees that `register` succeeded, which registered the driver
        // through this adapter.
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

    /// Calls `f` if `dev` is bound to `T`. `dev` is not dereferenced, so it may be any address.
    fn with<R>(dev: *mut bindings::pci_dev, f: impl FnOnce(&T) -> R) -> Option<R> {
        let dev = dev.wrapping_byte_add(offset_of!(bindings::pci_dev, dev));
        DriverData::with(dev.cast(), f)
    }

    extern "C" fn suspend(dev: *mut bindings::device) -> c_int {
        DriverData::with(dev, |it: &T| it.suspend(SleepState::Suspend));
        0
    }

    extern "C" fn resume(dev: *mut bindings::device) -> c_int {
        DriverData::with(dev, |it: &T| it.resume(SleepState::Suspend));
        0
    }

    extern "C" fn freeze(dev: *mut bindings::device) -> c_int {
        DriverData::with(dev, |it: &T| it.suspend(SleepState::Hibernate));
        0
    }

    extern "C" fn thaw(dev: *mut bindings::device) -> c_int {
        DriverData::with(dev, |it: &T| it.resume(SleepState::Hibernate));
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
            bindings::pci_channel_io_normal => ChannelState::Normal,
            bindings::pci_channel_io_frozen => ChannelState::Frozen,
            _ => ChannelState::Failed,
        };
        match Self::with(dev, |it| it.error_detected(channel)) {
            Some(RecoveryAction::Continue) => bindings::pci_ers_result_PCI_ERS_RESULT_CAN_RECOVER,
            Some(RecoveryAction::Reset) => bindings::pci_ers_result_PCI_ERS_RESULT_NEED_RESET,
            Some(RecoveryAction::Disconnect) => bindings::pci_ers_result_PCI_ERS_RESULT_DISCONNECT,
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
