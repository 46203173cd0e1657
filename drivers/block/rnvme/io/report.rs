// SPDX-License-Identifier: GPL-2.0

//! Counting and logging the commands that have failed.

use super::{
    hw_queue::{
        Nvme,
        QueueInfo, //
    },
    namespace::IoNamespace,
    pdu::Pdu, //
};
use crate::{
    base::{
        diagnostics::Diagnostics,
        AsDisplay, //
    },
    common::ControllerCore, //
};
use kernel::prelude::*;
use kernel_ext::{
    block::mq::{
        CompletedRequest,
        OwnedRequest, //
    },
    log, //
};
use nvme_proto::{
    command::Command,
    failure::{
        FailedIo,
        FailedPassthrough, //
    },
    history::ErrorRecord,
    passthrough::QueueType,
    status::Status, //
};

/// Whether messages name the opcode and the status. Tools match on these messages, so they follow
/// the setting of this kernel's C driver, if it has one.
const VERBOSE: bool = cfg!(CONFIG_NVME_VERBOSE_ERRORS) || !cfg!(CONFIG_NVME_CORE);

/// Returns the diagnostics of the request's namespace, or of its controller if it has none.
pub(super) fn diagnostics(request: &OwnedRequest<Nvme>) -> &Diagnostics {
    match request.disk() {
        Some(namespace) => &namespace.diagnostics,
        None => &request.hw_queue().data().core.diagnostics,
    }
}

/// Returns how often a request has been retried.
pub(super) fn retries(done: &CompletedRequest<'_, Nvme>) -> u8 {
    if done.was_requeued() {
        done.pdu().retries
    } else {
        0
    }
}

/// Adds a command that the drive has failed to the controller's history.
pub(super) fn record_failure(queue: &QueueInfo, command: &Command, status: Status) {
    queue.core.history.record_error(ErrorRecord::Failed {
        queue: queue.id,
        opcode: command.opcode(),
        nsid: command.nsid(),
        status,
    });
}

/// Counts and logs a failed block request, unless its submitter has asked for quiet.
pub(super) fn failed_request(request: &OwnedRequest<Nvme>) {
    let Some(namespace) = request.disk() else {
        return;
    };
    if request.is_quiet() {
        return;
    }
    namespace.diagnostics.errors.increment();
    let Some(format) = namespace.format() else {
        return;
    };
    if namespace.core.may_log() {
        let (pdu, extent) = (request.pdu(), request.extent());
        let failure = FailedIo {
            opcode: pdu.command.opcode(),
            lba: format.block_size.lba(extent.sector),
            blocks: format.block_size.blocks(extent.bytes),
            status: pdu.status,
            verbose: VERBOSE,
        };
        log::error(fmt!("{}: {}\n", namespace, AsDisplay(failure)));
    }
}

/// Counts and logs a failed passthrough command, if root has turned that on.
pub(super) fn failed_passthrough(core: &ControllerCore, disk: Option<&IoNamespace>, pdu: &Pdu) {
    let switch = disk.map_or(&core.logs_passthrough, |ns| &ns.head.logs_passthrough);
    if !switch.is_on() {
        return;
    }
    let diagnostics = disk.map_or(&core.diagnostics, |ns| &ns.diagnostics);
    diagnostics.errors.increment();
    if !core.may_log() {
        return;
    }
    let failure = |queue| {
        AsDisplay(FailedPassthrough {
            queue,
            opcode: pdu.command.opcode(),
            cdw10_to_15: pdu.command.cdw10_to_15(),
            status: pdu.status,
            verbose: VERBOSE,
        })
    };
    match disk {
        Some(namespace) => log::error(fmt!("{}: {}\n", namespace, failure(QueueType::Io))),
        None => log::error(fmt!(
            "nvme{}: {}\n",
            core.instance(),
            failure(QueueType::Admin)
        )),
    }
}
