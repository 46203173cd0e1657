// SPDX-License-Identifier: GPL-2.0

//! The drive's temperatures, for hwmon.

use super::Controller;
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
};

pub(crate) struct Sensors {
    controller: Arc<Controller>,
    info: ControllerInfo,
    /// The first reading, which tells what sensors there are.
    first: Health,
}

fn read_health(controller: &Controller) -> Result<Health> {
    let mut admin = controller.admin()?;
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

impl Sensors {
    pub(super) fn register(controller: &Arc<Controller>) -> Result<hwmon::Registration<Self>> {
        let sensors = Self {
            controller: controller.clone(),
            info: controller.facts().ok_or(ENODEV)?.info,
            first: read_health(controller)?,
        };
        hwmon::Registration::new(controller.device(), c"nvme", sensors)
    }
}

impl hwmon::Sensors for Sensors {
    fn mode(&self, sensor: u8, item: Item) -> Mode {
        match channel(sensor).map(|channel| self.first.mode(&self.info, channel, attribute(item))) {
            Ok(0o644) => Mode::ReadWrite,
            Ok(0o444) => Mode::ReadOnly,
            _ => Mode::Absent,
        }
    }

    fn label(&self, sensor: u8) -> Result<&'static CStr> {
        channel(sensor).map(Channel::label)
    }

    fn read(&self, sensor: u8, item: Item) -> Result<i32> {
        let (controller, channel) = (&self.controller, channel(sensor)?);
        let temperature = match attribute(item) {
            Attribute::Input => read_health(controller)?.temperature(channel),
            Attribute::Critical => self.info.critical_temperature,
            Attribute::Threshold(threshold) => Kelvin::from_result(
                controller
                    .admin()?
                    .run(Command::get_threshold(channel, threshold))?,
            ),
            Attribute::Alarm => return Ok(read_health(controller)?.alarm.into()),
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
        self.controller.admin()?.run(command)?;
        Ok(())
    }
}
