// SPDX-License-Identifier: GPL-2.0

//! The drive's temperatures, for hwmon.

use super::Controller;
use crate::admin::Admin;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::hwmon::{
    self,
    Item,
    Mode, //
};
use nvme_proto::{
    command::{
        opcode,
        Command,
        Log, //
    },
    health::{
        Attribute,
        Channel,
        Health,
        Kelvin,
        Threshold, //
    },
    identify::ControllerInfo,
    lifecycle::Cause,
};

const ITEMS: [Item; 6] = [
    Item::Input,
    Item::Label,
    Item::Min,
    Item::Max,
    Item::Critical,
    Item::Alarm,
];

/// What decides which files the hwmon device has.
struct Files {
    info: ControllerInfo,
    /// A reading, which tells what sensors there are.
    health: Health,
}

impl Files {
    fn mode(&self, sensor: u8, item: Item) -> u16 {
        channel(sensor).map_or(0, |channel| {
            self.health.mode(&self.info, channel, attribute(item))
        })
    }

    fn is_same_as(&self, other: &Self) -> bool {
        let agree = |sensor, item| self.mode(sensor, item) == other.mode(sensor, item);
        (0..Channel::COUNT as u8).all(|sensor| ITEMS.iter().all(|&item| agree(sensor, item)))
    }
}

struct Sensors {
    controller: Arc<Controller>,
    files: Files,
}

fn read_health(mut admin: Admin<'_>) -> Result<Health> {
    Ok(Health::parse(
        admin.log(Log::Health)?.first_chunk().ok_or(EINVAL)?,
    ))
}

fn channel(sensor: u8) -> Result<Channel> {
    Channel::new(sensor.into()).ok_or(EOPNOTSUPP)
}

fn attribute(item: Item) -> Attribute {
    match item {
        Item::Input => Attribute::Input,
        Item::Label => Attribute::Label,
        Item::Min => Attribute::Threshold(Threshold::Under),
        Item::Max => Attribute::Threshold(Threshold::Over),
        Item::Critical => Attribute::Critical,
        Item::Alarm => Attribute::Alarm,
    }
}

/// A controller's hwmon device, if it has one.
#[derive(Default)]
pub(super) struct Hwmon {
    device: Option<hwmon::Registration<Sensors>>,
    /// Whether asking for the log has cost a reset. Asking after each would make them endless.
    log_hangs: bool,
}

impl Hwmon {
    /// Adds the device, or replaces it if it is to have other files. After an error it stays.
    pub(super) fn update(&mut self, controller: &Arc<Controller>) -> Result {
        if self.log_hangs {
            return Ok(());
        }
        let health = read_health(controller.admin()?);
        if let (Err(ECANCELED), Some(Cause::Timeout(overdue))) = (health, controller.last_reset()) {
            self.log_hangs = (overdue.queue, overdue.opcode) == (0, opcode::admin::GET_LOG_PAGE);
        }
        let files = Files {
            info: controller.facts().ok_or(ENODEV)?.info,
            health: health?,
        };
        // Programs keep these files open, so a device that is still right is left alone.
        self.device
            .take_if(|device| !device.data().files.is_same_as(&files));
        if self.device.is_none() {
            let sensors = Sensors {
                controller: controller.clone(),
                files,
            };
            self.device = Some(hwmon::Registration::new(
                controller.device(),
                c"nvme",
                sensors,
            )?);
        }
        Ok(())
    }
}

impl hwmon::Sensors for Sensors {
    fn mode(&self, sensor: u8, item: Item) -> Mode {
        match self.files.mode(sensor, item) {
            0o644 => Mode::ReadWrite,
            0o444 => Mode::ReadOnly,
            _ => Mode::Absent,
        }
    }

    fn label(&self, sensor: u8) -> Result<&'static CStr> {
        channel(sensor).map(Channel::label)
    }

    fn read(&self, sensor: u8, item: Item) -> Result<i32> {
        let (controller, channel) = (&self.controller, channel(sensor)?);
        let admin = controller.admin_for_user()?;
        let temperature = match attribute(item) {
            Attribute::Input => read_health(admin)?.temperature(channel),
            Attribute::Critical => controller.facts().ok_or(ENODEV)?.info.critical_temperature,
            Attribute::Threshold(threshold) => {
                Kelvin::from_result(admin.run(Command::get_threshold(channel, threshold))?)
            }
            Attribute::Alarm => return Ok(read_health(admin)?.alarm.into()),
            Attribute::Label => return Err(EOPNOTSUPP),
        };
        Ok(temperature.millicelsius())
    }

    fn write(&self, sensor: u8, item: Item, value: i64) -> Result {
        let Attribute::Threshold(threshold) = attribute(item) else {
            return Err(EOPNOTSUPP);
        };
        let command = Command::set_threshold(
            channel(sensor)?,
            threshold,
            Kelvin::from_millicelsius(value),
        );
        self.controller.admin_for_user()?.run(command)?;
        Ok(())
    }
}
