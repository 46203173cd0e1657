// SPDX-License-Identifier: GPL-2.0

//! In no order of events does a controller get stuck, or get enabled after its removal.

mod routines;
mod world;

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

use nvme_proto::lifecycle::{
    Cause,
    State::{
        self,
        *, //
    },
};
use world::{
    Move,
    World, //
};

const STATES: [State; 9] = [
    New, Connecting, Remapping, Live, Activating, Resetting, Paused, Dead, Deleting,
];

/// Every world that can come about, nearest first. Events may repeat without limit.
struct Graph {
    worlds: Vec<World>,
    /// The move by which each was first reached, and from where.
    origins: Vec<Option<(Move, usize)>>,
    /// For each, the worlds that lead to it by a move that is sure to be made.
    sure_sources: Vec<Vec<usize>>,
}

/// Unoptimised, the default hasher would take most of the time.
#[derive(Default)]
struct QuickHasher(u64);

impl Hasher for QuickHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u8(byte));
    }

    fn write_u8(&mut self, value: u8) {
        self.0 = (self.0 ^ u64::from(value)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    // Discriminants and lengths, all small.
    fn write_usize(&mut self, value: usize) {
        self.write_u8(value as u8);
    }

    fn finish(&self) -> u64 {
        self.0 ^ (self.0 >> 32)
    }
}

static GRAPH: LazyLock<Graph> = LazyLock::new(|| {
    let mut graph = Graph {
        worlds: vec![World::new()],
        origins: vec![None],
        sure_sources: vec![vec![]],
    };
    let mut numbers = HashMap::<_, _, BuildHasherDefault<QuickHasher>>::default();
    numbers.insert(World::new(), 0);
    let mut from = 0;
    while let Some(&world) = graph.worlds.get(from) {
        for (how, next) in world.moves() {
            let to = *numbers.entry(next).or_insert_with(|| {
                graph.worlds.push(next);
                graph.origins.push(Some((how, from)));
                graph.sure_sources.push(vec![]);
                graph.worlds.len() - 1
            });
            if !matches!(how, Move::Chance(_)) {
                graph.sure_sources[to].push(from);
            }
        }
        from += 1;
    }
    graph
});

/// Fails with the shortest story that leads to a world which breaks `rule`.
fn always(rule: impl Fn(usize, &World) -> bool) {
    let Some(mut at) = (0..GRAPH.worlds.len()).find(|&n| !rule(n, &GRAPH.worlds[n])) else {
        return;
    };
    let mut story = vec![format!("{:?}", GRAPH.worlds[at])];
    while let Some((how, from)) = GRAPH.origins[at] {
        let what = match how {
            Move::Step(routine, op) => format!("{routine:?}: {op:?}"),
            Move::Due(what) | Move::Chance(what) => what.into(),
        };
        story.push(format!("{what} -> {:?}", GRAPH.worlds[at].state));
        at = from;
    }
    story.reverse();
    panic!("{}", story.join("\n"));
}

#[test]
fn every_state_is_explored() {
    println!("{} worlds", GRAPH.worlds.len());
    let seen: HashSet<_> = GRAPH.worlds.iter().map(|world| world.state).collect();
    assert_eq!(seen, STATES.into());
    assert!(GRAPH.worlds.iter().any(|world| world.rest.unbound));
}

/// Every task returns, removal included, and all I/O ends, even if the drive never answers again
/// and nobody comes to help with an unbind or a reset.
#[test]
fn nothing_waits_for_good() {
    let mut can_rest: Vec<_> = GRAPH.worlds.iter().map(World::is_at_rest).collect();
    let mut todo: Vec<_> = (0..can_rest.len()).filter(|&n| can_rest[n]).collect();
    while let Some(to) = todo.pop() {
        for &from in &GRAPH.sure_sources[to] {
            if !std::mem::replace(&mut can_rest[from], true) {
                todo.push(from);
            }
        }
    }
    always(|n, _| can_rest[n]);
}

#[test]
fn a_controller_at_rest_either_works_or_fails_io() {
    always(|_, world| {
        let rest = &world.rest;
        let works = world.state == Live;
        !world.is_at_rest()
            || (works != world.state.is_final()
                && rest.enabled == works
                && !(rest.frozen || rest.quiesced))
    });
}

#[test]
fn nothing_is_enabled_after_remove() {
    always(|_, world| {
        let enables = |(_, next): &(Move, World)| next.rest.enabled && !world.rest.enabled;
        !world.rest.removed || (world.state == Deleting && !world.moves().iter().any(enables))
    });
}

#[test]
fn an_unbound_device_is_off_and_left_alone() {
    always(|_, world| !world.rest.unbound || !(world.rest.enabled || world.may_touch_device()));
}

#[test]
fn only_a_bring_up_may_enable() {
    let allowed: Vec<_> = STATES.into_iter().filter(|s| s.may_enable()).collect();
    assert_eq!(allowed, [Connecting]);
}

#[test]
fn texts() {
    let names = "new connecting connecting live resetting resetting resetting dead deleting";
    assert_eq!(STATES.map(State::name).join(" "), names);
    for (cause, text) in [
        (Cause::Requested, "requested"),
        (Cause::Resume, "resume"),
        (Cause::PciReset, "PCI reset"),
        (Cause::PciError, "PCI error"),
    ] {
        assert_eq!(cause.to_string(), text);
    }
}
