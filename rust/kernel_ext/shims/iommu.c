// SPDX-License-Identifier: GPL-2.0

#ifdef CONFIG_IOMMU_DMA

#include <linux/dma-mapping.h>
#include <linux/iommu-dma.h>
#include <linux/iommu.h>
#include <linux/pci.h>

/*
 * Returns the domain of the DMA API, if unmapping a linked range is to change
 * its page tables and to flush at once. A device that is untrusted or not
 * coherent may need a copy or a sync as well.
 */
__shim struct iommu_domain *kernel_ext_coherent_dma_domain(struct pci_dev *pdev)
{
	struct device *dev = &pdev->dev;
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	if (!use_dma_iommu(dev) || pdev->untrusted || dma_dev_need_sync(dev) || !domain)
		return NULL;
	if (domain->type == IOMMU_DOMAIN_DMA_FQ)
		return IOVA_DESTROY_IS_LAZY ? NULL : domain;
	return domain->type == IOMMU_DOMAIN_DMA ? domain : NULL;
}

__shim void kernel_ext_iommu_iotlb_gather_init(struct iommu_iotlb_gather *gather)
{
	iommu_iotlb_gather_init(gather);
}

__shim void kernel_ext_iommu_iotlb_sync(struct iommu_domain *domain,
					struct iommu_iotlb_gather *gather)
{
	iommu_iotlb_sync(domain, gather);
}

#endif
