// SPDX-License-Identifier: GPL-2.0

//! Who is registered with a namespace, who has reserved it, and how that may change.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::command::{refuse, status, Checked};

pub type Host = u16;

/// The one that has the PCI function. Tests act for the others.
pub const THIS_HOST: Host = 0;

/// What a host gives as its key, or `None` if it asks for that to be ignored.
type Claim = Option<u64>;

#[derive(Clone, Copy, Serialize)]
pub struct Held {
    /// RTYPE.
    pub kind: u8,
    acquirer: Host,
}

impl Held {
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
    pub generation: u32,
    pub keys: BTreeMap<Host, u64>,
    pub held: Option<Held>,
    /// Through a loss of power.
    pub persists: bool,
}

fn conflict_unless(allowed: bool) -> Checked {
    match allowed {
        true => Ok(()),
        false => refuse(status::RESERVATION_CONFLICT),
    }
}

impl Reservations {
    pub fn is_holder(&self, host: Host) -> bool {
        let holds = |held: Held| held.acquirer == host || held.belongs_to_all_registrants();
        self.keys.contains_key(&host) && self.held.is_some_and(holds)
    }

    pub fn admit(&self, host: Host, writes: bool) -> Checked {
        conflict_unless(self.held.is_none_or(|held| {
            self.is_holder(host)
                || held.admits_registrants() && self.keys.contains_key(&host)
                || held.lets_anyone_read() && !writes
        }))
    }

    fn authenticate(&self, host: Host, claim: Claim) -> Checked {
        let key = self.keys.get(&host);
        conflict_unless(key.is_some_and(|&key| claim.is_none_or(|claim| claim == key)))
    }

    /// Ends a change of the registrants. A reservation goes with its last holder.
    fn next_generation(&mut self) -> Checked {
        if !self.keys.keys().any(|&host| self.is_holder(host)) {
            self.held = None;
        }
        self.generation = self.generation.wrapping_add(1);
        Ok(())
    }

    pub fn register(&mut self, host: Host, key: u64) -> Checked {
        conflict_unless(*self.keys.entry(host).or_insert(key) == key)?;
        self.next_generation()
    }

    pub fn unregister(&mut self, host: Host, claim: Claim) -> Checked {
        self.authenticate(host, claim)?;
        self.keys.remove(&host);
        self.next_generation()
    }

    pub fn replace(&mut self, host: Host, claim: Claim, key: u64) -> Checked {
        if claim.is_some() {
            self.authenticate(host, claim)?;
        }
        self.keys.insert(host, key);
        self.next_generation()
    }

    pub fn acquire(&mut self, host: Host, claim: Claim, kind: u8) -> Checked {
        self.authenticate(host, claim)?;
        let held = *self.held.get_or_insert(Held {
            kind,
            acquirer: host,
        });
        conflict_unless(self.is_holder(host) && held.kind == kind)
    }

    pub fn preempt(&mut self, host: Host, claim: Claim, victim: u64, kind: u8) -> Checked {
        self.authenticate(host, claim)?;
        let shared = self.held.is_some_and(Held::belongs_to_all_registrants);
        let takes_over = match self.held {
            None => false,
            Some(_) if shared => victim == 0,
            Some(held) => self.keys.get(&held.acquirer) == Some(&victim),
        };
        if takes_over {
            self.keys
                .retain(|&it, &mut key| it == host || !shared && key != victim);
            self.held = Some(Held {
                kind,
                acquirer: host,
            });
        } else if self.held.is_some() && victim == 0 {
            return refuse(status::INVALID_FIELD);
        } else {
            conflict_unless(!shared || self.keys.values().any(|&key| key == victim))?;
            self.keys.retain(|_, &mut key| key != victim);
        }
        self.next_generation()
    }

    pub fn release(&mut self, host: Host, claim: Claim, kind: u8) -> Checked {
        self.authenticate(host, claim)?;
        if self.is_holder(host) && self.held.take_if(|held| held.kind == kind).is_none() {
            return refuse(status::INVALID_FIELD);
        }
        Ok(())
    }

    pub fn clear(&mut self, host: Host, claim: Claim) -> Checked {
        self.authenticate(host, claim)?;
        self.keys.clear();
        self.next_generation()
    }

    pub fn lose_power(&mut self) {
        if !self.persists {
            *self = Self::default();
        }
    }
}
