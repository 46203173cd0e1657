// SPDX-License-Identifier: GPL-2.0

//! A reference-counted handle to a PCI function that is bound to the driver.

use super::{
    bus_master::DmaState,
    DmaOff,
    Driver,
    RegisterBits, //
};
use crate::{
    bindings,
    compat::pci::mapping,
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
    new_mutex,
    page::PAGE_SIZE,
    pci,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::AtomicFlag,
        Arc,
        Completion,
        Mutex,
        UniqueArc, //
    },
};

/// The DMA addressing limits of a device.
pub struct DmaLimits {
    /// The address bits that the device can drive.
    pub mask: DmaMask,
    /// The low address bits that a bounce buffer has to preserve. Probe fails with [`EINVAL`]
    /// unless this is one less than a power of two, and less than a page.
    pub min_align_mask: u32,
}

/// A bound PCI function, and the mapping of its [register BAR](super::Driver::BAR).
///
/// Unbinding waits until this is dropped, so any holder of a reference may use the device. For the
/// same reason, an object that user space can keep alive must not hold one.
///
/// # Invariants
///
/// - The device stays bound until `_unbind` is dropped.
/// - `dma.is_enabled` is true exactly while this value holds an enable count of the device.
/// - Only a [`DmaAllowed`](super::DmaAllowed) turns bus mastering on.
#[pin_data(PinnedDrop)]
pub struct Binding {
    // `'static` stands for "until `_unbind` is dropped", so this field must come before that one.
    bar: pci::Bar<'static>,
    dev: ARef<pci::Device>,
    node: Node,
    #[pin]
    pub(super) dma: Mutex<DmaState>,
    pub(super) zero_after_reset: &'static [RegisterBits],
    /// Held while [`Self::on_node`] has changed the device's NUMA node.
    #[pin]
    node_lock: Mutex<()>,
    /// Whether an [`IrqVectors`](super::IrqVectors) exists.
    ///
    /// The PCI core has no lock for a function's interrupt setup, so this one is held around
    /// everything that changes or restores it. It nests inside `dma`.
    #[pin]
    pub(super) has_vectors: Mutex<bool>,
    /// Whether [`PeerMemory::register`](super::PeerMemory::register) has called the PCI core.
    pub(super) has_tried_peer_memory: AtomicFlag,
    _unbind: UnbindHold,
}

/// Keeps the unbind of a device from finishing. Dropping it wakes the [`UnbindWait`].
struct UnbindHold(Arc<Completion>);

impl Drop for UnbindHold {
    fn drop(&mut self) {
        self.0.complete_all();
    }
}

/// The other end of an [`UnbindHold`]. Dropping it also waits until the [`Binding`] is gone.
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
    /// The caller must be the probe callback of `dev`, and must not have used the DMA API on it
    /// yet. It must wait for the [`UnbindWait`] before probe fails or the remove callback returns.
    pub(super) unsafe fn new<T: Driver>(
        dev: &pci::Device<Core<'_>>,
        name: &'static CStr,
    ) -> Result<(Arc<Self>, UnbindWait)> {
        const {
            assert!(
                (T::BAR as u32) < bindings::PCI_STD_NUM_BARS,
                "a function has only six BARs"
            );
            assert!(
                matches!(T::ZERO_AFTER_RESET, [first, ..] if first.mask != 0),
                "some bit must show that the device has been reset"
            );
        }
        let dma = T::dma_limits(dev);
        // swiotlb computes the size of a bounce buffer from this mask.
        let alignment = (dma.min_align_mask as usize).wrapping_add(1);
        if !alignment.is_power_of_two() || alignment > PAGE_SIZE {
            return Err(EINVAL);
        }
        let raw_pci = ptr::from_ref(dev).cast_mut().cast();
        // A BAR in I/O space maps to a cookie, which `Bar` would take for an address.
        // SAFETY: `dev` wraps a valid device, and the assertion keeps the BAR's number in range.
        if unsafe { bindings::pci_memory_bar_len(raw_pci, T::BAR.into()) } == 0 {
            T::bar_is_not_memory(dev);
            return Err(ENODEV);
        }
        // SAFETY: The caller is probe and has not used the DMA API yet, and `dma_limits` cannot
        // have, since it gets no bound device. So no mapping or allocation can race with these
        // changes.
        unsafe {
            dev.dma_set_mask_and_coherent(dma.mask)?;
            dev.dma_set_max_seg_size(u32::MAX);
        }
        let raw = ptr::from_ref::<device::Device<_>>(dev.as_ref())
            .cast_mut()
            .cast();
        // SAFETY: `raw` is the `struct device` of a PCI device, which has `dma_parms`. The caller
        // is probe and has not used the DMA API yet.
        unsafe { bindings::dma_set_min_align_mask(raw, dma.min_align_mask) };

        let released = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        let unbind = UnbindHold(released.clone());

        // SAFETY: The device stays bound, and so allocated, until `unbind` is dropped, because the
        // caller waits for that. The BAR is dropped first, both here and in `Self`.
        let bound: &'static pci::Device<Bound> = unsafe { &*ptr::from_ref(dev).cast() };
        let bar = bound.iomap_region(T::BAR.into(), name)?;

        let slot = UniqueArc::new_uninit(GFP_KERNEL)?;
        // INVARIANT: The caller waits for `unbind`, and the device is not enabled yet.
        let this = slot.pin_init_with(pin_init!(Self {
            bar,
            dev: dev.into(),
            // SAFETY: `raw` comes from the reference `dev`, so it is valid.
            node: unsafe { Node::of_device(raw) },
            dma <- new_mutex!(DmaState::default()),
            zero_after_reset: T::ZERO_AFTER_RESET,
            node_lock <- new_mutex!(()),
            has_vectors <- new_mutex!(false),
            has_tried_peer_memory: AtomicFlag::new(false),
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
        // SAFETY: By the type invariants the device is bound for as long as `self` lives.
        unsafe { self.device().as_bound() }
    }

    /// Returns the function's generic device.
    #[inline]
    pub fn device(&self) -> &device::Device {
        (*self.dev).as_ref()
    }

    /// Returns the PCI device.
    pub fn pci_device(&self) -> &pci::Device {
        &self.dev
    }

    /// Returns the bus address and the size of BAR number `bar`, if that is a memory BAR.
    pub fn memory_bar(&self, bar: u8) -> Option<(u64, u64)> {
        let (dev, bar) = (self.as_raw(), c_int::from(bar));
        if bar >= bindings::PCI_STD_NUM_BARS as c_int {
            return None;
        }
        // SAFETY: `self` keeps the device bound, so its resources do not move. `bar` was checked
        // above.
        let (start, size) = unsafe {
            (
                bindings::pci_bus_address(dev, bar),
                bindings::pci_memory_bar_len(dev, bar),
            )
        };
        (size != 0).then_some((start, size))
    }

    /// Returns the bus address of `len` bytes from `offset` in BAR `bar`.
    ///
    /// Returns `None` if the range is empty, is not within a memory BAR, or overlaps the MSI-X
    /// structures, which belong to the PCI core.
    pub fn memory_range(&self, bar: u8, offset: u64, len: u64) -> Option<u64> {
        let (start, size) = self.memory_bar(bar)?;
        if len == 0 || offset.checked_add(len)? > size {
            return None;
        }
        // SAFETY: `self` holds a reference to the device, whose configuration the shim only reads.
        if unsafe { bindings::pci_overlaps_msix(self.as_raw(), bar.into(), offset, len) } {
            return None;
        }
        start.checked_add(offset)
    }

    /// Returns the mapping of the [register BAR](super::Driver::BAR).
    #[inline]
    pub fn bar(&self) -> &pci::Bar<'_> {
        &self.bar
    }

    /// Returns the length of [`Self::bar`].
    pub fn bar_len(&self) -> usize {
        mapping(&self.bar).1
    }

    /// Returns the NUMA node that the device is attached to.
    #[inline]
    pub fn node(&self) -> Node {
        self.node
    }

    /// Runs `allocate` so that its coherent DMA allocations come from `node`.
    ///
    /// The DMA API always allocates on the device's node, so this changes that node for a moment.
    pub(crate) fn on_node<R>(&self, node: Node, allocate: impl FnOnce() -> R) -> R {
        let _guard = self.node_lock.lock();
        // SAFETY: `self` holds a reference to the device, and a `Node` is a valid node number.
        // `node_lock` excludes other writers, and readers use the field only as a hint.
        unsafe { bindings::set_dev_node(self.raw_device(), node.as_raw()) };
        let result = allocate();
        // SAFETY: `self` holds a reference to the device, and this restores its own node under the
        // lock.
        unsafe { bindings::set_dev_node(self.raw_device(), self.node.as_raw()) };
        result
    }

    /// Returns the size of the largest mapping that the DMA layer makes efficiently.
    pub fn optimal_mapping_size(&self) -> usize {
        // SAFETY: `self` holds a reference to the device.
        unsafe { bindings::dma_opt_mapping_size(self.raw_device()) }
    }

    /// Returns whether the DMA layer can map peer-to-peer memory for the device. Whether a given
    /// peer can be reached shows only when its memory is mapped.
    pub fn can_map_peer_memory(&self) -> bool {
        // SAFETY: `self` holds a reference to the device.
        cfg!(CONFIG_PCI_P2PDMA) && unsafe { bindings::dma_pci_p2pdma_supported(self.raw_device()) }
    }

    /// Enables the device's memory space. Bus mastering stays off. Calls do not nest.
    pub fn enable(&self) -> Result {
        let mut dma = self.dma.lock();
        if !dma.is_enabled {
            let _interrupts = self.has_vectors.lock();
            // SAFETY: By the type invariants the device is bound to this driver, which may enable
            // it.
            to_result(unsafe { bindings::pci_enable_device_mem(self.as_raw()) })?;
            // INVARIANT: The enable count was taken above.
            dma.is_enabled = true;
            // Firmware may have left bus mastering on.
            // SAFETY: By the type invariants the device is bound to this driver. `has_vectors` is
            // locked, so the interrupt setup does not change while it is saved.
            unsafe {
                bindings::pci_clear_master(self.as_raw());
                bindings::pci_save_state(self.as_raw());
            }
        }
        Ok(())
    }

    /// Turns bus mastering off, and undoes [`Self::enable`].
    pub fn disable(&self) -> DmaOff<'_> {
        // `pci_disable_device` clears bus mastering only when the last enable count goes.
        let mut off = DmaOff::new(self);
        if core::mem::take(&mut off.state().is_enabled) {
            let _interrupts = self.has_vectors.lock();
            // SAFETY: `is_enabled` was true, so by the type invariants we hold an enable count.
            unsafe { bindings::pci_disable_device(self.as_raw()) };
        }
        off
    }

    /// Does a Function Level Reset, and restores the configuration that [`Self::enable`] saved.
    ///
    /// Unlike `pci_reset_function`, this does not take the device lock.
    pub fn reset_function(&self) -> Result {
        // SAFETY: By the type invariants the device is bound to this driver, which may reset it.
        to_result(unsafe { bindings::pcie_reset_flr(self.as_raw(), false) })?;
        self.restore_state();
        Ok(())
    }

    /// Restores the saved configuration after a reset, but with bus mastering off.
    pub fn restore_state(&self) {
        let _dma = self.dma.lock();
        let _interrupts = self.has_vectors.lock();
        // A suspend saves the configuration with bus mastering on.
        const COMMAND: usize = bindings::PCI_COMMAND as usize / 4;
        // SAFETY: By the type invariants the device is bound to this driver, whose own saves and
        // restores the locks exclude.
        unsafe { (*self.as_raw()).saved_config_space[COMMAND] &= !bindings::PCI_COMMAND_MASTER };
        // SAFETY: By the type invariants the device is bound to this driver. `has_vectors` is
        // locked, so the interrupt setup does not change while it is restored.
        unsafe { bindings::pci_restore_state(self.as_raw()) };
    }

    /// Returns whether the device keeps its state during the suspend that is starting.
    pub fn suspend_retains_context(&self) -> bool {
        // SAFETY: By the type invariants the device is bound, so it is still on its bus.
        unsafe { bindings::pci_suspend_retains_context(self.as_raw()) }
    }

    /// Returns whether the device's link has Active State Power Management enabled.
    pub fn is_aspm_enabled(&self) -> bool {
        // SAFETY: By the type invariants the device is bound, so it is still on its bus.
        unsafe { bindings::pcie_aspm_enabled(self.as_raw()) }
    }

    /// Makes the PCI core leave the device in its power state during the suspend that is starting.
    pub fn keep_power_state(&self) {
        let _dma = self.dma.lock();
        let _interrupts = self.has_vectors.lock();
        // If a driver has saved the state itself, the PCI core does not change the power state.
        // SAFETY: By the type invariants the device is bound to this driver. `has_vectors` is
        // locked, so the interrupt setup does not change while it is saved.
        unsafe { bindings::pci_save_state(self.as_raw()) };
    }

    /// Returns whether the device answers in configuration space.
    pub fn is_present(&self) -> bool {
        // SAFETY: `self` holds a reference to the device.
        unsafe { bindings::pci_device_is_present(self.as_raw()) }
    }

    /// Returns whether the PCI core has marked the device as permanently disconnected.
    pub fn is_disconnected(&self) -> bool {
        // SAFETY: `self` holds a reference to the device.
        unsafe { bindings::pci_dev_is_disconnected(self.as_raw()) }
    }

    /// Returns whether a bus error has made the device unreachable, temporarily or permanently.
    pub fn is_offline(&self) -> bool {
        // SAFETY: `self` holds a reference to the device.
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
