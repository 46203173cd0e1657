// SPDX-License-Identifier: GPL-2.0

//! The admin commands that the driver sends on its own behalf.

use crate::{
    controller::{
        Controller,
        Facts, //
    },
    hardware::Hardware,
    io::{
        Nvme,
        Pdu, //
    },
    params,
};
use kernel::{
    fmt,
    prelude::*, //
};
use kernel_ext::block::mq::{
    Buffer,
    Queue, //
};
use nvme_proto::{
    block::Nsid,
    command::{
        Command,
        HostBehavior, //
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
        Unavailable, //
    },
    regs::{
        Cap,
        Version, //
    },
    status::Status,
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

/// The admin queue, and a page for what comes back.
pub(crate) struct Admin<'a> {
    queue: &'a Queue<Nvme>,
    page: KVec<u8>,
}

fn execute(queue: &Queue<Nvme>, command: Command, buffer: Buffer<'_>) -> Result<u32, AdminError> {
    let pdu = queue
        .execute(Pdu::new(command), buffer, params::admin_timeout())
        // The I/O path fails a command with this only when it finds the queue stopped.
        .map_err(|error| if error == ENOLINK { ECANCELED } else { error })?;
    if pdu.status.is_success() {
        Ok(pdu.result)
    } else {
        Err(AdminError::Refused(pdu.status))
    }
}

impl<'a> Admin<'a> {
    pub(crate) fn new(hardware: &'a Hardware) -> Result<Self> {
        Ok(Self {
            queue: hardware.admin_queue(),
            page: KVec::zeroed(identify::DATA_SIZE, GFP_KERNEL)?,
        })
    }

    /// Runs a command that has no data, and returns its result.
    pub(crate) fn run(&self, command: Command) -> Result<u32, AdminError> {
        execute(self.queue, command, Buffer::None)
    }

    pub(crate) fn identify(&mut self, what: Identify) -> Result<&identify::Data, AdminError> {
        self.page.fill(0);
        execute(
            self.queue,
            Command::identify(what),
            Buffer::In(&mut self.page),
        )?;
        Ok(self.page.first_chunk().ok_or(EINVAL)?)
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

    /// Identifies the controller. `before` is what the last bring-up found, if there was one.
    pub(crate) fn identify_controller(
        &mut self,
        cap: Cap,
        version: Version,
        before: Option<&Facts>,
    ) -> Result<Facts> {
        let mut info = ControllerInfo::parse(self.identify(Identify::Controller)?, cap, version);
        // A drive counts each refusal in its error log, so only new firmware is asked again.
        let mut lacks_nvm_limits = before
            .is_some_and(|before| before.lacks_nvm_limits && before.info.firmware == info.firmware);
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
            io_queues: None,
        })
    }

    /// Tells the controller which of its optional behaviours the driver understands.
    pub(crate) fn set_host_behavior(
        &self,
        controller: &Controller,
        info: &ControllerInfo,
    ) -> Result {
        let Some(behavior) = HostBehavior::new(info) else {
            return Ok(());
        };
        let mut data = KVec::zeroed(size_of::<HostBehavior>(), GFP_KERNEL)?;
        data.iter_mut()
            .zip(behavior.as_bytes())
            .for_each(|(to, from)| *to = *from);
        if let Err(error) = answer(execute(
            self.queue,
            Command::set_host_behavior(),
            Buffer::Out(&data),
        ))? {
            let error = AdminError::Refused(error);
            dev_warn!(
                controller.device(),
                "cannot set the host's behaviour: {}\n",
                error
            );
        }
        Ok(())
    }

    pub(crate) fn identify_namespace(
        &mut self,
        info: &ControllerInfo,
        nsid: Nsid,
    ) -> Result<Found> {
        Ok(match answer(self.read_namespace(info, nsid))? {
            Ok(Ok(namespace)) => Found::Present(namespace),
            Ok(Err(Unavailable::Absent)) => Found::Absent,
            Ok(Err(Unavailable::NotReady)) => Found::NotReady,
            Err(status) if status.means_no_namespace() => Found::Absent,
            Err(status) => Found::Refused(status),
        })
    }

    fn read_namespace(
        &mut self,
        info: &ControllerInfo,
        nsid: Nsid,
    ) -> Result<Result<NamespaceInfo, Unavailable>, AdminError> {
        // This comes first because it is the one question that an unused NSID is sure to answer.
        let mut base = Admin {
            queue: self.queue,
            page: KVec::zeroed(identify::DATA_SIZE, GFP_KERNEL).map_err(Error::from)?,
        };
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
        let supplements = Supplements {
            descriptors,
            attributes: answer(attributes)?.unwrap_or(None),
            nvm: answer(nvm)?.unwrap_or(None),
        };
        Ok(NamespaceInfo::parse(data, info, &supplements))
    }
}
