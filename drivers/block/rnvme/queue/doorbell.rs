// SPDX-License-Identifier: GPL-2.0

//! Telling the controller how far a ring has moved.

use kernel::{
    prelude::*,
    sync::{
        barrier::{
            self,
            dma_mb, //
        },
        Arc,
    },
};
use kernel_ext::{
    dma::Array,
    pci::{
        Binding,
        Register, //
    },
};
use nvme_proto::{
    command::Command,
    doorbell, //
};

/// Doorbells in host memory, with which an emulated controller saves most register writes.
pub(crate) struct Shadows {
    values: Array<u32, 1>,
    /// The controller asks here for a register write once a doorbell passes a value.
    events: Array<u32, 1>,
}

impl Shadows {
    pub(crate) fn new(binding: &Arc<Binding>, dwords: usize) -> Result<Arc<Self>> {
        let shadows = Self {
            values: Array::new(binding, binding.node(), dwords)?,
            events: Array::new(binding, binding.node(), dwords)?,
        };
        Ok(Arc::new(shadows, GFP_KERNEL)?)
    }

    pub(crate) fn config_command(&self) -> Command {
        Command::doorbell_buffer_config(self.values.address(), self.events.address())
    }

    /// Moves a shadow from `old` to `new`, and returns whether the register must follow.
    #[inline]
    fn update(&self, index: usize, old: u16, new: u16) -> bool {
        let (Some([value]), Some([event])) = (
            self.values.entries().get(index),
            self.events.entries().get(index),
        ) else {
            return true;
        };
        // The controller may act on the shadow at once, so the entries have to be there first.
        dma_mb(barrier::Write);
        value.set(u32::from(new).to_le());
        // It writes the event index and then reads the shadow, so one side sees the other.
        dma_mb(barrier::Full);
        doorbell::need_event(u32::from_le(event.get()) as u16, new, old)
    }
}

pub(super) struct Doorbell {
    value: u16,
    route: Route,
}

/// Where a doorbell's value goes.
#[repr(u8)]
enum Route {
    Register(Register),
    Shadow(Register, Arc<Shadows>, usize),
    /// The shadows are kept, as they must not be freed under the queue's lock.
    Nowhere {
        _shadows: Option<Arc<Shadows>>,
    },
}

impl Doorbell {
    /// One that leads nowhere.
    pub(super) const IDLE: Self = Self {
        value: 0,
        route: Route::Nowhere { _shadows: None },
    };

    pub(super) fn new(
        binding: &Arc<Binding>,
        place: doorbell::Doorbell,
        shadows: Option<&Arc<Shadows>>,
    ) -> Self {
        let route = match (Register::new(binding, place.offset()), shadows) {
            (Some(register), None) => Route::Register(register),
            (Some(register), Some(shadows)) => {
                Route::Shadow(register, shadows.clone(), place.shadow_index())
            }
            // `Doorbells` keeps every place within the BAR.
            (None, _) => Route::Nowhere { _shadows: None },
        };
        Self { value: 0, route }
    }

    /// Tells the controller of `value`, and returns whether that is news.
    #[inline(always)]
    pub(super) fn ring(&mut self, value: u16) -> bool {
        let old = core::mem::replace(&mut self.value, value);
        if old == value {
            return false;
        }
        match &self.route {
            Route::Register(register) => register.write(value.into()),
            Route::Shadow(register, shadows, index) if shadows.update(*index, old, value) => {
                register.write(value.into());
            }
            _ => {}
        }
        true
    }

    pub(super) fn mute(&mut self) {
        let _shadows = match &self.route {
            Route::Register(_) => None,
            Route::Shadow(_, shadows, _) => Some(shadows.clone()),
            Route::Nowhere { .. } => return,
        };
        self.route = Route::Nowhere { _shadows };
    }
}
