// SPDX-License-Identifier: GPL-2.0

/* What blk-mq does for a request, for the commands of block/mq/direct.rs, which have none. */

#include <linux/blk-mq.h>

/* As many commands as blk-mq lets a plug hold back. */
#define DIRECT_PLUG_COMMANDS 32

struct kernel_ext_direct_tag {
	/* Null if there is no tag. */
	struct blk_mq_hw_ctx *hctx;
	unsigned int tag;
	bool is_polled;
};

struct direct_plug {
	struct blk_plug_cb cb;
	unsigned int commands;
};

/* Statistics, blktrace and fake timeouts see only requests. */
static __always_inline bool wants_requests(struct request_queue *q)
{
#ifdef CONFIG_BLK_DEV_IO_TRACE
	if (rcu_access_pointer(q->blk_trace))
		return true;
#endif
	return blk_queue_passthrough_stat(q) ||
	       (IS_ENABLED(CONFIG_FAIL_IO_TIMEOUT) && test_bit(QUEUE_FLAG_FAIL_IO, &q->queue_flags));
}

/*
 * Takes a usage count of @q and a tag of this CPU's hardware queue, without
 * waiting for either. blk-mq's iterators pass over a tag that has no request.
 */
__shim struct kernel_ext_direct_tag kernel_ext_blk_mq_get_direct_tag(struct request_queue *q,
								     bool wants_polling)
{
	struct blk_mq_queue_map *map;
	struct blk_mq_hw_ctx *hctx;
	bool is_polled;
	int bit;

	if (!percpu_ref_tryget_live(&q->q_usage_counter))
		return (struct kernel_ext_direct_tag){};
	map = q->tag_set->map;
	is_polled = wants_polling && map[HCTX_TYPE_POLL].nr_queues;
	map += is_polled ? HCTX_TYPE_POLL : HCTX_TYPE_DEFAULT;
	hctx = queue_hctx(q, map->mq_map[raw_smp_processor_id()]);
	if (wants_requests(q) || !hctx->tags || test_bit(BLK_MQ_S_INACTIVE, &hctx->state))
		goto exit;
	bit = sbitmap_get(&hctx->tags->bitmap_tags.sb);
	if (bit >= 0)
		return (struct kernel_ext_direct_tag){
			hctx, bit + hctx->tags->nr_reserved_tags, is_polled
		};
exit:
	percpu_ref_put(&q->q_usage_counter);
	return (struct kernel_ext_direct_tag){};
}

__shim void kernel_ext_blk_mq_put_direct_tag(struct blk_mq_hw_ctx *hctx, unsigned int tag)
{
	sbitmap_queue_clear(&hctx->tags->bitmap_tags, tag - hctx->tags->nr_reserved_tags,
			    raw_smp_processor_id());
	/* A scheduler that has found no tag waits for the next one to be freed. */
	if (test_bit(BLK_MQ_S_SCHED_RESTART, &hctx->state))
		blk_mq_run_hw_queue(hctx, true);
	percpu_ref_put(&hctx->queue->q_usage_counter);
}

/* The caller must hold a usage count already. */
__shim void kernel_ext_blk_queue_get_usage(struct request_queue *q)
{
	percpu_ref_get(&q->q_usage_counter);
}

__shim void kernel_ext_blk_queue_put_usage(struct request_queue *q)
{
	percpu_ref_put(&q->q_usage_counter);
}

/* Not static, because an inline function with external linkage names it. */
void kernel_ext_direct_unplug(struct blk_plug_cb *cb, bool from_schedule)
{
	struct blk_mq_hw_ctx *hctx = cb->data;

	kfree(cb);
	guard(rcu)();
	hctx->queue->mq_ops->commit_rqs(hctx);
	percpu_ref_put(&hctx->queue->q_usage_counter);
}

/*
 * Returns whether the task's plug will call ->commit_rqs() for the command that
 * the caller starts before it next sleeps. The caller must hold a usage count.
 */
__shim bool kernel_ext_blk_mq_plug_direct(struct blk_mq_hw_ctx *hctx)
{
	struct blk_plug_cb *cb = blk_check_plugged(kernel_ext_direct_unplug, hctx,
						   sizeof(struct direct_plug));
	struct direct_plug *plug = container_of(cb, struct direct_plug, cb);

	if (!cb)
		return false;
	if (!plug->commands++)
		percpu_ref_get(&hctx->queue->q_usage_counter);
	return plug->commands % DIRECT_PLUG_COMMANDS;
}

struct kernel_ext_bvecs {
	/* Null if the buffer is unfit. */
	const struct bio_vec *first;
	/* Where in that vector the buffer starts. */
	u32 offset;
	u32 bytes;
};

/* Checks a bvec iterator against the limits of @q, apart from those on gaps. */
__shim struct kernel_ext_bvecs kernel_ext_blk_queue_check_bvecs(struct request_queue *q,
								const struct iov_iter *iter)
{
	const struct bio_vec *first = iter->bvec;
	size_t bytes = iov_iter_count(iter), offset = iter->iov_offset;
	unsigned long alignment;

	if (!bytes || offset >= first->bv_len || iter->nr_segs > q->limits.max_segments ||
	    bytes > (size_t)READ_ONCE(q->limits.max_hw_sectors) << SECTOR_SHIFT)
		return (struct kernel_ext_bvecs){};
	alignment = bytes <= first->bv_len - offset ? (first->bv_offset + offset) | bytes :
						      iov_iter_alignment(iter);
	if (alignment & q->limits.dma_alignment)
		return (struct kernel_ext_bvecs){};
	return (struct kernel_ext_bvecs){ first, offset, bytes };
}

__shim unsigned long kernel_ext_iov_iter_nr_segs(const struct iov_iter *iter)
{
	return iter->nr_segs;
}
