// SPDX-License-Identifier: GPL-2.0

//! Tests of data pointers and rings that try every input within stated bounds. They are not
//! symbolic proofs, and say nothing about an input beyond those bounds.

mod buffers;
#[path = "../../../../../rust/kernel_ext/block/mq/cq_ring/head.rs"]
mod head;
#[path = "../../../../../rust/nvme_proto/tests/host/prp_sgl_reader.rs"]
mod prp_sgl_reader;
mod rings;

/// Returns the bound of `make prove` if `FULL_SIZE` is set, and otherwise that of `make test`.
fn bound<T>(quick: T, full: T) -> T {
    match std::env::var_os("FULL_SIZE") {
        Some(_) => full,
        None => quick,
    }
}
