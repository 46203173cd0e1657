// SPDX-License-Identifier: GPL-2.0

//! What the queues report to their controller: timeouts and asynchronous events.

use super::{
    timeout,
    Controller, //
};
use crate::{
    admin::split_status,
    base::AsDisplay,
    io::{
        Nvme,
        QueueEvents, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    }, //
};
use kernel_ext::{
    block::mq::{
        CommandId,
        HwQueue, //
    },
    compat::ECANCELED,
    workqueue, //
};
use nvme_proto::{
    command::LogPage,
    event::AsyncEvent,
    firmware,
    lifecycle::{
        self,
        ResetCause, //
    },
    status::Status, //
};

#[pin_data]
pub(super) struct EventHandler {
    controller: Arc<Controller>,
    /// Handles an asynchronous event, which may take admin commands.
    #[pin]
    work: Work<Self>,
}

impl_has_work! {
    impl HasWork<Self> for EventHandler { self.work }
}

impl EventHandler {
    pub(super) fn new(controller: &Arc<Controller>) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            controller: controller.clone(),
            work <- new_work!("EventHandler::work"),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(super) fn flush_work(&self) {
        workqueue::flush(&self.work);
    }

    fn handle(&self, event: AsyncEvent) -> Result {
        let (controller, core) = (&self.controller, &self.controller.core);
        match event {
            AsyncEvent::Rescan => {
                // The controller masks this kind of event until its log page has been read.
                let mut sender = controller.admin.for_driver()?;
                let result = split_status(sender.get_log(LogPage::ChangedNamespaces));
                controller.scanner.request_scan();
                _ = result?;
            }
            AsyncEvent::FirmwareActivation => self.handle_firmware_activation()?,
            AsyncEvent::AnaChange => controller.queue_path_work(),
            AsyncEvent::Report(variable) => core
                .class_device()?
                .send_change_uevent(fmt!("{}", AsDisplay(variable)))?,
            AsyncEvent::Reset => {
                _ = controller.start_reset(lifecycle::Event::Reset, ResetCause::InternalError)
            }
            AsyncEvent::UnknownNotice(result) if core.may_log() => {
                dev_warn!(core.device(), "unknown notice {:#010x}\n", result);
            }
            _ => {}
        }
        Ok(())
    }

    /// Has the reset work wait for new firmware to start, and then reads its revision.
    fn handle_firmware_activation(&self) -> Result {
        let (controller, core) = (&self.controller, &self.controller.core);
        // In either case of an early return, the next bring-up reads the revision.
        if !controller.apply(lifecycle::Event::Activate) {
            return Ok(());
        }
        controller.wait_for_reset();
        if !core.is_live() {
            return Ok(());
        }
        // Reading the log page also unmasks this kind of event.
        let mut sender = controller.admin.for_driver()?;
        match firmware::running_revision(sender.get_log(LogPage::FirmwareSlots)?) {
            Some(revision) => core.subsystem()?.set_firmware(revision),
            None => dev_info!(core.device(), "the new firmware starts at the next reset\n"),
        }
        Ok(())
    }
}

impl QueueEvents for EventHandler {
    fn timeout(&self, hw: &HwQueue<Nvme>, id: CommandId) {
        timeout::handle(&self.controller, hw, id);
    }

    fn async_event(self: Arc<Self>, status: Status, result: u32) {
        let Some(event) = AsyncEvent::from_completion(status, result) else {
            return;
        };
        if self.controller.aer.complete(event) {
            self.controller.shared.scan_queue.enqueue(self.clone());
        }
    }

    fn ana_change(self: Arc<Self>) {
        self.controller.queue_path_work();
    }
}

impl WorkItem for EventHandler {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let (controller, core) = (&this.controller, &this.controller.core);
        let Some(event) = controller.aer.take_event() else {
            return;
        };
        match this.handle(event) {
            // After `ECANCELED`, the next bring-up reads everything again.
            Ok(()) | Err(ECANCELED) => {}
            Err(error) => dev_warn!(core.device(), "cannot handle an event: {:?}\n", error),
        }
        // If the controller is not live, its next bring-up submits the request.
        if let (true, Some(hardware)) = (core.is_live(), controller.hardware.get()) {
            controller.aer.submit(core, &hardware);
        }
    }
}
