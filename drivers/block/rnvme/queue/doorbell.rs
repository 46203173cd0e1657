// SPDX-License-Identifier: GPL-2.0

//! Doorbells, which tell the controller a submission queue's tail or a completion queue's head.

use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    compat::barrier::{
        self,
        dma_mb, //
    },
    dma::SharedArray,
    pci::{
        Binding,
        Register, //
    }, //
};
use nvme_proto::{
    command::Command,
    doorbell, //
};

/// The two buffers of the Doorbell Buffer Config command.
///
/// An emulated controller reads its doorbells from them, which saves most register writes.
pub(crate) struct ShadowDoorbells {
    values: SharedArray<u32, 1>,
    /// The controller stores here the value past which it wants the register written too.
    event_indices: SharedArray<u32, 1>,
}

impl ShadowDoorbells {
    pub(crate) fn new(binding: &Arc<Binding>, dwords: usize) -> Result<Arc<Self>> {
        let shadows = Self {
            values: SharedArray::new(binding, binding.node(), dwords)?,
            event_indices: SharedArray::new(binding, binding.node(), dwords)?,
        };
        Ok(Arc::new(shadows, GFP_KERNEL)?)
    }

    pub(crate) fn config_command(&self) -> Command {
        Command::doorbell_buffer_config(self.values.address(), self.event_indices.address())
    }

    /// Moves a shadow doorbell from `old` to `new`, and returns whether to write the register too.
    #[inline]
    fn update(&self, index: usize, old: u16, new: u16) -> bool {
        let (Some([value]), Some([event_index])) = (
            self.values.entries().get(index),
            self.event_indices.entries().get(index),
        ) else {
            return true;
        };
        // The controller may act on the new value at once, so the queue entries must be visible.
        dma_mb(barrier::Write);
        value.set(u32::from(new).to_le());
        // The controller writes the event index and then reads the value. With a full barrier on
        // both sides, at least one of the two sees what the other has written.
        dma_mb(barrier::Full);
        doorbell::need_event(u32::from_le(event_index.get()) as u16, new, old)
    }
}

pub(super) struct Doorbell {
    /// The value that was last written.
    value: u16,
    target: Target,
}

/// Where a doorbell's value is written.
#[repr(u8)]
enum Target {
    Register(Register),
    /// To this index of the shadow doorbells, and to the register if the controller asks for it.
    Shadow(Register, Arc<ShadowDoorbells>, usize),
    /// Nowhere. The reference is kept because DMA memory must not be freed under a spinlock.
    Disabled {
        _shadows: Option<Arc<ShadowDoorbells>>,
    },
}

impl Doorbell {
    pub(super) const DISABLED: Self = Self {
        value: 0,
        target: Target::Disabled { _shadows: None },
    };

    pub(super) fn new(
        binding: &Arc<Binding>,
        location: doorbell::Doorbell,
        shadows: Option<&Arc<ShadowDoorbells>>,
    ) -> Self {
        let target = match (Register::new(binding, location.offset()), shadows) {
            (Some(register), None) => Target::Register(register),
            (Some(register), Some(shadows)) => {
                Target::Shadow(register, shadows.clone(), location.shadow_index())
            }
            // This does not happen: `Doorbells` gives out only locations within the BAR.
            (None, _) => Target::Disabled { _shadows: None },
        };
        Self { value: 0, target }
    }

    /// Tells the controller of `value` unless it is unchanged, and returns whether it has changed.
    #[inline(always)]
    pub(super) fn ring(&mut self, value: u16) -> bool {
        let old = core::mem::replace(&mut self.value, value);
        if old == value {
            return false;
        }
        match &self.target {
            Target::Register(register) => register.write(value.into()),
            Target::Shadow(register, shadows, index) if shadows.update(*index, old, value) => {
                register.write(value.into());
            }
            _ => {}
        }
        true
    }

    pub(super) fn disable(&mut self) {
        let _shadows = match &self.target {
            Target::Register(_) => None,
            Target::Shadow(_, shadows, _) => Some(shadows.clone()),
            Target::Disabled { .. } => return,
        };
        self.target = Target::Disabled { _shadows };
    }
}
