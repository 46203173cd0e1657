// SPDX-License-Identifier: GPL-2.0

//! The vfio-user server, through which QEMU accesses the BARs and configuration space.
//!
//! No handler returns an error. The library would send it as a reply, and QEMU expects no reply to
//! a posted write.

use std::{fs::File, io, path::Path, sync::Arc, thread};

use vfio_bindings::bindings::vfio::{
    vfio_region_info, VFIO_IRQ_INFO_AUTOMASKED, VFIO_IRQ_INFO_EVENTFD, VFIO_IRQ_INFO_MASKABLE,
    VFIO_PCI_CONFIG_REGION_INDEX, VFIO_PCI_NUM_REGIONS, VFIO_REGION_INFO_FLAG_READ,
    VFIO_REGION_INFO_FLAG_WRITE,
};
use vfio_user::{DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion};

use crate::{config::Pci, controller::Controller, memory::Permissions, pci, timers::Shared};

fn region(index: u32, pci: &Pci) -> ServerRegion {
    let size = match index {
        0 => pci::BAR0_SIZE,
        pci::CMB_BAR => pci.cmb_size,
        pci::MSIX_BAR if pci.msix > 0 => pci::MSIX_BAR_SIZE,
        VFIO_PCI_CONFIG_REGION_INDEX => pci::SIZE as u64,
        _ => 0,
    };
    let access = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
    ServerRegion {
        region_info: vfio_region_info {
            argsz: size_of::<vfio_region_info>() as u32,
            flags: if size > 0 { access } else { 0 },
            index,
            size,
            ..Default::default()
        },
        sparse_areas: Vec::new(),
        mmap_fd: None,
    }
}

/// Creates the socket, and describes the function's regions and interrupts.
fn listen(socket: &Path, pci: &Pci) -> Result<Server, vfio_user::Error> {
    let level = VFIO_IRQ_INFO_MASKABLE | VFIO_IRQ_INFO_AUTOMASKED;
    // The count and flags of INTx, MSI, MSI-X, the error interrupt, which QEMU requires, and the
    // unplug request.
    let kinds = [
        (pci.intx.into(), level),
        (pci.msi, 0),
        (pci.msix, 0),
        (1, 0),
        (0, 0),
    ];
    let irqs = (0..).zip(kinds).map(|(index, (count, flags))| IrqInfo {
        index,
        flags: flags | VFIO_IRQ_INFO_EVENTFD,
        count: count.into(),
    });
    let regions = (0..VFIO_PCI_NUM_REGIONS).map(|index| region(index, pci));
    Server::new(socket, true, irqs.collect(), regions.collect())
}

/// Serves the controller with this index on a new thread. The socket is listening on return.
pub fn start(socket: &Path, pci: &Pci, shared: Arc<Shared>, index: usize) -> Result<(), String> {
    let server = listen(socket, pci).map_err(|error| error.to_string())?;
    let mut backend = Backend { shared, index };
    // The server fails when QEMU ends. The process stays, because the test may still ask for the
    // record and the violations.
    thread::spawn(move || server.run(&mut backend).is_ok());
    Ok(())
}

struct Backend {
    shared: Arc<Shared>,
    /// The controller's index in the subsystem.
    index: usize,
}

impl Backend {
    fn with<T>(&self, action: impl FnOnce(&mut Controller) -> T) -> T {
        self.shared
            .with(|subsystem| subsystem.run(self.index, action))
    }
}

impl ServerBackend for Backend {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        self.with(|model| match region {
            0 => model.read_register(offset, data),
            _ if model.removed => data.fill(0xff),
            pci::CMB_BAR => {
                data.copy_from_slice(&model.memory.cmb[offset as usize..][..data.len()])
            }
            VFIO_PCI_CONFIG_REGION_INDEX => model.pci.read(offset as usize, data),
            _ => data.fill(0),
        });
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        self.with(|model| match region {
            0 => model.write_register(offset, data),
            pci::CMB_BAR => model.memory.cmb[offset as usize..][..data.len()].copy_from_slice(data),
            VFIO_PCI_CONFIG_REGION_INDEX => model.write_config(offset as usize, data),
            _ => {}
        });
        Ok(())
    }

    fn dma_map(
        &mut self,
        flags: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        fd: Option<File>,
    ) -> io::Result<()> {
        // A mapping without a file descriptor is a ROM or a BAR, and not the guest's memory.
        let Some(file) = fd else { return Ok(()) };
        let permissions = Permissions {
            read: flags.contains(DmaMapFlags::READ),
            write: flags.contains(DmaMapFlags::WRITE),
        };
        let mapped = self.with(|model| model.memory.map(address, size, file, offset, permissions));
        mapped.expect("cannot map the guest's memory");
        Ok(())
    }

    fn dma_unmap(&mut self, flags: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        let all = flags.contains(DmaUnmapFlags::UNMAP_ALL);
        let (address, size) = if all { (0, u64::MAX) } else { (address, size) };
        self.with(|model| model.memory.unmap(address, size));
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.with(|model| {
            model.pci.reset();
            model.power_on();
        });
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        flags: u32,
        start: u32,
        count: u32,
        fds: Vec<File>,
    ) -> io::Result<()> {
        self.with(|model| model.set_irqs(index, flags, start, count, fds));
        Ok(())
    }
}
