// SPDX-License-Identifier: GPL-2.0

//! Which submission queue is served next.

use crate::{command::bits, controller::Controller};

/// CC.AMS for weighted round robin with urgent priority class.
pub const WEIGHTED: u32 = 1;
const UNLIMITED_BURST: u32 = 7;

/// QPRIO.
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

/// The Arbitration feature.
#[derive(Clone, Copy, Default)]
pub struct Settings(pub u32);

impl Settings {
    fn burst(self) -> u32 {
        match bits(self.0, 0, 3) {
            UNLIMITED_BURST => u32::MAX,
            power => 1 << power,
        }
    }

    /// The weighted classes in the order of a round, each with the commands that it may start.
    fn weights(self) -> [(Priority, u32); 3] {
        [
            (Priority::High, 24),
            (Priority::Medium, 16),
            (Priority::Low, 8),
        ]
        .map(|(class, first)| (class, bits(self.0, first, 8) + 1))
    }
}

/// Queues that take turns, in the order of their ids.
#[derive(Default)]
struct RoundRobin {
    current: Option<u16>,
    burst_left: u32,
}

impl RoundRobin {
    fn pick(&mut self, waiting: &[u16], burst: u32) -> Option<u16> {
        let goes_on = self.burst_left > 0 && self.current.is_some_and(|id| waiting.contains(&id));
        if !goes_on {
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
    all: RoundRobin,
    classes: [RoundRobin; 4],
    /// The weighted class whose turn it is, and how many commands it has started in this round.
    turn: usize,
    started: u32,
}

impl Arbiter {
    fn pick_plain(&mut self, waiting: &[(u16, Priority)], settings: Settings) -> Option<u16> {
        let ids: Vec<_> = waiting.iter().map(|&(id, _)| id).collect();
        self.all.pick(&ids, settings.burst())
    }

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
        // One step more than a round, for a class that has used up its weight and is alone.
        let weights = settings.weights();
        for _ in 0..=weights.len() {
            let (class, weight) = weights[self.turn];
            if let Some(id) = (self.started < weight).then(|| pick_from(class)).flatten() {
                self.started += 1;
                return Some(id);
            }
            (self.turn, self.started) = ((self.turn + 1) % weights.len(), 0);
        }
        None
    }
}

impl Controller {
    /// Returns the queue from which to fetch a command, if any has one.
    pub fn arbitrate(&mut self) -> Option<u16> {
        let session = &mut self.session;
        let admin_only = session.paused || session.fetching_stopped;
        let waiting: Vec<_> = session
            .sqs
            .iter()
            .filter(|&(&id, sq)| sq.waiting() > 0 && (id == 0 || !admin_only))
            .map(|(&id, sq)| (id, sq.priority))
            .collect();
        let (arbiter, settings) = (&mut session.arbiter, session.features.arbitration);
        if waiting.is_empty() {
            // So that the order in which a backlog is served does not depend on earlier I/O.
            *arbiter = Arbiter::default();
            None
        } else if bits(self.registers.cc, 11, 3) == WEIGHTED {
            arbiter.pick_weighted(&waiting, settings)
        } else {
            arbiter.pick_plain(&waiting, settings)
        }
    }
}
