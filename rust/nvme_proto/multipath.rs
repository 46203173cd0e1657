// SPDX-License-Identifier: GPL-2.0

//! Choosing among the paths to a namespace. A *path* is a namespace as one controller reaches it.

use core::{
    fmt,
    ops::{
        BitOr,
        RangeInclusive, //
    }, //
};

/// How I/O is spread over the paths that are in the best [`Condition`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoPolicy {
    /// Use the path whose controller is nearest to the submitter's NUMA node.
    Numa,
    /// Use each path in turn.
    RoundRobin,
    /// Use the path whose controller has the fewest commands in flight.
    QueueDepth,
}

impl IoPolicy {
    /// The names that users give the policies, in the order of the variants.
    pub const NAMES: &'static [&'static str] = &["numa", "round-robin", "queue-depth"];

    /// Returns the policy that has this index in [`Self::NAMES`], or else the default one.
    #[inline]
    pub fn from_index(index: u32) -> Self {
        match index {
            1 => Self::RoundRobin,
            2 => Self::QueueDepth,
            _ => Self::Numa,
        }
    }

    /// Returns the policy's name.
    pub fn name(self) -> &'static str {
        Self::NAMES.get(self as usize).copied().unwrap_or_default()
    }

    /// Returns the one of `paths` that the next command should take, unless none is usable.
    ///
    /// `last` is the [`Candidate::id`] of the path that was chosen before. Of paths that are
    /// equally good, the first is chosen.
    pub fn choose<P>(
        self,
        paths: impl Iterator<Item = (P, Candidate)>,
        last: u32,
    ) -> Option<(P, Candidate)> {
        let cost = |path: &Candidate| match self {
            Self::Numa => path.distance,
            // The identifiers above `last` come first, and then the order wraps around.
            Self::RoundRobin => path.id.wrapping_sub(last).wrapping_sub(1),
            Self::QueueDepth => path.depth,
        };
        paths
            .filter(|(_, path)| path.condition.is_usable())
            .min_by_key(|(_, path)| (path.condition, cost(path)))
    }
}

/// What an [`IoPolicy`] needs to know about a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// A number that no other path to the namespace has.
    pub id: u32,
    /// What speaks against the path.
    pub condition: Condition,
    /// The NUMA distance between the submitter and the controller.
    pub distance: u32,
    /// The number of commands that the controller has in flight.
    pub depth: u32,
}

/// The set of things that speak against using a path.
///
/// A graver one has a higher bit, so the lower of two conditions is the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition(pub u32);

impl Condition {
    /// Nothing speaks against the path.
    pub const GOOD: Self = Self(0);
    /// The ANA state is Non-Optimized.
    pub const NON_OPTIMIZED: Self = Self(1 << 0);
    /// The ANA log cannot be read or omits the namespace, so only trying the path can tell.
    pub const ANA_UNKNOWN: Self = Self(1 << 1);
    /// An I/O command of the controller has recently timed out.
    pub const TIMEOUTS: Self = Self(1 << 2);
    /// A command has recently failed with a Path Related Status. This ranks below the others, so
    /// that every other path is tried before such errors reach the user.
    pub const PATH_ERRORS: Self = Self(1 << 3);
    /// The driver is being unbound from the controller, which can still write dirty data back.
    pub const UNBINDING: Self = Self(1 << 4);
    /// The ANA state allows no I/O. This and the conditions below make a path unusable.
    pub const ANA_UNUSABLE: Self = Self(1 << 5);
    /// A command has shown that the ANA state has changed, and the log has yet to be read.
    pub const ANA_PENDING: Self = Self(1 << 6);
    /// The path's size or format is not that of the shared disk.
    pub const OTHER_FORMAT: Self = Self(1 << 7);
    /// A command through another controller may have changed the format, and a scan has yet to
    /// find out.
    pub const NEEDS_SCAN: Self = Self(1 << 8);
    /// The controller is being started, reset or paused.
    pub const NOT_LIVE: Self = Self(1 << 9);
    /// The namespace has been detached from the controller, or the path is being deleted.
    pub const GONE: Self = Self(1 << 10);
    /// The controller has been disabled for good.
    pub const DEAD: Self = Self(1 << 11);

    const DESCRIPTIONS: [(Self, &'static str); 12] = [
        (Self::DEAD, "the controller is dead"),
        (Self::GONE, "the namespace is gone"),
        (Self::NOT_LIVE, "the controller is not live"),
        (Self::NEEDS_SCAN, "the format may have changed"),
        (Self::OTHER_FORMAT, "its format is not the disk's"),
        (Self::ANA_PENDING, "its ANA state is being read"),
        (Self::ANA_UNUSABLE, "its ANA state allows no I/O"),
        (Self::UNBINDING, "the driver is being unbound"),
        (Self::PATH_ERRORS, "a command has had a path error"),
        (Self::TIMEOUTS, "a command has timed out"),
        (Self::ANA_UNKNOWN, "its ANA state is unknown"),
        (Self::NON_OPTIMIZED, "it is not optimized"),
    ];

    /// Returns whether the two have anything in common.
    #[inline]
    pub fn has_any(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Returns whether I/O may be sent along the path.
    #[inline]
    pub fn is_usable(self) -> bool {
        self.0 < Self::ANA_UNUSABLE.0
    }

    /// Returns whether the path is usable or may become so, which makes it worth waiting for.
    pub fn is_available(self) -> bool {
        self.is_usable() || !self.has_any(Self::UNBINDING | Self::GONE | Self::DEAD)
    }
}

impl BitOr for Condition {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Lists what speaks against the path, the gravest first.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for &(condition, description) in &Self::DESCRIPTIONS {
            if self.has_any(condition) {
                write!(f, "{separator}{description}")?;
                separator = ", ";
            }
        }
        Ok(())
    }
}

/// One command that keeps failing on a path. It is known by a sector, since each attempt is a new
/// request, which may have merged with others.
///
/// A series of errors of different commands, each of which then succeeds, is no reason to give up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailingCommand {
    sector: u64,
    error: Condition,
    first_ms: u64,
    last_ms: u64,
    /// If it has not failed again by then, it has ended on another path.
    expiry_ms: u64,
}

impl FailingCommand {
    /// Records that a command for `sectors` has had `error` at the start of `window_ms`, and
    /// would have it again by the end. It is kept in `slot` unless another command is.
    ///
    /// Returns for how many milliseconds the command in `slot` has been having that error.
    pub fn record_error(
        slot: &mut Option<Self>,
        sectors: &RangeInclusive<u64>,
        error: Condition,
        window_ms: RangeInclusive<u64>,
    ) -> u64 {
        let (now_ms, expiry_ms) = window_ms.into_inner();
        slot.take_if(|known| now_ms >= known.expiry_ms);
        let known = slot.get_or_insert(Self {
            sector: *sectors.start(),
            error,
            first_ms: now_ms,
            last_ms: now_ms,
            expiry_ms,
        });
        if known.error != error {
            return 0;
        }
        if sectors.contains(&known.sector) {
            (known.last_ms, known.expiry_ms) = (now_ms, expiry_ms);
        }
        known.last_ms.saturating_sub(known.first_ms)
    }

    /// Empties `slot` if its command is among the `sectors` that have succeeded, or has expired.
    pub fn record_success(slot: &mut Option<Self>, sectors: &RangeInclusive<u64>, now_ms: u64) {
        slot.take_if(|known| sectors.contains(&known.sector) || now_ms >= known.expiry_ms);
    }
}

/// Ascending numbers, displayed as the kernel lists CPUs and NUMA nodes: `0-2,5`.
pub struct Ranges<I>(pub I);

impl<I: Iterator<Item = u32> + Clone> fmt::Display for Ranges<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut numbers, mut separator) = (self.0.clone().peekable(), "");
        while let Some(first) = numbers.next() {
            let mut last = first;
            while let Some(next) = numbers.next_if(|&next| next == last.wrapping_add(1)) {
                last = next;
            }
            write!(f, "{separator}{first}")?;
            if last != first {
                write!(f, "-{last}")?;
            }
            separator = ",";
        }
        Ok(())
    }
}
