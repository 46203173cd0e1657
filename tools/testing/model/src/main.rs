// SPDX-License-Identifier: GPL-2.0

//! A strict NVMe controller that QEMU attaches as a `vfio-user-pci` device.
//!
//! The model behaves as the drive that a test describes, and reports a violation whenever the host
//! breaks a rule of the specification. The rules have numbers, which `Documentation/model.rst`
//! lists. It shares no code with the driver, so that a wrong constant cannot be wrong on both
//! sides.
//!
//! The only argument is the socket to listen on. Standard input and output are the control channel:
//! the first line describes the drive, and each later one is a request. The process ends when its
//! input does.
//!
//! Three threads share one `Controller` under one lock: the vfio-user server (`transport`), the
//! timers (`timers`) and the control channel (`control`). A command passes through `submission`
//! (doorbell, fetch and general checks), `faults`, `admin` or `io`, `completion`, and `irq`.

#[macro_use]
mod journal;

mod admin;
mod arbitration;
mod command;
mod completion;
mod config;
mod control;
mod controller;
mod data_pointer;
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
mod timers;
mod transport;
mod vendor;
mod zones;

use std::{env, error::Error, io::stdin, path::PathBuf, sync::Arc, thread};

fn main() -> Result<(), Box<dyn Error>> {
    let socket = PathBuf::from(env::args_os().nth(1).ok_or("usage: nvme-model SOCKET")?);
    let mut lines = stdin().lines();
    let drive: config::DriveConfig =
        serde_json::from_str(&lines.next().ok_or("no drive was described")??)?;

    let server = transport::listen(&socket, &drive.pci)?;
    let shared = Arc::new(timers::Shared::new(controller::Controller::new(drive)?));
    let mut backend = transport::Backend(shared.clone());
    let clock = shared.clone();
    // The server fails when QEMU ends. The process stays, because the test may still ask for the
    // record and the violations.
    thread::spawn(move || server.run(&mut backend).is_ok());
    thread::spawn(move || clock.run_timer_thread());

    // This first reply tells the test that the socket is listening.
    control::reply(Ok(serde_json::Value::Null));
    for line in lines {
        let request = serde_json::from_str(&line?).map_err(|error| error.to_string());
        control::reply(request.and_then(|request| shared.with(|model| model.serve(request))));
    }
    Ok(())
}
