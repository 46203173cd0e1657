// SPDX-License-Identifier: GPL-2.0

//! A namespace's format as plain data, in the forms that the block layer and the I/O path need.

mod config;
mod limits;
mod packed;
mod streams;

pub(crate) use config::{
    IoFormat,
    NsConfig, //
};
pub(crate) use limits::block_limits;
pub(crate) use packed::PackedFormat;
pub(crate) use streams::WriteStreams;
