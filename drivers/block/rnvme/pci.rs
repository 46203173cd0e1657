// SPDX-License-Identifier: GPL-2.0

//! The driver as the PCI bus sees it.

use crate::{
    controller::{
        Controller,
        Pause,
        Presence, //
    },
    params, quirks,
    shared::Shared,
};
use kernel::{
    dma::DmaMask,
    pci::{
        self,
        IdTable, //
    },
    prelude::*,
    sync::Arc, //
};
use kernel_ext::pci::{
    Binding,
    Channel,
    DmaLimits,
    Driver,
    Recovery,
    Sleep, //
};
use nvme_proto::{
    lifecycle::Cause,
    quirks::Quirks, //
};

/// A drive that is bound.
pub(crate) struct Drive {
    controller: Arc<Controller>,
    _presence: Presence,
}

impl Driver for Drive {
    type Shared = Arc<Shared>;

    const ID_TABLE: IdTable<()> = &crate::PCI_TABLE;

    const ALLOWS_VIRTUAL_FUNCTIONS: bool = true;

    fn needs_override() -> bool {
        params::BESIDE.get()
    }

    fn dma_limits(function: &pci::Device) -> DmaLimits {
        let is_narrow = quirks::of(function).contains(Quirks::DMA_ADDRESS_BITS_48);
        DmaLimits {
            mask: if is_narrow {
                DmaMask::new::<48>()
            } else {
                DmaMask::new::<64>()
            },
            // PRPs rely on a buffer's offset within its page.
            min_align_mask: nvme_proto::PAGE_SIZE - 1,
        }
    }

    fn probe(shared: &Arc<Shared>, binding: Arc<Binding>) -> Result<Self> {
        let controller = Controller::new(shared, &binding)?;
        let presence = Presence::new(&controller)?;
        controller.start(binding)?;
        Ok(Self {
            controller,
            _presence: presence,
        })
    }

    fn unbind(&self) {
        self.controller.remove();
    }

    fn shutdown(&self) {
        self.controller.pause(Pause::PowerDown);
    }

    fn suspend(&self, sleep: Sleep) {
        self.controller.suspend(sleep);
    }

    fn resume(&self, sleep: Sleep) {
        self.controller.wake(sleep);
    }

    fn reset_prepare(&self) {
        self.controller.pause(Pause::Reset);
    }

    fn reset_done(&self) {
        self.controller.resume(Cause::PciReset);
        self.controller.wait_for_reset();
    }

    fn error_detected(&self, channel: Channel) -> Recovery {
        match channel {
            Channel::Normal => Recovery::Continue,
            Channel::Frozen if self.controller.seize() => Recovery::Reset,
            Channel::Frozen | Channel::Failed => {
                self.controller.lose();
                Recovery::Disconnect
            }
        }
    }

    fn slot_reset(&self) {
        // Another function may have asked for the reset, after an error that left ours running.
        self.controller.seize();
        if let Some(hardware) = self.controller.hardware() {
            hardware.binding().restore_state();
        }
    }

    fn error_resume(&self) {
        self.controller.resume(Cause::PciError);
        self.controller.wait_for_reset();
    }
}
