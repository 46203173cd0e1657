// SPDX-License-Identifier: GPL-2.0

//! A reference-counted handle to a PCI function that is bound to the driver.

use super::{
    bus_master::DmaState,
    setup::{
        Setup,
        SetupState, //
    },
    DmaOff,
    Driver,
    RegisterBits, //
};
use crate::{
    bindings,
    compat::pci::{
        mapping,
        DevresBar, //
    },
    device::as_raw,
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
/// same reason, one that user space can keep alive lets it block the unbind.
///
/// # Examples
///
/// ```
/// use examples::edu;
/// use kernel::io::Io;
///
/// # let function = examples::Function::edu()?;
/// # let binding = function.binding();
/// assert!(binding.is_present() && !binding.is_offline());
/// assert_eq!(binding.memory_bar(0).map(|(_, size)| size), Some(binding.bar_len() as u64));
/// assert_eq!(binding.memory_bar(1), None);
///
/// binding.enable()?;
/// let bar = binding.bar()?;
/// bar.try_write32(0xff, edu::LIVENESS)?;
/// assert_eq!(bar.try_read32(edu::LIVENESS)?, !0xff);
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// - The device stays bound until `_unbind` is dropped.
/// - `dma.is_enabled` is true exactly while this value holds an enable count of the device.
/// - Only a [`DmaAllowed`](super::DmaAllowed) turns bus mastering on.
#[pin_data(PinnedDrop)]
pub struct Binding {
    bar: DevresBar,
    dev: ARef<pci::Device>,
    node: Node,
    #[pin]
    pub(super) dma: Mutex<DmaState>,
    pub(super) zero_after_reset: &'static [RegisterBits],
    /// Held while [`Self::on_node`] has changed the device's NUMA node.
    #[pin]
    node_lock: Mutex<()>,
    #[pin]
    pub(super) setup: Mutex<SetupState>,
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
        // A BAR in I/O space maps to a cookie, which `Bar` would take for an address.
        if memory_bar_len(dev, T::BAR).is_none() {
            T::bar_is_not_memory(dev);
            return Err(ENODEV);
        }
        // SAFETY: The caller is probe and has not used the DMA API yet, and `dma_limits` cannot
        // have, since it gets no bound device. So no mapping or allocation can race with this
        // change.
        unsafe { dev.dma_set_mask_and_coherent(dma.mask) }?;
        // SAFETY: The DMA API has not been used yet, so no mapping can race with this change.
        unsafe { dev.dma_set_max_seg_size(u32::MAX) };
        let raw = as_raw::<Core<'_>>(dev.as_ref());
        // SAFETY: `raw` is the `struct device` of a PCI device, which has `dma_parms`. The caller
        // is probe and has not used the DMA API yet.
        unsafe { bindings::dma_set_min_align_mask(raw, dma.min_align_mask) };

        let released = Arc::pin_init(Completion::new(), GFP_KERNEL)?;
        let unbind = UnbindHold(released.clone());

        let bar = dev.iomap_region(T::BAR.into(), name)?.into_devres()?;

        let slot = UniqueArc::new_uninit(GFP_KERNEL)?;
        // INVARIANT: The caller waits for `unbind`, and the device is not enabled yet.
        let this = slot.pin_init_with(pin_init!(Self {
            bar,
            dev: dev.into(),
            node: Node::of_device(dev.as_ref()),
            dma <- new_mutex!(DmaState::default()),
            zero_after_reset: T::ZERO_AFTER_RESET,
            node_lock <- new_mutex!(()),
            setup <- new_mutex!(SetupState::default()),
            has_tried_peer_memory: AtomicFlag::new(false),
            _unbind: unbind,
        }))?;
        Ok((this.into(), UnbindWait(released)))
    }

    pub(crate) fn as_raw(&self) -> *mut bindings::pci_dev {
        ptr::from_ref::<pci::Device>(&self.dev).cast_mut().cast()
    }

    pub(crate) fn raw_device(&self) -> *mut bindings::device {
        as_raw(self.device())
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
        let size = memory_bar_len(&self.dev, bar)?;
        // SAFETY: `self` keeps the device bound, so its resources do not move. The BAR has a
        // length, so its number is in range.
        let start = unsafe { bindings::pci_bus_address(self.as_raw(), bar.into()) };
        Some((start, size))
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
    pub fn bar(&self) -> Result<&pci::Bar<'_>> {
        self.bar.access(self.bound())
    }

    /// Returns the length of [`Self::bar`].
    pub fn bar_len(&self) -> usize {
        self.bar().map_or(0, |bar| mapping(bar).1)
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
        let set = |node: Node| unsafe { bindings::set_dev_node(self.raw_device(), node.as_raw()) };
        set(node);
        let result = allocate();
        set(self.node);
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
            let mut setup = Setup::lock(self);
            setup.enable()?;
            // INVARIANT: The enable count was taken above.
            dma.is_enabled = true;
            // Firmware may have left bus mastering on.
            setup.clear_master();
            setup.save();
        }
        Ok(())
    }

    /// Turns bus mastering off, and undoes [`Self::enable`].
    pub fn disable(&self) -> DmaOff<'_> {
        // `pci_disable_device` clears bus mastering only when the last enable count goes.
        let mut off = DmaOff::new(self);
        if core::mem::take(&mut off.state().is_enabled) {
            Setup::lock(self).disable();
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
        Setup::lock(self).restore();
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
        // If a driver has saved the state itself, the PCI core does not change the power state.
        Setup::lock(self).save();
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

/// Returns the size of BAR number `bar`, if that is a memory BAR with an address.
fn memory_bar_len(dev: &pci::Device, bar: u8) -> Option<u64> {
    if u32::from(bar) >= bindings::PCI_STD_NUM_BARS {
        return None;
    }
    let raw = ptr::from_ref(dev).cast_mut().cast();
    // SAFETY: `dev` wraps a valid device, and `bar` was checked above.
    Some(unsafe { bindings::pci_memory_bar_len(raw, bar.into()) }).filter(|&size| size != 0)
}

#[pinned_drop]
impl PinnedDrop for Binding {
    fn drop(self: Pin<&mut Self>) {
        drop(self.disable());
    }
}
