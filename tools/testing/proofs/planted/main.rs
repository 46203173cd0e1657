// SPDX-License-Identifier: GPL-2.0

//! Each test but the first has undefined behaviour on purpose, which shows that a sanitizer is at
//! work.

use std::{
    hint::black_box,
    mem::MaybeUninit,
    sync::{
        atomic::{
            AtomicBool,
            Ordering, //
        },
        Mutex, //
    },
    thread, //
};

#[test]
fn sound() {
    let count = Mutex::new(vec![0]);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..1000).for_each(|n| count.lock().unwrap().push(n)));
        }
    });
    assert_eq!(count.lock().unwrap().len(), 2001);
}

#[test]
fn use_after_free() {
    let owner = Box::new(1u32);
    let dangling = black_box(&raw const *owner);
    drop(owner);
    // SAFETY: None, since the memory has been freed.
    black_box(unsafe { *dangling });
}

#[test]
fn misaligned() {
    let words = [0u32; 2];
    let inside = black_box(words.as_ptr().wrapping_byte_add(1));
    // SAFETY: None, since the pointer is not aligned.
    black_box(unsafe { *inside });
}

#[test]
fn uninitialized() {
    let word = black_box(Box::new(MaybeUninit::<u32>::uninit()));
    // SAFETY: None, since nothing has written the word.
    println!("{}", unsafe { word.assume_init_read() });
}

#[test]
fn data_race() {
    static mut COUNT: u32 = 0;
    let is_done = AtomicBool::new(false);
    // SAFETY: None, since a relaxed flag does not order the two threads.
    let count = || unsafe { COUNT += 1 };
    thread::scope(|scope| {
        scope.spawn(|| {
            count();
            is_done.store(true, Ordering::Relaxed);
        });
        while !is_done.load(Ordering::Relaxed) {
            thread::yield_now();
        }
        count();
    });
}
