// SPDX-License-Identifier: GPL-2.0

//! Persistent reservations. Linux and NVMe number their kinds alike.

use super::Namespace;
use crate::{
    admin::{
        Admin,
        AdminError, //
    },
    io::Nvme,
};
use kernel::prelude::*;
use kernel_ext::block::{
    mq::RequestQueue,
    reservation::{
        Change,
        Failure,
        Held,
        Registered,
        Reservations, //
    },
};
use nvme_proto::reservation::{
    self as proto,
    Form,
    Refusal,
    Report, //
};

/// The registrants that the first report has room for: a page of them.
const USUAL_REGISTRANTS: u16 = 63;

impl From<AdminError> for Failure {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Failed(ECANCELED) => Self::Path,
            AdminError::Failed(error) => error.into(),
            AdminError::Refused(status) => match Refusal::of(status) {
                Refusal::Conflict => Self::Conflict,
                Refusal::Invalid => EINVAL.into(),
                Refusal::Path => Self::Path,
                Refusal::WrongForm | Refusal::Other => Self::Device,
            },
        }
    }
}

impl Namespace {
    /// Calls `read` with a report on the first `wanted` registrants, or on all if there are fewer.
    fn with_report<R>(
        &self,
        queue: &RequestQueue<Nvme>,
        wanted: u16,
        read: impl FnOnce(Report<'_>) -> R,
    ) -> Result<R, Failure> {
        let (mut sender, mut form) = (Admin::new(queue), Form::Extended);
        let mut room = wanted.min(USUAL_REGISTRANTS);
        // Each round changes the form, which happens once, or has room for more than the last.
        loop {
            let bytes = form.bytes(room);
            if bytes > self.max_transfer() {
                return Err(E2BIG.into());
            }
            let report = match sender.read(form.request(self.nsid, bytes), bytes) {
                Err(AdminError::Refused(status))
                    if form == Form::Extended && Refusal::of(status) == Refusal::WrongForm =>
                {
                    form = Form::Short;
                    continue;
                }
                result => Report {
                    data: result?,
                    form,
                },
            };
            let needed = wanted.min(report.total());
            if needed <= room {
                return Ok(read(report));
            }
            room = needed.max(room.saturating_mul(2));
        }
    }
}

impl Reservations for Namespace {
    fn change(&self, queue: &RequestQueue<Nvme>, change: Change) -> Result<(), Failure> {
        let nsid = self.nsid;
        let change = match change {
            Change::Register {
                old,
                new,
                ignores_key,
            } => proto::Change::register(nsid, old, new, ignores_key),
            Change::Reserve {
                key,
                kind,
                ignores_key,
            } => proto::Change::acquire(nsid, key, kind, ignores_key),
            Change::Release { key, kind } => proto::Change::release(nsid, key, kind),
            Change::Preempt {
                key,
                victim,
                kind,
                aborts,
            } => proto::Change::preempt(nsid, key, victim, kind, aborts),
            Change::Clear { key } => proto::Change::clear(nsid, key),
        };
        Admin::new(queue).write(change.command, change.data())?;
        Ok(())
    }

    fn read_keys(
        &self,
        queue: &RequestQueue<Nvme>,
        keys: &mut [u64],
    ) -> Result<Registered, Failure> {
        self.with_report(queue, keys.len().try_into().unwrap_or(u16::MAX), |report| {
            for (key, registrant) in keys.iter_mut().zip(report.registrants()) {
                *key = registrant.key;
            }
            Registered {
                generation: report.generation(),
                total: report.total().into(),
            }
        })
    }

    fn read_reservation(&self, queue: &RequestQueue<Nvme>) -> Result<Held, Failure> {
        self.with_report(queue, u16::MAX, |report| Held {
            generation: report.generation(),
            key: report
                .registrants()
                .find(|it| it.is_holder)
                .map_or(0, |it| it.key),
            kind: report.kind(),
        })
    }
}
