// SPDX-License-Identifier: GPL-2.0

//! Set Features and Get Features.

use std::collections::BTreeMap;

use crate::{
    admin::events,
    arbitration,
    command::{bits, fail, status, Command, CommandResult, Outcome, ALL_NAMESPACES, SUCCESS},
    controller::Controller,
    fields::{ctrl, flag},
};

const ARBITRATION: u8 = 0x01;
const POWER_MANAGEMENT: u8 = 0x02;
const TEMPERATURE_THRESHOLD: u8 = 0x04;
const WRITE_CACHE: u8 = 0x06;
const NUMBER_OF_QUEUES: u8 = 0x07;
const EVENT_CONFIGURATION: u8 = 0x0b;
const APST: u8 = 0x0c;
const HOST_MEMORY_BUFFER: u8 = 0x0d;
const TIMESTAMP: u8 = 0x0e;
const KEEP_ALIVE_TIMER: u8 = 0x0f;
const HOST_BEHAVIOR: u8 = 0x16;
/// Error Recovery, Interrupt Coalescing and Write Atomicity Normal, which have no effect here.
const STORED_ONLY: [u8; 3] = [0x05, 0x08, 0x0a];

/// A sensor, and whether this is its under-temperature threshold. Sensor 0 is the composite.
type Threshold = (usize, bool);

#[derive(Default)]
pub struct Features {
    pub arbitration: arbitration::Settings,
    pub power_state: u32,
    /// The APST table, while APST is enabled.
    pub apst: Option<Vec<u64>>,
    /// The host has disabled the volatile write cache.
    pub cache_off: bool,
    /// Advanced Command Retry Enable, from Host Behavior Support.
    pub acre: bool,
    /// The temperature thresholds that the host has set, in kelvin.
    thresholds: BTreeMap<Threshold, u16>,
    stored_only: BTreeMap<u8, u32>,
}

impl Controller {
    pub fn set_features(&mut self, command: &Command) -> Outcome {
        let feature = command.dw[10] as u8;
        let value = command.dw[11];
        let global = matches!(command.nsid(), 0 | ALL_NAMESPACES) || STORED_ONLY.contains(&feature);
        require!(global, rule 34: "an NSID for a feature of the controller");
        match feature {
            ARBITRATION => {
                require!(value & 0xf8 == 0, rule 61: "Arbitration has reserved bits");
                self.runtime.features.arbitration = arbitration::Settings(value);
            }
            POWER_MANAGEMENT => self.set_power_state(value)?,
            TEMPERATURE_THRESHOLD => {
                let (sensor, lower) = self.selected_threshold(value)?;
                let fixed = self.drive.quirks.fixed_thresholds_from;
                let allowed = fixed.is_none_or(|first| sensor < first.into());
                require!(allowed, rule 60: "the threshold of sensor {sensor} must not be changed");
                self.runtime
                    .features
                    .thresholds
                    .insert((sensor, lower), value as u16);
                self.notify_temperature();
            }
            WRITE_CACHE if self.id_ctrl.has(flag::WRITE_CACHE) => {
                self.runtime.features.cache_off = value & 1 == 0;
            }
            NUMBER_OF_QUEUES => return self.set_queue_count(value),
            EVENT_CONFIGURATION => {
                // The low byte enables SMART warnings, which every controller supports.
                let stray = u64::from(value) & !0xff & !self.id_ctrl.get(ctrl::OAES);
                require!(stray == 0, rule 25: "the notices {stray:#x} are not in OAES");
                self.runtime.events.configuration = value;
            }
            APST => self.set_apst(command)?,
            KEEP_ALIVE_TIMER => self.set_keep_alive(value)?,
            HOST_MEMORY_BUFFER => self.set_host_memory(command)?,
            TIMESTAMP if self.id_ctrl.has(flag::TIMESTAMP) => {
                self.copy_from_host(command, 8)?;
            }
            HOST_BEHAVIOR => {
                let data = self.copy_from_host(command, 512)?;
                let clean = data[0] <= 1 && data[6..].iter().all(|&byte| byte == 0);
                require!(clean, rule 34: "Host Behavior Support has reserved bits");
                self.runtime.features.acre = data[0] == 1;
            }
            _ if STORED_ONLY.contains(&feature) => {
                self.runtime.features.stored_only.insert(feature, value);
            }
            _ => return fail(status::INVALID_FIELD),
        }
        SUCCESS
    }

    pub fn get_features(&mut self, command: &Command) -> Outcome {
        let feature = command.dw[10] as u8;
        let features = &self.runtime.features;
        Ok(Some(match feature {
            ARBITRATION => features.arbitration.0,
            POWER_MANAGEMENT => features.power_state,
            TEMPERATURE_THRESHOLD => self
                .threshold(self.selected_threshold(command.dw[11])?)
                .into(),
            WRITE_CACHE if self.id_ctrl.has(flag::WRITE_CACHE) => (!features.cache_off).into(),
            NUMBER_OF_QUEUES => self.granted_queues(),
            EVENT_CONFIGURATION => self.runtime.events.configuration,
            APST if self.id_ctrl.has(flag::APST) => {
                let enabled = features.apst.is_some();
                let entries = features.apst.iter().flatten();
                let table = entries.flat_map(|entry| entry.to_le_bytes()).collect();
                self.copy_to_host(command, table, 256)?;
                enabled.into()
            }
            HOST_MEMORY_BUFFER if self.id_ctrl.get(ctrl::HMPRE) > 0 => self.hmb.enabled.into(),
            KEEP_ALIVE_TIMER if self.has_keep_alive() => self.runtime.keep_alive.timeout_ms,
            HOST_BEHAVIOR => {
                self.copy_to_host(command, vec![features.acre.into()], 512)?;
                0
            }
            _ if STORED_ONLY.contains(&feature) => {
                features.stored_only.get(&feature).copied().unwrap_or(0)
            }
            _ => return fail(status::INVALID_FIELD),
        }))
    }

    /// Returns the threshold that TMPSEL and THSEL in dword 11 select.
    fn selected_threshold(&self, value: u32) -> CommandResult<Threshold> {
        let sensor = bits(value, 16, 4) as usize;
        let kind = bits(value, 20, 2);
        if sensor >= self.drive.temperatures.len() || kind > 1 {
            return fail(status::INVALID_FIELD);
        }
        Ok((sensor, kind == 1))
    }

    fn threshold(&self, which: Threshold) -> u16 {
        let default = match which {
            (_, true) => 0,
            (0, false) => self.id_ctrl.get(ctrl::WCTEMP) as u16,
            _ => u16::MAX,
        };
        self.runtime
            .features
            .thresholds
            .get(&which)
            .copied()
            .unwrap_or(default)
    }

    /// Whether any sensor has reached one of its thresholds.
    pub fn temperature_alarm(&self) -> bool {
        self.drive
            .temperatures
            .iter()
            .enumerate()
            .any(|(sensor, &kelvin)| {
                kelvin >= self.threshold((sensor, false))
                    || kelvin <= self.threshold((sensor, true))
            })
    }

    /// Raises the temperature event if a threshold has been reached.
    pub fn notify_temperature(&mut self) {
        if self.temperature_alarm() {
            self.notify(events::TEMPERATURE);
        }
    }
}
