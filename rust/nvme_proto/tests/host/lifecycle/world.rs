// SPDX-License-Identifier: GPL-2.0

//! A controller, the tasks around it, and every move that one of them can make next.
//!
//! Each decision is left to the crate, as the driver leaves it. One request stands for all I/O.

use nvme_proto::{
    lifecycle::{
        Event,
        State, //
    },
    timeout::{
        Health,
        Link,
        Overdue,
        Step, //
    },
};

use super::routines::{
    Op,
    Routine, //
};

/// The device lock admits one bus callback at a time.
const BUS: usize = 0;
const RESET: usize = 1;
const SCAN: usize = 2;
const ADMIN_TIMEOUT: usize = 3;
const IO_TIMEOUT: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Io {
    #[default]
    None,
    /// It has a tag, and waits to be dispatched.
    Queued,
    InFlight,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Command {
    #[default]
    None,
    InFlight,
    Failed,
}

/// All but the state, which has no default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Surroundings {
    /// Each task's routine and next step.
    tasks: [Option<(Routine, u8)>; 5],
    /// The admin commands of `BUS`, `RESET` and `SCAN`.
    commands: [Command; 3],
    reset_queued: bool,
    scan_queued: bool,
    engine_locked: bool,
    asleep: bool,
    recovering: bool,
    /// The link has been reset for another function's error, and so was never offline.
    slot_was_reset: bool,
    gone: bool,
    has_disks: bool,
    pub(super) io: Io,
    pub(super) enabled: bool,
    pub(super) frozen: bool,
    pub(super) quiesced: bool,
    pub(super) removed: bool,
    pub(super) unbound: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct World {
    pub(super) state: State,
    pub(super) rest: Surroundings,
}

/// One thing that happens.
#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    /// A task takes its next step.
    Step(Routine, Op),
    /// The kernel does something that it is sure to do sooner or later.
    Due(&'static str),
    /// Something that need never happen, such as an answer from the drive.
    Chance(&'static str),
}

impl World {
    pub(super) fn new() -> Self {
        let world = Self {
            state: State::New,
            rest: Surroundings::default(),
        };
        world.starting(BUS, Routine::Probe)
    }

    /// Returns whether nothing runs, nobody waits and the bus owes no call.
    pub(super) fn is_at_rest(&self) -> bool {
        let rest = &self.rest;
        let owed = !rest.unbound && (rest.asleep || rest.in_recovery() || rest.gone);
        rest.tasks == [None; 5]
            && rest.io == Io::None
            && !(owed || rest.reset_queued || rest.scan_queued)
    }

    /// Returns whether a reset or a timeout handler may yet touch the device.
    pub(super) fn may_touch_device(&self) -> bool {
        let busy = |task: usize| self.rest.tasks[task].is_some();
        self.rest.reset_queued || [RESET, ADMIN_TIMEOUT, IO_TIMEOUT].into_iter().any(busy)
    }

    fn with(mut self, change: impl FnOnce(&mut Surroundings)) -> Self {
        change(&mut self.rest);
        self
    }

    fn starting(self, task: usize, routine: Routine) -> Self {
        self.with(|rest| rest.tasks[task] = Some((routine, 0)))
    }

    fn is_idle(&self, task: usize) -> bool {
        self.rest.tasks[task].is_none()
    }

    /// `Controller::change`.
    fn apply(&mut self, event: Event) -> bool {
        let Some(state) = self.state.after(event) else {
            return false;
        };
        self.state = state;
        self.rest.reset_queued |= state.needs_reset();
        self.rest.scan_queued |= state.needs_scan();
        true
    }

    pub(super) fn moves(self) -> Vec<(Move, Self)> {
        let mut moves = Vec::new();
        for (task, place) in self.rest.tasks.into_iter().enumerate() {
            if let Some((routine, index)) = place {
                self.step(task, routine, index, &mut moves);
            }
        }
        self.move_io(&mut moves);
        if !self.rest.unbound {
            self.call_from_bus(&mut moves);
            self.start_work(&mut moves);
            self.time_out(&mut moves);
        }
        moves
    }

    fn call_from_bus(self, moves: &mut Vec<(Move, Self)>) {
        let rest = self.rest;
        if !rest.gone {
            moves.push((Move::Chance("unplug"), self.with(|r| r.gone = true)));
        }
        if !self.is_idle(BUS) {
            return;
        }
        let call = |routine| self.starting(BUS, routine);
        let how = if rest.gone { Move::Due } else { Move::Chance };
        moves.push((how("unbind"), call(Routine::Unbind)));
        moves.push((Move::Chance("FLR"), call(Routine::FunctionReset)));
        moves.push(if rest.asleep {
            let world = call(Routine::Wake).with(|r| r.asleep = false);
            (Move::Due("wake"), world)
        } else {
            let world = call(Routine::Suspend).with(|r| r.asleep = true);
            (Move::Chance("suspend"), world)
        });
        if rest.in_recovery() {
            let over = |r: &mut Surroundings| (r.recovering, r.slot_was_reset) = (false, false);
            let end = |routine| call(routine).with(over);
            let failed = end(Routine::Lose).with(|r| r.gone = true);
            moves.push((Move::Due("recovered"), end(Routine::ErrorResume)));
            moves.push((Move::Chance("not recovered"), failed));
        } else if !rest.gone {
            let world = call(Routine::ErrorDetected).with(|r| r.recovering = true);
            moves.push((Move::Chance("PCI error"), world));
            let world = call(Routine::SlotReset).with(|r| r.slot_was_reset = true);
            moves.push((Move::Chance("slot reset"), world));
        }
    }

    fn start_work(self, moves: &mut Vec<(Move, Self)>) {
        if self.rest.reset_queued && self.is_idle(RESET) {
            let routine = match self.state {
                State::Activating => Routine::Activation,
                _ => Routine::ResetWork,
            };
            let world = self.starting(RESET, routine);
            moves.push((Move::Due("reset"), world.with(|r| r.reset_queued = false)));
        }
        if self.rest.scan_queued && self.is_idle(SCAN) {
            let world = self.starting(SCAN, Routine::ScanWork);
            moves.push((Move::Due("scan"), world.with(|r| r.scan_queued = false)));
        }
        // The user then only waits for the reset work, and holds nothing up but the unbind.
        for (event, what) in [
            (Event::Reset, "reset_controller"),
            (Event::Activate, "new firmware"),
        ] {
            let mut world = self;
            if world.apply(event) {
                moves.push((Move::Chance(what), world));
            }
        }
    }

    fn move_io(self, moves: &mut Vec<(Move, Self)>) {
        let rest = self.rest;
        let mut to = |how, io| moves.push((how, self.with(|r| r.io = io)));
        match rest.io {
            // A submitter that a freeze holds back has nothing yet that others could wait for.
            Io::None if rest.frozen || !rest.has_disks => {}
            Io::None => to(Move::Chance("submit"), Io::Queued),
            Io::Queued if rest.quiesced => {}
            Io::Queued if rest.enabled => to(Move::Due("dispatch"), Io::InFlight),
            Io::Queued => to(Move::Due("refuse"), Io::None),
            Io::InFlight => to(Move::Chance("complete"), Io::None),
        }
        for task in [BUS, RESET, SCAN] {
            if rest.commands[task] == Command::InFlight {
                let world = self.with(|r| r.commands[task] = Command::None);
                moves.push((Move::Chance("answer"), world));
            }
        }
    }

    /// `Controller::handle_timeout`, as far as its decision.
    fn time_out(self, moves: &mut Vec<(Move, Self)>) {
        let rest = self.rest;
        let link = match (rest.gone, rest.recovering) {
            (true, _) => Link::Gone,
            (_, true) => Link::Recovering,
            _ => Link::Up,
        };
        for (task, queue, in_flight) in [
            (ADMIN_TIMEOUT, 0, rest.commands.contains(&Command::InFlight)),
            (IO_TIMEOUT, 1, rest.io == Io::InFlight),
        ] {
            if !in_flight || !self.is_idle(task) {
                continue;
            }
            // An Abort changes nothing here, but that the next timeout finds it sent.
            for aborted in [false, true] {
                let overdue = Overdue {
                    queue,
                    id: 0,
                    opcode: 0,
                    aborted,
                    health: Health::Fine,
                };
                let world = match overdue.escalate(self.state, link) {
                    Step::Wait | Step::Abort => continue,
                    Step::Reset => self.starting(task, Routine::TimeoutReset),
                    Step::GiveUp => self.starting(task, Routine::Lose),
                };
                moves.push((Move::Due("timeout"), world));
            }
        }
    }

    /// Adds the outcomes of a task's next step. There are none while it has to wait.
    fn step(self, task: usize, routine: Routine, index: u8, moves: &mut Vec<(Move, Self)>) {
        let op = routine.op(index).unwrap();
        let jump = |world: Self, to: Option<Routine>| {
            world.with(|r| r.tasks[task] = to.map(|routine| (routine, 0)))
        };
        let skip = |world: Self, steps: u8| match index + 1 + steps {
            next if routine.op(next).is_none() => jump(world, routine.then()),
            next => world.with(|r| r.tasks[task] = Some((routine, next))),
        };
        let go_on = |world| skip(world, 0);
        let fail = |world| jump(world, routine.on_error());
        let leave = |world| match routine {
            Routine::Probe => jump(world, Some(Routine::Unbind)),
            _ => jump(world, None),
        };
        let release = |r: &mut Surroundings| (r.frozen, r.quiesced) = (false, false);
        let (mut world, rest) = (self, self.rest);

        let next = match op {
            Op::Apply(event) => {
                world.apply(event);
                go_on(world)
            }
            Op::Resume if rest.recovering && !rest.gone => go_on(world),
            Op::Resume => {
                world.apply(Event::Resume);
                go_on(world)
            }
            Op::Require(event) if world.apply(event) => go_on(world.with(|r| r.has_disks = true)),
            Op::Require(_) => fail(world),
            Op::Connect if world.apply(Event::Connect) => go_on(world),
            Op::Connect => leave(world),
            Op::MayRetry => {
                let mut again = world;
                if again.apply(Event::Retry) {
                    let again = jump(again, Some(Routine::ResetAgain));
                    moves.push((Move::Chance("no memory"), again));
                }
                go_on(world)
            }
            Op::Send if task == SCAN && self.state != State::Live => leave(world),
            Op::Pause(_) | Op::Remove(_) if !self.state.is_settled() => return,
            Op::Pause(steps) => {
                let was_live = world.apply(Event::Pause) && self.state == State::Live;
                skip(world, if was_live { 0 } else { steps })
            }
            Op::Remove(steps) => {
                let was_live = world.apply(Event::Remove) && self.state == State::Live;
                world.rest.removed = true;
                skip(world, if was_live { steps } else { 0 })
            }
            Op::IfGone(steps) => skip(world, if rest.gone { 0 } else { steps }),
            Op::SkipIfPaused(steps) if self.state == State::Paused => skip(world, steps),
            Op::SkipIfPaused(_) => go_on(world),
            Op::Maybe(steps) => {
                moves.push((Move::Chance("optional part"), go_on(world)));
                skip(world, steps)
            }

            Op::Lock | Op::Disable | Op::RunQueued | Op::ResumeIo | Op::HoldIo
                if rest.engine_locked =>
            {
                return
            }
            Op::Lock if self.state.may_enable() => go_on(world.with(|r| r.engine_locked = true)),
            Op::Lock => fail(world),
            Op::Enable => {
                (world.rest.enabled, world.rest.engine_locked) = (true, false);
                moves.push((Move::Chance("cannot enable"), fail(world)));
                go_on(world)
            }
            Op::Send | Op::RunQueued | Op::ResumeIo | Op::HoldIo if !rest.enabled => fail(world),
            Op::HoldIo => {
                world.rest.quiesced = true;
                moves.push((Move::Chance("pause ends"), go_on(world)));
                fail(world)
            }
            Op::Send => go_on(world.with(|r| r.commands[task] = Command::InFlight)),
            Op::Await => match rest.commands[task] {
                Command::InFlight => return,
                Command::Failed => fail(world.with(|r| r.commands[task] = Command::None)),
                Command::None => {
                    moves.push((Move::Chance("refused"), fail(world)));
                    go_on(world)
                }
            },
            Op::RunQueued | Op::Unquiesce => go_on(world.with(|r| r.quiesced = false)),
            Op::ResumeIo => go_on(world.with(release)),
            Op::Disable => go_on(world.with(Surroundings::disable)),
            Op::ReleaseIfFinal if self.state.is_final() => go_on(world.with(release)),
            Op::ReleaseIfFinal => go_on(world),

            Op::WaitDrained if rest.io != Io::None => return,
            Op::WaitIo if rest.io != Io::None || rest.frozen => return,
            Op::WaitIo => go_on(world.with(|r| r.has_disks &= task != BUS)),
            Op::WaitReset if rest.reset_queued || !self.is_idle(RESET) => return,
            Op::WaitScan if rest.scan_queued || !self.is_idle(SCAN) => return,
            Op::WaitTimeouts if !self.is_idle(ADMIN_TIMEOUT) || !self.is_idle(IO_TIMEOUT) => return,
            Op::WaitDrained | Op::WaitReset | Op::WaitScan | Op::WaitTimeouts => go_on(world),
            Op::Unbound => go_on(world.with(|r| r.unbound = true)),
        };
        moves.push((Move::Step(routine, op), next));
    }
}

impl Surroundings {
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
