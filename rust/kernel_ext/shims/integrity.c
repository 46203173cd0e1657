// SPDX-License-Identifier: GPL-2.0

#include <linux/blk-integrity.h>

/*
 * Attaches a buffer in the linear mapping as the metadata of a request that has
 * one bio. Freeing the bio detaches it.
 */
__shim int kernel_ext_blk_rq_map_integrity(struct request *rq, void *data, unsigned int len)
{
#ifdef CONFIG_BLK_DEV_INTEGRITY
	struct bio_integrity_payload *bip;

	if (!rq->q->disk || !blk_get_integrity(rq->q->disk))
		return -EINVAL;
	bip = bio_integrity_alloc(rq->bio, GFP_NOIO, 1);
	if (IS_ERR(bip))
		return PTR_ERR(bip);
	if (bio_integrity_add_page(rq->bio, virt_to_page(data), len, offset_in_page(data)) != len)
		return -EINVAL;
	rq->nr_integrity_segments = 1;
	rq->cmd_flags |= REQ_INTEGRITY;
	return 0;
#else
	return -EINVAL;
#endif
}

#ifdef CONFIG_BLK_DEV_INTEGRITY
static void integrity_marker_done(struct bio *bio)
{
	complete(bio->bi_private);
}

static void integrity_marker_end(void *bio)
{
	bio_endio(bio);
}
#endif

/*
 * Waits until the completed reads of a frozen disk have been verified. A work
 * item does that after the request has ended, with the profile that the disk has
 * at that time, so the profile must not change before.
 *
 * blk_flush_integrity() is not exported. But each CPU verifies bios one at a
 * time and in order, so it is enough to end a marker bio on each CPU and wait
 * for it.
 */
void kernel_ext_disk_flush_integrity(struct gendisk *disk)
{
#ifdef CONFIG_BLK_DEV_INTEGRITY
	struct bio_vec vecs[BLK_MAX_BLOCK_SIZE / PAGE_SIZE];
	struct blk_integrity *bi = blk_get_integrity(disk);
	unsigned int cpu, left;
	struct bio bio;

	if (!bi || bi->csum_type == BLK_INTEGRITY_CSUM_NONE)
		return;
	for_each_online_cpu(cpu) {
		DECLARE_COMPLETION_ONSTACK(done);
		struct bio_vec *metadata;

		bio_init(&bio, disk->part0, vecs, ARRAY_SIZE(vecs), REQ_OP_READ);
		for (left = 1U << bi->interval_exp; left; left -= min_t(size_t, left, PAGE_SIZE))
			__bio_add_page(&bio, ZERO_PAGE(0), min_t(size_t, left, PAGE_SIZE), 0);
		bio.bi_private = &done;
		bio.bi_end_io = integrity_marker_done;
		bio_integrity_prep(&bio, BI_ACT_BUFFER | BI_ACT_CHECK);
		/* Tags of all ones turn the checks off. */
		metadata = bio_integrity(&bio)->bip_vec;
		memset(bvec_virt(metadata), 0xff, metadata->bv_len);
		if (smp_call_function_single(cpu, integrity_marker_end, &bio, true))
			bio_endio(&bio);
		wait_for_completion(&done);
		bio_uninit(&bio);
	}
#endif
}

/* Returns the check flags of a bio's metadata, and stores its application tag. */
__shim u16 kernel_ext_bio_integrity_checks(struct bio *bio, u16 *app_tag)
{
	struct bio_integrity_payload *bip = bio_integrity(bio);

	*app_tag = bip ? bip->app_tag : 0;
	return bip ? bip->bip_flags : 0;
}

/* Returns the vectors of a bio's metadata and stores their iterator, or returns NULL. */
__shim const struct bio_vec *kernel_ext_bio_integrity_vectors(struct bio *bio,
							      struct bvec_iter *iter)
{
	struct bio_integrity_payload *bip = bio_integrity(bio);

	if (!bip)
		return NULL;
	*iter = bip->bip_iter;
	return bip->bip_vec;
}

/*
 * Checks what the integrity DMA iterator takes for granted: that all metadata
 * is in the same device's memory, that it has no gap inside a page, and that it
 * has the length which the profile implies. An IOVA range has only that length.
 */
__shim bool kernel_ext_blk_rq_integrity_fits_dma_iter(struct request *rq)
{
#ifdef CONFIG_BLK_DEV_INTEGRITY
	struct bio_vec vec, last = {};
	struct bvec_iter iter;
	struct bio *bio;
	u64 bytes = 0;

	if (!blk_integrity_queue_supports_integrity(rq->q))
		return false;
	__rq_for_each_bio(bio, rq) {
		if (!bio_integrity(bio))
			return false;
		bip_for_each_vec(vec, bio_integrity(bio), iter) {
			if (bytes && (offset_in_page(last.bv_offset + last.bv_len) || vec.bv_offset ||
				      !zone_device_pages_have_same_pgmap(last.bv_page, vec.bv_page)))
				return false;
			bytes += vec.bv_len;
			last = vec;
		}
	}
	return bytes && bytes == bio_integrity_bytes(&rq->q->limits.integrity, blk_rq_sectors(rq));
#else
	return false;
#endif
}

__shim bool kernel_ext_blk_rq_integrity_dma_map_iter_start(struct request *rq, struct device *dev,
							   struct dma_iova_state *state,
							   struct blk_dma_iter *iter)
{
	return blk_rq_integrity_dma_map_iter_start(rq, dev, state, iter);
}

__shim bool kernel_ext_blk_rq_integrity_dma_map_iter_next(struct request *rq, struct device *dev,
							  struct blk_dma_iter *iter)
{
	return blk_rq_integrity_dma_map_iter_next(rq, dev, iter);
}
