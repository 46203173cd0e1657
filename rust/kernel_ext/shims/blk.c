// SPDX-License-Identifier: GPL-2.0

#include <linux/blk-mq.h>
#include <linux/ioprio.h>

__shim struct gendisk *kernel_ext_blk_mq_alloc_disk(struct blk_mq_tag_set *set,
						    struct queue_limits *lim,
						    void *queuedata)
{
	return blk_mq_alloc_disk(set, lim, queuedata);
}

/*
 * Puts a disk that was never added. The queue is destroyed here and not by the
 * disk's release, which may run after the tag set has been freed: a failed add
 * makes the disk visible for a moment, so others may hold a reference.
 */
__shim void kernel_ext_blk_mq_abandon_disk(struct gendisk *disk)
{
	clear_bit(GD_OWNS_QUEUE, &disk->state);
	blk_mq_destroy_queue(disk->queue);
	put_disk(disk);
}

__shim bool kernel_ext_disk_has_other_users(struct gendisk *disk)
{
	return kref_read(&disk_to_dev(disk)->kobj.kref) > 1;
}

__shim void kernel_ext_synchronize_rcu_tasks(void)
{
	synchronize_rcu_tasks();
}

__shim bool kernel_ext_blk_queue_has_waiters(struct request_queue *q)
{
	return wq_has_sleeper(&q->mq_freeze_wq);
}

/* These two use READ_ONCE(), because sysfs may change the values at any time. */
__shim unsigned int kernel_ext_blk_queue_max_bytes(struct request_queue *q)
{
	return READ_ONCE(q->limits.max_hw_sectors) << SECTOR_SHIFT;
}

__shim unsigned int kernel_ext_blk_queue_timeout(struct request_queue *q)
{
	return READ_ONCE(q->rq_timeout);
}

/*
 * Adds the pages of a bvec iterator to a request, or returns false if they do
 * not meet the queue's limits. Unlike blk_rq_map_user_iov(), this never copies,
 * and the bio frees itself, so there is nothing to unmap afterwards.
 */
__shim bool kernel_ext_blk_rq_map_bvecs(struct request *rq, const struct iov_iter *iter)
{
	struct request_queue *q = rq->q;
	struct bio *bio;

	if (iov_iter_alignment(iter) & q->limits.dma_alignment)
		return false;
	bio = bio_alloc(q->disk ? q->disk->part0 : NULL, 0, rq->cmd_flags, GFP_NOIO);
	bio->bi_io_vec = (struct bio_vec *)iter->bvec;
	bio->bi_iter.bi_offset = iter->iov_offset;
	bio->bi_iter.bi_size = iov_iter_count(iter);
	bio->bi_end_io = bio_put;
	bio_set_flag(bio, BIO_CLONED);
	if (!blk_rq_append_bio(rq, bio))
		return true;
	bio_put(bio);
	return false;
}

/*
 * blk_rq_map_kern(), with a check that it lacks: a vmalloc buffer, or the copy
 * that it makes of a misaligned one, needs a vector for each page, and those
 * must fit in one bio.
 */
__shim int kernel_ext_blk_rq_map_buffer(struct request *rq, void *data, unsigned int len)
{
	bool is_paged = is_vmalloc_addr(data) || !blk_rq_aligned(rq->q, (unsigned long)data, len);
	int error;

	if (is_paged && DIV_ROUND_UP(offset_in_page(data) + len, PAGE_SIZE) > BIO_MAX_VECS)
		return -ENOMEM;
	error = blk_rq_map_kern(rq, data, len, GFP_NOIO);
	return error == -EREMOTEIO ? -EINVAL : error;
}

__shim void kernel_ext_queue_limits_start_update(struct request_queue *q,
						 struct queue_limits *lim)
{
	*lim = queue_limits_start_update(q);
}

__shim unsigned int kernel_ext_blk_mq_freeze_queue(struct request_queue *q)
{
	return blk_mq_freeze_queue(q);
}

__shim void kernel_ext_blk_mq_unfreeze_queue(struct request_queue *q,
					     unsigned int memflags)
{
	blk_mq_unfreeze_queue(q, memflags);
}

__shim bool kernel_ext_blk_queue_dying(struct request_queue *q)
{
	return blk_queue_dying(q);
}

__shim bool kernel_ext_blk_should_fake_timeout(struct request_queue *q)
{
	return blk_should_fake_timeout(q);
}

__shim bool kernel_ext_blk_rq_has_data(struct request *rq)
{
	return blk_rq_has_data(rq);
}

__shim unsigned long kernel_ext_req_phys_gap_mask(struct request *rq)
{
	return req_phys_gap_mask(rq);
}

__shim phys_addr_t kernel_ext_bvec_phys(const struct bio_vec *bvec)
{
	return bvec_phys(bvec);
}

/* Where the array of all pages would start, if the memory model has one. */
__shim unsigned long kernel_ext_page_array(void)
{
#if defined(CONFIG_SPARSEMEM_VMEMMAP) || defined(CONFIG_FLATMEM)
	return (unsigned long)pfn_to_page(0);
#else
	return 0;
#endif
}

__shim void kernel_ext_rq_list_add_tail(struct rq_list *list, struct request *rq)
{
	rq_list_add_tail(list, rq);
}

/* The request must have succeeded, and @complete must unmap it unless it is unmapped. */
__shim bool kernel_ext_blk_mq_add_to_batch(struct request *rq, struct io_comp_batch *iob,
					   void (*complete)(struct io_comp_batch *))
{
	return blk_mq_add_to_batch(rq, iob, false, complete);
}

/* The timeout work may write rq_flags at any time, so only C reads them, with READ_ONCE(). */
__shim req_flags_t kernel_ext_blk_rq_read_state_flags(struct request *rq)
{
	return READ_ONCE(rq->rq_flags);
}

/* For callers that do not own the request, whose tag may then change at any time. */
__shim int kernel_ext_blk_rq_read_tag(struct request *rq)
{
	return READ_ONCE(rq->tag);
}

/* Requeues a request. RQF_DONTPREP is the mark of one that has been requeued. */
__shim void kernel_ext_blk_mq_requeue_after(struct request *rq, unsigned long msecs)
{
	struct request_queue *q = rq->q;

	rq->rq_flags |= RQF_DONTPREP;
	/* Once requeued, the request may end and stop keeping its queue alive. */
	percpu_ref_get(&q->q_usage_counter);
	blk_mq_requeue_request(rq, false);
	blk_mq_delay_kick_requeue_list(q, msecs);
	percpu_ref_put(&q->q_usage_counter);
}

/*
 * Polls hardware queue @index. Unlike blk_rq_poll(), this does not need the
 * request, which may have ended on another CPU and been freed with its tag set.
 */
__shim int kernel_ext_blk_poll_hw_queue(struct request_queue *q, unsigned int index,
					struct io_comp_batch *iob)
{
	int found = 0;

	if (!percpu_ref_tryget(&q->q_usage_counter))
		return 0;
	if (index < q->nr_hw_queues)
		found = q->mq_ops->poll(queue_hctx(q, index), iob);
	percpu_ref_put(&q->q_usage_counter);
	return found;
}

__shim sector_t kernel_ext_get_capacity(struct gendisk *disk)
{
	return get_capacity(disk);
}

/* How long a started request's timer has been running, in jiffies. */
__shim unsigned long kernel_ext_blk_rq_timer_age(struct request *rq)
{
	return max_t(long, jiffies - (READ_ONCE(rq->deadline) - rq->timeout), 0);
}

__shim int kernel_ext_disk_report_zone(struct gendisk *disk, struct blk_zone *zone,
				       unsigned int index, struct blk_report_zones_args *args)
{
#ifdef CONFIG_BLK_DEV_ZONED
	return disk_report_zone(disk, zone, index, args);
#else
	return -EOPNOTSUPP;
#endif
}

__shim int kernel_ext_blk_revalidate_disk_zones(struct gendisk *disk)
{
#ifdef CONFIG_BLK_DEV_ZONED
	return blk_revalidate_disk_zones(disk);
#else
	return -EOPNOTSUPP;
#endif
}

/* These two copy to and from a request's pages, and never more than @left bytes. */
__shim void kernel_ext_blk_rq_copy_in(struct request *rq, const void *from, size_t left)
{
	struct req_iterator iter;
	struct bio_vec bvec;

	rq_for_each_segment(bvec, rq, iter) {
		bvec.bv_len = min_t(size_t, bvec.bv_len, left);
		memcpy_to_bvec(&bvec, from);
		from += bvec.bv_len;
		left -= bvec.bv_len;
	}
}

__shim void kernel_ext_blk_rq_copy_out(struct request *rq, void *to, size_t left)
{
	struct req_iterator iter;
	struct bio_vec bvec;

	rq_for_each_segment(bvec, rq, iter) {
		bvec.bv_len = min_t(size_t, bvec.bv_len, left);
		memcpy_from_bvec(to, &bvec);
		to += bvec.bv_len;
		left -= bvec.bv_len;
	}
}
