// SPDX-License-Identifier: GPL-2.0

//! The commands that the driver sends on its own behalf.

use crate::{
    controller::{
        Controller,
        Facts, //
    },
    io::{
        Nvme,
        Pdu, //
    },
};
use kernel::{
    fmt,
    prelude::*, //
};
use kernel_ext::{
    block::mq::{
        Buffer,
        RequestQueue, //
    },
    time,
};
use nvme_proto::{
    block::Nsid,
    command::{
        Command,
        HostBehavior,
        Log, //
    },
    identify::{
        self,
        Attributes,
        ControllerInfo,
        Descriptors,
        Identify,
        NamespaceInfo,
        NvmLimits,
        NvmNamespace,
        Supplements,
        Unavailable,
        ZonedController,
        Zones, //
    },
    passthrough::EffectsLog,
    regs::{
        Cap,
        Version, //
    },
    status::Status,
    zone,
};

/// Why a command did not succeed.
#[derive(Clone, Copy)]
pub(crate) enum AdminError {
    /// The controller answered with an error. It is still working.
    Refused(Status),
    /// There was no answer. `ECANCELED` says that the controller is disabled.
    Failed(Error),
}

impl From<Error> for AdminError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<AdminError> for Error {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Refused(_) => EIO,
            AdminError::Failed(error) => error,
        }
    }
}

impl fmt::Display for AdminError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(status) => write!(f, "{status}"),
            Self::Failed(error) => write!(f, "{error:?}"),
        }
    }
}

/// Separates a refusal, which the caller can live with, from a failure, which it cannot.
pub(crate) fn answer<T>(result: Result<T, AdminError>) -> Result<Result<T, Status>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(AdminError::Refused(status)) => Ok(Err(status)),
        Err(AdminError::Failed(error)) => Err(error),
    }
}

/// What a controller says about an NSID.
pub(crate) enum Found {
    Present(NamespaceInfo),
    Absent,
    NotReady,
    Refused(Status),
}

/// A queue, which is the admin queue for all but a few commands, and what the last one brought back.
pub(crate) struct Admin<'a> {
    queue: &'a RequestQueue<Nvme>,
    data: KVec<u8>,
}

fn execute(
    queue: &RequestQueue<Nvme>,
    command: Command,
    buffer: Buffer<'_>,
) -> Result<u32, AdminError> {
    let ended = queue.execute(Pdu::new(command), buffer)?;
    match (ended.pdu.status, ended.result) {
        (status, Ok(())) if status.is_success() => Ok(ended.pdu.result as u32),
        (status, Ok(())) => Err(AdminError::Refused(status)),
        (Status::HOST_ABORTED | Status::HOST_PATH_ERROR, Err(_)) => Err(ECANCELED.into()),
        (_, Err(error)) => Err(error.into()),
    }
}

fn zeroed(len: usize) -> Result<KVec<u8>> {
    Ok(KVec::zeroed(len, GFP_KERNEL)?)
}

impl<'a> Admin<'a> {
    pub(crate) fn new(queue: &'a RequestQueue<Nvme>) -> Self {
        Self {
            queue,
            data: KVec::new(),
        }
    }

    /// Runs a command that has no data, and returns its result.
    pub(crate) fn run(&self, command: Command) -> Result<u32, AdminError> {
        execute(self.queue, command, Buffer::None)
    }

    pub(crate) fn read(&mut self, command: Command, len: usize) -> Result<&[u8], AdminError> {
        self.data = zeroed(len)?;
        execute(self.queue, command, Buffer::In(&mut self.data))?;
        Ok(&self.data)
    }

    pub(crate) fn write(&self, command: Command, bytes: &[u8]) -> Result<u32, AdminError> {
        let mut data = zeroed(bytes.len())?;
        data.iter_mut()
            .zip(bytes)
            .for_each(|(to, from)| *to = *from);
        execute(self.queue, command, Buffer::Out(&data))
    }

    pub(crate) fn identify(&mut self, what: Identify) -> Result<&identify::Data, AdminError> {
        let data = self.read(Command::identify(what), identify::DATA_SIZE)?;
        Ok(data.first_chunk().ok_or(EINVAL)?)
    }

    pub(crate) fn log(&mut self, log: Log) -> Result<&[u8], AdminError> {
        self.read(Command::get_log(log), log.bytes())
    }

    /// Finds out what each opcode disturbs, as far as the controller tells.
    pub(crate) fn effects(&mut self, info: &ControllerInfo) -> Result<EffectsLog> {
        let log = info.has_effects_log.then(|| answer(self.effects_of(0)));
        let log = log.transpose()?.and_then(Result::ok);
        Ok(log.unwrap_or_else(|| EffectsLog::new(None)))
    }

    fn effects_of(&mut self, csi: u8) -> Result<EffectsLog, AdminError> {
        let page = self.log(Log::Effects { csi })?;
        Ok(EffectsLog::new(page.first_chunk()))
    }

    /// Returns what `controller` can do with zones. It is asked for its first zoned namespace.
    fn zoned<'c>(&mut self, controller: &'c Controller) -> Result<&'c ZonedController, AdminError> {
        if controller.zoned.as_ref().is_none() {
            let effects = match self.effects_of(zone::CSI) {
                // The answer is kept, so it has to be final.
                Err(AdminError::Refused(status)) if status.do_not_retry() => EffectsLog::new(None),
                result => result?,
            };
            let zoned = ZonedController::parse(self.identify(Identify::ZonedController)?, effects);
            controller
                .zoned
                .populate(KBox::new(zoned, GFP_KERNEL).map_err(Error::from)?);
        }
        Ok(controller.zoned.as_ref().ok_or(EAGAIN)?)
    }

    /// Asks for a structure that the controller need not have, and parses it.
    fn identify_optional<T>(
        &mut self,
        info: &ControllerInfo,
        what: Identify,
        parse: fn(&identify::Data) -> T,
    ) -> Result<Option<T>, AdminError> {
        info.supports(what)
            .then(|| self.identify(what).map(parse))
            .transpose()
    }

    pub(crate) fn identify_controller(
        &mut self,
        controller: &Controller,
        cap: Cap,
        version: Version,
    ) -> Result<Facts> {
        let data = self.identify(Identify::Controller).inspect_err(|error| {
            if let AdminError::Refused(_) = error {
                dev_err!(
                    controller.device(),
                    "cannot identify the controller: {}\n",
                    *error
                );
            }
        })?;
        let mut info = ControllerInfo::parse(data, cap, version, controller.quirks());
        // A drive counts each refusal in its error log, so it is asked only once.
        let mut lacks_nvm_limits = controller
            .facts()
            .is_some_and(|before| before.lacks_nvm_limits);
        if !lacks_nvm_limits {
            match answer(self.identify_optional(&info, Identify::NvmController, NvmLimits::parse))?
            {
                Ok(limits) => info.nvm = limits.unwrap_or_default(),
                Err(_) => lacks_nvm_limits = true,
            }
        }
        Ok(Facts {
            info,
            lacks_nvm_limits,
            has_subsystem_reset: cap.has_subsystem_reset(),
            io_queues: None,
            memory_buffer: None,
        })
    }

    /// Sets the features that a reset clears. The controller works even if it refuses them.
    pub(crate) fn set_features(&self, controller: &Controller, info: &ControllerInfo) -> Result {
        let check = |feature: &str, result| {
            if let Err(status) = answer(result)? {
                dev_warn!(
                    controller.device(),
                    "cannot set {}: {}\n",
                    feature,
                    AdminError::Refused(status)
                );
            }
            Ok::<_, Error>(())
        };
        if info.has_timestamp {
            let now = time::wall_clock_ms().to_le_bytes();
            check("the clock", self.write(Command::set_timestamp(), &now))?;
        }
        if let Some(behavior) = HostBehavior::new(info) {
            check(
                "the host's behaviour",
                self.write(Command::set_host_behavior(), behavior.as_bytes()),
            )?;
        }
        if let Some(command) = Command::enable_notices(info) {
            check("which events are sent", self.run(command))?;
        }
        Ok(())
    }

    pub(crate) fn identify_namespace(
        &mut self,
        controller: &Controller,
        info: &ControllerInfo,
        nsid: Nsid,
    ) -> Result<Found> {
        Ok(match answer(self.read_namespace(controller, info, nsid))? {
            Ok(Ok(namespace)) => Found::Present(namespace),
            Ok(Err(Unavailable::Absent)) => Found::Absent,
            Ok(Err(Unavailable::NotReady)) => Found::NotReady,
            Err(status) if status.means_no_namespace() => Found::Absent,
            Err(status) => Found::Refused(status),
        })
    }

    fn read_namespace(
        &mut self,
        controller: &Controller,
        info: &ControllerInfo,
        nsid: Nsid,
    ) -> Result<Result<NamespaceInfo, Unavailable>, AdminError> {
        // This comes first because it is the one question that an unused NSID is sure to answer.
        let mut base = Admin::new(self.queue);
        let data = base.identify(Identify::Namespace(nsid))?;
        if NamespaceInfo::is_absent(data) {
            return Ok(Err(Unavailable::Absent));
        }
        let descriptors =
            self.identify_optional(info, Identify::Descriptors(nsid), Descriptors::parse)?;
        let attributes = self.identify_optional(
            info,
            Identify::IndependentNamespace(nsid),
            Attributes::parse,
        );
        let nvm = self.identify_optional(info, Identify::NvmNamespace(nsid), NvmNamespace::parse);
        let mut supplements = Supplements {
            descriptors,
            attributes: answer(attributes)?.unwrap_or(None),
            nvm: answer(nvm)?.unwrap_or(None),
            zones: None,
        };
        let what = Identify::ZonedNamespace(nsid);
        if supplements.is_zoned() && info.supports(what) {
            let zoned = self.zoned(controller)?;
            supplements.zones = Some(Zones::parse(self.identify(what)?, data, zoned));
        }
        Ok(NamespaceInfo::parse(data, info, &supplements))
    }
}
