// SPDX-License-Identifier: GPL-2.0

//! The model: a controller, the tasks that act on it, and the transitions that each can make next.
//!
//! Like the driver, the model leaves every decision to `nvme_proto`. One request represents all
//! I/O.

use nvme_proto::{
    lifecycle::{
        Event,
        State, //
    },
    timeout::{
        ControllerHealth,
        LinkState,
        TimedOutCommand,
        TimeoutAction, //
    },
};

use super::routines::{
    Op,
    Routine, //
};

/// The indices of the tasks. All PCI callbacks share `BUS`, because the device lock serialises
/// them.
const BUS: usize = 0;
const RESET: usize = 1;
const SCAN: usize = 2;
const ADMIN_TIMEOUT: usize = 3;
const IO_TIMEOUT: usize = 4;

/// The state of the one I/O request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Io {
    #[default]
    None,
    /// The request has a tag, and waits to be dispatched.
    Queued,
    InFlight,
}

/// The state of a task's admin command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Command {
    #[default]
    None,
    InFlight,
    Failed,
}

/// Everything in the model except the controller's [`State`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Environment {
    /// For each running task, its routine and the index of its next step.
    tasks: [Option<(Routine, u8)>; 5],
    /// The admin commands of `BUS`, `RESET` and `SCAN`.
    commands: [Command; 3],
    reset_queued: bool,
    scan_queued: bool,
    /// Whether a task holds the lock on the hardware state.
    hw_locked: bool,
    /// Whether the system is suspended.
    asleep: bool,
    /// Whether PCI error recovery has taken the device offline.
    recovering: bool,
    /// Whether the slot was reset for another function's error, without this one going offline.
    slot_was_reset: bool,
    /// Whether the device has been unplugged or has failed permanently.
    gone: bool,
    has_disks: bool,
    pub(super) io: Io,
    /// Whether CC.EN is set.
    pub(super) enabled: bool,
    pub(super) frozen: bool,
    pub(super) quiesced: bool,
    /// Whether the `remove` callback has got as far as the `Remove` event.
    pub(super) removed: bool,
    /// Whether the `remove` callback has returned.
    pub(super) unbound: bool,
}

/// One state of the whole model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Model {
    pub(super) state: State,
    pub(super) env: Environment,
}

/// A transition from one model state to the next.
#[derive(Clone, Copy, Debug)]
pub(super) enum Transition {
    /// A task takes its next step.
    Step(Routine, Op),
    /// The kernel does something that it is guaranteed to do eventually.
    Certain(&'static str),
    /// Something happens that is not guaranteed, such as a completion from the drive.
    Possible(&'static str),
}

impl Model {
    pub(super) fn new() -> Self {
        let model = Self {
            state: State::New,
            env: Environment::default(),
        };
        model.starting(BUS, Routine::Probe)
    }

    /// Returns whether no task is running or queued, no I/O is pending, and no PCI callback is due.
    pub(super) fn is_at_rest(&self) -> bool {
        let env = &self.env;
        let owed = !env.unbound && (env.asleep || env.in_recovery() || env.gone);
        env.tasks == [None; 5]
            && env.io == Io::None
            && !(owed || env.reset_queued || env.scan_queued)
    }

    /// Returns whether a reset or a timeout handler may yet touch the device.
    pub(super) fn may_touch_device(&self) -> bool {
        let busy = |task: usize| self.env.tasks[task].is_some();
        self.env.reset_queued || [RESET, ADMIN_TIMEOUT, IO_TIMEOUT].into_iter().any(busy)
    }

    fn with(mut self, change: impl FnOnce(&mut Environment)) -> Self {
        change(&mut self.env);
        self
    }

    fn starting(self, task: usize, routine: Routine) -> Self {
        self.with(|env| env.tasks[task] = Some((routine, 0)))
    }

    fn is_idle(&self, task: usize) -> bool {
        self.env.tasks[task].is_none()
    }

    /// Applies `event` and queues the work that the new state needs, as the driver does. Returns
    /// false if the state machine ignores the event.
    fn apply(&mut self, event: Event) -> bool {
        let Some(state) = self.state.after(event) else {
            return false;
        };
        self.state = state;
        self.env.reset_queued |= state.needs_reset_work();
        self.env.scan_queued |= state.needs_scan_work();
        true
    }

    /// Returns every possible transition, each with the model state that it leads to.
    pub(super) fn transitions(self) -> Vec<(Transition, Self)> {
        let mut transitions = Vec::new();
        for (task, place) in self.env.tasks.into_iter().enumerate() {
            if let Some((routine, index)) = place {
                self.step(task, routine, index, &mut transitions);
            }
        }
        self.io_transitions(&mut transitions);
        if !self.env.unbound {
            self.pci_callbacks(&mut transitions);
            self.start_work(&mut transitions);
            self.timeouts(&mut transitions);
        }
        transitions
    }

    fn pci_callbacks(self, transitions: &mut Vec<(Transition, Self)>) {
        let env = self.env;
        if !env.gone {
            transitions.push((Transition::Possible("unplug"), self.with(|e| e.gone = true)));
        }
        if !self.is_idle(BUS) {
            return;
        }
        let call = |routine| self.starting(BUS, routine);
        let kind = if env.gone {
            Transition::Certain
        } else {
            Transition::Possible
        };
        transitions.push((kind("unbind"), call(Routine::Unbind)));
        transitions.push((Transition::Possible("FLR"), call(Routine::FunctionReset)));
        transitions.push(if env.asleep {
            let model = call(Routine::Wake).with(|e| e.asleep = false);
            (Transition::Certain("wake"), model)
        } else {
            let model = call(Routine::Suspend).with(|e| e.asleep = true);
            (Transition::Possible("suspend"), model)
        });
        if env.in_recovery() {
            let over = |e: &mut Environment| (e.recovering, e.slot_was_reset) = (false, false);
            let end = |routine| call(routine).with(over);
            let failed = end(Routine::MarkDead).with(|e| e.gone = true);
            transitions.push((Transition::Certain("recovered"), end(Routine::ErrorResume)));
            transitions.push((Transition::Possible("not recovered"), failed));
        } else if !env.gone {
            let model = call(Routine::ErrorDetected).with(|e| e.recovering = true);
            transitions.push((Transition::Possible("PCI error"), model));
            let model = call(Routine::SlotReset).with(|e| e.slot_was_reset = true);
            transitions.push((Transition::Possible("slot reset"), model));
        }
    }

    fn start_work(self, transitions: &mut Vec<(Transition, Self)>) {
        if self.env.reset_queued && self.is_idle(RESET) {
            let routine = match self.state {
                State::Activating => Routine::Activation,
                _ => Routine::ResetWork,
            };
            let model = self.starting(RESET, routine);
            transitions.push((
                Transition::Certain("reset"),
                model.with(|e| e.reset_queued = false),
            ));
        }
        if self.env.scan_queued && self.is_idle(SCAN) {
            let model = self.starting(SCAN, Routine::ScanWork);
            transitions.push((
                Transition::Certain("scan"),
                model.with(|e| e.scan_queued = false),
            ));
        }
        // A user who requests a reset only waits for the reset work and blocks nothing but an
        // unbind, so the model needs no task for that user.
        for (event, what) in [
            (Event::Reset, "reset_controller"),
            (Event::Activate, "new firmware"),
        ] {
            let mut model = self;
            if model.apply(event) {
                transitions.push((Transition::Possible(what), model));
            }
        }
    }

    fn io_transitions(self, transitions: &mut Vec<(Transition, Self)>) {
        let env = self.env;
        let mut to = |transition, io| transitions.push((transition, self.with(|e| e.io = io)));
        match env.io {
            // A submitter that waits on a frozen queue holds no tag, so no other task waits for it.
            Io::None if env.frozen || !env.has_disks => {}
            Io::None => to(Transition::Possible("submit"), Io::Queued),
            Io::Queued if env.quiesced => {}
            Io::Queued if env.enabled => to(Transition::Certain("dispatch"), Io::InFlight),
            Io::Queued => to(Transition::Certain("refuse"), Io::None),
            Io::InFlight => to(Transition::Possible("complete"), Io::None),
        }
        for task in [BUS, RESET, SCAN] {
            if env.commands[task] == Command::InFlight {
                let model = self.with(|e| e.commands[task] = Command::None);
                transitions.push((Transition::Possible("answer"), model));
            }
        }
    }

    /// Adds the transitions in which a command times out and its handler starts.
    fn timeouts(self, transitions: &mut Vec<(Transition, Self)>) {
        let env = self.env;
        let link = match (env.gone, env.recovering) {
            (true, _) => LinkState::Disconnected,
            (_, true) => LinkState::Recovering,
            _ => LinkState::Up,
        };
        for (task, queue, in_flight) in [
            (ADMIN_TIMEOUT, 0, env.commands.contains(&Command::InFlight)),
            (IO_TIMEOUT, 1, env.io == Io::InFlight),
        ] {
            if !in_flight || !self.is_idle(task) {
                continue;
            }
            // An Abort has no effect in the model except on the next timeout, so try both cases.
            for abort_sent in [false, true] {
                let command = TimedOutCommand {
                    queue,
                    id: 0,
                    opcode: 0,
                    abort_sent,
                    health: ControllerHealth::Healthy,
                };
                let model = match command.next_action(self.state, link) {
                    TimeoutAction::Wait | TimeoutAction::Abort => continue,
                    TimeoutAction::Reset => self.starting(task, Routine::TimeoutReset),
                    TimeoutAction::MarkDead => self.starting(task, Routine::MarkDead),
                };
                transitions.push((Transition::Certain("timeout"), model));
            }
        }
    }

    /// Adds the transitions for a task's next step. There are none while the task is blocked.
    fn step(
        self,
        task: usize,
        routine: Routine,
        index: u8,
        transitions: &mut Vec<(Transition, Self)>,
    ) {
        let op = routine.op(index).unwrap();
        let jump = |model: Self, to: Option<Routine>| {
            model.with(|e| e.tasks[task] = to.map(|routine| (routine, 0)))
        };
        let skip = |model: Self, steps: u8| match index + 1 + steps {
            next if routine.op(next).is_none() => jump(model, routine.then()),
            next => model.with(|e| e.tasks[task] = Some((routine, next))),
        };
        let advance = |model| skip(model, 0);
        let fail = |model| jump(model, routine.on_error());
        let leave = |model| match routine {
            Routine::Probe => jump(model, Some(Routine::Unbind)),
            _ => jump(model, None),
        };
        let release = |e: &mut Environment| (e.frozen, e.quiesced) = (false, false);
        let (mut model, env) = (self, self.env);

        let next = match op {
            Op::Apply(event) => {
                model.apply(event);
                advance(model)
            }
            Op::Resume if env.recovering && !env.gone => advance(model),
            Op::Resume => {
                model.apply(Event::Resume);
                advance(model)
            }
            Op::Require(event) if model.apply(event) => advance(model.with(|e| e.has_disks = true)),
            Op::Require(_) => fail(model),
            Op::Connect if model.apply(Event::Connect) => advance(model),
            Op::Connect => leave(model),
            Op::MayRetry => {
                let mut again = model;
                if again.apply(Event::Retry) {
                    let again = jump(again, Some(Routine::ResetAgain));
                    transitions.push((Transition::Possible("no memory"), again));
                }
                advance(model)
            }
            Op::Send if task == SCAN && self.state != State::Live => leave(model),
            Op::Pause(_) | Op::Remove(_) if !self.state.is_settled() => return,
            Op::Pause(steps) => {
                let was_live = model.apply(Event::Pause) && self.state == State::Live;
                skip(model, if was_live { 0 } else { steps })
            }
            Op::Remove(steps) => {
                let was_live = model.apply(Event::Remove) && self.state == State::Live;
                model.env.removed = true;
                skip(model, if was_live { steps } else { 0 })
            }
            Op::IfGone(steps) => skip(model, if env.gone { 0 } else { steps }),
            Op::SkipIfPaused(steps) if self.state == State::Paused => skip(model, steps),
            Op::SkipIfPaused(_) => advance(model),
            Op::Maybe(steps) => {
                transitions.push((Transition::Possible("optional part"), advance(model)));
                skip(model, steps)
            }

            Op::Lock | Op::Disable | Op::StartIo | Op::ResumeIo | Op::QuiesceIo
                if env.hw_locked =>
            {
                return
            }
            Op::Lock if self.state.may_enable() => advance(model.with(|e| e.hw_locked = true)),
            Op::Lock => fail(model),
            Op::Enable => {
                (model.env.enabled, model.env.hw_locked) = (true, false);
                transitions.push((Transition::Possible("cannot enable"), fail(model)));
                advance(model)
            }
            Op::Send | Op::StartIo | Op::ResumeIo | Op::QuiesceIo if !env.enabled => fail(model),
            Op::QuiesceIo => {
                model.env.quiesced = true;
                transitions.push((Transition::Possible("pause ends"), advance(model)));
                fail(model)
            }
            Op::Send => advance(model.with(|e| e.commands[task] = Command::InFlight)),
            Op::Await => match env.commands[task] {
                Command::InFlight => return,
                Command::Failed => fail(model.with(|e| e.commands[task] = Command::None)),
                Command::None => {
                    transitions.push((Transition::Possible("refused"), fail(model)));
                    advance(model)
                }
            },
            Op::StartIo | Op::Unquiesce => advance(model.with(|e| e.quiesced = false)),
            Op::ResumeIo => advance(model.with(release)),
            Op::Disable => advance(model.with(Environment::disable)),
            Op::ReleaseIfFinal if self.state.is_final() => advance(model.with(release)),
            Op::ReleaseIfFinal => advance(model),

            Op::WaitDrained if env.io != Io::None => return,
            Op::WaitIo if env.io != Io::None || env.frozen => return,
            Op::WaitIo => advance(model.with(|e| e.has_disks &= task != BUS)),
            Op::WaitReset if env.reset_queued || !self.is_idle(RESET) => return,
            Op::WaitScan if env.scan_queued || !self.is_idle(SCAN) => return,
            Op::WaitTimeouts if !self.is_idle(ADMIN_TIMEOUT) || !self.is_idle(IO_TIMEOUT) => return,
            Op::WaitDrained | Op::WaitReset | Op::WaitScan | Op::WaitTimeouts => advance(model),
            Op::Unbound => advance(model.with(|e| e.unbound = true)),
        };
        transitions.push((Transition::Step(routine, op), next));
    }
}

impl Environment {
    fn in_recovery(&self) -> bool {
        self.recovering || self.slot_was_reset
    }

    fn disable(&mut self) {
        (self.frozen, self.quiesced) = (true, true);
        self.enabled = false;
        if self.io == Io::InFlight {
            self.io = Io::Queued;
        }
        for command in &mut self.commands {
            if *command == Command::InFlight {
                *command = Command::Failed;
            }
        }
    }
}
