// SPDX-License-Identifier: GPL-2.0

//! A PCI driver that binds one of the guest's functions, and leaves all else to the example.

use crate::edu;
use kernel::{
    dma::DmaMask,
    new_mutex,
    pci::{
        self,
        DeviceId, //
    },
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
};
use kernel_ext::pci::{
    Binding,
    ChannelState,
    DmaLimits,
    Driver,
    RecoveryAction,
    RegisterBits,
    Registration,
    SleepState, //
};

const EDU_CLASS: u32 = 0x00_ff_00;
const NVME_CLASS: u32 = 0x01_08_02;

kernel_ext::pci_device_table!(
    PCI_TABLE,
    [
        DeviceId::from_class(EDU_CLASS, u32::MAX),
        DeviceId::from_class(NVME_CLASS, u32::MAX),
    ]
);

/// A PCI function that is bound until this is dropped. It has not been enabled.
///
/// Only one can exist at a time. It holds the module's `ReleaseGuard`, so disks can be added.
pub struct Function {
    // This is dropped first, because unregistering the driver waits for it.
    binding: Arc<Binding>,
    _driver: Pin<KBox<Registration<ExampleDriver>>>,
}

impl Function {
    /// Binds QEMU's [`edu`](crate::edu) device, which has DMA and one MSI vector.
    pub fn edu() -> Result<Self> {
        Self::bind(0x11e8)
    }

    /// Binds QEMU's NVMe controller, which has MSI-X, FLR, and 2 MiB of memory in BAR 2.
    pub fn nvme() -> Result<Self> {
        Self::bind(0x0010)
    }

    fn bind(device_id: u16) -> Result<Self> {
        let probed = Arc::pin_init(new_mutex!(None), GFP_KERNEL)?;
        let wanted = Wanted {
            device_id,
            probed: probed.clone(),
        };
        let driver = Registration::new(c"examples", crate::this_module(), wanted);
        let driver = KBox::pin_init(driver, GFP_KERNEL)?;
        crate::wait_until(|| probed.lock().is_some())?;
        let binding = probed.lock().take().ok_or(ENODEV)?;
        Ok(Self {
            binding,
            _driver: driver,
        })
    }

    /// Returns the function's binding.
    pub fn binding(&self) -> &Arc<Binding> {
        &self.binding
    }
}

/// The function to bind, and where probe leaves its binding.
struct Wanted {
    device_id: u16,
    probed: Arc<Mutex<Option<Arc<Binding>>>>,
}

struct ExampleDriver;

impl Driver for ExampleDriver {
    type Shared = Wanted;

    const ID_TABLE: pci::IdTable<()> = &PCI_TABLE;
    const BAR: u8 = 0;
    /// This is the command register of `edu`, whose bit 0 is set during a transfer.
    const ZERO_AFTER_RESET: &'static [RegisterBits] = &[RegisterBits {
        offset: edu::DMA_COMMAND,
        mask: edu::DMA_RUN,
    }];
    const ALLOWS_VIRTUAL_FUNCTIONS: bool = false;

    fn needs_override() -> bool {
        false
    }

    fn dma_limits(_pci_device: &pci::Device) -> DmaLimits {
        DmaLimits {
            mask: DmaMask::new::<64>(),
            min_align_mask: 0,
        }
    }

    fn probe(wanted: &Wanted, binding: Arc<Binding>) -> Result<Self> {
        if binding.pci_device().device_id() != wanted.device_id {
            return Err(ENODEV);
        }
        *wanted.probed.lock() = Some(binding);
        Ok(Self)
    }

    fn error_detected(&self, _channel: ChannelState) -> RecoveryAction {
        RecoveryAction::Disconnect
    }

    fn bar_is_not_memory(_pci_device: &pci::Device) {}
    fn unbind(&self) {}
    fn shutdown(&self) {}
    fn suspend(&self, _sleep: SleepState) {}
    fn resume(&self, _sleep: SleepState) {}
    fn reset_prepare(&self) {}
    fn reset_done(&self) {}
    fn slot_reset(&self) {}
    fn error_resume(&self) {}
}
