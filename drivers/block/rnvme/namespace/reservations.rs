// SPDX-License-Identifier: GPL-2.0

//! Persistent reservations. Linux and NVMe number the reservation types alike.

use super::Namespace;
use crate::{
    admin::{
        CommandError,
        CommandSender, //
    },
    io::{
        IoNamespace,
        Nvme, //
    }, //
};
use kernel::prelude::*;
use kernel_ext::{
    block::{
        mq::{
            QueueRef,
            RequestQueue, //
        },
        reservation::{
            Change,
            Failure,
            HeldReservation,
            RegisteredKeys,
            Reservations, //
        }, //
    },
    compat::ECANCELED, //
};
use nvme_proto::{
    reservation as proto,
    reservation::{
        Report,
        ReportFormat,
        ReservationError, //
    }, //
};

/// The first Reservation Report has room for this many registrants, which fill a page.
const INITIAL_REGISTRANTS: u16 = 63;

impl From<CommandError> for Failure {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Errno(ECANCELED) => Self::Path,
            CommandError::Errno(error) => error.into(),
            CommandError::Status(status) => match ReservationError::of(status) {
                ReservationError::Conflict => Self::Conflict,
                ReservationError::Invalid => EINVAL.into(),
                ReservationError::Path => Self::Path,
                ReservationError::WrongFormat | ReservationError::Other => Self::Device,
            },
        }
    }
}

/// Calls `read` with a report on the first `wanted` registrants, or on all if there are fewer.
fn with_report<R>(
    namespace: &IoNamespace,
    queue: &RequestQueue<Nvme>,
    wanted: u16,
    read: impl FnOnce(Report<'_>) -> R,
) -> Result<R, Failure> {
    // The data structure must match the size of the Host Identifier, which only the drive knows.
    let (mut sender, mut format) = (CommandSender::new(queue), ReportFormat::Extended);
    let mut capacity = wanted.min(INITIAL_REGISTRANTS);
    // This ends: each round either changes the structure, which happens once, or has more capacity.
    loop {
        let bytes = format.bytes(capacity);
        if bytes > namespace.max_transfer() {
            return Err(E2BIG.into());
        }
        let report = match sender.read(format.report_command(namespace.nsid(), bytes), bytes) {
            Err(CommandError::Status(status))
                if format == ReportFormat::Extended
                    && ReservationError::of(status) == ReservationError::WrongFormat =>
            {
                format = ReportFormat::Short;
                continue;
            }
            result => Report {
                data: result?,
                format,
            },
        };
        let needed = wanted.min(report.registrant_count());
        if needed <= capacity {
            return Ok(read(report));
        }
        capacity = needed.max(capacity.saturating_mul(2));
    }
}

impl Reservations for Namespace {
    fn change(&self, queue: &QueueRef<Nvme>, change: Change) -> Result<(), Failure> {
        let nsid = self.io.nsid();
        let change = match change {
            Change::Register {
                old,
                new,
                ignores_key,
            } => proto::ReservationCommand::register(nsid, old, new, ignores_key),
            Change::Reserve {
                key,
                kind,
                ignores_key,
            } => proto::ReservationCommand::acquire(nsid, key, kind, ignores_key),
            Change::Release { key, kind } => proto::ReservationCommand::release(nsid, key, kind),
            Change::Preempt {
                key,
                preempt_key,
                kind,
                aborts,
            } => proto::ReservationCommand::preempt(nsid, key, preempt_key, kind, aborts),
            Change::Clear { key } => proto::ReservationCommand::clear(nsid, key),
        };
        CommandSender::new(queue).write(change.command, change.data())?;
        Ok(())
    }

    fn read_keys(
        &self,
        queue: &QueueRef<Nvme>,
        keys: &mut [u64],
    ) -> Result<RegisteredKeys, Failure> {
        let wanted = keys.len().try_into().unwrap_or(u16::MAX);
        with_report(&self.io, queue, wanted, |report| {
            for (key, registrant) in keys.iter_mut().zip(report.registrants()) {
                *key = registrant.key;
            }
            RegisteredKeys {
                generation: report.generation(),
                total: report.registrant_count().into(),
            }
        })
    }

    fn read_reservation(&self, queue: &QueueRef<Nvme>) -> Result<HeldReservation, Failure> {
        with_report(&self.io, queue, u16::MAX, |report| {
            let holder = report.registrants().find(|registrant| registrant.is_holder);
            HeldReservation {
                generation: report.generation(),
                key: holder.map_or(0, |holder| holder.key),
                kind: report.reservation_type(),
            }
        })
    }
}
