// SPDX-License-Identifier: GPL-2.0

//! Temperatures, as hwmon presents them.

use crate::{
    bit,
    command::{
        feature,
        Command, //
    },
    identify::ControllerInfo,
    quirks::Quirks, //
};

/// 0 degrees Celsius in thousandths of a kelvin.
const FREEZING: i64 = 273_150;

/// A temperature as a controller gives and takes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kelvin(pub(crate) u16);

impl Kelvin {
    /// Returns the nearest temperature that a controller can take.
    pub fn from_millicelsius(value: i64) -> Self {
        let rounded = value.saturating_add(FREEZING + 500).max(0);
        // In 32 bits, since not every kernel can divide 64.
        let kelvin = u32::try_from(rounded).unwrap_or(u32::MAX) / 1000;
        Self(u16::try_from(kelvin).unwrap_or(u16::MAX))
    }

    /// Decodes dword 0 of the completion of [`Command::get_threshold`].
    pub fn from_result(result: u32) -> Self {
        Self(result as u16)
    }

    /// Returns it in thousandths of a degree Celsius.
    pub fn millicelsius(self) -> i32 {
        let millikelvin = i32::from(self.0).saturating_mul(1000);
        millikelvin.saturating_sub(FREEZING as i32)
    }
}

/// The composite temperature or one of the eight sensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channel(u8);

impl Channel {
    /// How many there are. The composite temperature is the first.
    pub const COUNT: usize = 9;

    const COMPOSITE: Self = Self(0);

    /// Returns the channel that hwmon numbers `index`, from zero.
    pub fn new(index: usize) -> Option<Self> {
        (index < Self::COUNT).then_some(Self(index as u8))
    }

    /// Returns the value of [`Attribute::Label`].
    pub fn label(self) -> &'static core::ffi::CStr {
        match self.0 {
            0 => c"Composite",
            1 => c"Sensor 1",
            2 => c"Sensor 2",
            3 => c"Sensor 3",
            4 => c"Sensor 4",
            5 => c"Sensor 5",
            6 => c"Sensor 6",
            7 => c"Sensor 7",
            _ => c"Sensor 8",
        }
    }
}

/// One of the two temperatures at which a channel raises the alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    /// `tempN_max`.
    Over,
    /// `tempN_min`.
    Under,
}

impl Threshold {
    /// Returns TMPSEL and THSEL, in their places in dword 11.
    fn select(self, channel: Channel) -> u32 {
        (u32::from(self == Self::Under) << 20) | (u32::from(channel.0) << 16)
    }
}

impl Command {
    /// Makes the command that reads a threshold. See [`Kelvin::from_result`].
    pub fn get_threshold(channel: Channel, threshold: Threshold) -> Self {
        Self::get_feature(feature::TEMPERATURE_THRESHOLD, threshold.select(channel))
    }

    /// Makes the command that sets a threshold.
    pub fn set_threshold(channel: Channel, threshold: Threshold, value: Kelvin) -> Self {
        let cdw11 = threshold.select(channel) | u32::from(value.0);
        Self::set_feature(feature::TEMPERATURE_THRESHOLD, cdw11)
    }
}

/// A file that a channel may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// `tempN_input`: [`Health::temperature`] of a fresh log.
    Input,
    /// `tempN_label`: [`Channel::label`].
    Label,
    /// `tempN_alarm`: [`Health::alarm`] of a fresh log.
    Alarm,
    /// `tempN_crit`: [`ControllerInfo::critical_temperature`].
    Critical,
    /// `tempN_max` or `tempN_min`, which the controller keeps.
    Threshold(Threshold),
}

/// The temperatures in the "SMART / Health Information" log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Health {
    /// Whether some temperature is beyond a threshold (Critical Warning).
    pub alarm: bool,
    temperatures: [Kelvin; Channel::COUNT],
}

impl Health {
    /// The size of the log page in bytes.
    pub const SIZE: usize = 512;

    /// Parses [`Log::Health`](crate::command::Log::Health).
    pub fn parse(page: &[u8; Self::SIZE]) -> Self {
        let at = |offset: usize| {
            let bytes = page.get(offset..).and_then(<[u8]>::first_chunk);
            Kelvin(bytes.copied().map_or(0, u16::from_le_bytes))
        };
        Self {
            alarm: bit(page[0], 1),
            temperatures: [1, 200, 202, 204, 206, 208, 210, 212, 214].map(at),
        }
    }

    /// Returns the temperature of `channel`.
    pub fn temperature(&self, channel: Channel) -> Kelvin {
        let temperature = self.temperatures.get(usize::from(channel.0));
        temperature.copied().unwrap_or_default()
    }

    /// Returns the permission bits of a file, or zero if `channel` does not have it.
    pub fn mode(&self, controller: &ControllerInfo, channel: Channel, attribute: Attribute) -> u16 {
        // Zero kelvin stands for "not implemented" throughout.
        let is_composite = channel == Channel::COMPOSITE;
        let is_sensor = !is_composite && self.temperature(channel).0 != 0;
        let has = |quirk| controller.quirks.contains(quirk);
        let exists = match attribute {
            Attribute::Input | Attribute::Label => is_composite || is_sensor,
            Attribute::Alarm => is_composite,
            Attribute::Critical => is_composite && controller.critical_temperature.0 != 0,
            Attribute::Threshold(_) if is_composite => controller.warning_temperature.0 != 0,
            Attribute::Threshold(_) => is_sensor && !has(Quirks::NO_SECONDARY_TEMP_THRESH),
        };
        match attribute {
            _ if !exists => 0,
            Attribute::Threshold(_) if !has(Quirks::NO_TEMP_THRESH_CHANGE) => 0o644,
            _ => 0o444,
        }
    }
}
