// SPDX-License-Identifier: GPL-2.0

//! Interrupts, through the event descriptors that QEMU hands over.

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

use crate::{controller::Controller, pci::Signalling, timers::Task};

/// QEMU lowers the pin only when the guest touches a BAR. Raised for entries that a running
/// handler is about to take, it would stay up for good, so that handler gets time to finish.
const PIN_REST_MS: u32 = 2;

#[derive(Default)]
pub struct Interrupts {
    /// By VFIO's index and the vector.
    triggers: BTreeMap<(u32, u32), File>,
    /// QEMU has a signal that it has not yet answered by unmasking.
    pin_masked: bool,
    pin_resting: bool,
    /// Vectors that are masked, or for which QEMU has no descriptor yet.
    pub pending: BTreeSet<u16>,
}

impl Interrupts {
    fn signal(&self, index: u32, vector: u16) -> bool {
        let trigger = self.triggers.get(&(index, vector.into()));
        trigger.is_some_and(|mut file| file.write_all(&1u64.to_ne_bytes()).is_ok())
    }

    pub fn end_rest(&mut self) {
        self.pin_resting = false;
    }
}

impl Controller {
    pub fn set_irqs(&mut self, index: u32, flags: u32, start: u32, count: u32, fds: Vec<File>) {
        let irq = &mut self.irq;
        if flags & VFIO_IRQ_SET_ACTION_MASK != 0 {
            irq.pin_masked = true;
        } else if flags & VFIO_IRQ_SET_ACTION_UNMASK != 0 {
            (irq.pin_masked, irq.pin_resting) = (false, true);
            self.timers.after(PIN_REST_MS, Task::EndPinRest);
        } else if flags & VFIO_IRQ_SET_DATA_EVENTFD != 0 {
            let mut fds = fds.into_iter();
            for vector in start..start + count {
                match fds.next() {
                    Some(file) => irq.triggers.insert((index, vector), file),
                    None => irq.triggers.remove(&(index, vector)),
                };
            }
            irq.pin_masked &= index != VFIO_PCI_INTX_IRQ_INDEX;
        } else if count == 0 {
            irq.triggers.retain(|&(other, _), _| other != index);
        }
    }

    pub fn interrupt(&mut self, vector: u16) {
        let (how, _) = self.config.signalling();
        self.journal.record(
            "interrupt",
            || json!({"vector": vector, "name": format!("{how:?}").to_lowercase()}),
        );
        self.irq.pending.insert(vector);
    }

    pub fn deliver_interrupts(&mut self) {
        let mask = self.registers.interrupt_mask;
        let masked = |vector: u16| mask.checked_shr(vector.into()).unwrap_or(0) & 1 != 0;
        let mut pending = std::mem::take(&mut self.irq.pending);
        match self.config.signalling().0 {
            Signalling::MsiX => pending.retain(|&v| !self.irq.signal(VFIO_PCI_MSIX_IRQ_INDEX, v)),
            Signalling::Msi if self.spec.broken_msi => pending.clear(),
            Signalling::Msi => {
                pending.retain(|&v| masked(v) || !self.irq.signal(VFIO_PCI_MSI_IRQ_INDEX, v));
            }
            Signalling::Pin => {
                // The pin is a level: it is up for as long as an entry waits.
                pending.retain(|_| self.session.cqs.values().any(|cq| cq.wants_attention()));
                let held_back = self.irq.pin_masked || self.irq.pin_resting || masked(0);
                if !pending.is_empty() && !held_back && !self.config.pin_disabled() {
                    self.irq.pin_masked = self.irq.signal(VFIO_PCI_INTX_IRQ_INDEX, 0);
                }
            }
        }
        self.irq.pending = pending;
    }
}
