// SPDX-License-Identifier: GPL-2.0

//! Counting and logging commands that have failed.

use super::Nvme;
use crate::log::Shown;
use kernel::prelude::*;
use kernel_ext::block::mq::Owned;
use nvme_proto::{
    failure::{
        FailedIo,
        FailedPassthrough, //
    },
    passthrough::Queue,
};

/// Tools match on the lines, so they are as the C driver of this kernel would print them.
const VERBOSE: bool = cfg!(CONFIG_NVME_VERBOSE_ERRORS) || !cfg!(CONFIG_NVME_CORE);

/// Reports a request of the block layer.
pub(super) fn request(request: &Owned<Nvme>) {
    let Some(namespace) = request.disk().filter(|_| !request.is_quiet()) else {
        return;
    };
    namespace.diagnostics.errors.count();
    if let Some(format) = namespace
        .format()
        .filter(|_| namespace.controller().may_log())
    {
        let (pdu, extent) = (request.pdu(), request.extent());
        let failure = FailedIo {
            opcode: pdu.command.opcode(),
            lba: format.block_size.lba(extent.sector),
            blocks: format.block_size.blocks(extent.bytes),
            status: pdu.status,
            verbose: VERBOSE,
        };
        kernel_ext::log::error(fmt!("{}: {}\n", namespace, Shown(failure)));
    }
}

/// Reports a passthrough command, if root has asked for that.
pub(super) fn passthrough(request: &Owned<Nvme>) {
    let controller = &request.hw_queue().data().controller;
    let diagnostics = request
        .disk()
        .map_or(&controller.diagnostics, |disk| &disk.diagnostics);
    if !diagnostics.logs_passthrough() {
        return;
    }
    diagnostics.errors.count();
    if !controller.may_log() {
        return;
    }
    let pdu = request.pdu();
    let failure = |queue| {
        Shown(FailedPassthrough {
            queue,
            opcode: pdu.command.opcode(),
            dwords: pdu.command.dwords(),
            status: pdu.status,
            verbose: VERBOSE,
        })
    };
    match request.disk() {
        Some(namespace) => kernel_ext::log::error(fmt!("{}: {}\n", namespace, failure(Queue::Io))),
        None => kernel_ext::log::error(fmt!(
            "nvme{}: {}\n",
            controller.instance(),
            failure(Queue::Admin)
        )),
    }
}
