// SPDX-License-Identifier: GPL-2.0

//! Sleepable RCU. An `srcu_struct` is nothing but the number of its readers.

use super::constant_functions;
use std::{cell::Cell, ptr};

/// Changes the count under a lock, which has the next word. Returns the new count.
fn add(readers: &Cell<u32>, step: i32) -> u32 {
    let mut count = 0;
    smp::locked(ptr::from_ref(readers).addr() + 4, &mut || {
        count = readers.get().checked_add_signed(step).unwrap();
        readers.set(count);
    });
    count
}

#[export_name = "rust_helper_init_srcu_struct_with_key"]
extern "C" fn init(readers: &Cell<u32>) -> i32 {
    readers.set(0);
    0
}

#[export_name = "rust_helper_srcu_read_lock"]
extern "C" fn read_lock(readers: &Cell<u32>) -> i32 {
    add(readers, 1);
    0
}

#[export_name = "rust_helper_srcu_read_unlock"]
extern "C" fn read_unlock(readers: &Cell<u32>) {
    add(readers, -1);
}

#[export_name = "rust_helper_srcu_readers_active"]
extern "C" fn has_readers(readers: &Cell<u32>) -> bool {
    add(readers, 0) != 0
}

#[export_name = "synchronize_srcu_expedited"]
extern "C" fn synchronize(readers: &Cell<u32>) {
    smp::wait_until(&mut || !has_readers(readers));
}

constant_functions! {
    "srcu_barrier" "cleanup_srcu_struct" => 0;
}
