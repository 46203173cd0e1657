// SPDX-License-Identifier: GPL-2.0

//! A model check of the controller's state machine.
//!
//! It explores every interleaving of the driver's tasks (see `model`), and checks that the
//! controller never deadlocks and is never enabled after its removal.

mod model;
mod routines;

use std::{
    collections::{
        HashMap,
        HashSet, //
    },
    hash::{
        BuildHasherDefault,
        Hasher, //
    },
    sync::LazyLock,
};

use model::{
    Model,
    Transition, //
};
use nvme_proto::lifecycle::{
    ResetCause,
    State::{
        self,
        *, //
    },
};

const STATES: [State; 9] = [
    New, Connecting, Remapping, Live, Activating, Resetting, Paused, Dead, Deleting,
];

/// The graph of all reachable model states, in breadth-first order. Events may repeat without
/// limit.
struct Graph {
    models: Vec<Model>,
    /// For each model state, the transition that first reached it and the index of its source.
    origins: Vec<Option<(Transition, usize)>>,
    /// For each model state, the states that lead to it by a transition that is guaranteed to
    /// happen.
    certain_sources: Vec<Vec<usize>>,
}

/// A cheap hasher. In an unoptimised build, the default one would take most of the test's time.
#[derive(Default)]
struct QuickHasher(u64);

impl Hasher for QuickHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u8(byte));
    }

    fn write_u8(&mut self, value: u8) {
        self.0 = (self.0 ^ u64::from(value)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    // These values are discriminants and lengths, which all fit in a byte.
    fn write_usize(&mut self, value: usize) {
        self.write_u8(value as u8);
    }

    fn finish(&self) -> u64 {
        self.0 ^ (self.0 >> 32)
    }
}

static GRAPH: LazyLock<Graph> = LazyLock::new(|| {
    let mut graph = Graph {
        models: vec![Model::new()],
        origins: vec![None],
        certain_sources: vec![vec![]],
    };
    let mut numbers = HashMap::<_, _, BuildHasherDefault<QuickHasher>>::default();
    numbers.insert(Model::new(), 0);
    let mut from = 0;
    while let Some(&model) = graph.models.get(from) {
        for (transition, next) in model.transitions() {
            let to = *numbers.entry(next).or_insert_with(|| {
                graph.models.push(next);
                graph.origins.push(Some((transition, from)));
                graph.certain_sources.push(vec![]);
                graph.models.len() - 1
            });
            if !matches!(transition, Transition::Possible(_)) {
                graph.certain_sources[to].push(from);
            }
        }
        from += 1;
    }
    graph
});

/// Asserts that `rule` holds in every model state. A failure prints the shortest trace that breaks
/// it.
fn assert_always(rule: impl Fn(usize, &Model) -> bool) {
    let Some(mut at) = (0..GRAPH.models.len()).find(|&n| !rule(n, &GRAPH.models[n])) else {
        return;
    };
    let mut trace = vec![format!("{:?}", GRAPH.models[at])];
    while let Some((transition, from)) = GRAPH.origins[at] {
        let what = match transition {
            Transition::Step(routine, op) => format!("{routine:?}: {op:?}"),
            Transition::Certain(what) | Transition::Possible(what) => what.into(),
        };
        trace.push(format!("{what} -> {:?}", GRAPH.models[at].state));
        at = from;
    }
    trace.reverse();
    panic!("{}", trace.join("\n"));
}

#[test]
fn every_state_is_explored() {
    println!("{} model states", GRAPH.models.len());
    let seen: HashSet<_> = GRAPH.models.iter().map(|model| model.state).collect();
    assert_eq!(seen, STATES.into());
    assert!(GRAPH.models.iter().any(|model| model.env.unbound));
}

/// Every task returns, including removal, and all I/O ends. That must hold even if the drive never
/// responds again and no user unbinds or resets it.
#[test]
fn no_interleaving_deadlocks() {
    let mut can_rest: Vec<_> = GRAPH.models.iter().map(Model::is_at_rest).collect();
    let mut todo: Vec<_> = (0..can_rest.len()).filter(|&n| can_rest[n]).collect();
    while let Some(to) = todo.pop() {
        for &from in &GRAPH.certain_sources[to] {
            if !std::mem::replace(&mut can_rest[from], true) {
                todo.push(from);
            }
        }
    }
    assert_always(|n, _| can_rest[n]);
}

#[test]
fn a_controller_at_rest_either_works_or_fails_io() {
    assert_always(|_, model| {
        let env = &model.env;
        let works = model.state == Live;
        !model.is_at_rest()
            || (works != model.state.is_final()
                && env.enabled == works
                && !(env.frozen || env.quiesced))
    });
}

#[test]
fn nothing_is_enabled_after_remove() {
    assert_always(|_, model| {
        let enables = |(_, next): &(Transition, Model)| next.env.enabled && !model.env.enabled;
        !model.env.removed || (model.state == Deleting && !model.transitions().iter().any(enables))
    });
}

#[test]
fn an_unbound_device_is_off_and_left_alone() {
    assert_always(|_, model| {
        !model.env.unbound || !(model.env.enabled || model.may_touch_device())
    });
}

#[test]
fn only_a_bring_up_may_enable() {
    let allowed: Vec<_> = STATES.into_iter().filter(|s| s.may_enable()).collect();
    assert_eq!(allowed, [Connecting]);
}

#[test]
fn state_names_and_reset_causes() {
    let names = "new connecting connecting live resetting resetting resetting dead deleting";
    assert_eq!(STATES.map(State::name).join(" "), names);
    for (cause, text) in [
        (ResetCause::Requested, "requested"),
        (ResetCause::Resume, "resume"),
        (ResetCause::PciReset, "PCI reset"),
        (ResetCause::PciError, "PCI error"),
    ] {
        assert_eq!(cause.to_string(), text);
    }
}
