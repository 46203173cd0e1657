// SPDX-License-Identifier: GPL-2.0

//! Passthrough commands from user space, through ioctls and through io_uring.
//!
//! Everything in such a command is untrusted. The drive gets exactly as much of a buffer as the
//! command transfers, and a command for which that amount is unknown needs `CAP_SYS_ADMIN`.

mod buffers;
mod context;
mod effects;
pub(crate) mod ioctl;
mod short_timeout;
pub(crate) mod uapi;
pub(crate) mod uring;

use crate::{
    admin::AdminQueue,
    common::ControllerCore,
    features::SedOpal, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use short_timeout::Workers;

pub(crate) use effects::{
    EffectsHandler,
    Execute, //
};

/// What a controller keeps for the passthrough commands of its users.
#[pin_data]
pub(crate) struct UserCommands {
    admin: Arc<AdminQueue>,
    opal: Arc<SedOpal>,
    #[pin]
    pub(crate) workers: Workers,
}

impl UserCommands {
    pub(crate) fn new(admin: Arc<AdminQueue>, opal: Arc<SedOpal>) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            workers <- Workers::new(admin.core.clone()),
            admin,
            opal,
        });
        Arc::pin_init(init, GFP_KERNEL)
    }
}

/// What a device node needs from its controller in order to serve passthrough commands.
#[derive(Clone)]
pub(crate) struct Passthrough {
    core: Arc<ControllerCore>,
    commands: Arc<UserCommands>,
    effects: Arc<dyn EffectsHandler>,
}

impl Passthrough {
    pub(crate) fn new(commands: Arc<UserCommands>, effects: Arc<dyn EffectsHandler>) -> Self {
        let core = commands.admin.core.clone();
        Self {
            core,
            commands,
            effects,
        }
    }

    pub(crate) fn admin(&self) -> &Arc<AdminQueue> {
        &self.commands.admin
    }

    /// See [`EffectsHandler::rescan`].
    pub(crate) fn request_scan(&self, holds_paths: bool) {
        self.effects.clone().rescan(holds_paths);
    }
}
