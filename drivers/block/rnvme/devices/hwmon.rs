// SPDX-License-Identifier: GPL-2.0

//! A controller's hwmon device, which shows its temperatures and their thresholds.

use crate::admin::{
    AdminQueue,
    CommandSender, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    compat::{
        ECANCELED,
        EOPNOTSUPP, //
    },
    hwmon::{
        self,
        Mode,
        TempAttribute, //
    }, //
};
use nvme_proto::{
    command::{
        opcode,
        Command,
        LogPage, //
    },
    identify::ControllerInfo,
    lifecycle::ResetCause,
    temperature::{
        Attribute,
        Channel,
        Kelvin,
        SmartLog,
        Threshold, //
    }, //
};

/// The files that a sensor can have.
const ITEMS: [TempAttribute; 6] = [
    TempAttribute::Input,
    TempAttribute::Label,
    TempAttribute::Min,
    TempAttribute::Max,
    TempAttribute::Critical,
    TempAttribute::Alarm,
];

/// A controller's hwmon device, if it has one.
#[derive(Default)]
pub(super) struct Hwmon {
    device: Option<hwmon::Registration<Sensors>>,
    /// Whether reading the SMART log has timed out and caused a reset. It is not read again, since
    /// an update follows every reset, and the resets would never end.
    log_times_out: bool,
}

impl Hwmon {
    /// Adds the device, or replaces it if its set of files has changed.
    ///
    /// If the SMART log cannot be read, the device stays as it is.
    pub(super) fn update(&mut self, admin: &Arc<AdminQueue>) -> Result {
        if self.log_times_out {
            return Ok(());
        }
        let log = read_smart_log(admin.for_driver()?);
        if let (Err(ECANCELED), Some(ResetCause::Timeout(command))) =
            (log, admin.core.lifecycle.last_reset())
        {
            self.log_times_out =
                command.queue == 0 && command.opcode == opcode::admin::GET_LOG_PAGE;
        }
        let sensors = Sensors {
            admin: admin.clone(),
            info: admin.core.identity().ok_or(ENODEV)?.info,
            first_log: log?,
        };
        // Programs keep these files open, so a device that is still right is left alone.
        self.device
            .take_if(|device| !device.data().has_same_files(&sensors));
        if self.device.is_none() {
            self.device = Some(hwmon::Registration::new(
                &admin.core.class_device()?,
                c"nvme",
                sensors,
            )?);
        }
        Ok(())
    }
}

/// The data of the hwmon device.
struct Sensors {
    admin: Arc<AdminQueue>,
    info: ControllerInfo,
    /// The SMART log at registration. It shows which sensors exist, and its values are not used.
    first_log: SmartLog,
}

impl Sensors {
    /// Returns the permission bits of a file, or zero if there is no such file.
    fn permissions(&self, sensor: u8, item: TempAttribute) -> u16 {
        channel(sensor).map_or(0, |channel| {
            self.first_log.mode(&self.info, channel, attribute(item))
        })
    }

    fn has_same_files(&self, other: &Self) -> bool {
        let is_same =
            |sensor, item| self.permissions(sensor, item) == other.permissions(sensor, item);
        (0..Channel::COUNT as u8).all(|sensor| ITEMS.iter().all(|&item| is_same(sensor, item)))
    }
}

impl hwmon::Sensors for Sensors {
    fn mode(&self, sensor: u8, item: TempAttribute) -> Mode {
        match self.permissions(sensor, item) {
            0o644 => Mode::ReadWrite,
            0o444 => Mode::ReadOnly,
            _ => Mode::Absent,
        }
    }

    fn label(&self, sensor: u8) -> Result<&'static CStr> {
        channel(sensor).map(Channel::label)
    }

    fn read(&self, sensor: u8, item: TempAttribute) -> Result<i32> {
        let (channel, sender) = (channel(sensor)?, self.admin.for_user()?);
        let temperature = match attribute(item) {
            Attribute::Input => read_smart_log(sender)?.temperature(channel),
            Attribute::Critical => {
                self.admin
                    .core
                    .identity()
                    .ok_or(ENODEV)?
                    .info
                    .critical_temperature
            }
            Attribute::Threshold(threshold) => {
                Kelvin::from_result(sender.run(Command::get_threshold(channel, threshold))?)
            }
            Attribute::Alarm => return Ok(read_smart_log(sender)?.alarm.into()),
            Attribute::Label => return Err(EOPNOTSUPP),
        };
        Ok(temperature.millicelsius())
    }

    fn write(&self, sensor: u8, item: TempAttribute, value: i64) -> Result {
        let Attribute::Threshold(threshold) = attribute(item) else {
            return Err(EOPNOTSUPP);
        };
        let temperature = Kelvin::from_millicelsius(value);
        let command = Command::set_threshold(channel(sensor)?, threshold, temperature);
        self.admin.for_user()?.run(command)?;
        Ok(())
    }
}

fn read_smart_log(mut sender: CommandSender<'_>) -> Result<SmartLog> {
    let page = sender.get_log(LogPage::Smart)?;
    Ok(SmartLog::parse(page.first_chunk().ok_or(EINVAL)?))
}

fn channel(sensor: u8) -> Result<Channel> {
    Channel::new(sensor.into()).ok_or(EOPNOTSUPP)
}

fn attribute(item: TempAttribute) -> Attribute {
    match item {
        TempAttribute::Input => Attribute::Input,
        TempAttribute::Label => Attribute::Label,
        TempAttribute::Min => Attribute::Threshold(Threshold::Under),
        TempAttribute::Max => Attribute::Threshold(Threshold::Over),
        TempAttribute::Critical => Attribute::Critical,
        TempAttribute::Alarm => Attribute::Alarm,
    }
}
