// SPDX-License-Identifier: GPL-2.0

//! Commands that affect more than the data which they transfer, such as Format NVM.

use crate::io::Pdu;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::block::mq::PassthroughResult;
use nvme_proto::{
    command::Command,
    passthrough::Effects, //
};

/// A closure that sends a command.
///
/// A trait object of `FnMut` would not do: rustc can give the call and the closure different type
/// ids, and a kernel with `CONFIG_CFI` then oopses.
pub(crate) trait Execute {
    /// Allocates the request, sends it and waits for it. This is called at most once.
    fn execute(&mut self) -> Result<PassthroughResult<Pdu>>;
}

impl<F: FnMut() -> Result<PassthroughResult<Pdu>>> Execute for F {
    fn execute(&mut self) -> Result<PassthroughResult<Pdu>> {
        self()
    }
}

/// The owner of a controller's disks, which is in a higher layer.
pub(crate) trait EffectsHandler: Send + Sync {
    /// Has `sender` send `command`, with the disks frozen if its `effects` call for that, and
    /// afterwards brings the disks up to date.
    fn run_with_effects(
        self: Arc<Self>,
        command: &Command,
        effects: Effects,
        sender: &mut dyn Execute,
    ) -> Result<PassthroughResult<Pdu>>;

    /// Queues a scan, because another controller has seen a namespace change. With `holds_paths`,
    /// the heads keep I/O off this controller until the scan has ended.
    fn rescan(self: Arc<Self>, holds_paths: bool);
}

/// Has `sender` send `command`, and involves `handler` only if the `effects` need it.
pub(super) fn run(
    handler: &Arc<dyn EffectsHandler>,
    command: &Command,
    effects: Effects,
    sender: &mut impl Execute,
) -> Result<PassthroughResult<Pdu>> {
    if effects.needs_no_action() {
        return sender.execute();
    }
    handler.clone().run_with_effects(command, effects, sender)
}
