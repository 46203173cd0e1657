// SPDX-License-Identifier: GPL-2.0

//! The features that are set once at each bring-up, and for which the driver keeps no state.

use crate::admin::{
    split_status,
    AdminQueue,
    CommandError, //
};
use kernel::prelude::*;
use kernel_ext::time;
use nvme_proto::{
    command::{
        Command,
        HostBehavior, //
    },
    identify::ControllerInfo, //
};

/// Sets Timestamp, Host Behavior Support and Asynchronous Event Configuration, where supported.
///
/// The controller works without them, so an error status is only logged.
pub(crate) fn set_host_features(admin: &AdminQueue, info: &ControllerInfo) -> Result {
    let sender = admin.for_driver()?;
    let check = |feature: &str, result| -> Result {
        if let Err(status) = split_status(result)? {
            dev_warn!(
                admin.core.device(),
                "cannot set {}: {}\n",
                feature,
                CommandError::Status(status)
            );
        }
        Ok(())
    };
    if info.has_timestamp {
        let now = time::wall_clock_ms().to_le_bytes();
        check("the clock", sender.write(Command::set_timestamp(), &now))?;
    }
    if let Some(behavior) = HostBehavior::new(info) {
        let result = sender.write(Command::set_host_behavior(), behavior.as_bytes());
        check("the host's behaviour", result)?;
    }
    if let Some(command) = Command::set_async_event_config(info) {
        check("which events are sent", sender.run(command))?;
    }
    Ok(())
}
