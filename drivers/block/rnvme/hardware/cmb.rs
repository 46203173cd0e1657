// SPDX-License-Identifier: GPL-2.0

//! Setting up the Controller Memory Buffer (CMB) during a bring-up.
//!
//! Probe registers the buffer as peer-to-peer memory if the kernel can. From then on the PCI core
//! hands it out, also to the driver's own queues. Otherwise the queues have it to themselves.

use super::{
    state::SharedCmb,
    Hardware, //
};
use crate::{
    base::params,
    common::ControllerIdentity,
    queue::SqArea, //
};
use kernel::prelude::*;
use kernel_ext::{
    compat::EOPNOTSUPP,
    pci::PeerMemory, //
};
use nvme_proto::regs::{
    Cap,
    CmbRegion, //
};

/// Enables the buffer, if there is one, and returns the memory for the I/O submission queues.
pub(super) fn set_up(
    hardware: &Hardware,
    cap: Cap,
    identity: &ControllerIdentity,
) -> Result<SqArea> {
    let region = enable(hardware, cap, identity)?;
    // Registering waits for memory hotplug, which may wait for I/O. Only probe holds up no I/O.
    if let (Some(region), None) = (region, hardware.core.identity()) {
        register(hardware, region);
    }

    let for_sqs = region.filter(|region| region.holds_sqs && params::USE_CMB_SQES.get());
    let mut state = hardware.lock_enabled()?;
    let Some(shared) = &mut state.shared_cmb else {
        return Ok(for_sqs.map_or(SqArea::Host, SqArea::Cmb));
    };
    let current = region.filter(|region| region.contains(shared.region));
    if shared.is_present && current.is_none() {
        dev_warn!(
            hardware.core.device(),
            "the CMB has changed: bind the driver again to use it\n"
        );
    }
    shared.is_present = current.is_some();
    shared
        .memory
        .set_published(current.is_some_and(|region| region.holds_data));
    // Queues cannot have a buffer that has changed to themselves: users may hold any old page.
    if shared.is_present && for_sqs.is_some() {
        return Ok(SqArea::SharedCmb(shared.memory.clone()));
    }
    Ok(SqArea::Host)
}

/// Finds the usable part of the buffer, and has the controller recognise its addresses.
///
/// Every bring-up does this, because the controller forgets the address when it loses power.
fn enable(
    hardware: &Hardware,
    cap: Cap,
    identity: &ControllerIdentity,
) -> Result<Option<CmbRegion>> {
    let has_use = cfg!(CONFIG_PCI_P2PDMA) || params::USE_CMB_SQES.get();
    let Some(cmb) = identity.cmb.filter(|_| has_use) else {
        return Ok(None);
    };
    let max_pairs = params::max_io_queues().try_into().unwrap_or(u16::MAX);
    let max_sqs = params::sqs_per_cq(identity.info.quirks).submission_queues(max_pairs);
    let _state = hardware.lock_enabled()?;
    let registers_len = hardware.doorbells(cap)?.end(max_sqs) as u64;

    let binding = &hardware.binding;
    let (_, bar_len) = binding.memory_bar(cmb.bar()).unwrap_or_default();
    let Some(region) = cmb.region(bar_len, registers_len) else {
        return Ok(None);
    };
    match binding.memory_range(region.bar, region.offset, region.size) {
        Some(address) if hardware.registers().enable_cmb(cap, address) => Ok(Some(region)),
        _ => Ok(None),
    }
}

/// Registers the buffer as peer-to-peer memory. The controller works without that.
fn register(hardware: &Hardware, region: CmbRegion) {
    match PeerMemory::register(&hardware.binding, region.bar, region.offset, region.size) {
        Ok(memory) => {
            hardware.state.lock().shared_cmb = Some(SharedCmb {
                memory,
                region,
                is_present: true,
            });
        }
        Err(EOPNOTSUPP) => {}
        Err(error) => dev_warn!(
            hardware.core.device(),
            "cannot register the CMB for peer-to-peer DMA: {:?}\n",
            error
        ),
    }
}
