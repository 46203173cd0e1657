// SPDX-License-Identifier: GPL-2.0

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

/* These two do not advance the iterator, and work whatever its direction is. */
__shim void kernel_ext_copy_from_bvecs(void *to, size_t len, const struct iov_iter *iter)
{
	struct iov_iter from = *iter;

	from.data_source = ITER_SOURCE;
	WARN_ON_ONCE(_copy_from_iter(to, len, &from) != len);
}

__shim size_t kernel_ext_copy_to_bvecs(const void *from, size_t len, const struct iov_iter *iter)
{
	struct iov_iter to = *iter;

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
