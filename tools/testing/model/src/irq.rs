// SPDX-License-Identifier: GPL-2.0

//! Interrupts, which the model raises by writing to the eventfds that QEMU has sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::Write,
};

use serde_json::json;
use vfio_bindings::bindings::vfio::{
    VFIO_IRQ_SET_ACTION_MASK, VFIO_IRQ_SET_ACTION_UNMASK, VFIO_IRQ_SET_DATA_EVENTFD,
    VFIO_PCI_INTX_IRQ_INDEX, VFIO_PCI_MSIX_IRQ_INDEX, VFIO_PCI_MSI_IRQ_INDEX,
};

use crate::{controller::Controller, pci::IrqType, timers::Task};

/// How long INTx stays low after QEMU has unmasked it.
///
/// QEMU lowers the line and unmasks it whenever the guest touches a BAR. If the model raised it
/// again for entries that the running handler is about to consume, no further access might follow,
/// and the line would stay high. The holdoff lets the handler finish first.
const INTX_HOLDOFF_MS: u32 = 2;

#[derive(Default)]
pub struct Interrupts {
    /// The eventfds, by VFIO's interrupt index and the vector.
    triggers: BTreeMap<(u32, u32), File>,
    /// INTx is masked. As in VFIO, raising it masks it until QEMU unmasks it.
    intx_masked: bool,
    /// `INTX_HOLDOFF_MS` has not passed since the last unmask.
    intx_holdoff: bool,
    /// Vectors that were raised and not yet delivered, because they are masked or have no eventfd.
    pub pending: BTreeSet<u16>,
}

impl Interrupts {
    /// Writes to a vector's eventfd, and returns whether that worked.
    fn signal(&self, index: u32, vector: u16) -> bool {
        let trigger = self.triggers.get(&(index, vector.into()));
        trigger.is_some_and(|mut file| file.write_all(&1u64.to_ne_bytes()).is_ok())
    }

    pub fn end_intx_holdoff(&mut self) {
        self.intx_holdoff = false;
    }
}

impl Controller {
    /// Handles VFIO_DEVICE_SET_IRQS: masks or unmasks INTx, or adds or removes eventfds.
    pub fn set_irqs(&mut self, index: u32, flags: u32, start: u32, count: u32, fds: Vec<File>) {
        let irq = &mut self.irq;
        if flags & VFIO_IRQ_SET_ACTION_MASK != 0 {
            irq.intx_masked = true;
        } else if flags & VFIO_IRQ_SET_ACTION_UNMASK != 0 {
            irq.intx_masked = false;
            irq.intx_holdoff = true;
            self.timers.after(INTX_HOLDOFF_MS, Task::EndIntxHoldoff);
        } else if flags & VFIO_IRQ_SET_DATA_EVENTFD != 0 {
            let mut fds = fds.into_iter();
            for vector in start..start + count {
                match fds.next() {
                    Some(file) => irq.triggers.insert((index, vector), file),
                    None => irq.triggers.remove(&(index, vector)),
                };
            }
            if index == VFIO_PCI_INTX_IRQ_INDEX {
                irq.intx_masked = false;
            }
        } else if count == 0 {
            irq.triggers.retain(|&(other, _), _| other != index);
        }
    }

    /// Makes a vector pending.
    pub fn interrupt(&mut self, vector: u16) {
        let name = match self.pci.irq_config().0 {
            IrqType::Intx => "pin",
            IrqType::Msi => "msi",
            IrqType::MsiX => "msix",
        };
        self.journal
            .record("interrupt", || json!({"vector": vector, "name": name}));
        self.irq.pending.insert(vector);
    }

    /// Signals the pending vectors. Those that cannot be signalled yet stay pending.
    pub fn deliver_interrupts(&mut self) {
        let mask = self.registers.interrupt_mask;
        let masked = |vector: u16| mask.checked_shr(vector.into()).unwrap_or(0) & 1 != 0;
        let mut pending = std::mem::take(&mut self.irq.pending);
        match self.pci.irq_config().0 {
            IrqType::MsiX => pending.retain(|&v| !self.irq.signal(VFIO_PCI_MSIX_IRQ_INDEX, v)),
            IrqType::Msi if self.drive.broken_msi => pending.clear(),
            IrqType::Msi => {
                pending.retain(|&v| masked(v) || !self.irq.signal(VFIO_PCI_MSI_IRQ_INDEX, v));
            }
            IrqType::Intx => {
                // INTx is level-triggered, so it stays pending until the host consumes all entries.
                if !self.runtime.cqs.values().any(|cq| cq.needs_interrupt()) {
                    pending.clear();
                }
                let held_back = self.irq.intx_masked || self.irq.intx_holdoff || masked(0);
                if !pending.is_empty() && !held_back && !self.pci.intx_disabled() {
                    self.irq.intx_masked = self.irq.signal(VFIO_PCI_INTX_IRQ_INDEX, 0);
                }
            }
        }
        self.irq.pending = pending;
    }
}
