// SPDX-License-Identifier: GPL-2.0

//! Command arbitration: the choice of the submission queue to fetch from next.

use crate::{command::bits, controller::Controller};

/// CC.AMS for weighted round robin with urgent priority class.
pub const WEIGHTED: u32 = 1;
/// The Arbitration Burst that means no limit.
const UNLIMITED_BURST: u32 = 7;

/// A submission queue's priority class (QPRIO).
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Priority {
    #[default]
    Urgent,
    High,
    Medium,
    Low,
}

impl Priority {
    pub fn from_bits(qprio: u32) -> Self {
        [Self::Urgent, Self::High, Self::Medium, Self::Low][qprio as usize]
    }
}

/// The value of the Arbitration feature.
#[derive(Clone, Copy, Default)]
pub struct Settings(pub u32);

impl Settings {
    /// Returns how many commands in a row may be fetched from one queue.
    fn burst(self) -> u32 {
        match bits(self.0, 0, 3) {
            UNLIMITED_BURST => u32::MAX,
            power => 1 << power,
        }
    }

    /// Returns the weighted classes in order of service, each with its number of commands per
    /// round.
    fn weights(self) -> [(Priority, u32); 3] {
        [
            (Priority::High, 24),
            (Priority::Medium, 16),
            (Priority::Low, 8),
        ]
        .map(|(class, first)| (class, bits(self.0, first, 8) + 1))
    }
}

/// Round robin among queues, in the order of their ids.
#[derive(Default)]
struct RoundRobin {
    /// The queue that was picked last.
    current: Option<u16>,
    burst_left: u32,
}

impl RoundRobin {
    /// Picks one of `waiting`, the ids in ascending order of the queues that have commands.
    fn pick(&mut self, waiting: &[u16], burst: u32) -> Option<u16> {
        let burst_continues =
            self.burst_left > 0 && self.current.is_some_and(|id| waiting.contains(&id));
        if !burst_continues {
            let later = waiting.iter().find(|&&id| Some(id) > self.current);
            self.current = Some(*later.or(waiting.first())?);
            self.burst_left = burst;
        }
        self.burst_left -= 1;
        self.current
    }
}

#[derive(Default)]
pub struct Arbiter {
    /// The position of plain round robin.
    all: RoundRobin,
    /// The position within each priority class, under weighted round robin.
    classes: [RoundRobin; 4],
    /// The index in `Settings::weights` of the class that is being served.
    turn: usize,
    /// The number of commands that this class has had in this round.
    started: u32,
}

impl Arbiter {
    fn pick_plain(&mut self, waiting: &[(u16, Priority)], settings: Settings) -> Option<u16> {
        let ids: Vec<_> = waiting.iter().map(|&(id, _)| id).collect();
        self.all.pick(&ids, settings.burst())
    }

    /// Serves the admin queue first, then the urgent class, and then the weighted classes.
    fn pick_weighted(&mut self, waiting: &[(u16, Priority)], settings: Settings) -> Option<u16> {
        if let Some((0, _)) = waiting.first() {
            return Some(0);
        }
        let mut pick_from = |class: Priority| {
            let members = waiting.iter().filter(|&&(_, it)| it == class);
            let ids: Vec<_> = members.map(|&(id, _)| id).collect();
            self.classes[class as usize].pick(&ids, settings.burst())
        };
        if let Some(id) = pick_from(Priority::Urgent) {
            return Some(id);
        }
        // The loop takes one step more than there are classes. If only the current class has
        // commands and it has used up its weight, the turn must come back to it.
        let weights = settings.weights();
        for _ in 0..=weights.len() {
            let (class, weight) = weights[self.turn];
            if self.started < weight {
                if let Some(id) = pick_from(class) {
                    self.started += 1;
                    return Some(id);
                }
            }
            self.turn = (self.turn + 1) % weights.len();
            self.started = 0;
        }
        None
    }
}

impl Controller {
    /// Returns the queue from which to fetch a command, if any has one.
    pub fn arbitrate(&mut self) -> Option<u16> {
        let runtime = &mut self.runtime;
        let admin_only = runtime.paused || runtime.fetching_stopped;
        let waiting: Vec<_> = runtime
            .sqs
            .iter()
            .filter(|&(&id, sq)| sq.waiting() > 0 && (id == 0 || !admin_only))
            .map(|(&id, sq)| (id, sq.priority))
            .collect();
        let arbiter = &mut runtime.arbiter;
        let settings = runtime.features.arbitration;
        if waiting.is_empty() {
            // Starting afresh makes the order in which a backlog is served independent of earlier
            // I/O.
            *arbiter = Arbiter::default();
            None
        } else if bits(self.registers.cc, 11, 3) == WEIGHTED {
            arbiter.pick_weighted(&waiting, settings)
        } else {
            arbiter.pick_plain(&waiting, settings)
        }
    }
}
