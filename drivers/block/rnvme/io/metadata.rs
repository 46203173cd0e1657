// SPDX-License-Identifier: GPL-2.0

//! The metadata of blocks, and the protection information in it.

use super::{
    data,
    Nvme, //
};
use crate::namespace::IoFormat;
use kernel_ext::block::{
    mq::Request,
    Status, //
};
use nvme_proto::protection::Checks;

/// For a command that has no buffer for its protection information.
pub(super) const BY_CONTROLLER: Checks = Checks {
    by_controller: true,
    guard: false,
    reference_tag: false,
    application_tag: None,
};

/// Completes the command of a transfer whose data has been mapped, if `format` has metadata.
pub(super) fn add(request: &mut Request<'_, Nvme>, format: IoFormat) -> Result<(), Status> {
    let bytes = format.metadata_bytes;
    let checks = match format.protection {
        _ if bytes == 0 => return Ok(()),
        _ if request.has_metadata() => {
            let blocks = format.block_size.blocks(request.extent().bytes);
            data::map_metadata(request, blocks.saturating_mul(bytes.into()), false)?;
            let checks = request.checks();
            Checks {
                by_controller: false,
                guard: checks.guard,
                reference_tag: checks.reference_tag,
                application_tag: checks.application_tag,
            }
        }
        Some(protection) if protection.guard.tuple_bytes() == bytes => BY_CONTROLLER,
        // The controller would take the metadata from address zero.
        _ => return Err(Status::NotSupported),
    };
    if let Some(protection) = format.protection {
        request.pdu_mut().command.protect(protection, checks);
    }
    Ok(())
}
