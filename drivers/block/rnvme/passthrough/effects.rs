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

/// Allocates the request for a command, sends it and waits for it. It is called at most once.
pub(crate) type Execute<'a> = &'a mut dyn FnMut() -> Result<PassthroughResult<Pdu>>;

/// The owner of a controller's disks, which is in a higher layer.
pub(crate) trait EffectsHandler: Send + Sync {
    /// Has `execute` send `command`, with the disks frozen if its `effects` call for that, and
    /// afterwards brings the disks up to date.
    fn run_with_effects(
        self: Arc<Self>,
        command: &Command,
        effects: Effects,
        execute: Execute<'_>,
    ) -> Result<PassthroughResult<Pdu>>;
}

/// Has `execute` send `command`, and involves `handler` only if the `effects` need it.
pub(super) fn run(
    handler: &Arc<dyn EffectsHandler>,
    command: &Command,
    effects: Effects,
    execute: Execute<'_>,
) -> Result<PassthroughResult<Pdu>> {
    if effects.needs_no_action() {
        return execute();
    }
    handler.clone().run_with_effects(command, effects, execute)
}
