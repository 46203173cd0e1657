// SPDX-License-Identifier: GPL-2.0

//! Enabling, disabling and shutting down the controller, and the resets.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    arbitration::{Priority, WEIGHTED},
    command::{admin, bits, PAGE},
    completion::CompletionQueue,
    config::{Start, Transition, V1_1},
    controller::{Controller, Runtime},
    fields::ctrl,
    registers::Registers,
    submission::SubmissionQueue,
    timers::Task,
};

/// CC.EN.
const ENABLE: u32 = 1;
/// The mask of CC.SHN.
const SHUTDOWN_NOTICE: u32 = 3 << 14;
/// CC.IOSQES and CC.IOCQES for entries of 64 and 16 bytes.
const ENTRY_SIZES: u32 = (6 << 16) | (4 << 20);
/// ASQ of a controller that the driver finds enabled. The model never reads from that address.
const STALE_ASQ: u64 = 0x7000;

/// The state that CSTS.SHST shows.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shutdown {
    #[default]
    None,
    /// A shutdown has been in progress since this time.
    Since(Instant),
    Complete,
}

impl Controller {
    /// Records that the controller has entered a state.
    pub fn record_state(&mut self, name: &str) {
        self.journal.record("state", || json!({"name": name}));
    }

    /// Handles a write to CC, which may enable, disable or shut down the controller.
    pub fn write_cc(&mut self, value: u32) {
        if self.registers.cc_stuck {
            return;
        }
        let old = std::mem::replace(&mut self.registers.cc, value);
        let cap_read = std::mem::take(&mut self.registers.cap_read_since_cc);
        self.check_shutdown_wait("CC was written");
        let newly_set = value & !old;
        if newly_set & SHUTDOWN_NOTICE != 0 {
            let stays_enabled = old & value & ENABLE != 0;
            self.begin_shutdown(stays_enabled);
            return;
        }
        match (old & ENABLE != 0, value & ENABLE != 0) {
            (false, true) => {
                // The host must configure the controller with one write, read CAP again, which may
                // change with the configuration, and enable it with a second write.
                check!(self, old == value & !ENABLE, rule 6: "CC went from {old:#x} to {value:#x}");
                check!(self, cap_read, rule 6: "CAP was not read again before CC.EN was set");
                self.enable();
            }
            (true, false) => self.disable(),
            (true, true) => check!(self, old == value, rule 6: "CC changed while enabled"),
            (false, false) => {}
        }
    }

    /// Checks the registers that the host has set up, and schedules CSTS.RDY.
    fn enable(&mut self) {
        let regs = &self.registers;
        let cap = &self.drive.cap;
        let cc = regs.cc;
        let mps = bits(cc, 7, 4) as u8;
        // CC.CSS selects the NVM command set (0), all I/O command sets (6) or admin only (7).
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
        let nssro_left_set = regs.nssro && cap.nssrs && self.drive.version >= V1_1;
        check!(self, !regs.ready, rule 5: "CC.EN was set while CSTS.RDY was");
        check!(self, mps >= cap.mpsmin, rule 4: "CC.MPS is below CAP.MPSMIN");
        check!(self, mps == 0, rule 35: "CC.MPS is {mps}");
        check!(self, set_offered, rule 6: "CC {cc:#x} selects a command set that CAP lacks");
        check!(self, arbitration_offered,
            rule 61: "CC {cc:#x} selects an arbitration that CAP lacks");
        // The mask covers EN, CSS, MPS and AMS. Of the rest, only the entry sizes may be set.
        check!(self, cc & !0x3ff1 == ENTRY_SIZES,
            rule 6: "CC {cc:#x} has a wrong or a stray field");
        check!(self, !nssro_left_set, rule 9: "CSTS.NSSRO was not cleared");
        check!(self, regs.aqa & 0xf000_f000 == 0, rule 34: "AQA is {:#x}", regs.aqa);
        check!(self, regs.aqa & 0xfff != 0 && regs.aqa >> 16 != 0,
            rule 10: "AQA is {:#x}", regs.aqa);
        check!(self, (regs.asq | regs.acq) % PAGE == 0, rule 26: "ASQ or ACQ is not page aligned");

        self.counts.enables += 1;
        self.registers.reset_unannounced = false;
        self.registers.shutdown = Shutdown::None;
        self.timers
            .after(self.drive.delays.ready_ms, Task::BecomeReady);
        if self.drive.removed_at == Some(Transition::Enable) {
            self.removed = true;
        }
    }

    /// Creates the admin queues, and sets CSTS.RDY.
    pub fn become_ready(&mut self) {
        let regs = &self.registers;
        let sq = SubmissionQueue::new(regs.asq, bits(regs.aqa, 0, 12) + 1, 0, Priority::default());
        let cq = CompletionQueue::new(regs.acq, bits(regs.aqa, 16, 12) + 1, Some(0));
        self.runtime.sqs.insert(0, sq);
        self.runtime.cqs.insert(0, cq);
        self.registers.ready = true;
        // This fails only on a drive without a Keep Alive Timer, which has no saved timeout.
        let _ = self.set_keep_alive(self.drive.saved_keep_alive_ms);
        self.record_state("ready");
    }

    fn disable(&mut self) {
        let unfinished = self.unfinished_commands();
        self.stop_dma();
        self.reset_runtime();
        self.runtime.being_reset = unfinished;
        self.registers.left_enabled = false;
        self.registers.disabled_at = Some(Instant::now());
        self.schedule_disable();
        if self.drive.removed_at == Some(Transition::Disable) {
            self.removed = true;
        }
    }

    /// Schedules the clearing of CSTS.RDY, unless it is stuck.
    fn schedule_disable(&mut self) {
        if self.drive.start == Start::StuckUntilBusMaster && self.pci.can_dma() {
            self.registers.rdy_stuck = false;
        }
        if !self.registers.rdy_stuck {
            self.timers
                .after(self.drive.delays.disable_ms, Task::BecomeIdle);
        }
    }

    pub fn become_idle(&mut self) {
        let regs = &mut self.registers;
        regs.ready = false;
        regs.fatal = false;
        regs.shutdown = Shutdown::None;
        self.runtime.being_reset.clear();
        self.record_state("idle");
    }

    /// Ends the use of host memory. The buffers of held commands and the host memory buffer must
    /// have stayed mapped until here.
    fn stop_dma(&mut self) {
        if self.registers.ready && !self.registers.fatal && !self.removed {
            self.check_buffers_are_mapped(None);
            self.release_host_memory();
        }
        self.runtime.held.clear();
        self.hmb.enabled = false;
    }

    fn reset_runtime(&mut self) {
        self.runtime = Runtime::default();
        self.timers.reset();
        self.irq.pending.clear();
        self.registers.interrupt_mask = 0;
        self.hmb.enabled = false;
        self.firmware.activate_pending(&mut self.id_ctrl);
    }

    fn begin_shutdown(&mut self, enabled: bool) {
        let regs = &self.registers;
        let runtime = &self.runtime;
        check!(self, enabled || regs.reset_unannounced, rule 48: "CC.SHN was set without CC.EN");
        check!(self, !regs.left_enabled, rule 5: "a controller that was handed over was shut down");
        // The host may leave I/O queues behind if it could not delete them: an admin command is
        // still outstanding, a deletion has failed, or the controller has stopped.
        let unanswered = self
            .outstanding()
            .any(|command| command.sqid == 0 && command.opcode() != admin::ASYNC_EVENT_REQUEST);
        let could_not_delete = unanswered || runtime.deletion_failed || !self.running();
        let deleted = runtime.cqs.len() <= 1 || could_not_delete || self.tolerate_races;
        check!(self, deleted, rule 48: "CC.SHN was set before the I/O queues were deleted");
        self.registers.shutdown = Shutdown::Since(Instant::now());
        self.timers
            .after(self.drive.delays.shutdown_ms, Task::FinishShutdown);
    }

    pub fn finish_shutdown(&mut self) {
        self.stop_dma();
        for namespace in self.namespaces.values_mut() {
            namespace.flush();
        }
        self.registers.shutdown = Shutdown::Complete;
        // Real hardware loses power after a shutdown, and a suspending guest does not. The Opal
        // drive locks itself here instead.
        self.opal.lose_power(&self.drive.opal_password);
        self.counts.shutdowns += 1;
        // The next driver to bind cannot know that CNS 6 failed before.
        self.refused_cns6 = false;
        self.record_state("shut down");
    }

    /// Checks that the host does not do `what` during a shutdown before its timeout has passed.
    fn check_shutdown_wait(&mut self, what: &str) {
        if let Shutdown::Since(start) = self.registers.shutdown {
            // Linux waits for RTD3E in whole seconds, between 5 and 60. One second is deducted,
            // because the write to CC was posted and may have arrived late.
            let rtd3e = Duration::from_micros(self.id_ctrl.get(ctrl::RTD3E));
            let allowed = Duration::from_secs(rtd3e.as_secs().clamp(5, 60) - 1);
            let waited = start.elapsed();
            check!(self, waited >= allowed, rule 48: "{what} {waited:?} into the shutdown");
        }
    }

    pub fn write_nssr(&mut self, value: u32) {
        check!(self, self.drive.cap.nssrs, rule 9: "NSSR was written without CAP.NSSRS");
        if self.drive.cap.nssrs && value == u32::from_be_bytes(*b"NVMe") {
            self.reset_subsystem();
        }
    }

    pub fn reset_subsystem(&mut self) {
        self.for_each_controller(|controller| {
            controller.counts.subsystem_resets += 1;
            controller.reset_registers();
            controller.registers.nssro = true;
            controller.record_state("subsystem reset");
        });
    }

    /// Resets the controller as a function level or subsystem reset does, whatever CC says.
    fn reset_registers(&mut self) {
        self.reset_runtime();
        let old = std::mem::take(&mut self.registers);
        self.registers.nssro = old.nssro;
        self.registers.cmbmsc = old.cmbmsc;
        self.registers.reset_unannounced = true;
    }

    /// Puts the drive on the bus, in the state that `drive.start` names.
    pub fn power_on(&mut self) {
        self.reset_runtime();
        self.removed = false;
        self.refused_cns6 = false;
        self.opal.lose_power(&self.drive.opal_password);
        // The media have had power for as long as any controller has.
        if self.peers.iter().all(|peer| peer.removed) {
            for namespace in self.namespaces.values_mut() {
                namespace.reservations.lose_power();
            }
        }
        self.registers = Registers::default();
        let regs = &mut self.registers;
        let start = self.drive.start;
        regs.nssro = start == Start::AfterSubsystemReset;
        regs.rdy_stuck = matches!(
            start,
            Start::Stuck | Start::StuckThroughFlr | Start::StuckUntilBusMaster
        );
        regs.cc_stuck = start == Start::StuckEnabling;
        if regs.rdy_stuck || regs.cc_stuck || start == Start::Enabled {
            regs.cc = ENTRY_SIZES | ENABLE;
            regs.ready = !regs.cc_stuck;
            regs.left_enabled = true;
            regs.asq = STALE_ASQ;
        }
    }

    /// Handles a write to configuration space, which may reset the function or start or stop DMA.
    pub fn write_config(&mut self, offset: usize, data: &[u8]) {
        let could_dma = self.pci.can_dma();
        let reset = self.pci.write(offset, data) && self.drive.pci.flr;
        if self.removed {
            return;
        }
        if reset {
            self.counts.function_resets += 1;
            self.pci.reset();
            if !matches!(
                self.drive.start,
                Start::StuckThroughFlr | Start::StuckUntilBusMaster
            ) {
                self.reset_registers();
            }
            self.record_state("function reset");
        } else if !could_dma && self.pci.can_dma() {
            self.record_state("master on");
            if self.registers.rdy_stuck && !self.registers.enabled() {
                self.schedule_disable();
            }
        } else if could_dma && !self.pci.can_dma() {
            self.check_shutdown_wait("bus mastering ended");
            self.stop_dma();
            self.record_state("master off");
        }
    }
}
