// SPDX-License-Identifier: GPL-2.0

//! Mutexes, spinlocks and RCU.
//!
//! Each CPU has a lock that it holds in its read-side critical sections, which include those of
//! spinlocks. A grace period takes each of these locks in turn.

use crate::{atomic::helper, is_parallel, memory, this_cpu};
use loom::sync::{Mutex, MutexGuard};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

#[derive(Default)]
struct Lock {
    /// This borrows `mutex`, and so comes first.
    guard: Cell<Option<MutexGuard<'static, ()>>>,
    mutex: Mutex<()>,
}

thread_local! {
    /// By address. The lock for RCU has the CPU's number in its place.
    static LOCKS: RefCell<HashMap<usize, Rc<Lock>>> = RefCell::default();
    /// For each CPU, how deeply its read-side critical sections are nested.
    static RCU_DEPTHS: RefCell<Vec<u32>> = RefCell::default();
}

pub(crate) fn start(cpus: usize) {
    LOCKS.take();
    RCU_DEPTHS.set(vec![0; cpus]);
}

fn lock_at(address: usize) -> Option<Rc<Lock>> {
    memory::check(address, 1, false);
    is_parallel().then(|| LOCKS.with_borrow_mut(|all| all.entry(address).or_default().clone()))
}

fn acquire(address: usize, may_wait: bool) -> bool {
    let Some(lock) = lock_at(address) else {
        return true;
    };
    // SAFETY: The mutex does not move in its `Rc`, which also holds the guard and drops it first.
    let mutex = unsafe { &*std::ptr::from_ref(&lock.mutex) };
    let guard = match may_wait {
        true => mutex.lock().ok(),
        false => mutex.try_lock().ok(),
    };
    // Another thread may have freed the lock while this one was waiting.
    memory::check(address, 1, false);
    guard.map(|guard| lock.guard.set(Some(guard))).is_some()
}

#[no_mangle]
extern "C" fn mutex_lock(address: usize) {
    acquire(address, true);
}

#[no_mangle]
extern "C" fn mutex_unlock(address: usize) {
    if let Some(lock) = lock_at(address) {
        drop(lock.guard.take().expect("the lock is not held"));
    }
}

/// Runs `run` under a mutex that has only an address.
pub fn locked(address: usize, run: &mut dyn FnMut()) {
    mutex_lock(address);
    run();
    mutex_unlock(address);
}

/// Returns the new depth.
fn change_rcu_depth(step: i32) -> u32 {
    let cpu = this_cpu();
    RCU_DEPTHS.with_borrow_mut(|depths| {
        depths[cpu] = depths[cpu].checked_add_signed(step).unwrap();
        depths[cpu]
    })
}

#[export_name = "rust_helper_rcu_read_lock"]
extern "C" fn rcu_read_lock() {
    if is_parallel() && change_rcu_depth(1) == 1 {
        mutex_lock(this_cpu());
    }
}

#[export_name = "rust_helper_rcu_read_unlock"]
extern "C" fn rcu_read_unlock() {
    if is_parallel() && change_rcu_depth(-1) == 0 {
        mutex_unlock(this_cpu());
    }
}

/// Runs `run` in a read-side critical section.
pub fn rcu(run: &mut dyn FnMut()) {
    rcu_read_lock();
    run();
    rcu_read_unlock();
}

/// Waits for the read-side critical sections that have begun.
pub fn synchronize_rcu() {
    for cpu in 0..RCU_DEPTHS.with_borrow(Vec::len) {
        locked(cpu, &mut || ());
    }
}

fn spin_lock(address: usize, may_wait: bool) -> bool {
    rcu_read_lock();
    let is_locked = acquire(address, may_wait);
    if !is_locked {
        rcu_read_unlock();
    }
    is_locked
}

macro_rules! spinlock_helpers {
    ($disable:literal, $enable:literal) => {
        helper!("spin_lock" $disable, |lock: usize| -> () { _ = spin_lock(lock, true) });
        helper!("spin_trylock" $disable, |lock: usize| -> i32 { spin_lock(lock, false).into() });
        helper!("spin_unlock" $enable, |lock: usize| -> () {
            mutex_unlock(lock);
            rcu_read_unlock();
        });
    };
}

spinlock_helpers!("", "");
spinlock_helpers!("_irq_disable", "_irq_enable");
