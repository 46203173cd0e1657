// SPDX-License-Identifier: GPL-2.0

//! A namespace's registrants and reservation, and the rules by which they change.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::command::{fail, status, CommandResult};

pub type Host = u16;

/// The host that the PCI function belongs to. Tests act on behalf of the others.
pub const THIS_HOST: Host = 0;

/// The current key that a command gives, or `None` if it sets Ignore Existing Key.
type GivenKey = Option<u64>;

#[derive(Clone, Copy, Serialize)]
pub struct Reservation {
    /// The reservation type (RTYPE). Odd types are Write Exclusive, and even ones Exclusive Access.
    /// Types 3 and 4 are Registrants Only, and 5 and 6 All Registrants.
    pub kind: u8,
    acquirer: Host,
}

impl Reservation {
    fn lets_anyone_read(self) -> bool {
        self.kind % 2 == 1
    }

    fn admits_registrants(self) -> bool {
        self.kind >= 3
    }

    fn belongs_to_all_registrants(self) -> bool {
        self.kind >= 5
    }
}

#[derive(Default, Serialize)]
pub struct Reservations {
    /// Counts the changes to the registrants (GEN).
    pub generation: u32,
    /// The key of each registered host.
    pub keys: BTreeMap<Host, u64>,
    pub held: Option<Reservation>,
    /// Persist Through Power Loss State (PTPLS).
    pub persists: bool,
}

fn conflict_unless(allowed: bool) -> CommandResult {
    if allowed {
        Ok(())
    } else {
        fail(status::RESERVATION_CONFLICT)
    }
}

impl Reservations {
    pub fn is_holder(&self, host: Host) -> bool {
        let holds = |held: Reservation| held.acquirer == host || held.belongs_to_all_registrants();
        self.keys.contains_key(&host) && self.held.is_some_and(holds)
    }

    /// Fails with Reservation Conflict if the reservation forbids a host to read, or to write.
    pub fn check_access(&self, host: Host, writes: bool) -> CommandResult {
        let Some(held) = self.held else { return Ok(()) };
        conflict_unless(
            self.is_holder(host)
                || held.admits_registrants() && self.keys.contains_key(&host)
                || held.lets_anyone_read() && !writes,
        )
    }

    /// Checks that a host is registered, and that the key it gives, if any, is its own.
    fn check_key(&self, host: Host, given: GivenKey) -> CommandResult {
        let key = self.keys.get(&host);
        conflict_unless(key.is_some_and(|&key| given.is_none_or(|given| given == key)))
    }

    /// Counts a change to the registrants, and releases the reservation if no holder is left.
    fn next_generation(&mut self) -> CommandResult {
        if !self.keys.keys().any(|&host| self.is_holder(host)) {
            self.held = None;
        }
        self.generation = self.generation.wrapping_add(1);
        Ok(())
    }

    /// Registers a host. Registering again succeeds only with the same key.
    pub fn register(&mut self, host: Host, key: u64) -> CommandResult {
        conflict_unless(*self.keys.entry(host).or_insert(key) == key)?;
        self.next_generation()
    }

    pub fn unregister(&mut self, host: Host, given: GivenKey) -> CommandResult {
        self.check_key(host, given)?;
        self.keys.remove(&host);
        self.next_generation()
    }

    pub fn replace(&mut self, host: Host, given: GivenKey, key: u64) -> CommandResult {
        if given.is_some() {
            self.check_key(host, given)?;
        }
        self.keys.insert(host, key);
        self.next_generation()
    }

    /// Acquires the reservation. Its holder may acquire it again with the same type.
    pub fn acquire(&mut self, host: Host, given: GivenKey, kind: u8) -> CommandResult {
        self.check_key(host, given)?;
        let held = *self.held.get_or_insert(Reservation {
            kind,
            acquirer: host,
        });
        conflict_unless(self.is_holder(host) && held.kind == kind)
    }

    /// Unregisters the hosts with a key, and takes the reservation over if that is its holder's
    /// key.
    ///
    /// An All Registrants reservation is taken over with key 0, which unregisters all other hosts.
    pub fn preempt(
        &mut self,
        host: Host,
        given: GivenKey,
        preempted_key: u64,
        kind: u8,
    ) -> CommandResult {
        self.check_key(host, given)?;
        let shared = self
            .held
            .is_some_and(Reservation::belongs_to_all_registrants);
        let takes_over = match self.held {
            None => false,
            Some(_) if shared => preempted_key == 0,
            Some(held) => self.keys.get(&held.acquirer) == Some(&preempted_key),
        };
        if takes_over {
            self.keys
                .retain(|&it, &mut key| it == host || !shared && key != preempted_key);
            self.held = Some(Reservation {
                kind,
                acquirer: host,
            });
        } else if self.held.is_some() && preempted_key == 0 {
            return fail(status::INVALID_FIELD);
        } else {
            conflict_unless(!shared || self.keys.values().any(|&key| key == preempted_key))?;
            self.keys.retain(|_, &mut key| key != preempted_key);
        }
        self.next_generation()
    }

    /// Releases the reservation. For a registrant that does not hold it, this does nothing.
    pub fn release(&mut self, host: Host, given: GivenKey, kind: u8) -> CommandResult {
        self.check_key(host, given)?;
        if !self.is_holder(host) {
            return Ok(());
        }
        if self.held.is_some_and(|held| held.kind != kind) {
            return fail(status::INVALID_FIELD);
        }
        self.held = None;
        Ok(())
    }

    pub fn clear(&mut self, host: Host, given: GivenKey) -> CommandResult {
        self.check_key(host, given)?;
        self.keys.clear();
        self.next_generation()
    }

    pub fn lose_power(&mut self) {
        if !self.persists {
            *self = Self::default();
        }
    }
}
