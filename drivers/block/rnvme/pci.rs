// SPDX-License-Identifier: GPL-2.0

//! The driver as the PCI bus sees it.

use crate::{
    controller::{
        Controller,
        Pause,
        Presence, //
    },
    params,
    shared::Shared,
};
use kernel::{
    dma::DmaMask,
    pci::IdTable,
    prelude::*,
    sync::Arc, //
};
use kernel_ext::pci::{
    Binding,
    Channel,
    DmaLimits,
    Driver,
    Recovery, //
};
use nvme_proto::lifecycle::Cause;

/// A drive that is bound.
pub(crate) struct Drive {
    controller: Arc<Controller>,
    _presence: Presence,
}

impl Driver for Drive {
    type IdInfo = ();
    type Shared = Arc<Shared>;

    const ID_TABLE: IdTable<()> = &crate::PCI_TABLE;

    fn needs_override() -> bool {
        params::BESIDE.get()
    }

    fn dma_limits(_info: Option<&()>) -> DmaLimits {
        DmaLimits {
            mask: DmaMask::new::<64>(),
            // PRPs rely on a buffer's offset within its page.
            min_align_mask: nvme_proto::PAGE_SIZE - 1,
        }
    }

    fn probe(shared: &Arc<Shared>, binding: Arc<Binding>) -> Result<Self> {
        let controller = Controller::new(shared, &binding)?;
        let mut presence = Presence::new(&controller)?;
        controller.start(binding)?;
        presence.complete(&controller);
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

    fn suspend(&self) {
        self.controller.pause(Pause::PowerDown);
    }

    fn resume(&self) {
        // I/O waits for the drive, so the rest of the system need not.
        self.controller.resume(Cause::Resume);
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
