// SPDX-License-Identifier: GPL-2.0

//! A PCI function with one BAR, and the way to its [`Binding`].

use super::constant_functions;
use crate::bindings;
use kernel::{dma::DmaMask, new_mutex, pci, prelude::*, sync::Arc, sync::Mutex, types::Opaque};
use kernel_ext::pci::{
    Binding, ChannelState, DmaLimits, Driver, RecoveryAction, RegisterBits, Registration,
    SleepState,
};
use std::{cell::Cell, ptr};

pub(crate) const BAR_LEN: usize = 0x1010;
/// The dword of the Command register, and Bus Master Enable in it.
const COMMAND: usize = 1;
const MASTER: u32 = 1 << 2;

#[pin_data]
#[repr(C)]
pub(crate) struct Function {
    #[pin]
    raw: Opaque<bindings::pci_dev>,
    #[pin]
    bar: Opaque<[u32; BAR_LEN / 4]>,
    /// Held during DMA, so clearing it waits for that, as the driver's next read does on a bus.
    #[pin]
    is_master: Mutex<bool>,
}

// SAFETY: The registers are accessed atomically, and `raw` changes only while there is one thread.
unsafe impl Sync for Function {}

impl Function {
    pub(crate) fn register(&self, offset: usize) -> &smp::Atomic<u32> {
        assert!(offset < BAR_LEN && offset % 4 == 0);
        // SAFETY: This is an initialised word of the BAR, which is only accessed atomically.
        unsafe { &*self.bar.get().wrapping_byte_add(offset).cast() }
    }

    /// Runs `dma`, unless bus mastering is off.
    pub(crate) fn as_master<R>(&self, dma: impl FnOnce() -> R) -> Option<R> {
        self.is_master.lock().then(dma)
    }

    /// Returns whether the PCI core would turn bus mastering on when the system resumes.
    pub(crate) fn is_saved_as_master(&self) -> bool {
        // SAFETY: `raw` changes only while there is one thread.
        unsafe { (*self.raw.get()).saved_config_space[COMMAND] & MASTER != 0 }
    }
}

thread_local! {
    static REGISTERED: Cell<*mut bindings::pci_driver> = const { Cell::new(ptr::null_mut()) };
    static PROBED: Cell<Option<Arc<Binding>>> = const { Cell::new(None) };
}

/// A function that is bound to the driver until this is dropped.
pub(crate) struct Bound(Pin<KBox<Function>>);

impl Bound {
    /// `_registration` must outlive the result.
    pub(crate) fn new(_registration: &Registration<Probe>) -> (Self, Arc<Binding>) {
        let function = pin_init!(Function {
            raw <- Opaque::zeroed(),
            bar <- Opaque::zeroed(),
            is_master <- new_mutex!(false),
        });
        let function = KBox::pin_init(function, GFP_KERNEL).unwrap();
        let (raw, driver) = (function.raw.get(), REGISTERED.get());
        // SAFETY: The driver is registered. Nothing else knows the function yet.
        unsafe {
            (*raw).driver = driver;
            assert_eq!((*driver).probe.unwrap()(raw, (*driver).id_table), 0);
        }
        (Self(function), PROBED.take().unwrap())
    }

    pub(crate) fn function(&self) -> &Function {
        &self.0
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        let raw = self.0.raw.get();
        // SAFETY: The function is bound to this driver, and these are the two steps of an unbind.
        unsafe {
            let driver = (*raw).driver;
            (*driver).remove.unwrap()(raw);
            (*driver).driver.p_cb.post_unbind_rust.unwrap()(&raw mut (*raw).dev);
        }
    }
}

#[no_mangle]
extern "C" fn __pci_register_driver(driver: *mut bindings::pci_driver) -> i32 {
    REGISTERED.set(driver);
    0
}

#[no_mangle]
extern "C" fn pci_iomap(function: &Function) -> *mut c_void {
    function.bar.get().cast()
}

#[no_mangle]
extern "C" fn pci_set_master(function: &Function) {
    *function.is_master.lock() = true;
}

#[no_mangle]
extern "C" fn pci_clear_master(function: &Function) {
    *function.is_master.lock() = false;
}

/// Reads the Command register and writes it back, as disabling INTx does.
#[export_name = "kernel_ext_pci_alloc_irq_vectors_affinity"]
extern "C" fn pci_alloc_irq_vectors_affinity(function: &Function) -> i32 {
    let is_master = *function.is_master.lock();
    *function.is_master.lock() = is_master;
    1
}

#[no_mangle]
extern "C" fn pci_save_state(function: &Function) -> i32 {
    let command = function.as_master(|| MASTER).unwrap_or(0);
    // SAFETY: Only tests with one thread save the state.
    unsafe { (*function.raw.get()).saved_config_space[COMMAND] = command };
    0
}

#[export_name = "rust_helper_dev_set_drvdata"]
unsafe extern "C" fn dev_set_drvdata(dev: *mut bindings::device, data: *mut c_void) {
    // SAFETY: The caller passes a device that it is binding or unbinding.
    unsafe { (*dev).driver_data = data }
}

#[export_name = "rust_helper_dev_get_drvdata"]
unsafe extern "C" fn dev_get_drvdata(dev: *mut bindings::device) -> *mut c_void {
    // SAFETY: The caller passes a valid device.
    unsafe { (*dev).driver_data }
}

constant_functions! {
    "rust_helper_pci_resource_len" "kernel_ext_pci_memory_bar_len" => BAR_LEN as isize;
    "pci_device_is_present" => 1;
    // The binding is gone before an unbind, so devres has nothing to release.
    "devres_node_init" "devres_set_node_dbginfo" "devres_node_add" "devres_node_remove" => 1;
    "pci_unregister_driver" "kernel_ext_pci_has_driver_override" "pci_dev_get" "pci_dev_put" => 0;
    "put_device" "pci_enable_device_mem" "pci_disable_device" => 0;
    "kernel_ext_pci_dev_msi_enabled" "kernel_ext_pci_free_irq_vectors" => 0;
    "kernel_ext_synchronize_rcu_expedited" => 0;
    "pci_request_region" "pci_release_region" "pci_iounmap" => 0;
    "kernel_ext_dev_to_node" "kernel_ext_set_dev_node" "kernel_ext_dma_set_min_align_mask" => 0;
    "rust_helper_dma_set_mask_and_coherent" "rust_helper_dma_set_max_seg_size" => 0;
}

kernel_ext::pci_device_table!(TABLE, [pci::DeviceId::from_class(0, 0)]);

/// A PCI driver that only hands out its bindings.
pub(crate) struct Probe;

impl Probe {
    pub(crate) fn register() -> Pin<KBox<Registration<Self>>> {
        // SAFETY: Code that is built into the kernel has a null module too.
        static MODULE: ThisModule = unsafe { ThisModule::from_ptr(ptr::null_mut()) };
        KBox::pin_init(Registration::new(c"probe", &MODULE, ()), GFP_KERNEL).unwrap()
    }
}

impl Driver for Probe {
    type Shared = ();

    const ID_TABLE: pci::IdTable<()> = &TABLE;
    const BAR: u8 = 0;
    const ZERO_AFTER_RESET: &'static [RegisterBits] = &[RegisterBits { offset: 0, mask: 1 }];
    const ALLOWS_VIRTUAL_FUNCTIONS: bool = false;

    fn needs_override() -> bool {
        false
    }

    fn dma_limits(_: &pci::Device) -> DmaLimits {
        DmaLimits {
            mask: DmaMask::new::<64>(),
            min_align_mask: 0,
        }
    }

    fn probe((): &(), binding: Arc<Binding>) -> Result<Self> {
        PROBED.set(Some(binding));
        Ok(Self)
    }

    fn error_detected(&self, _: ChannelState) -> RecoveryAction {
        RecoveryAction::Disconnect
    }

    fn bar_is_not_memory(_: &pci::Device) {}
    fn unbind(&self) {}
    fn shutdown(&self) {}
    fn suspend(&self, _: SleepState) {}
    fn resume(&self, _: SleepState) {}
    fn reset_prepare(&self) {}
    fn reset_done(&self) {}
    fn slot_reset(&self) {}
    fn error_resume(&self) {}
}
