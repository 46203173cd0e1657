// SPDX-License-Identifier: GPL-2.0

#include <linux/pci.h>
#include <linux/xarray.h>

/* The PCI devices that this module has bound, by the address of their struct device. */
static DEFINE_XARRAY(kernel_ext_devices);

struct xarray *kernel_ext_bound_devices(void)
{
	return &kernel_ext_devices;
}

__shim bool kernel_ext_pci_channel_offline(struct pci_dev *pdev)
{
	return pci_channel_offline(pdev);
}

__shim bool kernel_ext_pci_dev_is_disconnected(struct pci_dev *pdev)
{
	return pci_dev_is_disconnected(pdev);
}

__shim int kernel_ext_pci_alloc_irq_vectors_affinity(struct pci_dev *pdev, unsigned int min,
						     unsigned int max, unsigned int flags,
						     struct irq_affinity *affd)
{
	return pci_alloc_irq_vectors_affinity(pdev, min, max, flags, affd);
}

__shim void kernel_ext_pci_free_irq_vectors(struct pci_dev *pdev)
{
	pci_free_irq_vectors(pdev);
}

__shim bool kernel_ext_pci_has_driver_override(struct pci_dev *pdev)
{
	return device_has_driver_override(&pdev->dev);
}

__shim bool kernel_ext_pci_dev_msi_enabled(struct pci_dev *pdev)
{
	return pci_dev_msi_enabled(pdev);
}

/* Returns the size of a BAR, or zero if it is not memory or has no address assigned. */
__shim u64 kernel_ext_pci_memory_bar_len(struct pci_dev *pdev, int bar)
{
	struct resource *resource = pci_resource_n(pdev, bar);

	return resource_type(resource) == IORESOURCE_MEM && resource->parent ?
		resource_size(resource) : 0;
}

__shim u64 kernel_ext_pci_bus_address(struct pci_dev *pdev, int bar)
{
	return pci_bus_address(pdev, bar);
}

__shim void __iomem *kernel_ext_pci_iomap_range(struct pci_dev *pdev, int bar,
						unsigned long offset, unsigned long len)
{
	return pci_iomap_range(pdev, bar, offset, len);
}

__shim void kernel_ext_pci_iounmap(struct pci_dev *pdev, void __iomem *address)
{
	pci_iounmap(pdev, address);
}
