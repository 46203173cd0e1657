// SPDX-License-Identifier: GPL-2.0

//! The metadata of block requests, and the protection information in them.

use super::{
    data,
    hw_queue::Nvme, //
};
use crate::format::IoFormat;
use kernel_ext::block::{
    mq::Request,
    Status, //
};
use nvme_proto::protection::PrInfo;

/// Has the controller generate protection information on writes and strip it on reads (PRACT).
pub(super) const BY_CONTROLLER: PrInfo = PrInfo {
    pract: true,
    guard: false,
    reference_tag: false,
    application_tag: None,
};

/// Adds the metadata pointer and the protection fields to a read or a write, if `format` has any.
///
/// The request's data must have been mapped.
pub(super) fn add_to_command(
    request: &mut Request<'_, Nvme>,
    format: IoFormat,
) -> Result<(), Status> {
    let bytes = format.metadata_bytes;
    if bytes == 0 {
        // A Format does not wait for a bio that is between two paths. If this one succeeded, the
        // block layer would verify it against an integrity profile that no longer exists.
        return match request.has_metadata() {
            true => Err(Status::IoError),
            false => Ok(()),
        };
    }
    let checks = if request.has_metadata() {
        let blocks = format.block_size.blocks(request.extent().bytes);
        data::map_metadata(request, blocks.saturating_mul(bytes.into()), false)?;
        let checks = request.integrity_checks();
        PrInfo {
            pract: false,
            guard: checks.guard,
            reference_tag: checks.reference_tag,
            application_tag: checks.application_tag,
        }
    } else if format
        .protection
        .is_some_and(|protection| protection.guard.tuple_bytes() == bytes)
    {
        // The metadata are protection information alone, so no buffer is needed.
        BY_CONTROLLER
    } else {
        // With no buffer, the controller would transfer the metadata to or from address zero.
        return Err(Status::NotSupported);
    };
    if let Some(protection) = format.protection {
        request.pdu_mut().command.set_prinfo(protection, checks);
    }
    Ok(())
}
