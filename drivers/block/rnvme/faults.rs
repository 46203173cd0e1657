// SPDX-License-Identifier: GPL-2.0

//! Errors that root injects through `fault_inject` in debugfs.

use crate::{
    controller::Controller,
    namespace::Namespace, //
};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    seq_file::SeqFile,
    seq_print,
    sync::atomic::{
        Atomic,
        AtomicFlag,
        Relaxed, //
    },
};
use kernel_ext::{
    debugfs::{
        Dir,
        File, //
    },
    fault::Schedule,
    module_params,
    sysfs::Input, //
};
use nvme_proto::status::Status;

module_params! {
    module: "rnvme",
    inherits: ["nvme_core"],
    FAIL_REQUEST: "fail_request" = charp(), Fixed,
        "Faults to inject from the start, as interval,probability,space,times";
}

/// Which commands of a controller or a namespace fail, and how.
pub(crate) struct Faults {
    schedule: Schedule,
    /// Any value above 255 stands for all.
    opcode: Atomic<u32>,
    status: Atomic<u32>,
    dont_retry: AtomicFlag,
}

impl Faults {
    pub(crate) fn new() -> Result<Self> {
        const INVALID_OPCODE: u32 = 0x1;

        Ok(Self {
            schedule: Schedule::new(FAIL_REQUEST.get())?,
            opcode: Atomic::new(u16::MAX.into()),
            status: Atomic::new(INVALID_OPCODE),
            dont_retry: AtomicFlag::new(true),
        })
    }

    /// Tells whether [`Self::inject`] may return anything.
    pub(crate) fn is_armed(&self) -> bool {
        self.schedule.probability() != 0
    }

    /// Returns the status that a command with `opcode` is to have in place of its own.
    pub(crate) fn inject(&self, opcode: u8) -> Option<Status> {
        let applies = u8::try_from(self.opcode.load(Relaxed))
            .ok()
            .is_none_or(|it| it == opcode);
        (applies && self.is_armed() && self.schedule.is_due()).then(|| {
            let status = Status::from_raw(self.status.load(Relaxed) as u16);
            if self.dont_retry.load(Relaxed) {
                status.with_do_not_retry()
            } else {
                status
            }
        })
    }
}

/// Something whose commands can be made to fail.
pub(crate) trait Victim: Send + Sync + 'static {
    fn faults(&self) -> &Faults;

    /// Takes note that [`Faults::is_armed`] may have changed.
    fn rearm(&self) {}
}

impl Victim for Controller {
    fn faults(&self) -> &Faults {
        &self.diagnostics.faults
    }
}

impl Victim for Namespace {
    fn faults(&self) -> &Faults {
        &self.diagnostics.faults
    }

    fn rearm(&self) {
        self.summarize();
    }
}

fn show_word(word: &Atomic<u32>, out: &SeqFile) {
    seq_print!(out, "{:#06x}\n", word.load(Relaxed));
}

fn store_word(word: &Atomic<u32>, input: Input<'_>) -> Result {
    input
        .number::<u16>(None)
        .map(|value| word.store(value.into(), Relaxed))
}

struct Files<T: 'static>(PhantomData<T>);

impl<T: Victim> Files<T> {
    const ALL: &'static [File<T>] = &[
        // Our own, so that I/O need not look at the schedule until there is something to it.
        File {
            name: c"probability",
            show: |this, out| seq_print!(out, "{}\n", this.faults().schedule.probability()),
            store: Some(|this, input| {
                this.faults().schedule.set_probability(input.number(None)?);
                this.rearm();
                Ok(())
            }),
        },
        File {
            name: c"opcode",
            show: |this, out| show_word(&this.faults().opcode, out),
            store: Some(|this, input| store_word(&this.faults().opcode, input)),
        },
        File {
            name: c"status",
            show: |this, out| show_word(&this.faults().status, out),
            store: Some(|this, input| store_word(&this.faults().status, input)),
        },
        File {
            name: c"dont_retry",
            show: |this, out| {
                seq_print!(
                    out,
                    "{}\n",
                    if this.faults().dont_retry.load(Relaxed) {
                        "Y"
                    } else {
                        "N"
                    }
                )
            },
            store: Some(|this, input| {
                input
                    .flag()
                    .map(|on| this.faults().dont_retry.store(on, Relaxed))
            }),
        },
    ];
}

/// Adds `fault_inject` to the directory of a controller or a disk.
pub(crate) fn offer<T: Victim>(dir: &Dir<T>) {
    dir.add_faults(c"fault_inject", |this| &this.faults().schedule, Files::ALL);
}
