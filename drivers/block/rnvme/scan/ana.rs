// SPDX-License-Identifier: GPL-2.0

//! Reading a controller's ANA log, and applying it to its namespaces.

use super::attached::AttachedNamespaces;
use crate::{
    admin::{
        AdminQueue,
        CommandError, //
    },
    base::AsDisplay,
    io::IoNamespace, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::Mutex,
    time::Msecs, //
};
use kernel_ext::{
    compat::ECANCELED,
    memalloc,
    time, //
};
use nvme_proto::{
    ana::{
        AnaInfo,
        AnaLog, //
    },
    command::LogPage, //
};

/// The first and the longest delay before a log that was of no use is read again.
const RETRY_DELAYS: (Msecs, Msecs) = (1000, 60_000);

#[derive(Default)]
struct State {
    /// The last log, for the namespaces that are attached later. It is empty if it was of no use.
    log: KVec<u8>,
    /// While a group is in the Change state: the log's Change Count, and the uptime by which the
    /// log must have changed again.
    transition: Option<(u64, u64)>,
    /// The last delay, or zero if the last log was valid.
    retry_delay: Msecs,
}

/// What reading the log calls for.
#[derive(Default)]
pub(crate) struct AnaOutcome {
    /// A namespace has become accessible. It may have changed meanwhile, or have no head disk yet.
    pub(crate) needs_scan: bool,
    /// A transition has taken too long.
    pub(crate) needs_reset: bool,
    /// When to read the log again, if no event asks for that earlier.
    pub(crate) next_read: Option<Msecs>,
}

#[pin_data]
pub(crate) struct Ana {
    /// This lock is held around the command, so that logs are applied in the order that they were
    /// read.
    #[pin]
    state: Mutex<State>,
}

impl Ana {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { state <- new_mutex!(State::default()) })
    }

    /// Reads the log, if the controller has one, and applies it to the `attached` namespaces.
    pub(crate) fn update(&self, admin: &AdminQueue, attached: &AttachedNamespaces) -> AnaOutcome {
        let mut outcome = AnaOutcome::default();
        let Some(info) = admin.core.ana() else {
            return outcome;
        };
        let mut state = self.state.lock();
        if !admin.core.is_live() {
            // Becoming live again reads the log, and gives a transition its full time.
            state.transition = None;
            return outcome;
        }
        // Memory reclaim could otherwise wait for a write that is waiting for this log.
        state.log = match memalloc::noio(|| read(admin, &info)) {
            Err(ECANCELED) => return outcome,
            result => result.unwrap_or_default(),
        };
        let State {
            log,
            transition,
            retry_delay,
        } = &mut *state;
        let (log, now) = (AnaLog::parse(log, &info).ok(), time::uptime_ms());
        for namespace in attached.iter() {
            let group = log.and_then(|log| log.group_of(namespace.io.nsid()));
            outcome.needs_scan |= namespace.io.path.set_ana_group(group);
            namespace.path_changed();
        }

        let Some(log) = log else {
            *retry_delay = (retry_delay.saturating_mul(2)).clamp(RETRY_DELAYS.0, RETRY_DELAYS.1);
            outcome.next_read = Some(*retry_delay);
            return outcome;
        };
        *retry_delay = 0;
        *transition = log.transition().map(|count| match *transition {
            Some((old, deadline)) if old == count => (count, deadline),
            _ => (
                count,
                now.saturating_add(info.transition_timeout_ms().into()),
            ),
        });
        outcome.needs_reset = transition
            .take_if(|(_, deadline)| now >= *deadline)
            .is_some();
        outcome.next_read = transition.map(|(_, deadline)| deadline.saturating_sub(now) as Msecs);
        outcome
    }

    /// Applies the last log to a namespace that has just been attached.
    pub(super) fn apply_to(&self, namespace: &IoNamespace) {
        if let Some(info) = namespace.core.ana() {
            let state = self.state.lock();
            let log = AnaLog::parse(&state.log, &info).ok();
            let group = log.and_then(|log| log.group_of(namespace.nsid()));
            namespace.path.set_ana_group(group);
        }
    }
}

/// Returns a valid log, or logs why there is none.
fn read(admin: &AdminQueue, info: &AnaInfo) -> Result<KVec<u8>> {
    let (core, mut sender) = (&admin.core, admin.for_driver()?);
    let bytes = info.log_bytes(admin.queue_ref()?.max_transfer());
    let parsed = sender
        .get_log(LogPage::Ana { bytes })
        .map(|data| AnaLog::parse(data, info).err());
    match parsed {
        Ok(None) => return Ok(sender.into_data()),
        Err(CommandError::Errno(ECANCELED)) => return Err(ECANCELED),
        _ if !core.may_log() => {}
        Ok(Some(reason)) => dev_warn!(
            core.device(),
            "cannot use the ANA log: {}\n",
            AsDisplay(reason)
        ),
        Err(error) => dev_warn!(core.device(), "cannot use the ANA log: {}\n", error),
    }
    Err(EIO)
}
