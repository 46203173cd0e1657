// SPDX-License-Identifier: GPL-2.0

//! Atomics and barriers. A volatile access is a relaxed atomic one, as `READ_ONCE` is.
//!
//! A hook runs before its access, and does not learn the value. So loom's atomic holds only the
//! number of a store, and the hook puts the value of that store in memory for the access to find.
//! No other thread runs between the two.
//!
//! A fully ordered operation is only an acquire and a release here, which is weaker.

use crate::{is_parallel, memory, this_cpu};
use loom::sync::atomic::AtomicUsize;
use std::cell::{Cell, RefCell, UnsafeCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

/// Allocated memory that a thread has accessed atomically.
struct Location {
    address: usize,
    len: usize,
    /// An index into `values`.
    store: AtomicUsize,
    values: RefCell<Vec<[u8; 8]>>,
    /// The store whose value is in memory, and may not be in `values` yet.
    in_memory: Cell<usize>,
    /// The store that was executed last.
    last: Cell<usize>,
    /// An atomic for each CPU that has loaded from here. See [`Self::before_store`].
    readers: RefCell<BTreeMap<usize, Rc<AtomicUsize>>>,
}

thread_local! {
    static LOCATIONS: RefCell<BTreeMap<usize, Rc<Location>>> = RefCell::default();
    /// Loom takes the creation of an atomic for a plain write, so these precede the threads.
    static SPARES: RefCell<Vec<AtomicUsize>> = RefCell::default();
}

pub(crate) fn start() {
    SPARES.set((0..150).map(|_| AtomicUsize::new(0)).collect());
}

pub(crate) fn stop() {
    for location in LOCATIONS.take().into_values() {
        if memory::is_allocated(location.address) {
            location.before_plain_access();
        }
    }
}

fn spare() -> AtomicUsize {
    SPARES.with_borrow_mut(Vec::pop).expect("too few spares")
}

impl Location {
    /// Returns `None` if loom does not see accesses to these bytes.
    fn of(address: usize, len: usize) -> Option<Rc<Self>> {
        if !memory::check(address, len, false) {
            return None;
        }
        let new = || {
            Rc::new(Self {
                address,
                len,
                store: spare(),
                values: RefCell::new(vec![[0; 8]]),
                in_memory: Cell::new(0),
                last: Cell::new(0),
                readers: RefCell::default(),
            })
        };
        let this = LOCATIONS.with_borrow_mut(|all| all.entry(address).or_insert_with(new).clone());
        assert!(this.len == len && len <= 8, "an atomic changes its size");
        Some(this)
    }

    /// Puts the value of store `old` in memory, and takes what is there later for that of `new`.
    fn switch(&self, old: usize, new: usize) {
        // Another thread may have freed the memory while this one was preempted.
        assert!(memory::is_allocated(self.address), "use after free");
        let first = ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: The bytes are in the arena, and no other thread runs during this call.
        let bytes = unsafe { std::slice::from_raw_parts_mut(first, self.len) };
        let mut values = self.values.borrow_mut();
        values[self.in_memory.replace(new)][..self.len].copy_from_slice(bytes);
        bytes.copy_from_slice(&values[old][..self.len]);
    }

    fn before_load(&self, ordering: Ordering) {
        let mut readers = self.readers.borrow_mut();
        let ours = readers.entry(this_cpu()).or_insert_with(|| spare().into());
        let ours = ours.clone();
        drop(readers);
        ours.store(0, Relaxed);
        let store = self.store.load(ordering);
        self.switch(store, store);
    }

    /// Returns the number of the new store.
    ///
    /// Loom tries to move a store only ahead of the last access. If that is the thread's own load,
    /// it never tries the store ahead of other threads' loads. A store to their atomics makes it.
    fn before_store(&self) -> usize {
        let mut readers = self.readers.borrow().clone();
        if readers.remove(&this_cpu()).is_some() {
            readers.values().for_each(|theirs| theirs.store(0, Relaxed));
        }
        let mut values = self.values.borrow_mut();
        values.push([0; 8]);
        values.len() - 1
    }

    /// Prepares a read-modify-write. Like a `cmpxchg` that fails, it is only a relaxed load unless
    /// `would_change` finds that it would change the value in memory.
    fn before_update(&self, ordering: Ordering, would_change: &dyn Fn() -> bool) {
        let mut old = self.last.get();
        loop {
            self.switch(old, old);
            let new = would_change().then(|| self.before_store());
            // An exchange that cannot succeed is a load that never reads an old store.
            let (expected, to) = new.map_or((usize::MAX, 0), |new| (old, new));
            match self.store.compare_exchange(expected, to, ordering, Relaxed) {
                Ok(_) => {
                    self.last.set(to);
                    return self.switch(old, to);
                }
                Err(found) if found == old => return self.switch(old, old),
                Err(found) => old = found,
            }
        }
    }

    fn before_plain_access(&self) {
        // SAFETY: Loom's atomic is no real one, and reports a race with a store as a panic.
        let store = unsafe { self.store.unsync_load() };
        self.switch(store, store);
    }
}

pub(crate) fn before_plain_access(bytes: Range<usize>, is_write: bool) {
    LOCATIONS.with_borrow_mut(|all| {
        let near = all.range(bytes.start - 7..bytes.end).map(|(_, it)| it);
        let overlapping = near.filter(|it| it.address + it.len > bytes.start);
        for location in overlapping.cloned().collect::<Vec<_>>() {
            location.before_plain_access();
            if is_write {
                all.remove(&location.address);
            }
        }
    });
}

fn before_load(address: usize, len: usize, ordering: Ordering) {
    if let Some(location) = Location::of(address, len) {
        location.before_load(ordering);
    }
}

fn before_store(address: usize, len: usize, ordering: Ordering) {
    if let Some(location) = Location::of(address, len) {
        let new = location.before_store();
        location.store.store(new, ordering);
        location.last.set(new);
        location.switch(new, new);
    }
}

pub(crate) fn before_read_once(address: usize, len: usize) {
    before_load(address, len, Relaxed);
}

pub(crate) fn before_write_once(address: usize, len: usize) {
    before_store(address, len, Relaxed);
}

/// An integer for the threads of [`parallel`](crate::parallel) to share.
#[derive(Default)]
#[repr(transparent)]
pub struct Atomic<T>(UnsafeCell<T>);

// SAFETY: Loom's threads take turns on one thread of the process, and only they share the value.
unsafe impl<T> Sync for Atomic<T> {}

macro_rules! impl_atomic {
    ($($integer:ty),*) => {$(
        // The methods are neither generic nor inline, so that the compiler adds no hooks to them.
        impl Atomic<$integer> {
            /// Returns the value.
            #[inline(never)]
            pub fn load(&self, ordering: Ordering) -> $integer {
                before_load(self.0.get().addr(), size_of::<$integer>(), ordering);
                // SAFETY: No other thread is running, and no reference to the value exists.
                unsafe { *self.0.get() }
            }

            /// Sets the value.
            #[inline(never)]
            pub fn store(&self, value: $integer, ordering: Ordering) {
                before_store(self.0.get().addr(), size_of::<$integer>(), ordering);
                // SAFETY: No other thread is running, and no reference to the value exists.
                unsafe { *self.0.get() = value }
            }

            /// Changes the value in one step, and returns the old one. If the value stays the same,
            /// nothing is ordered.
            #[inline(never)]
            pub fn update(
                &self,
                ordering: Ordering,
                change: &dyn Fn($integer) -> $integer,
            ) -> $integer {
                // SAFETY: No other thread is running, and no reference to the value exists.
                let get = || unsafe { *self.0.get() };
                if let Some(location) = Location::of(self.0.get().addr(), size_of::<$integer>()) {
                    location.before_update(ordering, &|| change(get()) != get());
                }
                let new = change(get());
                // SAFETY: No other thread is running, and no reference to the value exists.
                unsafe { self.0.get().replace(new) }
            }
        }
    )*};
}

impl_atomic!(i8, i32, u32, i64);

impl<T> Atomic<T> {
    /// Creates an integer.
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }
}

/// Defines the C function `rust_helper_` and the parts of a name, for the `kernel` crate to call.
macro_rules! helper {
    ($($name:literal)+, |$($argument:ident: $type:ty),*| -> $result:ty $body:block) => {
        const _: () = {
            #[export_name = concat!("rust_helper_", $($name),+)]
            extern "C" fn helper($($argument: $type),*) -> $result $body
        };
    };
}
pub(crate) use helper;

macro_rules! atomic_helpers {
    ($prefix:literal, $t:ty) => {
        helper!($prefix "read", |it: &Atomic<$t>| -> $t { it.load(Relaxed) });
        helper!($prefix "read_acquire", |it: &Atomic<$t>| -> $t { it.load(Acquire) });
        helper!($prefix "set", |it: &Atomic<$t>, new: $t| -> () { it.store(new, Relaxed) });
        helper!($prefix "set_release", |it: &Atomic<$t>, new: $t| -> () { it.store(new, Release) });
        atomic_helpers!($prefix, $t, "", AcqRel);
        atomic_helpers!($prefix, $t, "_acquire", Acquire);
        atomic_helpers!($prefix, $t, "_release", Release);
        atomic_helpers!($prefix, $t, "_relaxed", Relaxed);
    };
    ($prefix:literal, $t:ty, $suffix:literal, $ordering:ident) => {
        helper!($prefix "xchg" $suffix, |it: &Atomic<$t>, new: $t| -> $t {
            it.update($ordering, &|_| new)
        });
        helper!($prefix "try_cmpxchg" $suffix, |it: &Atomic<$t>, old: &mut $t, new: $t| -> bool {
            let expected = *old;
            *old = it.update($ordering, &|value| if value == expected { new } else { value });
            *old == expected
        });
        helper!($prefix "fetch_add" $suffix, |step: $t, it: &Atomic<$t>| -> $t {
            it.update($ordering, &|value| value.wrapping_add(step))
        });
        helper!($prefix "fetch_sub" $suffix, |step: $t, it: &Atomic<$t>| -> $t {
            it.update($ordering, &|value| value.wrapping_sub(step))
        });
    };
}

atomic_helpers!("atomic_i8_", i8);
atomic_helpers!("atomic_", i32);
atomic_helpers!("atomic64_", i64);
atomic_helpers!("atomic_ptr_", i64);

helper!("REFCOUNT_INIT", |count: i32| -> i32 { count });
helper!("refcount_inc", |count: &Atomic<i32>| -> () {
    assert!(count.update(Relaxed, &|count| count + 1) > 0);
});
helper!("refcount_dec_and_test", |count: &Atomic<i32>| -> bool {
    let is_last = count.update(Release, &|count| count - 1) == 1;
    is_last && count.load(Acquire) == 0
});

helper!("readl", |register: &Atomic<u32>| -> u32 {
    register.load(Acquire)
});
helper!("writel", |value: u32, register: &Atomic<u32>| -> () {
    register.store(value, Release)
});

macro_rules! barrier_helpers {
    ($($name:literal $ordering:ident),*) => {$(
        helper!($name, | | -> () {
            if is_parallel() {
                loom::sync::atomic::fence($ordering);
            }
        });
    )*};
}

barrier_helpers!("dma_rmb" Acquire, "dma_wmb" Release, "dma_mb" SeqCst, "mb" SeqCst);
