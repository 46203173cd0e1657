// SPDX-License-Identifier: GPL-2.0

//! The control channel: a request and its reply are one line of JSON each.

use serde::Deserialize;
use serde_json::{json, Value};

use crate::{
    admin::sanitize::Sanitize, command::Refusal, controller::Controller, faults::Fault,
    memory::Access, reservations::Host, spec::Spec,
};

#[derive(Deserialize)]
#[serde(tag = "request", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Replace { drive: Box<Spec> },
    Change { drive: Box<Spec> },
    Inject { faults: Vec<Fault> },
    ClearFaults,
    Release { numbers: Vec<u64> },
    StopFetching { on: bool },
    ReserveAs(ForeignCommand),
    Reservations { nsid: u32 },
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
pub struct ForeignCommand {
    host: Host,
    nsid: u32,
    opcode: u8,
    dword10: u32,
    keys: (u64, u64),
}

pub fn reply(result: Result<Value, String>) {
    match result {
        Ok(value) => println!("{}", json!({"value": value})),
        Err(error) => println!("{}", json!({"error": error})),
    }
}

fn explain(refusal: Refusal) -> String {
    match refusal {
        Refusal::Status(code) | Refusal::WithoutDnr(code) => format!("status {code:#x}"),
        Refusal::Broken(_, text) => text,
    }
}

impl Controller {
    pub fn serve(&mut self, request: Request) -> Result<Value, String> {
        match request {
            Request::Replace { drive } => {
                self.spec = *drive;
                self.renew()?;
            }
            Request::Change { drive } => {
                let old = std::mem::replace(&mut self.spec, *drive);
                self.describe()?;
                self.update_namespaces(&old.namespaces)?;
                self.watch_temperature();
            }
            Request::Inject { faults } => self.faults.extend(faults),
            Request::ClearFaults => self.faults.clear(),
            Request::Release { numbers } => self.release(&numbers),
            Request::StopFetching { on } => self.session.fetching_stopped = on,
            Request::ReserveAs(it) => self
                .change_reservation(it.host, it.nsid, it.opcode, it.dword10, it.keys)
                .map_err(explain)?,
            Request::Reservations { nsid } => {
                return Ok(json!(self.active(nsid).map_err(explain)?.reservations));
            }
            Request::PostEvent { result } => self.post_event(result),
            Request::FinishSanitize => self.sanitize = Sanitize::Complete,
            Request::KeepRdySet => self.registers.stuck = true,
            Request::Fatal => self.registers.fatal = true,
            Request::SurpriseRemove => self.gone = true,
            Request::ResetSubsystem => self.reset_subsystem(),
            Request::CutPower { seed } => return self.cut_power(seed),
            Request::PowerOn => self.power_on(),
            Request::TolerateRaces { on } => self.excuses_races = on,
            Request::Record { on } => self.journal.events = on.then(Vec::new),
            Request::Events => return Ok(json!(self.journal.events)),
            Request::Violations => return Ok(json!(std::mem::take(&mut self.journal.violations))),
            Request::IsMapped { address } => {
                let reaches = |access| self.memory.reaches(address, 1, access).is_ok();
                return Ok(json!(reaches(Access::Read) || reaches(Access::Write)));
            }
            Request::State => return Ok(self.state()),
        }
        Ok(Value::Null)
    }

    fn cut_power(&mut self, seed: u64) -> Result<Value, String> {
        let (mut random, mut lost) = (fastrand::Rng::with_seed(seed), 0);
        self.gone = true;
        for namespace in self.namespaces.values_mut() {
            lost += namespace
                .lose_cache(&mut random)
                .map_err(|error| error.to_string())?;
        }
        Ok(json!(lost))
    }

    fn state(&self) -> Value {
        let (session, features) = (&self.session, &self.session.features);
        let io_queues: Vec<_> = session.sqs.keys().filter(|&&id| id > 0).collect();
        let held: Vec<_> = session.held.iter().map(|command| command.number).collect();
        let mut state = json!({
            "cc": self.registers.cc,
            "csts": self.csts(),
            "removed": self.gone,
            "io_queues": io_queues,
            "held": held,
            "backlog": session.sqs.range(1..).map(|(_, sq)| sq.waiting()).sum::<u32>(),
            "event_requests": session.events.requests.len(),
            "power_state": features.power_state,
            "apst": features.apst,
            "hmb": self.hmb.enabled.then_some(&self.hmb.pieces),
            "keep_alive_ms": session.keep_alive.timeout_ms,
            "acre": features.acre,
        });
        for (name, count) in json!(self.counts).as_object().into_iter().flatten() {
            state[name] = count.clone();
        }
        state
    }
}
