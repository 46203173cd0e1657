// SPDX-License-Identifier: GPL-2.0

//! Everything of a controller that is tied to its PCI function: registers, interrupts and DMA
//! memory.
//!
//! [`Hardware`] owns all of it. The procedures that change it have a file each: [`enable()`],
//! [`create_io_queues`], [`remap()`] and [`disable()`].

mod cmb;
mod debugfs;
mod disable;
mod enable;
mod hmb;
mod io_queues;
mod registers;
mod remap;
mod state;
mod tag_sets;

use crate::{
    base::{
        params,
        AsDisplay, //
    },
    common::ControllerCore,
    io::{
        Nvme,
        QueueEvents, //
    }, //
};
use hmb::{
    Hmb,
    HmbGuard, //
};
use kernel::{
    new_mutex,
    new_spinlock,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        Arc,
        Mutex,
        MutexGuard,
        SpinLock, //
    }, //
};
use kernel_ext::{
    block::{
        self,
        mq::QueueRef, //
    },
    compat::ECANCELED,
    pci::Binding, //
};
use nvme_proto::{
    doorbell::Doorbells,
    limits::HostLimits,
    regs::{
        Cap,
        Cmb,
        Csts, //
    },
    timeout::{
        ControllerHealth,
        LinkState, //
    }, //
};
use registers::Registers;
use state::HwState;
use tag_sets::TagSets;

pub(crate) use debugfs::show_queues;
pub(crate) use disable::{
    disable,
    StopMode, //
};
pub(crate) use enable::enable;
pub(crate) use io_queues::{
    create_io_queues,
    IoQueues, //
};
pub(crate) use remap::{
    can_serve_old_map,
    remap, //
};
pub(crate) use tag_sets::DRAIN_TIMEOUT;

/// The PCI function of a controller, and all that depends on it. Unbinding waits until it is
/// dropped.
#[pin_data]
pub(crate) struct Hardware {
    core: Arc<ControllerCore>,
    /// A bring-up releases this lock around each command, and its holder waits only with a
    /// deadline. So a timeout handler can always take it, disable the controller and end any wait.
    #[pin]
    state: Mutex<HwState>,
    #[pin]
    hmb: Mutex<Hmb>,
    pub(crate) tag_sets: TagSets,
    pub(crate) binding: Arc<Binding>,
}

impl Hardware {
    /// Creates the admin queue, which starts out stopped. This does not touch the drive.
    pub(crate) fn new(
        core: &Arc<ControllerCore>,
        events: Arc<dyn QueueEvents>,
        binding: Arc<Binding>,
    ) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            core: core.clone(),
            state <- new_mutex!(HwState::new()?),
            hmb <- new_mutex!(Hmb::default()),
            tag_sets: TagSets::new(core, events, &binding, &host_limits(&binding))?,
            binding,
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Locks the state, or fails with `ECANCELED` if someone has disabled the controller.
    fn lock_enabled(&self) -> Result<MutexGuard<'_, HwState>> {
        let state = self.state.lock();
        if !state.is_enabled {
            return Err(ECANCELED);
        }
        Ok(state)
    }

    /// Locks the Host Memory Buffer.
    ///
    /// A reset waits for this lock, so its holder must allocate memory only inside `noio`.
    pub(crate) fn lock_hmb(&self) -> HmbGuard<'_> {
        HmbGuard::new(
            self.hmb.lock(),
            &self.core,
            &self.binding,
            self.tag_sets.admin_queue_ref(),
        )
    }

    fn registers(&self) -> Registers<'_> {
        Registers::new(&self.binding)
    }

    /// Logs why the controller cannot be brought up, and returns the error for that.
    fn unusable(&self, reason: impl core::fmt::Display) -> Error {
        dev_err!(
            self.core.device(),
            "unusable controller: {}\n",
            AsDisplay(reason)
        );
        ENODEV
    }

    fn doorbells(&self, cap: Cap) -> Result<Doorbells> {
        self.registers()
            .doorbells(cap)
            .map_err(|reason| self.unusable(reason))
    }

    pub(crate) fn host_limits(&self) -> HostLimits {
        host_limits(&self.binding)
    }

    /// Returns the Controller Memory Buffer, if the controller has one.
    pub(crate) fn find_cmb(&self, cap: Cap) -> Result<Option<Cmb>> {
        let _state = self.lock_enabled()?;
        self.registers().find_cmb(cap)
    }

    /// Starts an NVM Subsystem Reset. The link then goes down, and the PCI core takes over.
    pub(crate) fn reset_subsystem(&self) -> Result {
        let _state = self.lock_enabled().map_err(|_| EBUSY)?;
        if !self.core.is_live() {
            return Err(EBUSY);
        }
        self.registers().reset_subsystem()
    }

    /// Reads what the registers say about the controller's condition.
    pub(crate) fn health(&self) -> ControllerHealth {
        let registers = self.registers();
        ControllerHealth::new(registers.status(), registers.capabilities())
    }

    /// Returns whether the controller is ready, and so can be expected to complete a command.
    pub(crate) fn is_ready(&self) -> bool {
        !self.binding.is_offline()
            && self
                .registers()
                .status()
                .is_some_and(|csts| csts.is_ready() && !csts.is_fatal())
    }

    /// Returns CSTS.PP, which is set while the controller activates new firmware.
    pub(crate) fn is_processing_paused(&self) -> bool {
        self.registers().status().is_some_and(Csts::is_paused)
    }

    pub(crate) fn link(&self) -> LinkState {
        if self.binding.is_disconnected() {
            LinkState::Disconnected
        } else if self.binding.is_offline() {
            LinkState::Recovering
        } else {
            LinkState::Up
        }
    }

    // The four methods below fail with `ECANCELED` if the controller has been disabled. They hold
    // the lock so that they cannot undo the freeze and the quiesce of a concurrent `disable`.

    /// Stops dispatching I/O to the controller until [`Self::resume_io`].
    pub(crate) fn quiesce_io(&self) -> Result {
        let _state = self.lock_enabled()?;
        self.tag_sets.quiesce();
        Ok(())
    }

    /// Dispatches the requests that exist already. The disks stay frozen, so new I/O still waits.
    pub(crate) fn unquiesce_io(&self) -> Result {
        let _state = self.lock_enabled()?;
        self.tag_sets.unquiesce();
        Ok(())
    }

    /// Lets new I/O into the disk whose queue is `queue`. That is `None` for a disk being added.
    pub(crate) fn unfreeze_disk(&self, queue: Option<&QueueRef<Nvme>>) -> Result {
        let _state = self.lock_enabled()?;
        if let (Some(set), Some(queue)) = (self.tag_sets.io(), queue) {
            set.unfreeze_one(queue);
        }
        Ok(())
    }

    /// Unquiesces and unfreezes all disks.
    pub(crate) fn resume_io(&self) -> Result {
        let _state = self.lock_enabled()?;
        self.tag_sets.resume();
        Ok(())
    }
}

fn host_limits(binding: &Binding) -> HostLimits {
    HostLimits {
        dma_mapping_size: binding.optimal_mapping_size(),
        page_size: PAGE_SIZE as u32,
        max_block_size: block::MAX_BLOCK_SIZE,
        has_zones: cfg!(CONFIG_BLK_DEV_ZONED),
        has_metadata: cfg!(CONFIG_BLK_DEV_INTEGRITY),
        has_protection_offsets: !params::DISABLE_PI_OFFSETS.get(),
        has_peer_to_peer: binding.can_map_peer_memory(),
    }
}

/// Holds a controller's [`Hardware`] from probe to removal, for those who outlive the binding.
#[pin_data]
pub(crate) struct HardwareSlot {
    #[pin]
    hardware: SpinLock<Option<Arc<Hardware>>>,
}

impl HardwareSlot {
    pub(crate) fn new() -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self { hardware <- new_spinlock!(None) }),
            GFP_KERNEL,
        )
    }

    /// Returns the hardware, unless the controller has been removed.
    pub(crate) fn get(&self) -> Option<Arc<Hardware>> {
        self.hardware.lock().clone()
    }

    pub(crate) fn set(&self, hardware: Option<Arc<Hardware>>) {
        let old = core::mem::replace(&mut *self.hardware.lock(), hardware);
        // This is outside the spinlock, because dropping the last reference sleeps.
        drop(old);
    }
}
