// SPDX-License-Identifier: GPL-2.0

#include <linux/blk-mq-dma.h>
#include <linux/dma-mapping.h>
#include <linux/iommu-dma.h>
#include <linux/memremap.h>

__shim void kernel_ext_dma_set_min_align_mask(struct device *dev, unsigned int mask)
{
	dma_set_min_align_mask(dev, mask);
}

__shim bool kernel_ext_dma_need_unmap(struct device *dev)
{
	return dma_need_unmap(dev);
}

/*
 * Returns whether the DMA address of all memory is its physical address. That
 * holds for a device that needs no unmapping if it can reach every address, if
 * nothing translates by range, and if one page gets no offset or encryption bit.
 */
__shim bool kernel_ext_dma_is_identity(struct device *dev)
{
	phys_addr_t phys = page_to_phys(ZERO_PAGE(0));
	dma_addr_t address;

	if (!IS_ENABLED(CONFIG_64BIT) || IS_ENABLED(CONFIG_ARCH_HAS_PHYS_TO_DMA) ||
	    IS_ENABLED(CONFIG_KMSAN) || dev->dma_range_map || dev->bus_dma_limit ||
	    dma_get_mask(dev) != DMA_BIT_MASK(64))
		return false;
	address = dma_map_phys(dev, phys, PAGE_SIZE, DMA_TO_DEVICE, 0);
	if (dma_mapping_error(dev, address))
		return false;
	dma_unmap_phys(dev, address, PAGE_SIZE, DMA_TO_DEVICE, 0);
	return address == phys;
}

__shim bool kernel_ext_dma_dev_need_sync(struct device *dev)
{
	return dma_dev_need_sync(dev);
}

__shim int kernel_ext_dma_mapping_error(struct device *dev, dma_addr_t addr)
{
	return dma_mapping_error(dev, addr);
}

__shim bool kernel_ext_is_pci_p2pdma_page(const struct page *page)
{
	return is_pci_p2pdma_page(page);
}

/* Returns whether the bios of a request with data differ in which device provides their memory. */
__shim bool kernel_ext_blk_rq_mixes_p2pdma(struct request *rq)
{
	struct bio *bio;

	for (bio = rq->bio; bio->bi_next; bio = bio->bi_next) {
		struct page *a = bio_page(bio), *b = bio_page(bio->bi_next);

		if ((is_pci_p2pdma_page(a) || is_pci_p2pdma_page(b)) &&
		    !zone_device_pages_have_same_pgmap(a, b))
			return true;
	}
	return false;
}

__shim bool kernel_ext_dma_pci_p2pdma_supported(struct device *dev)
{
	return dma_pci_p2pdma_supported(dev);
}

__shim bool kernel_ext_use_dma_iommu(struct device *dev)
{
	return use_dma_iommu(dev);
}

__shim bool kernel_ext_blk_rq_dma_map_coalesce(struct dma_iova_state *state)
{
	return blk_rq_dma_map_coalesce(state);
}

__shim bool kernel_ext_dma_iova_try_alloc(struct device *dev, struct dma_iova_state *state,
					  phys_addr_t phys, size_t size)
{
	return dma_iova_try_alloc(dev, state, phys, size);
}

__shim int kernel_ext_dma_iova_link(struct device *dev, struct dma_iova_state *state,
				    phys_addr_t phys, size_t offset, size_t size,
				    enum dma_data_direction dir, unsigned long attrs)
{
	return dma_iova_link(dev, state, phys, offset, size, dir, attrs);
}

__shim int kernel_ext_dma_iova_sync(struct device *dev, struct dma_iova_state *state,
				    size_t offset, size_t size)
{
	return dma_iova_sync(dev, state, offset, size);
}

__shim void kernel_ext_dma_iova_destroy(struct device *dev, struct dma_iova_state *state,
					size_t len, enum dma_data_direction dir,
					unsigned long attrs)
{
	dma_iova_destroy(dev, state, len, dir, attrs);
}
