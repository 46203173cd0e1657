// SPDX-License-Identifier: GPL-2.0

//! Time, and a workqueue with one worker. A delay is over whenever a thread calls [`run`].

use super::constant_functions;
use crate::bindings;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::replace;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[export_name = "jiffies"]
static JIFFIES: AtomicUsize = AtomicUsize::new(0);

/// Moves the clock on. A jiffy is a millisecond.
pub(crate) fn pass_time(jiffies: u32) {
    JIFFIES.fetch_add(jiffies as usize, Relaxed);
}

#[export_name = "kernel_ext_jiffies_to_msecs"]
extern "C" fn jiffies_to_msecs(jiffies: usize) -> u32 {
    jiffies as u32
}

#[no_mangle]
extern "C" fn __msecs_to_jiffies(msecs: u32) -> usize {
    msecs as usize
}

type Key = *mut bindings::work_struct;

struct Work {
    function: bindings::work_func_t,
    is_pending: bool,
}

thread_local! {
    /// The work that has not been disabled.
    static WORK: RefCell<BTreeMap<Key, Work>> = RefCell::default();
}

/// The addresses of these are the lock of `WORK`, and the lock that running work holds.
static LOCKS: [u8; 2] = [0; 2];

fn with_work(mut change: impl FnMut(&mut BTreeMap<Key, Work>)) {
    smp::locked(LOCKS.as_ptr().addr(), &mut || {
        WORK.with_borrow_mut(&mut change)
    });
}

fn as_worker(run: &mut dyn FnMut()) {
    smp::locked(LOCKS.as_ptr().addr() + 1, run);
}

/// Runs the first work that is pending.
pub(crate) fn run() {
    as_worker(&mut || {
        let mut found = None;
        with_work(|all| {
            if let Some((&key, work)) = all.iter_mut().find(|(_, work)| work.is_pending) {
                work.is_pending = false;
                found = work.function.map(|function| (function, key));
            }
        });
        if let Some((function, key)) = found {
            // SAFETY: The work is valid until it has been disabled, which waits for the worker.
            unsafe { function(key) };
        }
    });
}

#[export_name = "kernel_ext_init_kblockd_work"]
extern "C" fn init_kblockd_work(key: Key, function: bindings::work_func_t) {
    let is_pending = false;
    // This takes no lock, which would order the caller with other threads.
    WORK.with_borrow_mut(|all| {
        all.insert(
            key,
            Work {
                function,
                is_pending,
            },
        )
    });
}

#[no_mangle]
extern "C" fn kblockd_mod_delayed_work_on(_cpu: i32, key: Key) -> i32 {
    with_work(|all| _ = all.entry(key).and_modify(|work| work.is_pending = true));
    0
}

#[no_mangle]
extern "C" fn disable_delayed_work_sync(key: Key) -> bool {
    with_work(|all| _ = all.remove(&key));
    as_worker(&mut || ());
    false
}

#[export_name = "rust_helper_init_work_with_key"]
extern "C" fn init_work(key: Key, function: bindings::work_func_t) {
    init_kblockd_work(key, function);
}

#[no_mangle]
extern "C" fn kblockd_schedule_work(key: Key) -> i32 {
    let mut was_pending = false;
    with_work(|all| was_pending = replace(&mut all.get_mut(&key).unwrap().is_pending, true));
    (!was_pending).into()
}

#[no_mangle]
extern "C" fn queue_work_on(_cpu: i32, _queue: usize, key: Key) -> bool {
    kblockd_schedule_work(key) != 0
}

/// No test has more than one work item pending.
#[no_mangle]
extern "C" fn flush_work() {
    run();
}

constant_functions! {
    "kernel_ext_alloc_workqueue" "destroy_workqueue" => 1 << 12;
}
