// SPDX-License-Identifier: GPL-2.0

//! The memory that a drive borrows from the host.

use super::Hardware;
use crate::{
    admin::{
        answer,
        AdminError, //
    },
    controller::Controller,
    params, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        MutexGuard, //
    },
};
use kernel_ext::{
    dma::{
        Array,
        Loan, //
    },
    pci::Binding,
};
use nvme_proto::{
    command::Command,
    host_memory::{
        self,
        Needs,
        Offer,
        PAGES_PER_MIB, //
    },
    PAGE_SIZE,
};

struct Buffer {
    list: Array<u64, 2>,
    pieces: KVec<Loan>,
    pages: u32,
    /// What it was made for.
    needs: Needs,
    /// Whether it holds what the controller left in it.
    is_in_order: bool,
}

impl Buffer {
    fn new(binding: &Arc<Binding>, needs: Needs, limit: u32) -> Result<Self> {
        let mut pieces = KVec::with_capacity(host_memory::MAX_PIECES.into(), GFP_KERNEL)?;
        let pages = needs.gather(limit, |pages| {
            Loan::new(binding, pages.saturating_mul(PAGE_SIZE))
                .is_ok_and(|piece| pieces.push_within_capacity(piece).is_ok())
        });
        Ok(Self {
            pages: pages.ok_or(ENOMEM)?,
            list: Array::new(binding, binding.node(), pieces.len())?,
            pieces,
            needs,
            is_in_order: false,
        })
    }

    /// Writes the list afresh, since the drive could have, and describes the buffer.
    fn offer(&self) -> Offer {
        let mut pieces = self.pieces.iter().map(Loan::segment);
        for [address, size] in self.list.entries() {
            let words = pieces
                .next()
                .map(|piece| host_memory::descriptor(piece.address, piece.len / PAGE_SIZE));
            let [first, second] = words.unwrap_or_default();
            address.set(first);
            size.set(second);
        }
        Offer {
            pages: self.pages,
            list: self.list.address(),
            pieces: self.pieces.len() as u32,
            is_returned: self.is_in_order,
        }
    }
}

/// The buffer is kept across resets, and freed only while the controller does not have it.
#[derive(Default)]
pub(super) struct HostMemory {
    buffer: Option<Buffer>,
    /// Whether the controller has it, or may have, since it was last enabled.
    is_lent: bool,
}

/// Exclusive use of a controller's [`HostMemory`]. A bring-up cannot start while this exists.
pub(crate) struct Lender<'a> {
    memory: MutexGuard<'a, HostMemory>,
    binding: &'a Arc<Binding>,
}

impl Hardware {
    /// A reset waits for the result, so its holder must allocate without starting I/O.
    pub(crate) fn host_memory(&self) -> Lender<'_> {
        Lender {
            memory: self.host_memory.lock(),
            binding: &self.binding,
        }
    }
}

impl Lender<'_> {
    pub(crate) fn is_lent(&self) -> bool {
        self.memory.is_lent
    }

    /// Takes note that a disabled controller has no buffer.
    pub(super) fn forget_loan(&mut self) {
        self.memory.is_lent = false;
    }

    /// Takes note that the buffer is not as the controller left it.
    pub(crate) fn forget_contents(&mut self) {
        if let Some(buffer) = &mut self.memory.buffer {
            buffer.is_in_order = false;
        }
    }

    /// Lends the controller what it `needs`. It works without, so only silence is an error.
    pub(crate) fn lend(&mut self, controller: &Controller, needs: Option<Needs>) -> Result {
        let (memory, dev, admin) = (&mut *self.memory, controller.device(), controller.admin()?);
        if memory.is_lent {
            return Ok(());
        }
        // New firmware may need another size or other pieces, or no buffer.
        memory.buffer.take_if(|buffer| Some(buffer.needs) != needs);
        let limit_mib = params::MAX_HOST_MEM_SIZE_MB.get();
        let limit = limit_mib.saturating_mul(PAGES_PER_MIB);
        let buffer = match (&mut memory.buffer, needs) {
            (_, None) => return Ok(()),
            (Some(buffer), _) => buffer,
            (_, Some(needs)) if needs.least_limit() > limit => {
                dev_warn!(
                    dev,
                    "no host memory buffer: it needs {} MiB, and max_host_mem_size_mb is {}\n",
                    needs.least_limit().div_ceil(PAGES_PER_MIB),
                    limit_mib
                );
                return Ok(());
            }
            (none, Some(needs)) => match Buffer::new(self.binding, needs, limit) {
                Ok(buffer) => {
                    let (mib, pieces) = (buffer.pages / PAGES_PER_MIB, buffer.pieces.len());
                    dev_info!(dev, "{} MiB of host memory, in {} pieces\n", mib, pieces);
                    none.insert(buffer)
                }
                Err(_) => {
                    let mib = needs.least.div_ceil(PAGES_PER_MIB);
                    dev_warn!(dev, "no host memory buffer: {} MiB cannot be had\n", mib);
                    return Ok(());
                }
            },
        };

        // Without an answer, only the next reset makes sure that the controller does not have it.
        memory.is_lent = true;
        match answer(admin.run(Command::lend_host_memory(buffer.offer())))? {
            Ok(_) => buffer.is_in_order = true,
            Err(status) => {
                dev_warn!(
                    dev,
                    "no host memory buffer: {}\n",
                    AdminError::Refused(status)
                );
                *memory = HostMemory::default();
            }
        }
        Ok(())
    }

    /// Takes the buffer back, and keeps it for the next [`Self::lend`].
    pub(crate) fn recall(&mut self, controller: &Controller) -> Result {
        if self.memory.is_lent {
            controller.admin()?.run(Command::recall_host_memory())?;
            self.forget_loan();
        }
        Ok(())
    }

    /// Takes the buffer back and frees it.
    pub(crate) fn release(&mut self, controller: &Controller) -> Result {
        self.recall(controller)?;
        self.memory.buffer = None;
        Ok(())
    }
}
