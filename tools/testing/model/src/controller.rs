// SPDX-License-Identifier: GPL-2.0

//! The controller's state, and the loop that fetches, executes and completes commands.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    admin::{
        events::Events, features::Features, firmware::Firmware, hmb::HostMemoryBuffer, identify,
        keep_alive::KeepAlive, sanitize::Sanitize,
    },
    ana::Ana,
    arbitration::Arbiter,
    command::{status, Command, CommandResult, Failure},
    completion::{CompletionQueue, Delivery},
    config::DriveConfig,
    faults::Fault,
    fields::Page,
    irq::Interrupts,
    journal::Journal,
    memory::Memory,
    namespace::Namespace,
    opal::Opal,
    pci::ConfigSpace,
    registers::Registers,
    submission::{ShadowDoorbells, SubmissionQueue},
    timers::{Task, Timers},
    vendor::Replies,
};

/// The state that a controller reset discards.
#[derive(Default)]
pub struct Runtime {
    /// The submission queues by id. They include the admin queue once the controller is ready.
    pub sqs: BTreeMap<u16, SubmissionQueue>,
    /// The completion queues by id.
    pub cqs: BTreeMap<u16, CompletionQueue>,
    /// The highest submission and completion queue ids that Number of Queues has agreed on.
    pub queue_limits: Option<(u16, u16)>,
    /// A Delete SQ or Delete CQ has failed, so the host may shut down with queues left.
    pub deletion_failed: bool,
    pub shadow: Option<ShadowDoorbells>,
    pub features: Features,
    pub events: Events,
    pub keep_alive: KeepAlive,
    /// Commands that a fault holds back from execution.
    pub held: Vec<Command>,
    /// The held commands that are executed when their submission queue is deleted.
    pub due_at_deletion: Vec<Command>,
    /// CSTS.PP: firmware is being activated, and no I/O command is fetched.
    pub paused: bool,
    /// A test has stopped the fetching of I/O commands, so that a backlog builds up.
    pub fetching_stopped: bool,
    pub arbiter: Arbiter,
    pub replies: Replies,
    /// How often each ANA group's descriptor has changed, by ANAGRPID.
    pub ana_changes: BTreeMap<u32, u64>,
    /// The commands that were unfinished when CC.EN was cleared, until CSTS.RDY is clear too.
    pub being_reset: Vec<Command>,
}

/// How often each of these has happened since the drive was plugged in.
#[derive(Default, Serialize)]
pub struct Counts {
    pub commands: u64,
    /// The Reads and the Writes that have succeeded.
    pub reads: u64,
    pub writes: u64,
    pub enables: u64,
    pub shutdowns: u64,
    pub function_resets: u64,
    pub subsystem_resets: u64,
}

pub struct Controller {
    /// The test's description of the drive.
    pub drive: DriveConfig,
    /// Identify Controller. The checks read their limits from it, so they match what the host sees.
    pub id_ctrl: Page,
    /// The NVM command set's Identify Controller (CNS 6), if the drive has it.
    pub id_ctrl_nvm: Option<Page>,
    pub pci: ConfigSpace,
    pub registers: Registers,
    pub runtime: Runtime,
    /// The subsystem's other controllers. `Subsystem::run` fills this and the next two fields.
    pub peers: Vec<Controller>,
    /// The allocated namespaces by NSID, whether attached or not.
    pub namespaces: BTreeMap<u32, Namespace>,
    pub sanitize: Sanitize,
    pub ana: Ana,
    pub firmware: Firmware,
    pub hmb: HostMemoryBuffer,
    pub opal: Opal,
    pub memory: Memory,
    pub irq: Interrupts,
    pub timers: Timers,
    pub journal: Journal,
    /// The scripted faults, in the order in which they are tried.
    pub faults: Vec<Fault>,
    pub counts: Counts,
    /// The source of random faults.
    pub random: fastrand::Rng,
    /// The device is off the bus after a surprise removal, and every read returns all ones.
    pub removed: bool,
    /// Turns off the two checks that the C driver fails by a race: a head doorbell of a queue that
    /// no longer exists, and a shutdown with an I/O queue left.
    pub tolerate_races: bool,
    /// Identify CNS 6 has failed. The host must not ask again, and is not held to its limits.
    pub refused_cns6: bool,
}

impl Controller {
    /// Returns a controller that is complete once `load_drive` has run.
    pub fn new(drive: DriveConfig) -> Self {
        let mut model = Self {
            id_ctrl: Page::default(),
            id_ctrl_nvm: None,
            pci: ConfigSpace::new(&drive.pci),
            registers: Registers::default(),
            runtime: Runtime::default(),
            peers: Vec::new(),
            namespaces: BTreeMap::new(),
            sanitize: Sanitize::default(),
            ana: Ana::default(),
            firmware: Firmware::default(),
            hmb: HostMemoryBuffer::default(),
            opal: Opal::default(),
            memory: Memory::default(),
            irq: Interrupts::default(),
            timers: Timers::default(),
            journal: Journal::new(),
            faults: Vec::new(),
            counts: Counts::default(),
            random: fastrand::Rng::with_seed(0),
            removed: false,
            tolerate_races: false,
            refused_cns6: false,
            drive,
        };
        model.memory.cmb = vec![0; model.drive.pci.cmb_size as usize];
        model
    }

    /// Starts over as the drive that `self.drive` describes. The namespace files keep their data.
    pub fn load_drive(&mut self) -> Result<(), String> {
        self.firmware = Firmware::default();
        self.hmb = HostMemoryBuffer::default();
        self.ana = Ana::default();
        self.counts = Counts::default();
        self.faults = self.drive.faults.clone();
        let seed = self.drive.random_faults.map_or(0, |rates| rates.seed);
        self.random.seed(seed);
        self.apply_config()?;
        // The subsystem's first controller describes the media.
        if self.drive.joins.is_none() {
            self.sanitize = Sanitize::default();
            self.namespaces.clear();
            for config in &self.drive.namespaces {
                let namespace = Namespace::new(config, &self.drive.image_prefix)?;
                self.namespaces.insert(config.nsid, namespace);
            }
        }
        self.power_on();
        // An Opal drive starts unlocked, as if the boot firmware had asked for the password.
        self.opal = Opal::default();
        Ok(())
    }

    /// Rebuilds the Identify data, the PCI ids and all else that is derived from `self.drive`.
    pub fn apply_config(&mut self) -> Result<(), String> {
        self.id_ctrl = identify::controller(&self.drive)?;
        self.id_ctrl_nvm = identify::nvm_controller(&self.drive)?;
        self.firmware.update_revision(&mut self.id_ctrl);
        self.pci.set_ids(&self.drive.pci);
        self.memory.address_bits = self.drive.quirks.address_bits;
        self.journal.strict = self.drive.random_faults.is_none();
        Ok(())
    }

    /// Whether the controller can fetch and complete commands.
    pub fn running(&self) -> bool {
        self.registers.operating() && self.pci.can_dma() && !self.removed
    }

    /// Runs the tasks whose time has come.
    pub fn run_timers(&mut self) {
        while let Some(task) = self.timers.take_due() {
            match task {
                Task::BecomeReady => self.become_ready(),
                Task::BecomeIdle => self.become_idle(),
                Task::FinishShutdown => self.finish_shutdown(),
                Task::FinishActivation(command) => self.finish_activation(&command),
                Task::ExpireKeepAlive(start) => self.expire_keep_alive(start),
                Task::Execute(command) => self.execute(&command, Delivery::Normal),
                Task::Complete(command) => self.complete(&command, 0, 0, Delivery::Normal),
                Task::FinishTornEntry(cqid) => self.finish_torn_entry(cqid),
                Task::EndIntxHoldoff => self.irq.end_intx_holdoff(),
            }
        }
    }

    /// Runs due timers, executes all submitted commands, posts completions and sends interrupts.
    pub fn process(&mut self) {
        self.run_timers();
        self.post_completions();
        while let Some(command) = self.fetch() {
            self.dispatch(&command);
            self.post_completions();
        }
        self.deliver_interrupts();
    }

    /// Executes a command and queues its completion.
    ///
    /// A delayed or held command is skipped if the controller has stopped or its queue was deleted.
    pub fn execute(&mut self, command: &Command, delivery: Delivery) {
        if !self.running() || !self.is_outstanding(command) {
            return;
        }
        let outcome = match self
            .check_ana_state(command)
            .and(self.check_sanitize(command))
        {
            Err(failure) => Err(failure),
            Ok(()) if command.sqid == 0 => self.admin(command),
            Ok(()) => self.io(command),
        };
        match outcome {
            Ok(None) => {}
            Ok(Some(result)) => self.complete(command, 0, result, delivery),
            Err(Failure::Status(code)) => self.complete(command, code | status::DNR, 0, delivery),
            Err(Failure::Retryable(code)) => self.complete(command, code, 0, delivery),
            Err(Failure::Violation(rule, text)) => {
                self.journal.violation(rule, &format!("{text}: {command}"));
                self.complete(command, status::INVALID_FIELD | status::DNR, 0, delivery);
            }
        }
    }

    /// Sets CSTS.CFS on a failure that no completion can report, such as that of a DMA to a queue.
    pub fn or_fatal<T>(&mut self, result: CommandResult<T>) -> Option<T> {
        if let Err(Failure::Violation(rule, text)) = &result {
            self.journal.violation(*rule, text);
        }
        self.registers.fatal |= result.is_err();
        result.ok()
    }
}
