// SPDX-License-Identifier: GPL-2.0

//! Enabling, disabling, shutting down, and the resets.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    arbitration::{Priority, WEIGHTED},
    command::{admin, bits, PAGE},
    completion::CompletionQueue,
    controller::{Controller, Session},
    fields::ctrl,
    queues::SubmissionQueue,
    registers::Registers,
    spec::{Start, Transition, V1_1},
    timers::Task,
};

const ENABLE: u32 = 1;
const SHUTDOWN_NOTICE: u32 = 3 << 14;
/// IOSQES and IOCQES for entries of 64 and 16 bytes.
const ENTRY_SIZES: u32 = (6 << 16) | (4 << 20);
/// The admin queue of whoever left the controller enabled. It is never read.
const INHERITED_QUEUE: u64 = 0x7000;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shutdown {
    #[default]
    None,
    Since(Instant),
    Complete,
}

impl Controller {
    pub fn milestone(&mut self, name: &str) {
        self.journal.record("state", || json!({"name": name}));
    }

    pub fn write_cc(&mut self, value: u32) {
        let old = std::mem::replace(&mut self.registers.cc, value);
        let cap_read = std::mem::take(&mut self.registers.cap_read_since_cc);
        self.check_shutdown_was_awaited("CC was written");
        if value & !old & SHUTDOWN_NOTICE != 0 {
            return self.begin_shutdown(old & value & ENABLE != 0);
        }
        match (old & ENABLE != 0, value & ENABLE != 0) {
            (false, true) => {
                check!(
                    self,
                    old == value & !ENABLE,
                    6,
                    "CC went from {old:#x} to {value:#x}"
                );
                check!(
                    self,
                    cap_read,
                    6,
                    "CAP was not read again before CC.EN was set"
                );
                self.enable();
            }
            (true, false) => self.disable(),
            (true, true) => check!(self, old == value, 6, "CC changed while enabled"),
            (false, false) => {}
        }
    }

    fn enable(&mut self) {
        let (r, cap) = (&self.registers, &self.spec.cap);
        let (cc, page) = (r.cc, bits(r.cc, 7, 4) as u8);
        let set_offered = match bits(cc, 4, 3) {
            0 => cap.css & 1 != 0,
            6 => cap.css & 0x40 != 0,
            7 => cap.css & 0x80 != 0,
            _ => false,
        };
        let arbitration_offered = match bits(cc, 11, 3) {
            0 => true,
            WEIGHTED => cap.weighted_round_robin,
            _ => false,
        };
        let stale = r.subsystem_was_reset && cap.nssrs && self.spec.version >= V1_1;
        check!(self, !r.ready, 5, "CC.EN was set while CSTS.RDY was");
        check!(self, page >= cap.mpsmin, 4, "CC.MPS is below CAP.MPSMIN");
        check!(self, page == 0, 35, "CC.MPS is {page}");
        check!(
            self,
            set_offered,
            6,
            "CC {cc:#x} selects a command set that CAP lacks"
        );
        check!(
            self,
            arbitration_offered,
            61,
            "CC {cc:#x} selects an arbitration that CAP lacks"
        );
        check!(
            self,
            cc & !0x3ff1 == ENTRY_SIZES,
            6,
            "CC {cc:#x} has a wrong or a stray field"
        );
        check!(self, !stale, 9, "CSTS.NSSRO was not cleared");
        check!(self, r.aqa & 0xf000_f000 == 0, 34, "AQA is {:#x}", r.aqa);
        check!(
            self,
            r.aqa & 0xfff != 0 && r.aqa >> 16 != 0,
            10,
            "AQA is {:#x}",
            r.aqa
        );
        check!(
            self,
            (r.asq | r.acq) % PAGE == 0,
            26,
            "ASQ or ACQ is not page aligned"
        );

        self.counts.enables += 1;
        self.registers.surprised = false;
        self.registers.shutdown = Shutdown::None;
        self.timers
            .after(self.spec.delays.ready_ms, Task::BecomeReady);
        self.gone |= self.spec.removed_at == Some(Transition::Enable);
    }

    pub fn become_ready(&mut self) {
        let r = &self.registers;
        let sq = SubmissionQueue::new(r.asq, bits(r.aqa, 0, 12) + 1, 0, Priority::default());
        let cq = CompletionQueue::new(r.acq, bits(r.aqa, 16, 12) + 1, Some(0));
        self.session.sqs.insert(0, sq);
        self.session.cqs.insert(0, cq);
        self.registers.ready = true;
        // A drive without the timer has nothing saved.
        let _ = self.set_keep_alive(self.spec.saved_keep_alive_ms);
        self.milestone("ready");
    }

    fn disable(&mut self) {
        self.let_go();
        self.forget_session();
        self.registers.inherited = false;
        self.registers.disabled_at = Some(Instant::now());
        self.try_to_stop();
        self.gone |= self.spec.removed_at == Some(Transition::Disable);
    }

    fn try_to_stop(&mut self) {
        if self.spec.start == Start::StuckUntilBusMaster && self.config.is_master() {
            self.registers.stuck = false;
        }
        if !self.registers.stuck {
            self.timers
                .after(self.spec.delays.disable_ms, Task::BecomeIdle);
        }
    }

    pub fn become_idle(&mut self) {
        let r = &mut self.registers;
        (r.ready, r.fatal, r.shutdown) = (false, false, Shutdown::None);
        self.milestone("idle");
    }

    /// The last moment at which the controller uses the host's memory.
    fn let_go(&mut self) {
        if self.registers.ready && !self.registers.fatal && !self.gone {
            self.check_buffers_are_mapped(None);
            self.release_host_memory();
        }
        self.session.held.clear();
        self.hmb.enabled = false;
    }

    fn forget_session(&mut self) {
        self.session = Session::default();
        self.timers.reset();
        self.irq.pending.clear();
        self.registers.interrupt_mask = 0;
        self.hmb.enabled = false;
        self.firmware.activate_pending(&mut self.id);
    }

    fn begin_shutdown(&mut self, enabled: bool) {
        let (r, session) = (&self.registers, &self.session);
        check!(
            self,
            enabled || r.surprised,
            48,
            "CC.SHN was set without CC.EN"
        );
        check!(
            self,
            !r.inherited,
            5,
            "a controller that was handed over was shut down"
        );
        let mut admin = session
            .sqs
            .get(&0)
            .into_iter()
            .flat_map(|sq| sq.outstanding.values());
        let unanswered = admin.any(|command| command.opcode() != admin::ASYNC_EVENT_REQUEST);
        let tried = unanswered || session.deletion_failed || !self.running();
        let deleted = session.cqs.len() <= 1 || tried || self.excuses_races;
        check!(
            self,
            deleted,
            48,
            "CC.SHN was set before the I/O queues were deleted"
        );
        self.registers.shutdown = Shutdown::Since(Instant::now());
        self.timers
            .after(self.spec.delays.shutdown_ms, Task::FinishShutdown);
    }

    pub fn finish_shutdown(&mut self) {
        self.let_go();
        self.namespaces
            .values_mut()
            .for_each(|namespace| namespace.flush());
        self.registers.shutdown = Shutdown::Complete;
        // A sleeping guest cannot cut the power, which is what the notice announces.
        self.opal.lose_power(&self.spec.opal_password);
        self.counts.shutdowns += 1;
        // A driver that binds next cannot know what was refused before.
        self.refused_cns6 = false;
        self.milestone("shut down");
    }

    fn check_shutdown_was_awaited(&mut self, what: &str) {
        if let Shutdown::Since(start) = self.registers.shutdown {
            let allowed = Duration::from_micros(self.id.get(ctrl::RTD3E));
            // Drivers count in whole seconds, and the notice was a posted write.
            let allowed = Duration::from_secs(allowed.as_secs().clamp(5, 60) - 1);
            let waited = start.elapsed();
            check!(
                self,
                waited >= allowed,
                48,
                "{what} {waited:?} into the shutdown"
            );
        }
    }

    pub fn write_nssr(&mut self, value: u32) {
        check!(
            self,
            self.spec.cap.nssrs,
            9,
            "NSSR was written without CAP.NSSRS"
        );
        if self.spec.cap.nssrs && value == u32::from_be_bytes(*b"NVMe") {
            self.reset_subsystem();
        }
    }

    pub fn reset_subsystem(&mut self) {
        self.counts.subsystem_resets += 1;
        self.reset_registers();
        self.registers.subsystem_was_reset = true;
        self.milestone("subsystem reset");
    }

    fn reset_registers(&mut self) {
        self.forget_session();
        let old = std::mem::take(&mut self.registers);
        self.registers.subsystem_was_reset = old.subsystem_was_reset;
        self.registers.cmbmsc = old.cmbmsc;
        self.registers.surprised = true;
    }

    pub fn power_on(&mut self) {
        self.forget_session();
        (self.gone, self.refused_cns6) = (false, false);
        self.opal.lose_power(&self.spec.opal_password);
        for namespace in self.namespaces.values_mut() {
            namespace.reservations.lose_power();
        }
        self.registers = Registers::default();
        let (r, start) = (&mut self.registers, self.spec.start);
        r.subsystem_was_reset = start == Start::AfterSubsystemReset;
        r.stuck = matches!(
            start,
            Start::Stuck | Start::StuckThroughFlr | Start::StuckUntilBusMaster
        );
        if r.stuck || start == Start::Enabled {
            (r.cc, r.ready, r.inherited) = (ENTRY_SIZES | ENABLE, true, true);
            r.asq = INHERITED_QUEUE;
        }
    }

    pub fn write_config(&mut self, offset: usize, data: &[u8]) {
        let was_master = self.config.is_master();
        let reset = self.config.write(offset, data) && self.spec.pci.flr;
        if self.gone {
            return;
        }
        if reset {
            self.counts.function_resets += 1;
            self.config.reset();
            if !matches!(
                self.spec.start,
                Start::StuckThroughFlr | Start::StuckUntilBusMaster
            ) {
                self.reset_registers();
            }
            self.milestone("function reset");
        } else if !was_master && self.config.is_master() {
            self.milestone("master on");
            if self.registers.stuck && !self.registers.enabled() {
                self.try_to_stop();
            }
        } else if was_master && !self.config.is_master() {
            self.check_shutdown_was_awaited("bus mastering ended");
            self.let_go();
            self.milestone("master off");
        }
    }
}
