// SPDX-License-Identifier: GPL-2.0

//! The controller's state, and the loop that moves commands through it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    admin::{
        events::Events, features::Features, firmware::Firmware, hmb::HostMemory, identify,
        keep_alive::KeepAlive, logs::Health, sanitize::Sanitize,
    },
    arbitration::Arbiter,
    calls::Replies,
    command::{status, Checked, Command, Refusal},
    completion::{CompletionQueue, Delivery},
    faults::Fault,
    fields::Page,
    irq::Interrupts,
    journal::Journal,
    media::Namespace,
    memory::Memory,
    opal::Opal,
    pci::ConfigSpace,
    queues::{Shadow, SubmissionQueue},
    registers::Registers,
    spec::Spec,
    timers::{Task, Timers},
};

/// All that a controller reset forgets.
#[derive(Default)]
pub struct Session {
    pub sqs: BTreeMap<u16, SubmissionQueue>,
    pub cqs: BTreeMap<u16, CompletionQueue>,
    /// The highest ids of submission and completion queues that were both asked for and granted.
    pub queue_limits: Option<(u16, u16)>,
    pub deletion_failed: bool,
    pub shadow: Option<Shadow>,
    pub features: Features,
    pub events: Events,
    pub keep_alive: KeepAlive,
    /// Commands that a fault keeps from running.
    pub held: Vec<Command>,
    /// Those of them that run when their queue is deleted.
    pub due_at_deletion: Vec<Command>,
    /// CSTS.PP.
    pub paused: bool,
    /// A test lets a backlog build up in the I/O queues. The host cannot tell.
    pub fetching_stopped: bool,
    pub arbiter: Arbiter,
    pub replies: Replies,
}

#[derive(Default, Serialize)]
pub struct Counts {
    pub commands: u64,
    pub enables: u64,
    pub shutdowns: u64,
    pub function_resets: u64,
    pub subsystem_resets: u64,
}

pub struct Controller {
    pub spec: Spec,
    /// Identify Controller. What it says is also what the model enforces.
    pub id: Page,
    /// The same for CNS 6, if the drive has it.
    pub limits: Option<Page>,
    pub config: ConfigSpace,
    pub registers: Registers,
    pub session: Session,
    pub namespaces: BTreeMap<u32, Namespace>,
    pub firmware: Firmware,
    pub health: Health,
    pub hmb: HostMemory,
    pub opal: Opal,
    pub sanitize: Sanitize,
    pub memory: Memory,
    pub irq: Interrupts,
    pub timers: Timers,
    pub journal: Journal,
    pub faults: Vec<Fault>,
    pub counts: Counts,
    pub random: fastrand::Rng,
    /// Off the bus: every read gives all ones.
    pub gone: bool,
    /// Lets pass what the C driver does when a reset races with I/O or with bring-up.
    pub excuses_races: bool,
    pub refused_cns6: bool,
}

impl Controller {
    pub fn new(spec: Spec) -> Result<Self, String> {
        let mut model = Self {
            id: Page::default(),
            limits: None,
            config: ConfigSpace::new(&spec.pci),
            registers: Registers::default(),
            session: Session::default(),
            namespaces: BTreeMap::new(),
            firmware: Firmware::default(),
            health: Health::default(),
            hmb: HostMemory::default(),
            opal: Opal::default(),
            sanitize: Sanitize::default(),
            memory: Memory::default(),
            irq: Interrupts::default(),
            timers: Timers::default(),
            journal: Journal::new(),
            faults: Vec::new(),
            counts: Counts::default(),
            random: fastrand::Rng::with_seed(0),
            gone: false,
            excuses_races: false,
            refused_cns6: false,
            spec,
        };
        model.memory.cmb = vec![0; model.spec.pci.cmb_size as usize];
        model.renew()?;
        Ok(model)
    }

    /// Becomes a new drive, as `spec` describes it. Only the files keep their contents.
    pub fn renew(&mut self) -> Result<(), String> {
        self.firmware = Firmware::default();
        self.health = Health::default();
        self.hmb = HostMemory::default();
        self.sanitize = Sanitize::default();
        self.counts = Counts::default();
        self.faults = self.spec.faults.clone();
        self.random
            .seed(self.spec.random_faults.map_or(0, |chaos| chaos.seed));
        self.describe()?;
        self.namespaces.clear();
        for spec in &self.spec.namespaces {
            self.namespaces
                .insert(spec.nsid, Namespace::new(spec, &self.spec)?);
        }
        self.power_on();
        // As if the machine's firmware had asked for the password.
        self.opal = Opal::default();
        Ok(())
    }

    /// Derives the drive's identity from `spec`.
    pub fn describe(&mut self) -> Result<(), String> {
        self.id = identify::controller(&self.spec)?;
        self.limits = identify::nvm_limits(&self.spec)?;
        self.firmware.show_revision(&mut self.id);
        self.config.identify(&self.spec.pci);
        self.memory.address_bits = self.spec.quirks.address_bits;
        self.journal.strict = self.spec.random_faults.is_none();
        Ok(())
    }

    /// Whether the controller is able to take and complete commands.
    pub fn running(&self) -> bool {
        self.registers.operating() && self.config.is_master() && !self.gone
    }

    pub fn run_timers(&mut self) {
        while let Some(task) = self.timers.take_due() {
            match task {
                Task::BecomeReady => self.become_ready(),
                Task::BecomeIdle => self.become_idle(),
                Task::FinishShutdown => self.finish_shutdown(),
                Task::FinishActivation(command) => self.finish_activation(&command),
                Task::ExpireKeepAlive(start) => self.expire_keep_alive(start),
                Task::Execute(command) => self.execute(&command, Delivery::Prompt),
                Task::Complete(command) => self.complete(&command, 0, 0, Delivery::Prompt),
                Task::Interrupt(vector) => self.interrupt(vector),
                Task::Mend(cqid) => self.mend(cqid),
                Task::EndPinRest => self.irq.end_rest(),
            }
        }
    }

    /// Does all that can be done now.
    pub fn settle(&mut self) {
        self.run_timers();
        self.post_completions();
        while let Some(command) = self.fetch() {
            self.start(&command);
            self.post_completions();
        }
        self.deliver_interrupts();
    }

    /// Carries a command out, unless its queue or the controller has stopped meanwhile.
    pub fn execute(&mut self, command: &Command, delivery: Delivery) {
        if !self.running() || !self.is_outstanding(command) {
            return;
        }
        let outcome = self
            .admit_during_sanitize(command)
            .and_then(|()| match command.sqid {
                0 => self.admin(command),
                _ => self.io(command),
            });
        match outcome {
            Ok(None) => {}
            Ok(Some(result)) => self.complete(command, 0, result, delivery),
            Err(Refusal::Status(code)) => self.complete(command, code | status::DNR, 0, delivery),
            Err(Refusal::WithoutDnr(code)) => self.complete(command, code, 0, delivery),
            Err(Refusal::Broken(rule, text)) => {
                self.journal.violation(rule, &format!("{text}: {command}"));
                self.complete(command, status::INVALID_FIELD | status::DNR, 0, delivery);
            }
        }
    }

    /// Makes a failure that no completion can report fatal for the controller.
    pub fn or_fatal<T>(&mut self, result: Checked<T>) -> Option<T> {
        if let Err(Refusal::Broken(rule, text)) = &result {
            self.journal.violation(*rule, text);
        }
        self.registers.fatal |= result.is_err();
        result.ok()
    }
}
