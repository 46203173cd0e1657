// SPDX-License-Identifier: GPL-2.0

//! The differences in the PCI abstractions.

use kernel::pci::Bar;

/// A mapping of a BAR that can be used for as long as the device is bound.
#[cfg(kernel_has_devres_bar)]
pub(crate) type DevresBar = kernel::pci::DevresBar;
#[cfg(not(kernel_has_devres_bar))]
pub(crate) type DevresBar = kernel::devres::Devres<Bar<'static>>;

/// What `probe` is told about the matching entry of a table whose entries have no data.
#[cfg(kernel_has_optional_id_info)]
pub(crate) type IdInfo<'a> = Option<&'a ()>;
#[cfg(not(kernel_has_optional_id_info))]
pub(crate) type IdInfo<'a> = &'a ();

/// Defines a PCI device table whose entries have no data.
#[cfg(kernel_has_optional_id_info)]
#[macro_export]
macro_rules! pci_device_table {
    ($name:ident, [$($id:expr),* $(,)?]) => {
        ::kernel::pci_device_table!($name, (), [$(($id, ())),*]);
    };
}

/// Defines a PCI device table whose entries have no data.
#[cfg(not(kernel_has_optional_id_info))]
#[macro_export]
macro_rules! pci_device_table {
    ($name:ident, [$($id:expr),* $(,)?]) => {
        ::kernel::pci_device_table!($name, MODULE_PCI_TABLE, (), [$(($id, ())),*]);
    };
}

/// Returns the address at which `bar` is mapped, and its length.
#[cfg(kernel_has_io_views)]
pub(crate) fn mapping(bar: &Bar<'_>) -> (usize, usize) {
    use kernel::io::{
        Io,
        IoBackend,
        IoBase,
        MmioBackend, //
    };

    (MmioBackend::as_ptr(bar.as_view()).addr(), bar.size())
}

/// Returns the address at which `bar` is mapped, and its length.
#[cfg(not(kernel_has_io_views))]
pub(crate) fn mapping(bar: &Bar<'_>) -> (usize, usize) {
    use kernel::io::Io;

    (bar.addr(), bar.maxsize())
}
