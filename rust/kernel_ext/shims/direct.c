// SPDX-License-Identifier: GPL-2.0

/* What blk-mq does for a request, for the commands of block/mq/direct.rs, which have none. */

#include <linux/blk-mq.h>
#include <linux/io_uring/cmd.h>

/* As many commands as blk-mq lets a plug hold back. */
#define DIRECT_PLUG_COMMANDS 32

struct kernel_ext_bvecs {
	/* Null if the buffer is unfit. */
	const struct bio_vec *first;
	/* Where in that vector the buffer starts. */
	u32 offset;
	u32 count;
};

struct kernel_ext_direct_queue {
	/* Null if the command needs a request. */
	struct blk_mq_hw_ctx *hctx;
	/* Whether the task's plug calls ->commit_rqs() the next time that the task sleeps. */
	bool is_plugged;
};

struct direct_plug {
	struct blk_plug_cb cb;
	unsigned int commands;
};

/* Imports a registered buffer, and checks it against the limits of @q apart from those on gaps. */
__shim struct kernel_ext_bvecs kernel_ext_uring_cmd_import_direct(struct io_uring_cmd *cmd,
								  struct request_queue *q,
								  u64 address, u32 len, bool write,
								  unsigned int issue_flags)
{
	struct iov_iter iter;
	unsigned long alignment;

	if (!len || len >> SECTOR_SHIFT > READ_ONCE(q->limits.max_hw_sectors) ||
	    io_uring_cmd_import_fixed(address, len, write, &iter, cmd, issue_flags))
		return (struct kernel_ext_bvecs){};
	if (likely(iter.iov_offset + len <= iter.bvec->bv_len))
		alignment = (iter.bvec->bv_offset + iter.iov_offset) | len;
	else if (iter.iov_offset < iter.bvec->bv_len &&
		 iter.nr_segs <= READ_ONCE(q->limits.max_segments))
		alignment = iov_iter_alignment(&iter);
	else
		return (struct kernel_ext_bvecs){};
	if (alignment & READ_ONCE(q->limits.dma_alignment))
		return (struct kernel_ext_bvecs){};
	return (struct kernel_ext_bvecs){ iter.bvec, iter.iov_offset, iter.nr_segs };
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

static __always_inline bool plug_direct(struct blk_mq_hw_ctx *hctx)
{
	struct blk_plug *plug = current->plug;
	struct direct_plug *ours;
	struct blk_plug_cb *cb;

	if (!plug)
		return false;
	/* The newest callback is usually the one to find. */
	cb = list_first_entry_or_null(&plug->cb_list, struct blk_plug_cb, list);
	if (unlikely(!cb || cb->callback != kernel_ext_direct_unplug || cb->data != hctx)) {
		cb = blk_check_plugged(kernel_ext_direct_unplug, hctx, sizeof(*ours));
		if (!cb)
			return false;
	}
	ours = container_of(cb, struct direct_plug, cb);
	if (unlikely(!ours->commands++))
		percpu_ref_get(&hctx->queue->q_usage_counter);
	return ours->commands % DIRECT_PLUG_COMMANDS;
}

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

/* Takes a usage count of @q without waiting, and finds this CPU's hardware queue. */
__shim struct kernel_ext_direct_queue kernel_ext_blk_mq_enter_direct(struct request_queue *q,
								     bool wants_polling)
{
	struct blk_mq_queue_map *map;
	struct blk_mq_hw_ctx *hctx;

	if (wants_requests(q) || !percpu_ref_tryget_live(&q->q_usage_counter))
		return (struct kernel_ext_direct_queue){};
	map = q->tag_set->map;
	map += wants_polling && map[HCTX_TYPE_POLL].nr_queues ? HCTX_TYPE_POLL : HCTX_TYPE_DEFAULT;
	hctx = queue_hctx(q, map->mq_map[raw_smp_processor_id()]);
	return (struct kernel_ext_direct_queue){ hctx, plug_direct(hctx) };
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

/*
 * Takes a tag, unless the caller holds half of them already, or returns -1.
 * blk-mq's iterators pass over such a tag, but a CPU unplug may wait for it.
 */
__shim int kernel_ext_blk_mq_borrow_tag(struct blk_mq_hw_ctx *hctx, unsigned int held)
{
	struct blk_mq_tags *tags = hctx->tags;
	int bit;

	if (!tags || held >= READ_ONCE(tags->bitmap_tags.sb.depth) / 2 ||
	    test_bit(BLK_MQ_S_INACTIVE, &hctx->state))
		return -1;
	bit = sbitmap_get(&tags->bitmap_tags.sb);
	return bit < 0 ? -1 : bit + tags->nr_reserved_tags;
}

__shim void kernel_ext_blk_mq_return_tag(struct blk_mq_hw_ctx *hctx, unsigned int tag)
{
	sbitmap_queue_clear(&hctx->tags->bitmap_tags, tag - hctx->tags->nr_reserved_tags,
			    raw_smp_processor_id());
}
