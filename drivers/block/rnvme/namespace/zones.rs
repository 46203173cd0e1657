// SPDX-License-Identifier: GPL-2.0

//! Reports on the zones of a namespace.

use super::Namespace;
use crate::{
    admin::{
        Admin,
        AdminError, //
    },
    io::Nvme,
    params,
};
use kernel::prelude::*;
use kernel_ext::block::{
    mq::RequestQueue,
    zone::{
        Condition,
        Report,
        Zone, //
    },
};
use nvme_proto::{
    block::BlockSize,
    command::Command,
    zone::{
        self,
        State, //
    },
};

/// The most that the kernel allocates in one piece without strain. It holds 511 zones.
const REPORT_BYTES: usize = 32 << 10;

impl Namespace {
    /// Adds the zones that `report` wants.
    pub(crate) fn report_zones(
        &self,
        queue: &RequestQueue<Nvme>,
        report: &mut Report<'_>,
    ) -> Result {
        let size = self.format().ok_or(ENODEV)?.block_size;
        let (most, zone_blocks) = (
            self.max_transfer().min(REPORT_BYTES),
            size.lba(report.zone_sectors()),
        );
        let (mut sender, mut retries) = (Admin::new(queue), 0..params::max_retries());
        while let Some((sector, count)) = report.wanted() {
            let (lba, bytes) = (size.lba(sector), zone::report_bytes(count, most));
            let data = match sender.read(Command::report_zones(self.nsid, lba, bytes), bytes) {
                // A failure can cost the disk its size, and a reset is no reason for that.
                Err(AdminError::Failed(ECANCELED)) if retries.next().is_some() => continue,
                Err(AdminError::Failed(ECANCELED)) => return Err(EIO),
                result => result?,
            };
            let mut zones = zone::parse_report(data, lba, zone_blocks).peekable();
            zones.peek().ok_or_else(|| self.refuse_report(lba))?;
            for zone in zones {
                let zone = zone.and_then(|zone| convert(zone, size));
                report.push(zone.ok_or_else(|| self.refuse_report(lba))?)?;
            }
        }
        Ok(())
    }

    fn refuse_report(&self, lba: u64) -> Error {
        if self.controller.may_log() {
            let dev = self.controller.device();
            dev_err!(
                dev,
                "namespace {}: invalid report of the zones from block {}\n",
                self.nsid.get(),
                lba
            );
        }
        EIO
    }
}

fn convert(zone: zone::Zone, size: BlockSize) -> Option<Zone> {
    Some(Zone {
        condition: match zone.state {
            State::Empty => Condition::Empty,
            State::ImplicitlyOpen => Condition::ImplicitlyOpen,
            State::ExplicitlyOpen => Condition::ExplicitlyOpen,
            State::Closed => Condition::Closed,
            State::ReadOnly => Condition::ReadOnly,
            State::Full => Condition::Full,
            State::Offline => Condition::Offline,
        },
        capacity: size.sector(zone.capacity)?,
        written: size.sector(zone.written)?,
    })
}
