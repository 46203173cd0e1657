// SPDX-License-Identifier: GPL-2.0

//! A character device's open file, and io_uring commands for it on a registered buffer.
//!
//! A command is freed when it is done, and its task work runs at once.

use super::{
    constant_functions,
    io::{Io, Outcome},
};
use crate::bindings::{self, io_uring_cmd};
use kernel::{prelude::*, sync::Arc, types::Opaque};
use kernel_ext::chrdev::{self, Node, Region};
use std::{cell::Cell, ptr};

thread_local! {
    static OPERATIONS: Cell<Option<&'static bindings::file_operations>> = const { Cell::new(None) };
}

pub(crate) struct File<T> {
    raw: Opaque<bindings::file>,
    operations: &'static bindings::file_operations,
    _node: Node<T>,
}

// SAFETY: Nothing writes to the file while it is open, and the operations are constant.
unsafe impl<T> Sync for File<T> {}

#[repr(C)]
struct Command {
    raw: Opaque<io_uring_cmd>,
    io: *const Io,
    /// The submission entry, whose payload is the length of the read.
    sqe: [u64; 8],
}

impl<T: chrdev::File> File<T> {
    pub(crate) fn open(data: T) -> Self {
        let region = Region::new(c"file").unwrap();
        let _node = Node::new(&region, 0, Arc::new(data, GFP_KERNEL).unwrap()).unwrap();
        let (raw, operations) = (Opaque::zeroed(), OPERATIONS.take().unwrap());
        let mut inode = bindings::inode::default();
        // SAFETY: The file is new, and the inode has the node's number, which is zero.
        let result = unsafe { operations.open.unwrap()(&mut inode, raw.get()) };
        assert_eq!(result, 0);
        Self {
            raw,
            operations,
            _node,
        }
    }

    pub(crate) fn submit(&self, io: &Io) {
        if !self.try_submit(io) {
            io.set_outcome(Outcome::Refused);
        }
    }

    /// Issues a command for `io`, which must outlive it. Returns whether the driver has taken it.
    pub(crate) fn try_submit(&self, io: &Io) -> bool {
        let mut sqe = [0; 8];
        sqe[bindings::URING_PAYLOAD_OFFSET / 8] = io.len().into();
        let raw = Opaque::zeroed();
        let command = KBox::into_raw(KBox::new(Command { raw, io, sqe }, GFP_KERNEL).unwrap());
        let raw = command.cast::<io_uring_cmd>();
        // SAFETY: The command is new, and starts with its `io_uring_cmd`. The file is open.
        let result = unsafe {
            (*raw).sqe = (&raw const (*command).sqe).cast();
            ((*raw).file, (*raw).flags) = (self.raw.get(), bindings::URING_CMD_FIXED);
            self.operations.uring_cmd.unwrap()(raw.cast(), 0)
        };
        let is_queued = result == EIOCBQUEUED.to_errno();
        if !is_queued {
            // SAFETY: The command is the box from above, and the driver has not taken it.
            drop(unsafe { KBox::from_raw(command) });
        }
        is_queued
    }
}

impl<T> Drop for File<T> {
    fn drop(&mut self) {
        // SAFETY: The file is open, and is not used again. `kernel_ext` ignores the inode.
        unsafe { self.operations.release.unwrap()(ptr::null_mut(), self.raw.get()) };
    }
}

impl Command {
    fn io<'a>(&self) -> &'a Io {
        // SAFETY: The read outlives its command.
        unsafe { &*self.io }
    }
}

#[no_mangle]
extern "C" fn __register_chrdev(
    _major: u32,
    _first_minor: u32,
    _count: u32,
    _name: usize,
    operations: &'static bindings::file_operations,
) -> i32 {
    OPERATIONS.set(Some(operations));
    0
}

#[export_name = "kernel_ext_uring_cmd_import_direct"]
extern "C" fn import_direct(command: &Command) -> bindings::kernel_ext_bvecs {
    let vectors = command.io().data();
    bindings::kernel_ext_bvecs {
        first: vectors.as_ptr(),
        offset: 0,
        count: vectors.len() as u32,
    }
}

#[export_name = "kernel_ext_io_uring_cmd_do_in_task_lazy"]
unsafe extern "C" fn do_in_task(command: *mut io_uring_cmd, work: bindings::io_req_tw_func_t) {
    let request = bindings::io_tw_req {
        req: command.cast(),
    };
    // SAFETY: This is the command's task work, which the caller adds once.
    unsafe { work.unwrap()(request, bindings::io_tw_state { cancel: false }) }
}

#[export_name = "kernel_ext_io_uring_cmd_from_tw"]
extern "C" fn from_task_work(work: bindings::io_tw_req) -> *mut io_uring_cmd {
    work.req.cast()
}

#[export_name = "kernel_ext_io_uring_cmd_done"]
unsafe extern "C" fn done(command: *mut Command, result: i32) {
    // SAFETY: The command is a box from `File::try_submit`, which the caller gives up.
    unsafe { KBox::from_raw(command) }.io().end(result == 0);
}

constant_functions! {
    "__unregister_chrdev" "kernel_ext_mkdev" "kernel_ext_io_uring_cmd_ctx_handle" => 0;
}
