// SPDX-License-Identifier: GPL-2.0

//! Several submission queues for one completion queue, and how the controller picks between them.

use core::num::NonZeroU16;

use crate::{
    command::{
        feature,
        Command, //
    },
    identify::ControllerInfo,
};

/// The priority of a submission queue. "Urgent" is left out, since it can starve all others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Class {
    /// For ordinary I/O.
    #[default]
    Medium,
    /// For I/O that should pass all other.
    High,
    /// For I/O that can wait.
    Low,
}

impl Class {
    /// In the order of their queues' numbers.
    pub const ALL: [Self; 3] = [Self::Medium, Self::High, Self::Low];

    /// Returns its name.
    pub fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Medium => "medium",
            Self::Low => "low",
        }
    }

    /// Returns the Queue Priority (QPRIO) field.
    pub(crate) fn qprio(self) -> u16 {
        match self {
            Self::High => 0b01,
            Self::Medium => 0b10,
            Self::Low => 0b11,
        }
    }
}

/// Which submission queues each completion queue has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fan {
    /// One, with the same number.
    #[default]
    Single,
    /// One for each [`Class`].
    Ranked,
}

impl Fan {
    /// Returns the classes that have a queue.
    pub fn classes(self) -> &'static [Class] {
        match self {
            Self::Single => &[Class::Medium],
            Self::Ranked => &Class::ALL,
        }
    }

    /// Returns how many submission queues go with `completion_queues`, as far as there can be.
    pub fn submission_queues(self, completion_queues: u16) -> u16 {
        completion_queues.saturating_mul(self.classes().len() as u16)
    }

    /// Returns how many completion queues can be given theirs out of `submission_queues`.
    pub fn completion_queues(self, submission_queues: u16) -> u16 {
        submission_queues
            .checked_div(self.classes().len() as u16)
            .unwrap_or(0)
    }

    /// Makes the command that asks for `count` completion queues, and their submission queues.
    ///
    /// It comes before the first queue is created, after every reset.
    pub fn request(self, count: NonZeroU16) -> Command {
        // NSQR and NCQR are 0's based.
        let [nsqr, ncqr] = [self.submission_queues(count.get()), count.get()]
            .map(|queues| u32::from(queues.saturating_sub(1)));
        Command::set_feature(feature::NUMBER_OF_QUEUES, (ncqr << 16) | nsqr)
    }

    /// Returns how many completion queues may be created, given the `result` of a successful
    /// [`Self::request`] that `asked` for some.
    ///
    /// A controller may grant more than that, and different numbers of each kind of queue.
    pub fn granted(self, asked: NonZeroU16, result: u32) -> u16 {
        // NSQA and NCQA are 0's based.
        let [nsqa, ncqa] = [result as u16, (result >> 16) as u16].map(|n| n.saturating_add(1));
        self.completion_queues(nsqa).min(ncqa).min(asked.get())
    }
}

/// The numbers of a controller's I/O queues. The submission queues of a class are in one row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Numbering {
    /// How many rows there are.
    pub fan: Fan,
    /// The length of a row, which is the number of completion queues.
    pub pairs: u16,
}

impl Numbering {
    /// Returns the submission queue of `class` that belongs to completion queue `pair`.
    pub fn sq(self, pair: u16, class: Class) -> u16 {
        let row = match self.fan {
            Fan::Single => 0,
            Fan::Ranked => class as u16,
        };
        self.pairs.saturating_mul(row).saturating_add(pair)
    }

    /// Returns the submission queues of the first `count` completion queues.
    pub fn sqs(self, count: u16) -> impl Iterator<Item = u16> {
        let row = move |&class| (1..=count).map(move |pair| self.sq(pair, class));
        self.fan.classes().iter().flat_map(row)
    }
}

/// How many commands of each class the controller takes in a round, from 1 to 256.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weights {
    /// HPW.
    pub high: u32,
    /// MPW.
    pub medium: u32,
    /// LPW.
    pub low: u32,
}

impl Command {
    /// Makes the command that sets the weights, and the burst that `controller` recommends.
    ///
    /// Plain round robin ignores the weights, but needs the burst to have a limit.
    pub fn set_arbitration(controller: &ControllerInfo, weights: Weights) -> Self {
        /// As a power of two. One more would mean no limit.
        const LONGEST_BURST: u8 = 6;

        // The weights are 0's based.
        let [low, medium, high] = [weights.low, weights.medium, weights.high]
            .map(|weight| u8::try_from(weight.saturating_sub(1)).unwrap_or(u8::MAX));
        let burst = controller.arbitration_burst.min(LONGEST_BURST);
        let cdw11 = u32::from_le_bytes([burst, low, medium, high]);
        Self::set_feature(feature::ARBITRATION, cdw11)
    }
}
