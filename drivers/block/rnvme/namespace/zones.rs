// SPDX-License-Identifier: GPL-2.0

//! Reporting the zones of a namespace to the block layer.

use crate::{
    admin::{
        CommandError,
        CommandSender, //
    },
    base::params,
    io::{
        IoNamespace,
        Nvme, //
    }, //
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
        }, //
    },
    compat::ECANCELED,
    time::{
        self,
        Deadline, //
    }, //
};
use nvme_proto::{
    block::BlockSize,
    command::Command,
    multipath,
    status::Disposition,
    zone::{
        self,
        ZoneState, //
    }, //
};

/// The size of the largest report, for 511 zones. Larger contiguous allocations fail too easily.
const MAX_REPORT_BYTES: usize = 32 << 10;

/// The limit on the Command Retry Delay. A drive can ask for hours, and a removal would have to
/// wait.
const MAX_RETRY_DELAY: Msecs = 2000;

/// Adds the zones that `report` wants, with as many Zone Management Receive commands as that takes.
pub(super) fn report(
    namespace: &IoNamespace,
    queue: &RequestQueue<Nvme>,
    report: &mut Report<'_>,
) -> Result {
    let size = namespace.format().ok_or(ENODEV)?.block_size;
    let max_bytes = namespace.max_transfer().min(MAX_REPORT_BYTES);
    let zone_blocks = size.lba(report.zone_sectors());
    let (mut sender, mut retries) = (CommandSender::new(queue), 0..params::max_retries());
    while let Some((sector, count)) = report.wanted() {
        let (lba, bytes) = (size.lba(sector), zone::report_bytes(count, max_bytes));
        let data = match sender.read(Command::report_zones(namespace.nsid(), lba, bytes), bytes) {
            // A disk whose zones cannot be revalidated gets a capacity of zero, so this retries as
            // I/O does.
            Err(error) if retries.next().is_some() && wait_to_retry(namespace, error) => continue,
            Err(CommandError::Errno(ECANCELED)) => return Err(EIO),
            result => result?,
        };
        let mut zones = zone::parse_report(data, lba, zone_blocks).peekable();
        if zones.peek().is_none() {
            return Err(invalid_report(namespace, lba));
        }
        for zone in zones {
            match zone.and_then(|zone| to_block_zone(zone, size)) {
                Some(zone) => report.push(zone)?,
                None => return Err(invalid_report(namespace, lba)),
            }
        }
    }
    Ok(())
}

/// Returns whether a command may be retried after `error`, and sleeps for the drive's delay if so.
fn wait_to_retry(namespace: &IoNamespace, error: CommandError) -> bool {
    let status = match error {
        CommandError::Status(status) => status,
        CommandError::Errno(ECANCELED) => {
            // Any other disk is frozen during a reset, but a path refuses commands.
            let is_live = || {
                !namespace
                    .condition()
                    .has_any(multipath::Condition::NOT_LIVE)
            };
            let deadline = Deadline::after(namespace.core.admin_timeout());
            return namespace.path.head.is_none()
                || deadline.poll(|| is_live().then_some(())).is_ok();
        }
        CommandError::Errno(_) => return false,
    };
    // The caller counts the retries, so this asks only whether the status allows a first one.
    match status.disposition(&namespace.core.retry_delays(), 0, 1, true) {
        Disposition::Retry { delay_ms } => {
            time::sleep(delay_ms.min(MAX_RETRY_DELAY));
            true
        }
        Disposition::Complete => false,
    }
}

fn invalid_report(namespace: &IoNamespace, lba: u64) -> Error {
    if namespace.core.may_log() {
        dev_err!(
            namespace.core.device(),
            "namespace {}: invalid report of the zones from block {}\n",
            namespace.nsid().get(),
            lba
        );
    }
    EIO
}

fn to_block_zone(zone: zone::Zone, size: BlockSize) -> Option<Zone> {
    Some(Zone {
        condition: match zone.state {
            ZoneState::Empty => Condition::Empty,
            ZoneState::ImplicitlyOpen => Condition::ImplicitlyOpen,
            ZoneState::ExplicitlyOpen => Condition::ExplicitlyOpen,
            ZoneState::Closed => Condition::Closed,
            ZoneState::ReadOnly => Condition::ReadOnly,
            ZoneState::Full => Condition::Full,
            ZoneState::Offline => Condition::Offline,
        },
        capacity: size.sector(zone.capacity)?,
        written: size.sector(zone.written)?,
    })
}
