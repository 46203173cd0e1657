// SPDX-License-Identifier: GPL-2.0

//! Autonomous Power State Transitions, with which an idle drive saves power by itself.
//!
//! The driver gives the drive a table of transitions. The table depends on the latency tolerance,
//! which is how long the drive may take to wake. Users set that in the PM QoS file
//! `power/pm_qos_latency_tolerance_us`.

use crate::{
    admin::{
        split_status,
        AdminQueue,
        CommandError, //
    },
    base::params, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    }, //
};
use kernel_ext::memalloc;
use nvme_proto::{
    identify::ControllerInfo,
    power::ApstTable, //
};

struct ApstState {
    /// The latency tolerance that the user, or the module parameter, asks for.
    wanted_us: u64,
    /// The tolerance of the last table that the controller has accepted or rejected. `None` if a
    /// reset has cleared the table.
    applied_us: Option<u64>,
    /// Whether the PM QoS file exists. When it is removed, the PM core reports an unlimited
    /// tolerance, which is not what the user asked for and has to be ignored.
    has_file: bool,
}

#[pin_data]
pub(crate) struct Apst {
    admin: Arc<AdminQueue>,
    /// Held around the Set Features command.
    #[pin]
    state: Mutex<ApstState>,
}

impl Apst {
    pub(crate) fn new(admin: Arc<AdminQueue>) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            admin,
            state <- new_mutex!(ApstState {
                wanted_us: params::DEFAULT_PS_MAX_LATENCY_US.get(),
                applied_us: None,
                has_file: false,
            }),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Records that the controller, which is disabled, has no table.
    pub(crate) fn forget_table(&self) {
        self.state.lock().applied_us = None;
    }

    /// Sends the table during a bring-up.
    pub(crate) fn configure(&self, info: &ControllerInfo) -> Result {
        self.send_table(info, &mut self.state.lock())
    }

    /// Sends a new table to a live controller, if the tolerance has changed since the last one.
    ///
    /// If the command does not complete, the next bring-up or scan tries again. A table that the
    /// controller rejects is not sent again until a reset or a change of the tolerance.
    pub(crate) fn update_if_live(&self) {
        // A reset waits for the lock, so its holder must not wait for I/O.
        memalloc::noio(|| {
            let (core, mut state) = (&self.admin.core, self.state.lock());
            match core.identity() {
                Some(identity) if core.is_live() => _ = self.send_table(&identity.info, &mut state),
                _ => {}
            }
        });
    }

    fn send_table(&self, info: &ControllerInfo, state: &mut ApstState) -> Result {
        if !info.power.has_apst() || state.applied_us == Some(state.wanted_us) {
            return Ok(());
        }
        // A drive that must not use APST may have it on by default, so it gets an empty table.
        let core = &self.admin.core;
        let tolerance_us = if info.may_use_apst(core.forces_apst) {
            state.wanted_us
        } else {
            0
        };
        let (command, table) = ApstTable::new(info, params::apst_policy(tolerance_us));
        let result = self.admin.for_driver()?.write(command, table.as_bytes());
        if let Err(status) = split_status(result)? {
            dev_warn!(
                core.device(),
                "cannot set APST: {}\n",
                CommandError::Status(status)
            );
        }
        state.applied_us = Some(state.wanted_us);
        Ok(())
    }

    /// Records whether the PM QoS file is about to exist, and returns the value that it starts
    /// with.
    pub(crate) fn set_has_file(&self, has_file: bool) -> u32 {
        let mut state = self.state.lock();
        state.has_file = has_file;
        state.wanted_us.try_into().unwrap_or(u32::MAX)
    }

    /// Takes a new tolerance from the PM core. `None` means that there is no limit.
    pub(crate) fn set_tolerance(&self, limit_us: Option<u32>) {
        let mut state = self.state.lock();
        if state.has_file {
            state.wanted_us = limit_us.map_or(u64::MAX, u64::from);
        }
        drop(state);
        self.update_if_live();
    }
}
