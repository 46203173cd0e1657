// SPDX-License-Identifier: GPL-2.0

#ifdef CONFIG_IOMMU_DMA

#include <linux/dma-mapping.h>
#include <linux/iommu-dma.h>
#include <linux/iommu.h>
#include <linux/pci.h>

/* Returns the domain of the DMA API, or null if there is none or the device is not trusted. */
__shim struct iommu_domain *kernel_ext_trusted_dma_domain(struct pci_dev *pdev)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(&pdev->dev);

	if (!use_dma_iommu(&pdev->dev) || pdev->untrusted || !domain || !iommu_is_dma_domain(domain))
		return NULL;
	return domain;
}

/* sysfs can make a strict domain lazy at any time. */
__shim bool kernel_ext_iommu_is_strict(struct iommu_domain *domain)
{
	return READ_ONCE(domain->type) == IOMMU_DOMAIN_DMA;
}

__shim void kernel_ext_iommu_iotlb_gather_init(struct iommu_iotlb_gather *gather)
{
	iommu_iotlb_gather_init(gather);
}

/* dma_iova_unlink() of a whole range that needs no sync, but with the flush left to @gather. */
__shim void kernel_ext_dma_iova_unlink_fast(struct iommu_domain *domain,
					    struct dma_iova_state *state,
					    struct iommu_iotlb_gather *gather)
{
	unsigned long granule = BIT(__ffs(domain->pgsize_bitmap));
	dma_addr_t start = ALIGN_DOWN(state->addr, granule);
	size_t size = ALIGN(state->addr - start + dma_iova_size(state), granule);

	WARN_ON_ONCE(iommu_unmap_fast(domain, start, size, gather) != size);
}

__shim void kernel_ext_iommu_iotlb_sync(struct iommu_domain *domain,
					struct iommu_iotlb_gather *gather)
{
	iommu_iotlb_sync(domain, gather);
}

#endif
