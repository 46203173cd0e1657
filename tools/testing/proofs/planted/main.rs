// SPDX-License-Identifier: GPL-2.0

//! Each test but the first has undefined behaviour on purpose, which shows that a sanitizer is at
//! work.

use std::hint::black_box;

#[test]
fn sound() {
    assert_eq!(*black_box(Box::new(1u32)), 1);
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
