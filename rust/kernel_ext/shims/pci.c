// SPDX-License-Identifier: GPL-2.0

#include <linux/memremap.h>
#include <linux/pci-p2pdma.h>
#include <linux/pci.h>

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

	return resource_type(resource) == IORESOURCE_MEM && resource_assigned(resource) ?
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

static bool msix_structure_overlaps(struct pci_dev *pdev, int where, u32 bytes, int bar,
				    u64 offset, u64 len)
{
	u32 location;
	u64 start;

	pci_read_config_dword(pdev, where, &location);
	start = location & PCI_MSIX_TABLE_OFFSET;
	return (location & PCI_MSIX_TABLE_BIR) == bar && start < offset + len &&
	       offset < start + bytes;
}

/* Returns whether a range of a BAR overlaps the MSI-X table or its Pending Bit Array. */
bool kernel_ext_pci_overlaps_msix(struct pci_dev *pdev, int bar, u64 offset, u64 len)
{
	int cap = pci_find_capability(pdev, PCI_CAP_ID_MSIX);
	u32 vectors;
	u16 flags;

	if (!cap)
		return false;
	pci_read_config_word(pdev, cap + PCI_MSIX_FLAGS, &flags);
	vectors = (flags & PCI_MSIX_FLAGS_QSIZE) + 1;
	return msix_structure_overlaps(pdev, cap + PCI_MSIX_TABLE, vectors * PCI_MSIX_ENTRY_SIZE,
				       bar, offset, len) ||
	       msix_structure_overlaps(pdev, cap + PCI_MSIX_PBA, DIV_ROUND_UP(vectors, 64) * 8,
				       bar, offset, len);
}

/* Also refuses a misaligned range, about which memory hotplug would warn. */
__shim int kernel_ext_pci_p2pdma_add_resource(struct pci_dev *pdev, int bar, size_t size,
					      u64 offset)
{
	if (!IS_ENABLED(CONFIG_PCI_P2PDMA))
		return -EOPNOTSUPP;
	if (!IS_ALIGNED((pci_resource_start(pdev, bar) + offset) | size, memremap_compat_align()))
		return -EINVAL;
	return pci_p2pdma_add_resource(pdev, bar, size, offset);
}

__shim void kernel_ext_pci_p2pmem_publish(struct pci_dev *pdev, bool publish)
{
	pci_p2pmem_publish(pdev, publish);
}

__shim void *kernel_ext_pci_alloc_p2pmem(struct pci_dev *pdev, size_t size)
{
	return pci_alloc_p2pmem(pdev, size);
}

__shim void kernel_ext_pci_free_p2pmem(struct pci_dev *pdev, void *address, size_t size)
{
	pci_free_p2pmem(pdev, address, size);
}

__shim u64 kernel_ext_pci_p2pmem_virt_to_bus(struct pci_dev *pdev, void *address)
{
	return pci_p2pmem_virt_to_bus(pdev, address);
}
