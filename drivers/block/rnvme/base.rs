// SPDX-License-Identifier: GPL-2.0

//! Module parameters and small helpers. Nothing here knows of a controller or a namespace.

pub(crate) mod diagnostics;
#[cfg_attr(not(CONFIG_FAULT_INJECTION_DEBUG_FS), path = "base/no_faults.rs")]
pub(crate) mod faults;
mod log;
pub(crate) mod params;
pub(crate) mod quirks;
mod timer;

pub(crate) use log::AsDisplay;
pub(crate) use timer::Timer;
