// SPDX-License-Identifier: GPL-2.0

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
