// SPDX-License-Identifier: GPL-2.0

//! The control channel, through which a test drives the model.
//!
//! A request and its reply are one line of JSON each. The methods of `Model` in
//! `lab/model/process.py` send the requests, and document them.

use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::{json, Value};

use crate::{
    admin::sanitize::Sanitize, command::Failure, config::DriveConfig, controller::Controller,
    faults::Fault, memory::Access, reservations::Host, timers::Shared, transport,
};

/// A line from the test.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Message {
    /// Adds a controller that listens on a socket. The reply is its index.
    Add {
        socket: PathBuf,
        drive: Box<DriveConfig>,
    },
    /// A request for the controller with this index.
    To(usize, Request),
}

#[derive(Deserialize)]
#[serde(tag = "request", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Replace { drive: Box<DriveConfig> },
    Change { drive: Box<DriveConfig> },
    Inject { faults: Vec<Fault> },
    ClearFaults,
    Release { numbers: Vec<u64> },
    StopFetching { on: bool },
    ReserveAs(OtherHostCommand),
    Reservations { nsid: u32 },
    SetAnaState { group: u32, state: u8, notice: bool },
    SetAnaGroup { nsid: u32, group: u32, notice: bool },
    ForceAnaLog { log: Option<Vec<u8>> },
    PostEvent { result: u32 },
    FinishSanitize,
    KeepRdySet,
    Fatal,
    SurpriseRemove,
    ResetSubsystem,
    CutPower { seed: u64 },
    PowerOn,
    TolerateRaces { on: bool },
    Record { on: bool },
    Events,
    Violations,
    IsMapped { address: u64 },
    State,
}

/// A reservation command from another host.
#[derive(Deserialize)]
pub struct OtherHostCommand {
    host: Host,
    nsid: u32,
    opcode: u8,
    dword10: u32,
    keys: (u64, u64),
}

/// Carries out the message in a line.
pub fn handle(shared: &Arc<Shared>, line: &str) -> Result<Value, String> {
    match serde_json::from_str(line).map_err(|error| error.to_string())? {
        Message::Add { socket, drive } => {
            let pci = drive.pci.clone();
            let index = shared.with(|subsystem| subsystem.add(*drive))?;
            transport::start(&socket, &pci, shared.clone(), index)?;
            Ok(json!(index))
        }
        Message::To(index, request) => {
            shared.with(|subsystem| subsystem.run(index, |model| model.serve(request)))
        }
    }
}

pub fn reply(result: Result<Value, String>) {
    match result {
        Ok(value) => println!("{}", json!({"value": value})),
        Err(error) => println!("{}", json!({"error": error})),
    }
}

fn describe(refusal: Failure) -> String {
    match refusal {
        Failure::Status(code) | Failure::Retryable(code) => format!("status {code:#x}"),
        Failure::Violation(_, text) => text,
    }
}

impl Controller {
    pub fn serve(&mut self, request: Request) -> Result<Value, String> {
        match request {
            Request::Replace { drive } => {
                self.drive = *drive;
                self.load_drive()?;
            }
            Request::Change { drive } => {
                let old = std::mem::replace(&mut self.drive, *drive);
                self.apply_config()?;
                self.update_namespaces(&old.namespaces)?;
                self.notify_temperature();
            }
            Request::Inject { faults } => self.faults.extend(faults),
            Request::ClearFaults => self.faults.clear(),
            Request::Release { numbers } => self.release(&numbers),
            Request::StopFetching { on } => self.runtime.fetching_stopped = on,
            Request::ReserveAs(other) => self
                .change_reservation(
                    other.host,
                    other.nsid,
                    other.opcode,
                    other.dword10,
                    other.keys,
                )
                .map_err(describe)?,
            Request::Reservations { nsid } => {
                return Ok(json!(
                    self.active_namespace(nsid).map_err(describe)?.reservations
                ));
            }
            Request::SetAnaState {
                group,
                state,
                notice,
            } => self.set_ana_state(group, state, notice),
            Request::SetAnaGroup {
                nsid,
                group,
                notice,
            } => self.set_ana_group(nsid, group, notice).map_err(describe)?,
            Request::ForceAnaLog { log } => self.ana.forced_log = log,
            Request::PostEvent { result } => self.post_event(result),
            Request::FinishSanitize => self.sanitize = Sanitize::Complete,
            Request::KeepRdySet => self.registers.rdy_stuck = true,
            Request::Fatal => self.registers.fatal = true,
            Request::SurpriseRemove => self.removed = true,
            Request::ResetSubsystem => self.reset_subsystem(),
            Request::CutPower { seed } => return self.cut_power(seed),
            Request::PowerOn => self.power_on(),
            Request::TolerateRaces { on } => self.tolerate_races = on,
            Request::Record { on } => self.journal.events = on.then(Vec::new),
            Request::Events => return Ok(json!(self.journal.events)),
            Request::Violations => return Ok(json!(std::mem::take(&mut self.journal.violations))),
            Request::IsMapped { address } => {
                let mapped = |access| self.memory.check_mapped(address, 1, access).is_ok();
                return Ok(json!(mapped(Access::Read) || mapped(Access::Write)));
            }
            Request::State => return Ok(self.state()),
        }
        Ok(Value::Null)
    }

    /// Takes every controller off the bus, and returns the number of cached blocks that were lost.
    fn cut_power(&mut self, seed: u64) -> Result<Value, String> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut lost = 0;
        self.for_each_controller(|controller| controller.removed = true);
        for namespace in self.namespaces.values_mut() {
            lost += namespace
                .lose_cache(&mut random)
                .map_err(|error| error.to_string())?;
        }
        Ok(json!(lost))
    }

    /// Returns the fields of `State` in `lab/model/process.py`.
    fn state(&self) -> Value {
        let runtime = &self.runtime;
        let features = &runtime.features;
        let io_queues: Vec<_> = runtime.sqs.keys().filter(|&&id| id > 0).collect();
        let held: Vec<_> = runtime.held.iter().map(|command| command.number).collect();
        let mut state = json!({
            "cc": self.registers.cc,
            "csts": self.csts(),
            "removed": self.removed,
            "io_queues": io_queues,
            "held": held,
            "backlog": runtime.sqs.range(1..).map(|(_, sq)| sq.waiting()).sum::<u32>(),
            "event_requests": runtime.events.requests.len(),
            "power_state": features.power_state,
            "apst": features.apst,
            "hmb": self.hmb.enabled.then_some(&self.hmb.chunks),
            "keep_alive_ms": runtime.keep_alive.timeout_ms,
            "acre": features.acre,
        });
        for (name, count) in json!(self.counts).as_object().into_iter().flatten() {
            state[name] = count.clone();
        }
        state
    }
}
