// SPDX-License-Identifier: GPL-2.0

//! The optional features of a controller that need only admin commands.
//!
//! Each bring-up configures them again, because a reset returns most of them to their defaults.

mod apst;
mod host;
mod keep_alive;
mod opal;

pub(crate) use apst::Apst;
pub(crate) use host::set_host_features;
pub(crate) use keep_alive::KeepAlive;
pub(crate) use opal::SedOpal;
