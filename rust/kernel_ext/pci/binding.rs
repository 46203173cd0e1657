// SPDX-License-Identifier: GPL-2.0

//! A driver's hold on a PCI function.

use crate::{
    bindings,
    numa::Node, //
};
use core::ptr;
use kernel::{
    device::{
        self,
        Bound,
        Core, //
    },
    dma::{
        Device as _,
        DmaMask, //
    },
    error::to_result,
    new_mutex, pci,
    prelude::*,
    sync::{
        aref::ARef,
        Arc,
        Completion,
        Mutex,
        MutexGuard,
        UniqueArc, //
    },
};

/// What a device can address.
pub struct DmaLimits {
    /// The address bits that it drives.
    pub mask: DmaMask,
    /// The low address bits that a bounce buffer has to preserve.
    pub min_align_mask: u32,
}

/// A bound PCI function and its first BAR.
///
/// Unbinding waits until this is dropped. So whatever holds a reference may use the device, and
/// whatever user space can keep alive must not hold one.
///
/// # Invariants
///
/// - The device stays bound until `_unbind` is dropped.
/// - `enabled` is true while this value holds an enable count of the device.
/// - This driver turns bus mastering on only with `enabled` locked.
#[pin_data(PinnedDrop)]
pub struct Binding {
    // The lifetime stands for the first invariant, which is why the fields are in this order.
    bar: pci::Bar<'static>,
    dev: ARef<pci::Device>,
    node: Node,
    #[pin]
    enabled: Mutex<bool>,
    /// Held while the device's node is borrowed by [`Self::on_node`].
    #[pin]
    placement: Mutex<()>,
    /// Whether a [`Vectors`](super::Vectors) exists. Held, inside of `enabled`, around all that
    /// changes or restores the function's interrupts, for which the PCI core has no lock.
    #[pin]
    pub(super) has_vectors: Mutex<bool>,
    _unbind: UnbindHold,
}

/// Keeps a device from finishing its unbind.
struct UnbindHold(Arc<Completion>);

impl Drop for UnbindHold {
    fn drop(&mut self) {
        self.0.complete_all();
    }
}

/// Waits until a [`Binding`] is gone, at the latest when it is dropped.
pub(super) struct UnbindWait(Arc<Completion>);

impl UnbindWait {
    pub(super) fn wait(&self) {
        self.0.wait_for_completion();
    }
}

impl Drop for UnbindWait {
    fn drop(&mut self) {
        self.wait();
    }
}

impl Binding {
    /// # Safety
    ///
    /// The caller must be the probe callback of `dev`, before any use of the DMA API on it. The
    /// [`UnbindWait`] must be waited for before probe fails or the remove callback returns.
    pub(super) unsafe fn new(
        dev: &pci::Device<Core<'_>>,
        name: &'static CStr,
        dma: DmaLimits,
    ) -> Result<(Arc<Self>, UnbindWait)> {
        // A BAR in I/O space maps to a cookie, which `Bar` would take for an address.
        // SAFETY: `dev` wraps a valid device, which has a first BAR.
        if unsafe { bindings::pci_memory_bar_len(ptr::from_ref(dev).cast_mut().cast(), 0) } == 0 {
            dev_err!(dev.as_ref(), "its first BAR is not memory\n");
            return Err(ENODEV);
        }
        // SAFETY: Nothing maps or allocates yet, by the caller's promise.
        unsafe {
            dev.dma_set_mask_and_coherent(dma.mask)?;
            dev.dma_set_max_seg_size(u32::MAX);
        }
        let raw = ptr::from_ref::<device::Device<_>>(dev.as_ref())
            .cast_mut()
            .cast();
        // SAFETY: As above, and `raw` is a PCI device, which has DMA parameters.
        unsafe { bindings::dma_set_min_align_mask(raw, dma.min_align_mask) };

        let released = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        let unbind = UnbindHold(released.clone());

        // SAFETY: The device stays bound, and so allocated, until `unbind` is dropped. That
        // happens after the BAR is dropped, here and in `Self`.
        let bound: &'static pci::Device<Bound> = unsafe { &*ptr::from_ref(dev).cast() };
        let bar = bound.iomap_region(0, name)?;

        let slot = UniqueArc::new_uninit(GFP_KERNEL)?;
        // INVARIANT: The caller waits for `unbind`, and the device is not enabled yet.
        let this = slot.pin_init_with(pin_init!(Self {
            bar,
            dev: dev.into(),
            // SAFETY: `raw` is valid.
            node: unsafe { Node::of_device(raw) },
            enabled <- new_mutex!(false),
            placement <- new_mutex!(()),
            has_vectors <- new_mutex!(false),
            _unbind: unbind,
        }))?;
        Ok((this.into(), UnbindWait(released)))
    }

    pub(crate) fn as_raw(&self) -> *mut bindings::pci_dev {
        ptr::from_ref::<pci::Device>(&self.dev).cast_mut().cast()
    }

    pub(crate) fn raw_device(&self) -> *mut bindings::device {
        ptr::from_ref(self.bound()).cast_mut().cast()
    }

    pub(crate) fn bound(&self) -> &device::Device<Bound> {
        // SAFETY: The device is bound while `self` lives, by the type invariant.
        unsafe { self.device().as_bound() }
    }

    /// Returns the function's device.
    #[inline]
    pub fn device(&self) -> &device::Device {
        (*self.dev).as_ref()
    }

    /// Returns the function.
    pub fn function(&self) -> &pci::Device {
        &self.dev
    }

    /// Returns the bus address and the size of BAR `bar`, if that is memory.
    pub fn memory_bar(&self, bar: u8) -> Option<(u64, u64)> {
        let (dev, bar) = (self.as_raw(), c_int::from(bar));
        if bar >= bindings::PCI_STD_NUM_BARS as c_int {
            return None;
        }
        // SAFETY: The device is bound, so its resources stay put, and `bar` is in range.
        let (start, size) = unsafe {
            (
                bindings::pci_bus_address(dev, bar),
                bindings::pci_memory_bar_len(dev, bar),
            )
        };
        (size != 0).then_some((start, size))
    }

    /// Returns the first BAR.
    #[inline]
    pub fn bar(&self) -> &pci::Bar<'_> {
        &self.bar
    }

    /// Returns the node that the device is attached to.
    #[inline]
    pub fn node(&self) -> Node {
        self.node
    }

    /// Runs `allocate` so that its coherent allocations come from `node`.
    ///
    /// The DMA API knows no other way to ask for a node than through the device's own.
    pub(crate) fn on_node<R>(&self, node: Node, allocate: impl FnOnce() -> R) -> R {
        let _placement = self.placement.lock();
        // SAFETY: The device and the node are valid. Others read the field only as a hint.
        unsafe { bindings::set_dev_node(self.raw_device(), node.as_raw()) };
        let result = allocate();
        // SAFETY: As above.
        unsafe { bindings::set_dev_node(self.raw_device(), self.node.as_raw()) };
        result
    }

    /// Returns the size of the largest mapping that the DMA layer makes efficiently.
    pub fn optimal_mapping_size(&self) -> usize {
        // SAFETY: The device is valid.
        unsafe { bindings::dma_opt_mapping_size(self.raw_device()) }
    }

    /// Makes the BAR answer. The device may not start DMA yet.
    pub fn enable(&self) -> Result {
        let mut enabled = self.enabled.lock();
        if !*enabled {
            let _interrupts = self.has_vectors.lock();
            // SAFETY: The device is bound to this driver.
            to_result(unsafe { bindings::pci_enable_device_mem(self.as_raw()) })?;
            // INVARIANT: The count was taken above.
            *enabled = true;
            // SAFETY: As above. Firmware may have left bus mastering on.
            unsafe {
                bindings::pci_clear_master(self.as_raw());
                bindings::pci_save_state(self.as_raw());
            }
        }
        Ok(())
    }

    /// Lets the device start DMA.
    ///
    /// It must have forgotten every bus address that it got from this driver before the last
    /// [`DmaOff`].
    pub fn allow_dma(&self) {
        let _enabled = self.enabled.lock();
        // SAFETY: The device is bound to this driver.
        unsafe { bindings::pci_set_master(self.as_raw()) };
    }

    /// Stops the device's DMA and undoes [`Self::enable`].
    pub fn disable(&self) -> DmaOff<'_> {
        let mut enabled = self.enabled.lock();
        // `pci_disable_device` is counted, so it may leave bus mastering on.
        // SAFETY: The device is bound to this driver.
        unsafe { bindings::pci_clear_master(self.as_raw()) };
        // Reading back pushes the device's posted writes ahead of the answer.
        self.is_present();
        if core::mem::take(&mut *enabled) {
            let _interrupts = self.has_vectors.lock();
            // SAFETY: We held an enable count, by the type invariant.
            unsafe { bindings::pci_disable_device(self.as_raw()) };
        }
        DmaOff {
            binding: self,
            _enabled: enabled,
        }
    }

    /// Resets the function and restores the configuration that [`Self::enable`] saved.
    ///
    /// Unlike `pci_reset_function`, this does not take the device lock.
    pub fn reset_function(&self) -> Result {
        // SAFETY: The device is bound to this driver.
        to_result(unsafe { bindings::pcie_reset_flr(self.as_raw(), false) })?;
        self.restore_state();
        Ok(())
    }

    /// Restores the saved configuration after a reset.
    pub fn restore_state(&self) {
        let _enabled = self.enabled.lock();
        let _interrupts = self.has_vectors.lock();
        // SAFETY: The device is bound to this driver, and its vectors stay as they are.
        unsafe { bindings::pci_restore_state(self.as_raw()) };
    }

    /// Tells whether the sleep that is starting leaves the device powered, on a link that can
    /// save power by itself.
    pub fn can_stay_on(&self) -> bool {
        let dev = self.as_raw();
        // SAFETY: The device is bound, and so on its bus.
        unsafe { bindings::pci_suspend_retains_context(dev) && bindings::pcie_aspm_enabled(dev) }
    }

    /// Has the PCI core leave the device's power alone in the sleep that is starting.
    pub fn stay_on(&self) {
        let _enabled = self.enabled.lock();
        let _interrupts = self.has_vectors.lock();
        // SAFETY: The device is bound to this driver. The PCI core takes a saved state for a sign
        // that the driver has seen to the power.
        unsafe { bindings::pci_save_state(self.as_raw()) };
    }

    /// Tells whether the device answers in configuration space.
    pub fn is_present(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::pci_device_is_present(self.as_raw()) }
    }

    /// Tells whether the PCI core knows that the device is gone for good.
    pub fn is_disconnected(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::pci_dev_is_disconnected(self.as_raw()) }
    }

    /// Tells whether an error has cut the device off, for now or for good.
    pub fn is_offline(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::pci_channel_offline(self.as_raw()) }
    }
}

// SAFETY: The BAR's mapping can be used and released from any thread, and the other fields are
// `Send`.
unsafe impl Send for Binding {}
// SAFETY: MMIO needs no exclusion, and the other fields are `Sync`.
unsafe impl Sync for Binding {}

#[pinned_drop]
impl PinnedDrop for Binding {
    fn drop(self: Pin<&mut Self>) {
        drop(self.disable());
    }
}

/// Proof that a device cannot reach memory. Nothing can allow it again while this lives.
///
/// # Invariants
///
/// Bus mastering of `binding` was cleared, or the device is gone, since `_enabled` was locked.
pub struct DmaOff<'a> {
    binding: &'a Binding,
    _enabled: MutexGuard<'a, bool>,
}

impl DmaOff<'_> {
    pub(crate) fn covers(&self, binding: &Binding) -> bool {
        ptr::eq(self.binding, binding)
    }
}
