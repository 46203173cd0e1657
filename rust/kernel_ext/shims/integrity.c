// SPDX-License-Identifier: GPL-2.0

#include <linux/blk-integrity.h>

__shim bool kernel_ext_blk_integrity_rq(struct request *rq)
{
	return blk_integrity_rq(rq);
}

__shim bool kernel_ext_blk_queue_has_integrity(struct request_queue *q)
{
	return q->disk && blk_get_integrity(q->disk);
}

__shim int kernel_ext_blk_rq_integrity_map_user(struct request *rq, unsigned long address,
						unsigned int len)
{
	return blk_rq_integrity_map_user(rq, (void __user *)address, len);
}

/* Returns the check flags of a bio's metadata, and stores its application tag. */
__shim u16 kernel_ext_bio_integrity_checks(struct bio *bio, u16 *app_tag)
{
	struct bio_integrity_payload *bip = bio_integrity(bio);

	*app_tag = bip ? bip->app_tag : 0;
	return bip ? bip->bip_flags : 0;
}

/* Returns the vectors of a bio's metadata or NULL, and stores which part of them it has. */
__shim const struct bio_vec *kernel_ext_bio_integrity_vectors(struct bio *bio,
							      struct bvec_iter *iter)
{
	struct bio_integrity_payload *bip = bio_integrity(bio);

	if (!bip)
		return NULL;
	*iter = bip->bip_iter;
	return bip->bip_vec;
}
