// SPDX-License-Identifier: GPL-2.0

//! The host's side of the litmus tests: the shipped files, and scenarios that call them.
//!
//! The first argument names a scenario, and the others are the values that its loads return.

// The shipped files have more than the scenarios use.
#![allow(dead_code)]
// These follow from the stand-ins, which have no error codes and repeat no documentation.
#![allow(
    clippy::missing_safety_doc,
    clippy::needless_question_mark,
    clippy::result_unit_err
)]

extern crate self as kernel;
extern crate self as kernel_ext;

#[path = "../../../../rust/kernel_ext/compat/barrier.rs"]
pub mod barrier;
#[path = "../../../../drivers/block/rnvme/queue/cq.rs"]
mod cq;
#[path = "../../../../drivers/block/rnvme/queue/doorbell.rs"]
mod doorbell;
#[path = "../../../../drivers/block/rnvme/queue/layout.rs"]
mod layout;
#[path = "../../../../rust/kernel_ext/pci/register.rs"]
mod register;
#[path = "../../../../drivers/block/rnvme/queue/sq.rs"]
mod sq;
mod stand_ins;
#[path = "../../../../rust/kernel_ext/dma/word.rs"]
mod word;

#[path = "../../../../rust/kernel_ext/block"]
mod block {
    pub mod mq {
        mod cq_ring;

        pub use cq_ring::*;

        pub struct CommandId(u16);

        /// Only `CqGuard` may call this in the module.
        pub fn pop(reader: &mut CqReader, format: EntryFormat) -> Option<CqEntry> {
            reader.pop(format)
        }
    }
}

use nvme_proto::{
    command::Command,
    doorbell::{
        DoorbellPair,
        Doorbells, //
    },
    regs::Cap,
    ring::QueueDepth,
};

use cq::Cq;
use doorbell::{
    Doorbell,
    ShadowDoorbells, //
};
use layout::QueueLayout;
use pci::Binding;
use prelude::*;
use stand_ins::*;
use sync::Arc;

/// Records the accesses to word `index` of an array of `W` that is never freed.
fn watch<W>(name: &'static str, array: u64, index: usize) {
    // SAFETY: Each caller names an integer in memory that is never freed.
    unsafe {
        recorder::watch(
            name,
            array as usize + index * size_of::<W>(),
            size_of::<W>(),
        )
    }
}

/// Returns a word that the rest of the kernel reads and writes with plain accesses.
fn plain_word(name: &'static str) -> &'static mut u32 {
    let word = Box::leak(Box::new(0));
    watch::<u32>(name, &raw mut *word as u64, 0);
    word
}

/// Returns a doorbell of queue pair 1, whose words are watched.
fn doorbell(
    binding: &Arc<Binding>,
    which: fn(DoorbellPair) -> nvme_proto::doorbell::Doorbell,
    has_shadows: bool,
) -> Result<Doorbell> {
    let (bar, len) = compat::pci::mapping(binding.bar());
    let all = Doorbells::new(Cap::from_halves(0, 0), len).map_err(drop)?;
    let location = which(all.pair(1).ok_or(())?);
    watch::<u32>("doorbell", bar as u64, location.offset() / 4);

    let shadows = ShadowDoorbells::new(binding, all.shadow_dwords(1))?;
    let [_, _, _, prp1, prp2, ..]: [u64; 8] = zerocopy::transmute!(shadows.config_command());
    watch::<u32>("shadow", prp1, location.shadow_index());
    watch::<u32>("event_index", prp2, location.shadow_index());
    let shadows = has_shadows.then_some(&shadows);
    Ok(Doorbell::new(binding, location, shadows))
}

/// Writes 1 to a PRP list, and submits a command each of whose words is 1.
fn submit(binding: &Arc<Binding>, has_shadows: bool) -> Result<()> {
    let entries = dma::SharedArray::new(binding, binding.node(), QueueDepth::ADMIN.slots())?;
    for index in 0..8 {
        watch::<u64>(format!("command{index}").leak(), entries.address(), index);
    }
    let mut sq = sq::Sq::new(entries, QueueLayout::ADMIN);
    let doorbell = doorbell(binding, |pair| pair.submission, has_shadows)?;
    sq.attach(1, QueueDepth::ADMIN, doorbell);
    let command: Command = zerocopy::transmute!([1u64; 8]);

    *plain_word("list") = 1;
    sq.push(&command, 0);
    sq.commit();
    Ok(())
}

/// Takes an entry if there is one, and then reads the data of its command.
fn complete(binding: &Arc<Binding>) -> Result<()> {
    let mut reader = block::mq::CqReader::new(binding, binding.node(), 4)?;
    for (index, name) in ["dword0", "dword1", "dword2", "dword3"].iter().enumerate() {
        watch::<u32>(name, reader.ring().address(), index);
    }
    let data = plain_word("data");

    if let Some(entry) = block::mq::pop(&mut reader, Cq::ENTRY) {
        let data = *data;
        recorder::event(&format!("returns result {}", entry.result));
        recorder::event(&format!("returns data {data}"));
    }
    Ok(())
}

/// Tells the device through a shadow doorbell that the head of a completion queue is 1.
fn commit_head(binding: &Arc<Binding>) -> Result<()> {
    let mut cq = Cq {
        id: 1,
        vector: None,
        doorbell: doorbell(binding, |pair| pair.completion, true)?,
    };
    cq.commit(1);
    Ok(())
}

fn main() -> Result<()> {
    let binding = Arc::new(Binding, GFP_KERNEL)?;
    match std::env::args().nth(1).ok_or(())?.as_str() {
        "submit" => submit(&binding, false),
        "submit_with_shadows" => submit(&binding, true),
        "complete" => complete(&binding),
        "commit_head" => commit_head(&binding),
        _ => Err(()),
    }?;
    recorder::event("end");
    Ok(())
}
