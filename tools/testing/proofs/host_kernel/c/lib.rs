// SPDX-License-Identifier: GPL-2.0

//! Allocators and containers.

use super::{constant_functions, dma};
use crate::bindings;
use kernel::ffi::c_void;
use std::ptr;

constant_functions! {
    "rust_helper___spin_lock_init" "rust_helper___mutex_init" => 0;
    "rust_helper_spin_assert_is_held" "rust_helper_mutex_assert_is_held" => 0;
    "kernel_ext_memalloc_noio_save" "kernel_ext_memalloc_noio_restore" => 0;
    "kernel_ext_synchronize_rcu_tasks" "kernel_ext_stand_in_put" "mempool_destroy" => 0;
    "kernel_ext_stand_in_get" => 1;
    // A completion is only waited for at an unbind, which comes after the threads.
    "rust_helper_init_completion" "complete_all" "wait_for_completion" => 0;
    "kernel_ext_ratelimit_default_init" "___ratelimit" "ktime_get" => 0;
    "kernel_ext_numa_node_id" => 0;
    // These are never called, but their addresses are taken.
    "compat_ptr_ioctl" "kernel_ext_init_delayed_work" => unreachable!();
    "blkdev_compat_ptr_ioctl" "seq_read" "seq_lseek" "single_release" => unreachable!();
}

#[export_name = "nr_cpu_ids"]
static NR_CPU_IDS: u32 = 1;

#[export_name = "rust_helper_IS_ERR"]
extern "C" fn is_err(pointer: isize) -> bool {
    (-(bindings::MAX_ERRNO as isize)..0).contains(&pointer)
}

#[export_name = "rust_helper_krealloc_node_align"]
unsafe extern "C" fn krealloc(old: *mut u8, size: usize, align: usize, flags: u32) -> *mut u8 {
    let mut new = ptr::null_mut();
    if size != 0 {
        new = smp::alloc(size, align);
        if flags & bindings::__GFP_ZERO != 0 {
            // SAFETY: These bytes were allocated above.
            unsafe { new.write_bytes(0, size) };
        }
    }
    if !old.is_null() {
        if size != 0 {
            // SAFETY: Both allocations have that many bytes.
            unsafe { new.copy_from(old, size.min(smp::size_of_allocation(old))) };
        }
        // SAFETY: The caller gives the old memory up.
        unsafe { smp::free(old) };
    }
    new
}

#[export_name = "rust_helper_kvrealloc_node_align"]
unsafe extern "C" fn kvrealloc(old: *mut u8, size: usize, align: usize, flags: u32) -> *mut u8 {
    // SAFETY: The two functions have the same requirements.
    unsafe { krealloc(old, size, align, flags) }
}

/// The pool is nothing but the size of its elements.
#[export_name = "kernel_ext_mempool_create_kmalloc_node"]
extern "C" fn mempool_create(_reserve: i32, size: usize) -> usize {
    size
}

#[export_name = "kernel_ext_mempool_alloc"]
extern "C" fn mempool_alloc(size: usize) -> *mut u8 {
    match dma::should_fail() {
        true => ptr::null_mut(),
        false => smp::alloc(size, 8),
    }
}

#[no_mangle]
unsafe extern "C" fn mempool_free(element: *mut u8) {
    // SAFETY: The caller gives the element up.
    unsafe { smp::free(element) }
}

/// The rest of the red-black tree is the kernel's own object file.
#[export_name = "rust_helper_rb_link_node"]
extern "C" fn rb_link_node(node: &mut bindings::rb_node, parent: usize, link: &mut *mut c_void) {
    *node = bindings::rb_node {
        __rb_parent_color: parent,
        ..Default::default()
    };
    *link = ptr::from_mut(node).cast();
}

#[export_name = "rust_helper_rb_first"]
unsafe extern "C" fn rb_first(root: &bindings::rb_root) -> *mut bindings::rb_node {
    let mut first = root.rb_node;
    // SAFETY: The caller passes a tree that does not change, so each link is null or valid.
    while let Some(node) = unsafe { first.as_ref() }.filter(|node| !node.rb_left.is_null()) {
        first = node.rb_left;
    }
    first
}
