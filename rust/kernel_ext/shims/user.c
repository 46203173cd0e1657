// SPDX-License-Identifier: GPL-2.0

#include <linux/blkdev.h>
#include <linux/io.h>
#include <linux/mm.h>
#include <linux/uio.h>

__shim size_t kernel_ext_iov_iter_count(const struct iov_iter *iter)
{
	return iov_iter_count(iter);
}

__shim void kernel_ext_iov_iter_truncate(struct iov_iter *iter, u64 count)
{
	iov_iter_truncate(iter, count);
}

/*
 * Sets @iter up for a user's buffer, or for its array of @len iovecs. If this
 * succeeds, the caller must kfree() *@vectors once it is done with @iter.
 */
__shim int kernel_ext_import_user(unsigned long address, unsigned int len, bool vectored,
				  bool write, struct iov_iter *iter, struct iovec **vectors)
{
	int dir = write ? ITER_SOURCE : ITER_DEST;
	struct iovec only;
	ssize_t bytes;

	*vectors = NULL;
	if (!vectored)
		return import_ubuf(dir, (void __user *)address, len, iter);
	if (!len)
		return -EINVAL;
	/* A single vector is copied into the iterator, and any more are allocated. */
	*vectors = &only;
	bytes = import_iovec(dir, (void __user *)address, len, 1, vectors, iter);
	return bytes < 0 ? bytes : 0;
}

/* Returns the flags with which to pin the buffers of a queue's requests. */
__shim unsigned int kernel_ext_blk_queue_extraction_flags(struct request_queue *q)
{
	return blk_queue_pci_p2pdma(q) ? (__force unsigned int)ITER_ALLOW_P2PDMA : 0;
}

__shim unsigned int kernel_ext_queue_dma_alignment(struct request_queue *q)
{
	return queue_dma_alignment(q);
}

/* The vectors of a pinned buffer are all in host memory, or all in that of one device. */
static inline bool bvecs_are_p2pdma(const struct iov_iter *iter)
{
	return IS_ENABLED(CONFIG_PCI_P2PDMA) && is_pci_p2pdma_page(iter->bvec->bv_page);
}

/*
 * Peer-to-peer pages are MMIO. On some architectures, the unaligned accesses
 * and cache instructions of memcpy() fault there.
 */
static inline size_t copy_p2pdma_bvecs(void *buffer, size_t len, const struct iov_iter *iter,
				       bool to_bvecs)
{
	const struct bio_vec *vec = iter->bvec;
	size_t skip = iter->iov_offset, done, bytes;

	len = min(len, iov_iter_count(iter));
	for (done = 0; done < len; done += bytes, vec++, skip = 0) {
		void __iomem *io = (void __force __iomem *)page_address(vec->bv_page) +
				   vec->bv_offset + skip;

		bytes = min(len - done, vec->bv_len - skip);
		if (to_bvecs)
			memcpy_toio(io, buffer + done, bytes);
		else
			memcpy_fromio(buffer + done, io, bytes);
	}
	return len;
}

/* Returns the address of a buffer that is one piece of peer-to-peer memory, or else NULL. */
__shim void *kernel_ext_bvecs_p2pdma_address(const struct iov_iter *iter)
{
	const struct bio_vec *vec = iter->bvec;
	unsigned long i;

	if (!bvecs_are_p2pdma(iter))
		return NULL;
	for (i = 1; i < iter->nr_segs; i++)
		if (bvec_phys(&vec[i]) != bvec_phys(&vec[i - 1]) + vec[i - 1].bv_len)
			return NULL;
	return page_address(vec->bv_page) + vec->bv_offset + iter->iov_offset;
}

/* These two do not advance the iterator, and work whatever its direction is. */
__shim void kernel_ext_copy_from_bvecs(void *to, size_t len, const struct iov_iter *iter)
{
	struct iov_iter from = *iter;

	if (bvecs_are_p2pdma(iter)) {
		copy_p2pdma_bvecs(to, len, iter, false);
		return;
	}
	from.data_source = ITER_SOURCE;
	WARN_ON_ONCE(_copy_from_iter(to, len, &from) != len);
}

__shim size_t kernel_ext_copy_to_bvecs(const void *from, size_t len, const struct iov_iter *iter)
{
	struct iov_iter to = *iter;

	if (bvecs_are_p2pdma(iter))
		return copy_p2pdma_bvecs((void *)from, len, iter, true);
	to.data_source = ITER_DEST;
	return _copy_to_iter(from, len, &to);
}

/* These two take a vector from iov_iter_extract_bvecs(), which lies within one folio. */
__shim bool kernel_ext_bvec_is_clean_file(const struct bio_vec *vec)
{
	struct folio *folio = page_folio(vec->bv_page);

	return !folio_test_anon(folio) && !folio_test_dirty(folio);
}

__shim void kernel_ext_bvec_unpin(const struct bio_vec *vec, bool dirty)
{
	unpin_user_page_range_dirty_lock(vec->bv_page,
					 DIV_ROUND_UP(vec->bv_offset + vec->bv_len, PAGE_SIZE),
					 dirty);
}
