// SPDX-License-Identifier: GPL-2.0

//! Allocations, and plain accesses to them.
//!
//! During [`explore`](crate::explore) they come from an arena in which an execution reuses no
//! address, so each access beyond an allocation or after its end is found. Each word that the
//! threads access has a cell of loom's, which finds the data races.

use crate::{atomic, is_parallel};
use loom::cell::UnsafeCell;
use std::alloc::Layout;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::ptr;

/// The bytes that are tracked as one.
const WORD: usize = 4;
const RED_ZONE: usize = 64;
const POISON: u8 = 0xa5;

#[repr(align(4096))]
struct Arena(#[expect(dead_code, reason = "it is reached through pointers")] [u8; 1 << 20]);

static mut ARENA: Arena = Arena([0; 1 << 20]);

#[derive(Default)]
struct Memory {
    layouts: HashMap<usize, Layout>,
    /// For each word of the arena so far, whether it is allocated. `None` without the arena.
    is_allocated: Option<Vec<bool>>,
    cells: HashMap<usize, UnsafeCell<()>>,
    /// Loom takes the creation of a cell for a write, so these are made before the threads.
    spare_cells: Vec<UnsafeCell<()>>,
}

thread_local! {
    static MEMORY: RefCell<Memory> = RefCell::default();
}

/// Returns the indices of the words that these bytes have in the arena, if they are in it.
fn words(address: usize, len: usize) -> Option<Range<usize>> {
    let offset = address.wrapping_sub((&raw const ARENA).addr());
    (offset < size_of::<Arena>() && len != 0).then(|| offset / WORD..(offset + len).div_ceil(WORD))
}

pub(crate) fn in_arena(run: &dyn Fn()) {
    MEMORY.with_borrow_mut(|memory| memory.is_allocated = Some(Vec::new()));
    run();
}

pub(crate) fn start() {
    MEMORY.with_borrow_mut(|memory| {
        memory.cells.clear();
        memory.spare_cells.clear();
        memory.spare_cells.resize_with(400, UnsafeCell::default);
    });
}

/// Allocates memory that is filled with a poison value. `size` must not be zero.
pub fn alloc(size: usize, align: usize) -> *mut u8 {
    assert_ne!(size, 0);
    let layout = Layout::from_size_align(size, align.max(8)).unwrap();
    MEMORY.with_borrow_mut(|memory| {
        let first = if let Some(is_allocated) = &mut memory.is_allocated {
            let offset = (is_allocated.len() * WORD + RED_ZONE).next_multiple_of(layout.align());
            assert!(offset + size <= size_of::<Arena>(), "the arena is full");
            is_allocated.resize(offset / WORD, false);
            is_allocated.resize((offset + size).div_ceil(WORD), true);
            (&raw mut ARENA).cast::<u8>().wrapping_add(offset)
        } else {
            // SAFETY: The size is not zero.
            ptr::NonNull::new(unsafe { std::alloc::alloc(layout) })
                .unwrap()
                .as_ptr()
        };
        // SAFETY: These bytes were allocated above.
        unsafe { first.write_bytes(POISON, size) };
        memory.layouts.insert(first.expose_provenance(), layout);
        first
    })
}

/// Frees memory from [`alloc`], and panics if it is not allocated.
///
/// # Safety
///
/// The memory must not be used again.
pub unsafe fn free(first: *mut u8) {
    MEMORY.with_borrow_mut(|memory| {
        let layout = memory.layouts.remove(&first.addr()).expect("double free");
        let Some(words) = words(first.addr(), layout.size()) else {
            // SAFETY: `alloc` got the memory with this layout, and the caller gives it up.
            return unsafe { std::alloc::dealloc(first, layout) };
        };
        memory.is_allocated.as_mut().unwrap()[words.clone()].fill(false);
        if is_parallel() {
            let cells = words.filter_map(|word| memory.cells.get(&word));
            cells.for_each(|cell| cell.with_mut(|_| ()));
        }
    });
}

/// Returns the size that [`alloc`] was asked for.
pub fn size_of_allocation(first: *mut u8) -> usize {
    MEMORY.with_borrow(|memory| memory.layouts[&first.addr()].size())
}

/// Returns the number of allocations that have not been freed.
pub fn allocations() -> usize {
    MEMORY.with_borrow(|memory| memory.layouts.len())
}

pub(crate) fn is_allocated(address: usize) -> bool {
    let word = words(address, 1).unwrap().start;
    MEMORY.with_borrow(|memory| memory.is_allocated.as_ref().unwrap()[word])
}

/// Checks an access, and returns whether loom has seen it. One that is marked counts as a read,
/// since it races only with a plain write.
pub(crate) fn check(address: usize, len: usize, is_write: bool) -> bool {
    let Some(words) = words(address, len) else {
        return false;
    };
    MEMORY.with_borrow_mut(|memory| {
        let is_allocated = memory.is_allocated.as_ref().unwrap().get(words.clone());
        assert!(
            is_allocated.is_some_and(|words| !words.contains(&false)),
            "use after free, or access out of bounds"
        );
        if !is_parallel() {
            return false;
        }
        for word in words {
            let cell = memory.cells.entry(word);
            if is_write {
                cell.or_default().with_mut(|_| ());
            } else {
                let spare = || memory.spare_cells.pop().expect("too few spare cells");
                cell.or_insert_with(spare).with(|_| ());
            }
        }
        true
    })
}

fn access(address: usize, len: usize, is_write: bool) {
    if check(address, len, is_write) {
        atomic::before_plain_access(address..address + len, is_write);
    }
}

macro_rules! define_hooks {
    ($($len:literal)*) => {$(
        define_hooks!("read", $len, |address| access(address, $len, false));
        define_hooks!("write", $len, |address| access(address, $len, true));
        define_hooks!("unaligned_read", $len, |address| access(address, $len, false));
        define_hooks!("unaligned_write", $len, |address| access(address, $len, true));
        define_hooks!("volatile_read", $len, |address| atomic::before_read_once(address, $len));
        define_hooks!("volatile_write", $len, |address| atomic::before_write_once(address, $len));
    )*};
    ($kind:literal, $len:literal, |$address:ident| $body:expr) => {
        const _: () = {
            #[export_name = concat!("__tsan_", $kind, $len)]
            extern "C" fn hook($address: usize) {
                $body
            }
        };
    };
}

define_hooks!(1 2 4 8 16);

#[no_mangle]
extern "C" fn __tsan_init() {}

#[no_mangle]
unsafe extern "C" fn __tsan_memset(to: *mut u8, value: i32, len: usize) -> *mut u8 {
    access(to.addr(), len, true);
    // SAFETY: The compiler has put this call in the place of a `memset`.
    unsafe { to.write_bytes(value as u8, len) };
    to
}

#[no_mangle]
unsafe extern "C" fn __tsan_memmove(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    access(from.addr(), len, false);
    access(to.addr(), len, true);
    // SAFETY: The compiler has put this call in the place of a `memmove` or a `memcpy`.
    unsafe { to.copy_from(from, len) };
    to
}

#[no_mangle]
unsafe extern "C" fn __tsan_memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    // SAFETY: What `memcpy` accepts, `memmove` accepts too.
    unsafe { __tsan_memmove(to, from, len) }
}
