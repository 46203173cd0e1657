// SPDX-License-Identifier: GPL-2.0

//! Set Features and Get Features.

use std::collections::BTreeMap;

use crate::{
    admin::events,
    arbitration,
    command::{bits, refuse, status, Checked, Command, Outcome, ALL_NAMESPACES, DONE},
    controller::Controller,
    fields::ctrl,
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
/// Error recovery, interrupt coalescing and write atomicity: kept, and ignored.
const INERT: [u8; 3] = [0x05, 0x08, 0x0a];

/// A sensor, and whether this is its lower threshold.
type Threshold = (usize, bool);

#[derive(Default)]
pub struct Features {
    pub arbitration: arbitration::Settings,
    pub power_state: u32,
    /// The table, while autonomous transitions are on.
    pub apst: Option<Vec<u64>>,
    pub cache_off: bool,
    pub acre: bool,
    thresholds: BTreeMap<Threshold, u16>,
    inert: BTreeMap<u8, u32>,
}

impl Controller {
    pub fn set_features(&mut self, command: &Command) -> Outcome {
        let (feature, value) = (command.dw[10] as u8, command.dw[11]);
        let global = matches!(command.nsid(), 0 | ALL_NAMESPACES) || INERT.contains(&feature);
        require!(global, 34, "an NSID for a feature of the controller");
        match feature {
            ARBITRATION => {
                require!(value & 0xf8 == 0, 61, "Arbitration has reserved bits");
                self.session.features.arbitration = arbitration::Settings(value);
            }
            POWER_MANAGEMENT => self.set_power_state(value)?,
            TEMPERATURE_THRESHOLD => {
                let (sensor, lower) = self.selected_threshold(value)?;
                let fixed = self.spec.quirks.fixed_thresholds_from;
                let allowed = fixed.is_none_or(|first| sensor < first.into());
                require!(
                    allowed,
                    60,
                    "the threshold of sensor {sensor} must not be changed"
                );
                self.session
                    .features
                    .thresholds
                    .insert((sensor, lower), value as u16);
                self.watch_temperature();
            }
            WRITE_CACHE if self.id.has(ctrl::VWC, 0) => {
                self.session.features.cache_off = value & 1 == 0;
            }
            NUMBER_OF_QUEUES => return self.set_queue_count(value),
            EVENT_CONFIGURATION => {
                let stray = u64::from(value) & !0xff & !self.id.get(ctrl::OAES);
                require!(stray == 0, 25, "the notices {stray:#x} are not in OAES");
                self.session.events.configuration = value;
            }
            APST => self.set_apst(command)?,
            KEEP_ALIVE_TIMER => self.set_keep_alive(value)?,
            HOST_MEMORY_BUFFER => self.set_host_memory(command)?,
            TIMESTAMP if self.id.has(ctrl::ONCS, 6) => drop(self.receive(command, 8)?),
            HOST_BEHAVIOR => {
                let data = self.receive(command, 512)?;
                let clean = data[0] <= 1 && data[6..].iter().all(|&byte| byte == 0);
                require!(clean, 34, "Host Behavior Support has reserved bits");
                self.session.features.acre = data[0] == 1;
            }
            _ if INERT.contains(&feature) => {
                self.session.features.inert.insert(feature, value);
            }
            _ => return refuse(status::INVALID_FIELD),
        }
        DONE
    }

    pub fn get_features(&mut self, command: &Command) -> Outcome {
        let (feature, features) = (command.dw[10] as u8, &self.session.features);
        Ok(Some(match feature {
            ARBITRATION => features.arbitration.0,
            POWER_MANAGEMENT => features.power_state,
            TEMPERATURE_THRESHOLD => self
                .threshold(self.selected_threshold(command.dw[11])?)
                .into(),
            WRITE_CACHE if self.id.has(ctrl::VWC, 0) => (!features.cache_off).into(),
            NUMBER_OF_QUEUES => self.granted_queues(),
            EVENT_CONFIGURATION => self.session.events.configuration,
            APST if self.id.has(ctrl::APSTA, 0) => {
                let (table, on) = (features.apst.iter().flatten(), features.apst.is_some());
                self.send(
                    command,
                    table.flat_map(|entry| entry.to_le_bytes()).collect(),
                    256,
                )?;
                on.into()
            }
            HOST_MEMORY_BUFFER if self.id.get(ctrl::HMPRE) > 0 => self.hmb.enabled.into(),
            KEEP_ALIVE_TIMER if self.has_keep_alive() => self.session.keep_alive.timeout_ms,
            HOST_BEHAVIOR => {
                self.send(command, vec![features.acre.into()], 512)?;
                0
            }
            _ if INERT.contains(&feature) => features.inert.get(&feature).copied().unwrap_or(0),
            _ => return refuse(status::INVALID_FIELD),
        }))
    }

    fn selected_threshold(&self, value: u32) -> Checked<Threshold> {
        let (sensor, kind) = (bits(value, 16, 4) as usize, bits(value, 20, 2));
        if sensor >= self.spec.temperatures.len() || kind > 1 {
            return refuse(status::INVALID_FIELD);
        }
        Ok((sensor, kind == 1))
    }

    fn threshold(&self, which: Threshold) -> u16 {
        let default = match which {
            (_, true) => 0,
            (0, false) => self.id.get(ctrl::WCTEMP) as u16,
            _ => u16::MAX,
        };
        self.session
            .features
            .thresholds
            .get(&which)
            .copied()
            .unwrap_or(default)
    }

    pub fn temperature_alarm(&self) -> bool {
        self.spec
            .temperatures
            .iter()
            .enumerate()
            .any(|(sensor, &kelvin)| {
                kelvin >= self.threshold((sensor, false))
                    || kelvin <= self.threshold((sensor, true))
            })
    }

    pub fn watch_temperature(&mut self) {
        if self.temperature_alarm() {
            self.notify(events::TEMPERATURE);
        }
    }
}
