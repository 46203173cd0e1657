// SPDX-License-Identifier: GPL-2.0

//! A strict NVMe controller that QEMU attaches as a `vfio-user-pci` device.
//!
//! The model behaves as the drive that a test describes, and reports a violation whenever the host
//! breaks a rule of the specification. The rules have numbers, which `Documentation/model.rst`
//! lists. It shares no code with the driver, so that a wrong constant cannot be wrong on both
//! sides.
//!
//! A process is one NVM subsystem. Standard input and output are its control channel, on which a
//! test adds the controllers and sends them requests. The process ends when its input does.
//!
//! The `Subsystem` has one lock, which is shared by each controller's vfio-user server
//! (`transport`), the timers (`timers`) and the control channel (`control`). A command passes
//! through `submission` (doorbell, fetch and general checks), `faults`, `admin` or `io`,
//! `completion`, and `irq`.

#[macro_use]
mod journal;

mod admin;
mod ana;
mod arbitration;
mod command;
mod completion;
mod config;
mod control;
mod controller;
mod data_pointer;
mod failover;
mod faults;
mod fields;
mod io;
mod irq;
mod lifecycle;
mod memory;
mod namespace;
mod opal;
mod pci;
mod random_faults;
mod registers;
mod reservations;
mod reserved;
mod submission;
mod subsystem;
mod timers;
mod transport;
mod vendor;
mod zones;

use std::{
    io::{stdin, Result},
    sync::Arc,
    thread,
};

fn main() -> Result<()> {
    let shared = Arc::new(timers::Shared::default());
    let clock = shared.clone();
    thread::spawn(move || clock.run_timer_thread());
    for line in stdin().lines() {
        control::reply(control::handle(&shared, &line?));
    }
    Ok(())
}
