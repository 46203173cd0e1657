// SPDX-License-Identifier: GPL-2.0

//! Prints each access to the words that the host shares with the device, and decides what each load
//! returns.
//!
//! The code under test is compiled for ThreadSanitizer, so it calls a function before each access.
//! This crate is compiled without, and has those functions in the place of the sanitizer's library.

use std::{
    env,
    process,
    ptr,
    sync::Mutex, //
};

#[derive(Clone, Copy)]
struct Watched {
    name: &'static str,
    address: usize,
    size: usize,
}

struct State {
    watched: Vec<Watched>,
    /// The number of loads so far.
    loads: usize,
    /// A store is announced before it happens, so its value is read at the next event.
    store: Option<(&'static str, Watched)>,
}

static STATE: Mutex<State> = Mutex::new(State {
    watched: Vec::new(),
    loads: 0,
    store: None,
});

impl State {
    fn print_store(&mut self) {
        if let Some((kind, word)) = self.store.take() {
            let mut value = 0u64;
            let (from, to) = (word.address as *const u8, (&raw mut value).cast());
            // SAFETY: The caller of `watch` has promised that the word is valid and fits.
            unsafe { ptr::copy(from, to, word.size) };
            println!("{kind} {} {value}", word.name);
        }
    }

    fn find(&self, address: usize, size: usize) -> Option<Watched> {
        let overlaps =
            |it: &&Watched| it.address < address + size && address < it.address + it.size;
        let word = *self.watched.iter().find(overlaps)?;
        let is_whole = (word.address, word.size) == (address, size);
        assert!(is_whole, "{} is not accessed as one word", word.name);
        Some(word)
    }
}

/// Records the accesses to `size` bytes at `address` from now on.
///
/// # Safety
///
/// They must be at most 8, and valid for reads and writes until the program ends.
pub unsafe fn watch(name: &'static str, address: usize, size: usize) {
    STATE.lock().unwrap().watched.push(Watched {
        name,
        address,
        size,
    });
}

/// Prints a line after those of all accesses so far.
#[inline(never)]
pub fn event(line: &str) {
    STATE.lock().unwrap().print_store();
    println!("{line}");
}

/// Puts the next of the program's arguments in the word, for the load to find. If none is left, it
/// prints which word needs one and ends the program.
fn load(kind: &str, address: usize, size: usize) {
    let mut state = STATE.lock().unwrap();
    let Some(word) = state.find(address, size) else {
        return;
    };
    state.print_store();
    let Some(value) = env::args().nth(2 + state.loads) else {
        println!("needs {}", word.name);
        process::exit(0);
    };
    state.loads += 1;
    let bytes = value.parse::<u64>().unwrap().to_le_bytes();
    // SAFETY: The caller of `watch` has promised that the word is valid and has at most 8 bytes.
    unsafe { ptr::copy(bytes.as_ptr(), address as *mut u8, size) };
    println!("{kind} {} {value}", word.name);
}

fn store(kind: &'static str, address: usize, size: usize) {
    let mut state = STATE.lock().unwrap();
    if let Some(word) = state.find(address, size) {
        state.print_store();
        state.store = Some((kind, word));
    }
}

macro_rules! hooks {
    ($($size:literal)*) => {$(
        hooks!(@ "volatile_read", $size, load, "READ_ONCE");
        hooks!(@ "volatile_write", $size, store, "WRITE_ONCE");
        hooks!(@ "read", $size, load, "read");
        hooks!(@ "write", $size, store, "write");
        hooks!(@ "unaligned_read", $size, load, "read");
        hooks!(@ "unaligned_write", $size, store, "write");
    )*};
    (@ $name:literal, $size:literal, $handler:ident, $kind:literal) => {
        const _: () = {
            #[export_name = concat!("__tsan_", $name, $size)]
            extern "C" fn hook(address: usize) {
                $handler($kind, address, $size);
            }
        };
    };
}

hooks!(1 2 4 8 16);

#[no_mangle]
extern "C" fn __tsan_init() {}
