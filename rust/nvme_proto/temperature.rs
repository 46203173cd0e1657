// SPDX-License-Identifier: GPL-2.0

//! Temperatures and their thresholds, and the hwmon attributes that show them.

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

/// A temperature in kelvins, which is the unit that a controller uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kelvin(pub(crate) u16);

impl Kelvin {
    /// Converts from hwmon's unit, rounding to the nearest kelvin and clamping to 16 bits.
    pub fn from_millicelsius(value: i64) -> Self {
        let rounded = value.saturating_add(FREEZING + 500).max(0);
        // The division is done in 32 bits, because 32-bit kernels have no 64-bit division.
        let kelvin = u32::try_from(rounded).unwrap_or(u32::MAX) / 1000;
        Self(u16::try_from(kelvin).unwrap_or(u16::MAX))
    }

    /// Decodes dword 0 of the completion of [`Command::get_threshold`].
    pub fn from_result(result: u32) -> Self {
        Self(result as u16)
    }

    /// Returns the temperature in thousandths of a degree Celsius, which is hwmon's unit.
    pub fn millicelsius(self) -> i32 {
        let millikelvin = i32::from(self.0).saturating_mul(1000);
        millikelvin.saturating_sub(FREEZING as i32)
    }
}

/// An hwmon channel: the Composite Temperature or one of the eight Temperature Sensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channel(u8);

impl Channel {
    /// The number of channels. The Composite Temperature is channel 0.
    pub const COUNT: usize = 9;

    const COMPOSITE: Self = Self(0);

    /// Returns the channel with hwmon's zero-based `index`, or `None` if there is none.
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

/// The two thresholds of the Temperature Threshold feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    /// The over-temperature threshold, shown as `tempN_max`.
    Over,
    /// The under-temperature threshold, shown as `tempN_min`.
    Under,
}

impl Threshold {
    /// Returns Threshold Type Select (THSEL) and Threshold Temperature Select (TMPSEL), in their
    /// positions in dword 11.
    fn select(self, channel: Channel) -> u32 {
        (u32::from(self == Self::Under) << 20) | (u32::from(channel.0) << 16)
    }
}

impl Command {
    /// Makes the Get Features command for a threshold. [`Kelvin::from_result`] decodes the result.
    pub fn get_threshold(channel: Channel, threshold: Threshold) -> Self {
        Self::get_feature(feature::TEMPERATURE_THRESHOLD, threshold.select(channel))
    }

    /// Makes the Set Features command for a threshold.
    pub fn set_threshold(channel: Channel, threshold: Threshold, value: Kelvin) -> Self {
        let cdw11 = threshold.select(channel) | u32::from(value.0);
        Self::set_feature(feature::TEMPERATURE_THRESHOLD, cdw11)
    }
}

/// An hwmon attribute that a channel may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// `tempN_input`, which shows [`SmartLog::temperature`] from a newly read log.
    Input,
    /// `tempN_label`, which shows [`Channel::label`].
    Label,
    /// `tempN_alarm`, which shows [`SmartLog::alarm`] from a newly read log.
    Alarm,
    /// `tempN_crit`, which shows [`ControllerInfo::critical_temperature`].
    Critical,
    /// `tempN_max` or `tempN_min`, which is read from and written to the controller.
    Threshold(Threshold),
}

/// The temperatures in the "SMART / Health Information" log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SmartLog {
    /// Whether some temperature is beyond a threshold (Critical Warning).
    pub alarm: bool,
    /// The temperature of each channel. It is zero for a sensor that is not implemented.
    temperatures: [Kelvin; Channel::COUNT],
}

impl SmartLog {
    /// The size of the log page in bytes.
    pub const SIZE: usize = 512;

    /// Parses [`LogPage::Smart`](crate::command::LogPage::Smart).
    pub fn parse(page: &[u8; Self::SIZE]) -> Self {
        let at = |offset: usize| {
            let bytes = page.get(offset..).and_then(<[u8]>::first_chunk);
            Kelvin(bytes.copied().map_or(0, u16::from_le_bytes))
        };
        Self {
            alarm: bit(page[0], 1),
            // The offsets of the Composite Temperature and of Temperature Sensors 1 to 8.
            temperatures: [1, 200, 202, 204, 206, 208, 210, 212, 214].map(at),
        }
    }

    /// Returns the temperature of `channel`.
    pub fn temperature(&self, channel: Channel) -> Kelvin {
        let temperature = self.temperatures.get(usize::from(channel.0));
        temperature.copied().unwrap_or_default()
    }

    /// Returns the permission bits of `attribute`, or zero if `channel` does not have it.
    pub fn mode(&self, controller: &ControllerInfo, channel: Channel, attribute: Attribute) -> u16 {
        // A controller reports zero kelvins for a sensor or a threshold that it does not implement.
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
        if !exists {
            return 0;
        }
        match attribute {
            Attribute::Threshold(_) if !has(Quirks::NO_TEMP_THRESH_CHANGE) => 0o644,
            _ => 0o444,
        }
    }
}
