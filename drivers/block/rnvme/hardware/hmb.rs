// SPDX-License-Identifier: GPL-2.0

//! The Host Memory Buffer: host memory that a drive without DRAM of its own uses as a cache.

use crate::{
    admin::{
        split_status,
        CommandError,
        CommandSender, //
    },
    base::params,
    common::ControllerCore,
    io::Nvme, //
};
use kernel::{
    device::Device,
    prelude::*,
    sync::{
        Arc,
        MutexGuard, //
    }, //
};
use kernel_ext::{
    block::mq::RequestQueue,
    dma::{
        CoherentHandle, //
        SharedArray,
    },
    pci::Binding, //
};
use nvme_proto::{
    command::Command,
    host_memory::{
        self,
        HmbConfig,
        HmbRequirements,
        PAGES_PER_MIB, //
    },
    PAGE_SIZE, //
};

struct Buffer {
    /// The Host Memory Descriptor List, with one entry for each chunk.
    descriptors: SharedArray<u64, 2>,
    chunks: KVec<CoherentHandle>,
    /// The total size of the chunks.
    pages: u32,
    /// What the controller asked for when this was allocated.
    requirements: HmbRequirements,
    /// Whether the contents are as the controller left them, so that it may use them again.
    is_intact: bool,
}

impl Buffer {
    fn new(binding: &Arc<Binding>, requirements: HmbRequirements, max_pages: u32) -> Result<Self> {
        let mut chunks = KVec::with_capacity(host_memory::MAX_CHUNKS.into(), GFP_KERNEL)?;
        let pages = requirements.allocate_chunks(max_pages, |pages| {
            CoherentHandle::new(binding, pages.saturating_mul(PAGE_SIZE))
                .is_ok_and(|chunk| chunks.push_within_capacity(chunk).is_ok())
        });
        Ok(Self {
            pages: pages.ok_or(ENOMEM)?,
            descriptors: SharedArray::new(binding, binding.node(), chunks.len())?,
            chunks,
            requirements,
            is_intact: false,
        })
    }

    /// Allocates a buffer within `max_host_mem_size_mb`, or logs why that is not possible.
    fn allocate(
        dev: &Device,
        binding: &Arc<Binding>,
        requirements: HmbRequirements,
    ) -> Option<Self> {
        let max_mib = params::MAX_HOST_MEM_SIZE_MB.get();
        let max_pages = max_mib.saturating_mul(PAGES_PER_MIB);
        if requirements.min_usable_pages() > max_pages {
            dev_warn!(
                dev,
                "no host memory buffer: it needs {} MiB, and max_host_mem_size_mb is {}\n",
                requirements.min_usable_pages().div_ceil(PAGES_PER_MIB),
                max_mib
            );
            return None;
        }
        let Ok(buffer) = Self::new(binding, requirements, max_pages) else {
            let mib = requirements.min_pages.div_ceil(PAGES_PER_MIB);
            dev_warn!(dev, "no host memory buffer: {} MiB cannot be had\n", mib);
            return None;
        };
        let (mib, chunks) = (buffer.pages / PAGES_PER_MIB, buffer.chunks.len());
        dev_info!(dev, "{} MiB of host memory, in {} pieces\n", mib, chunks);
        Some(buffer)
    }

    /// Returns the command that enables the buffer.
    ///
    /// This writes the descriptor list each time, because the drive could have overwritten it.
    fn enable_command(&self) -> Command {
        let mut chunks = self.chunks.iter().map(CoherentHandle::segment);
        for [address, size] in self.descriptors.entries() {
            let [first, second] = match chunks.next() {
                Some(chunk) => host_memory::descriptor(chunk.address, chunk.len / PAGE_SIZE),
                None => [0; 2],
            };
            address.set(first);
            size.set(second);
        }
        Command::enable_hmb(HmbConfig {
            pages: self.pages,
            descriptor_list: self.descriptors.address(),
            chunks: self.chunks.len() as u32,
            memory_return: self.is_intact,
        })
    }
}

/// A controller's buffer. It is kept across resets, and is freed only while it is disabled.
#[derive(Default)]
pub(super) struct Hmb {
    buffer: Option<Buffer>,
    /// Whether the controller may be using the buffer. That includes the case that the command to
    /// enable or disable it did not complete.
    is_enabled: bool,
}

/// Exclusive access to a controller's [`Hmb`]. No bring-up can start while this exists.
pub(crate) struct HmbGuard<'a> {
    hmb: MutexGuard<'a, Hmb>,
    core: &'a ControllerCore,
    binding: &'a Arc<Binding>,
    sender: CommandSender<'a>,
}

impl<'a> HmbGuard<'a> {
    pub(super) fn new(
        hmb: MutexGuard<'a, Hmb>,
        core: &'a ControllerCore,
        binding: &'a Arc<Binding>,
        admin_queue: &'a RequestQueue<Nvme>,
    ) -> Self {
        let sender = CommandSender::reserved(admin_queue);
        Self {
            hmb,
            core,
            binding,
            sender,
        }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.hmb.is_enabled
    }

    /// Records that the controller no longer uses the buffer, as after a reset.
    pub(super) fn mark_disabled(&mut self) {
        self.hmb.is_enabled = false;
    }

    /// Records that the contents are not as the controller left them, as after hibernation.
    pub(crate) fn invalidate_contents(&mut self) {
        if let Some(buffer) = &mut self.hmb.buffer {
            buffer.is_intact = false;
        }
    }

    /// Gives the controller a buffer, if it has `requirements` for one.
    ///
    /// A controller works without a buffer, so this fails only if the command does not complete.
    pub(crate) fn enable(&mut self, requirements: Option<HmbRequirements>) -> Result {
        let (hmb, dev) = (&mut *self.hmb, self.core.device());
        if hmb.is_enabled {
            return Ok(());
        }
        // New firmware may need another size or other chunks, or no buffer at all.
        hmb.buffer
            .take_if(|buffer| Some(buffer.requirements) != requirements);
        if let (None, Some(requirements)) = (&hmb.buffer, requirements) {
            hmb.buffer = Buffer::allocate(dev, self.binding, requirements);
        }
        let Some(buffer) = &mut hmb.buffer else {
            return Ok(());
        };

        // If the command does not complete, the controller may be using the buffer until a reset.
        hmb.is_enabled = true;
        match split_status(self.sender.run(buffer.enable_command()))? {
            Ok(_) => buffer.is_intact = true,
            Err(status) => {
                dev_warn!(
                    dev,
                    "no host memory buffer: {}\n",
                    CommandError::Status(status)
                );
                *hmb = Hmb::default();
            }
        }
        Ok(())
    }

    /// Takes the buffer back from the controller, and keeps it for the next [`Self::enable`].
    pub(crate) fn disable(&mut self) -> Result {
        if self.hmb.is_enabled {
            self.sender.run(Command::disable_hmb())?;
            self.mark_disabled();
        }
        Ok(())
    }

    pub(crate) fn disable_and_free(&mut self) -> Result {
        self.disable()?;
        self.hmb.buffer = None;
        Ok(())
    }
}
