// SPDX-License-Identifier: GPL-2.0

//! Weighted round robin arbitration between submission queues.
//!
//! With priorities enabled, each completion queue has three submission queues, one for each
//! priority. This module requests and numbers those queues, and sets their weights.

use core::num::NonZeroU16;

use crate::{
    command::{
        feature,
        Command, //
    },
    identify::ControllerInfo,
};

/// The priority class of a submission queue. Urgent is left out, because it can starve the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SqPriority {
    /// For ordinary I/O.
    #[default]
    Medium,
    /// For I/O that should overtake other I/O.
    High,
    /// For I/O that can wait.
    Low,
}

impl SqPriority {
    /// All priorities, in the order in which their queues are numbered.
    pub const ALL: [Self; 3] = [Self::Medium, Self::High, Self::Low];

    /// Returns the name of the priority in lower case.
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

/// How many submission queues each completion queue has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SqsPerCq {
    /// One submission queue, with the same identifier as the completion queue.
    #[default]
    One,
    /// One submission queue for each [`SqPriority`].
    OnePerPriority,
}

impl SqsPerCq {
    /// Returns the priorities that have a submission queue.
    pub fn priorities(self) -> &'static [SqPriority] {
        match self {
            Self::One => &[SqPriority::Medium],
            Self::OnePerPriority => &SqPriority::ALL,
        }
    }

    /// Returns how many submission queues `completion_queues` need, saturating at 65535.
    pub fn submission_queues(self, completion_queues: u16) -> u16 {
        completion_queues.saturating_mul(self.priorities().len() as u16)
    }

    /// Returns how many completion queues can get a full set out of `submission_queues`.
    pub fn completion_queues(self, submission_queues: u16) -> u16 {
        submission_queues
            .checked_div(self.priorities().len() as u16)
            .unwrap_or(0)
    }

    /// Makes the Set Features command for Number of Queues. It requests `count` completion queues
    /// and their submission queues.
    ///
    /// Send it after every reset, before the first I/O queue is created.
    pub fn set_number_of_queues(self, count: NonZeroU16) -> Command {
        // NSQR and NCQR are 0's based.
        let [nsqr, ncqr] = [self.submission_queues(count.get()), count.get()]
            .map(|queues| u32::from(queues.saturating_sub(1)));
        Command::set_feature(feature::NUMBER_OF_QUEUES, (ncqr << 16) | nsqr)
    }

    /// Returns how many completion queues may be created. `result` is dword 0 of the completion of
    /// [`Self::set_number_of_queues`], and `asked` is the count that was requested.
    ///
    /// A controller may grant more than was requested, and may grant different numbers of
    /// submission and completion queues.
    pub fn granted(self, asked: NonZeroU16, result: u32) -> u16 {
        // NSQA and NCQA are 0's based.
        let [nsqa, ncqa] = [result as u16, (result >> 16) as u16].map(|n| n.saturating_add(1));
        self.completion_queues(nsqa).min(ncqa).min(asked.get())
    }
}

/// The assignment of identifiers to I/O submission queues.
///
/// With N completion queues, the medium-priority submission queues are 1 to N, the high-priority
/// ones N + 1 to 2N, and the low-priority ones 2N + 1 to 3N.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SqNumbering {
    /// How many submission queues each completion queue has.
    pub sqs_per_cq: SqsPerCq,
    /// The number of I/O completion queues.
    pub cq_count: u16,
}

impl SqNumbering {
    /// Returns the identifier of the submission queue with `priority` for completion queue `cq`.
    pub fn sq(self, cq: u16, priority: SqPriority) -> u16 {
        let group = match self.sqs_per_cq {
            SqsPerCq::One => 0,
            SqsPerCq::OnePerPriority => priority as u16,
        };
        self.cq_count.saturating_mul(group).saturating_add(cq)
    }

    /// Returns the identifiers of all submission queues of the first `count` completion queues.
    pub fn sqs(self, count: u16) -> impl Iterator<Item = u16> {
        let of_priority = move |&priority| (1..=count).map(move |cq| self.sq(cq, priority));
        self.sqs_per_cq.priorities().iter().flat_map(of_priority)
    }
}

/// How many commands of each priority the controller fetches in one round, from 1 to 256.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArbitrationWeights {
    /// High Priority Weight (HPW).
    pub high: u32,
    /// Medium Priority Weight (MPW).
    pub medium: u32,
    /// Low Priority Weight (LPW).
    pub low: u32,
}

impl Command {
    /// Makes the Set Features command for Arbitration, with `weights` and the Arbitration Burst
    /// that `controller` recommends.
    ///
    /// Plain round robin ignores the weights. It still needs a limited burst, or the controller
    /// could empty one queue before it turns to the next.
    pub fn set_arbitration(controller: &ControllerInfo, weights: ArbitrationWeights) -> Self {
        /// The largest limited Arbitration Burst, as a base-2 logarithm. 7 means "no limit".
        const MAX_BURST: u8 = 6;

        // The weights are 0's based.
        let [low, medium, high] = [weights.low, weights.medium, weights.high]
            .map(|weight| u8::try_from(weight.saturating_sub(1)).unwrap_or(u8::MAX));
        let burst = controller.arbitration_burst.min(MAX_BURST);
        let cdw11 = u32::from_le_bytes([burst, low, medium, high]);
        Self::set_feature(feature::ARBITRATION, cdw11)
    }
}
