// SPDX-License-Identifier: GPL-2.0

//! The kernel's memory, atomics, locks and RCU on loom, for code that knows nothing of loom.
//!
//! That code is compiled with `-Zsanitizer=thread`, which puts a call before each of its loads and
//! stores. This crate takes the place of ThreadSanitizer's library, and passes the accesses to
//! loom. It also has the C helpers that the `kernel` crate calls for atomics, barriers and locks.
//!
//! Only memory from [`alloc`] is tracked. Outside [`parallel`] there is one thread, so locks and
//! barriers do nothing. Outside [`explore`] loom is not used at all, and memory is the C library's.

mod atomic;
mod lock;
mod memory;

pub use atomic::Atomic;
pub use lock::{locked, rcu, synchronize_rcu};
pub use memory::{alloc, allocations, free, size_of_allocation};

use loom::thread::JoinHandle;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_PARALLEL: AtomicBool = AtomicBool::new(false);

loom::thread_local! {
    /// The thread's index in the argument of [`parallel`].
    static CPU: Cell<usize> = Cell::new(0);
}

fn is_parallel() -> bool {
    IS_PARALLEL.load(Relaxed)
}

fn this_cpu() -> usize {
    CPU.with(Cell::get)
}

/// Spawns a thread whose stack, unlike loom's own, has room for unoptimised code and a backtrace.
fn spawn(run: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let builder = loom::thread::Builder::new().stack_size(1 << 16);
    builder.spawn(run).unwrap()
}

/// Runs `scenario` once for each execution of its call of [`parallel`] that loom tells apart.
///
/// `LOOM_MAX_PREEMPTIONS` bounds the search. A process can run one search at a time.
pub fn explore(scenario: &'static (dyn Fn() + Sync)) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 5_000;
    builder.check(move || spawn(|| memory::in_arena(scenario)).join().unwrap());
}

/// Runs up to four threads, and waits for them.
///
/// The first is running at the start, so it takes a preemption for another to get ahead of it.
pub fn parallel(threads: &mut [&mut (dyn FnMut() + Send)]) {
    memory::start();
    atomic::start();
    lock::start(threads.len());
    IS_PARALLEL.store(true, Relaxed);
    let (first, others) = threads.split_first_mut().unwrap();
    let others = others.iter_mut().zip(1..).map(|(run, cpu)| {
        let run: &mut (dyn FnMut() + Send) = *run;
        // SAFETY: The thread is joined below. After a panic loom resumes no thread.
        let run: &'static mut (dyn FnMut() + Send) = unsafe { std::mem::transmute(run) };
        spawn(move || {
            CPU.with(|it| it.set(cpu));
            run();
        })
    });
    let others: Vec<_> = others.collect();
    first();
    for thread in others {
        thread.join().unwrap();
    }
    IS_PARALLEL.store(false, Relaxed);
    atomic::stop();
}

/// Lets the other threads run until `is_done` returns true.
pub fn wait_until(is_done: &mut dyn FnMut() -> bool) {
    for _ in 0..20 {
        if is_done() {
            return;
        }
        if is_parallel() {
            loom::thread::yield_now();
        }
    }
    panic!("a wait does not end");
}
