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
use kernel::{
    prelude::*,
    time::Msecs, //
};
use kernel_ext::{
    block::{
        mq::RequestQueue,
        zone::{
            Condition,
            Report,
            Zone, //
        },
    },
    time,
};
use nvme_proto::{
    block::BlockSize,
    command::Command,
    status::Disposition,
    zone::{
        self,
        State, //
    },
};

/// The most that the kernel allocates in one piece without strain. It holds 511 zones.
const REPORT_BYTES: usize = 32 << 10;

/// A drive can ask for hours, and a removal would wait for that.
const LONGEST_DELAY: Msecs = 2000;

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
                // A failure can cost the disk its size, so it is retried as I/O is.
                Err(error) if retries.next().is_some() && self.wait_to_retry(error) => continue,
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

    /// Returns whether another attempt is worth making, and not before the drive wants one.
    fn wait_to_retry(&self, error: AdminError) -> bool {
        let AdminError::Refused(status) = error else {
            return matches!(error, AdminError::Failed(ECANCELED));
        };
        match status.disposition(&self.controller.retry_delays(), 0, 1, true) {
            Disposition::Retry { delay_ms } => {
                time::sleep(delay_ms.min(LONGEST_DELAY));
                true
            }
            Disposition::Complete => false,
        }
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
