// SPDX-License-Identifier: GPL-2.0

//! Fault injection: root makes commands fail through the `fault_inject` directories in debugfs.

use core::marker::PhantomData;
use kernel::{
    prelude::*,
    seq_file::SeqFile,
    seq_print,
    sync::atomic::{
        Atomic,
        AtomicFlag,
        Relaxed, //
    }, //
};
use kernel_ext::{
    debugfs::{
        Dir,
        File, //
    },
    fault::FaultAttr,
    module_params,
    sysfs::Input, //
};
use nvme_proto::status::Status;

module_params! {
    module: "rnvme",
    inherits: ["nvme_core"],
    FAIL_REQUEST: "fail_request" = charp(), ReadOnly,
        "Faults to inject from the start, as interval,probability,space,times";
}

/// Decides which commands of a controller or a namespace fail, and with what status.
pub(crate) struct Faults {
    schedule: FaultAttr,
    /// Only commands with this opcode fail. Any value above 255 matches every opcode.
    opcode: Atomic<u32>,
    status: Atomic<u32>,
    /// Whether the injected status has the Do Not Retry bit.
    dont_retry: AtomicFlag,
}

impl Faults {
    pub(crate) fn new() -> Result<Self> {
        const INVALID_OPCODE: u32 = 0x1;

        Ok(Self {
            schedule: FaultAttr::new(FAIL_REQUEST.get())?,
            opcode: Atomic::new(u16::MAX.into()),
            status: Atomic::new(INVALID_OPCODE),
            dont_retry: AtomicFlag::new(true),
        })
    }

    /// Returns whether [`Self::inject`] can return a status at all.
    pub(crate) fn is_enabled(&self) -> bool {
        self.schedule.probability() != 0
    }

    /// Returns the status that replaces the real one, if this command is to fail.
    pub(crate) fn inject(&self, opcode: u8) -> Option<Status> {
        let is_other_opcode =
            u8::try_from(self.opcode.load(Relaxed)).is_ok_and(|only| only != opcode);
        if is_other_opcode || !self.is_enabled() || !self.schedule.should_fail() {
            return None;
        }
        let status = Status::from_raw(self.status.load(Relaxed) as u16);
        if self.dont_retry.load(Relaxed) {
            return Some(status.with_do_not_retry());
        }
        Some(status)
    }
}

/// A controller or a namespace, whose commands can be made to fail.
pub(crate) trait FaultTarget: Send + Sync + 'static {
    fn faults(&self) -> &Faults;

    /// Is called when the result of [`Faults::is_enabled`] may have changed.
    fn faults_changed(&self) {}
}

fn show_u16(value: &Atomic<u32>, out: &SeqFile) {
    seq_print!(out, "{:#06x}\n", value.load(Relaxed));
}

fn store_u16(value: &Atomic<u32>, input: Input<'_>) -> Result {
    value.store(input.number::<u16>(None)?.into(), Relaxed);
    Ok(())
}

struct Files<T: 'static>(PhantomData<T>);

impl<T: FaultTarget> Files<T> {
    const ALL: &'static [File<T>] = &[
        // This replaces the kernel's file of the same name, so that the target hears of a write.
        // The I/O path then need not check for faults while none are enabled.
        File {
            name: c"probability",
            show: |this, out| seq_print!(out, "{}\n", this.faults().schedule.probability()),
            store: Some(|this, input| {
                this.faults().schedule.set_probability(input.number(None)?);
                this.faults_changed();
                Ok(())
            }),
        },
        File {
            name: c"opcode",
            show: |this, out| show_u16(&this.faults().opcode, out),
            store: Some(|this, input| store_u16(&this.faults().opcode, input)),
        },
        File {
            name: c"status",
            show: |this, out| show_u16(&this.faults().status, out),
            store: Some(|this, input| store_u16(&this.faults().status, input)),
        },
        File {
            name: c"dont_retry",
            show: |this, out| {
                let is_set = this.faults().dont_retry.load(Relaxed);
                seq_print!(out, "{}\n", if is_set { "Y" } else { "N" })
            },
            store: Some(|this, input| {
                this.faults().dont_retry.store(input.boolean()?, Relaxed);
                Ok(())
            }),
        },
    ];
}

/// Adds `fault_inject` to the debugfs directory of a controller or a disk.
pub(crate) fn add_files<T: FaultTarget>(dir: &Dir<T>) {
    dir.add_fault_attr(c"fault_inject", |this| &this.faults().schedule, Files::ALL);
}
