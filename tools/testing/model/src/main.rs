// SPDX-License-Identifier: GPL-2.0

//! A strict NVMe controller for QEMU's `vfio-user-pci`. See `Documentation/model.rst`.
//!
//! The only argument is the socket to listen on. Standard input and output are the control
//! channel, and the process ends with it.

#[macro_use]
mod journal;

mod admin;
mod arbitration;
mod calls;
mod chaos;
mod command;
mod completion;
mod control;
mod controller;
mod data;
mod faults;
mod fields;
mod io;
mod irq;
mod lifecycle;
mod media;
mod memory;
mod opal;
mod pci;
mod queues;
mod registers;
mod reservations;
mod reserved;
mod spec;
mod timers;
mod transport;
mod zones;

use std::{env, error::Error, io::stdin, path::PathBuf, sync::Arc, thread};

fn main() -> Result<(), Box<dyn Error>> {
    let socket = PathBuf::from(env::args_os().nth(1).ok_or("usage: nvme-model SOCKET")?);
    let mut lines = stdin().lines();
    let spec: spec::Spec = serde_json::from_str(&lines.next().ok_or("no drive was described")??)?;

    let server = transport::listen(&socket, &spec.pci)?;
    let shared = Arc::new(timers::Shared::new(controller::Controller::new(spec)?));
    let (mut backend, clock) = (transport::Backend(shared.clone()), shared.clone());
    // An error here means that QEMU has ended. The test may still ask what the model saw.
    thread::spawn(move || server.run(&mut backend).is_ok());
    thread::spawn(move || clock.keep_time());

    control::reply(Ok(serde_json::Value::Null));
    for line in lines {
        let request = serde_json::from_str(&line?).map_err(|error| error.to_string());
        control::reply(request.and_then(|request| shared.with(|model| model.serve(request))));
    }
    Ok(())
}
