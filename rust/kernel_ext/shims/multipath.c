// SPDX-License-Identifier: GPL-2.0

#include <linux/blk-mq.h>
#include <linux/module.h>
#include <linux/topology.h>
#include <trace/events/block.h>

__shim struct gendisk *kernel_ext_blk_alloc_disk(struct queue_limits *lim, int node)
{
	return blk_alloc_disk(lim, node);
}

__shim void kernel_ext_disk_suppress_partition_scan(struct gendisk *disk)
{
	set_bit(GD_SUPPRESS_PART_SCAN, &disk->state);
}

/* Undoes the above for a disk that has been added, and reads its partition table. */
__shim void kernel_ext_disk_scan_suppressed_partitions(struct gendisk *disk)
{
	if (!disk_live(disk))
		return;
	mutex_lock(&disk->open_mutex);
	if (test_and_clear_bit(GD_SUPPRESS_PART_SCAN, &disk->state))
		bdev_disk_changed(disk, false);
	/* No close follows that would drop the pages, which another host may change. */
	invalidate_bdev(disk->part0);
	mutex_unlock(&disk->open_mutex);
}

/* A split ends at a physical block, and so can come before max_sectors. */
__shim bool kernel_ext_bio_fits_disk(struct bio *bio, struct gendisk *disk)
{
	struct queue_limits *lim = &disk->queue->limits;
	unsigned int mask = (READ_ONCE(lim->physical_block_size) >> SECTOR_SHIFT) - 1;
	unsigned int start = bio->bi_iter.bi_sector & mask;

	return start + bio_sectors(bio) <= (READ_ONCE(lim->max_sectors) & ~mask);
}

__shim bool kernel_ext_disk_has_poll_queues(struct gendisk *disk)
{
	return READ_ONCE(disk->queue->tag_set->map[HCTX_TYPE_POLL].nr_queues);
}

/*
 * Submits a bio to a blk-mq disk before it returns. Within ->submit_bio, the
 * block layer would only add it to current->bio_list, and the disk could be
 * deleted before its turn. blk-mq stacks on nothing, so the recursion ends there.
 */
__shim void kernel_ext_submit_bio_now(struct bio *bio)
{
	struct bio_list *pending = current->bio_list;

	current->bio_list = NULL;
	submit_bio_noacct(bio);
	current->bio_list = pending;
}

/* bio_split_to_limits(), without the call for a small read or write that no limit can split. */
__shim struct bio *kernel_ext_bio_split_for_head(struct bio *bio, struct gendisk *head)
{
	unsigned int size = bio->bi_iter.bi_size;

	if ((bio_op(bio) == REQ_OP_READ || bio_op(bio) == REQ_OP_WRITE) &&
	    size && size <= PAGE_SIZE && !head->queue->limits.chunk_sectors &&
	    size <= bio->bi_io_vec[bio->bi_iter.bi_idx].bv_len - bio->bi_iter.bi_offset)
		return bio;
	return bio_split_to_limits(bio);
}

__shim void kernel_ext_bio_set_dev(struct bio *bio, struct block_device *bdev)
{
	bio_set_dev(bio, bdev);
}

/* Points a bio of @head to @path. Its position has been checked against the head. */
__shim void kernel_ext_bio_remap(struct bio *bio, struct gendisk *head, struct gendisk *path)
{
	bio_set_dev(bio, path->part0);
	bio_set_flag(bio, BIO_REMAPPED);
	trace_block_bio_remap(bio, disk_devt(head), bio->bi_iter.bi_sector);
}

/* For a bio that outlives its submitter's call, who can then neither poll for it nor get EAGAIN. */
__shim void kernel_ext_bio_make_async(struct bio *bio)
{
	bio->bi_opf &= ~(REQ_NOWAIT | REQ_POLLED);
	WRITE_ONCE(bio->bi_cookie, BLK_QC_T_NONE);
}

__shim struct bio *kernel_ext_bio_alloc_flush(struct gendisk *disk, struct bio *origin,
					      struct bio_set *pool)
{
	blk_opf_t opf = REQ_OP_WRITE | REQ_PREFLUSH | REQ_SYNC;
	struct bio *bio = bio_alloc_bioset(disk->part0, 0, opf, GFP_NOIO, pool);

	bio_clone_blkg_association(bio, origin);
	return bio;
}

/* Flush sequences and zone write plugs keep track of a request's bios, and must see them end. */
__shim bool kernel_ext_blk_rq_can_steal_bios(struct request *rq)
{
	return !blk_rq_is_passthrough(rq) &&
	       !(READ_ONCE(rq->rq_flags) & (RQF_FLUSH_SEQ | RQF_ZONE_WRITE_PLUGGING));
}

__shim void kernel_ext_blk_rq_set_quiet(struct request *rq)
{
	rq->rq_flags |= RQF_QUIET;
}

__shim bool kernel_ext_disk_has_passthrough_stat(struct gendisk *disk)
{
	return blk_queue_passthrough_stat(disk->queue);
}

/* A bio-based disk counts a flush as an empty write. */
static __always_inline enum req_op head_stat_op(struct request *rq)
{
	return req_op(rq) == REQ_OP_FLUSH ? REQ_OP_WRITE : req_op(rq);
}

/* Returns the low bits of jiffies with bit 0 as a mark, or zero if @head keeps no statistics. */
__shim u32 kernel_ext_head_start_io_acct(struct gendisk *head, struct request *rq)
{
	if (!blk_queue_io_stat(head->queue) ||
	    (blk_rq_is_passthrough(rq) && !blk_rq_passthrough_stats(rq, head->queue)))
		return 0;
	return bdev_start_io_acct(head->part0, head_stat_op(rq), jiffies) << 1 | 1;
}

__shim void kernel_ext_head_end_io_acct(struct gendisk *head, struct request *rq, u32 start)
{
	unsigned long now = jiffies;
	u32 duration = ((u32)(now << 1 | 1) - start) >> 1;

	if (start)
		bdev_end_io_acct(head->part0, head_stat_op(rq), blk_rq_sectors(rq), now - duration);
}

__shim int kernel_ext_disk_report_one_zone(struct gendisk *disk, sector_t sector)
{
#ifdef CONFIG_BLK_DEV_ZONED
	return blkdev_report_zones(disk->part0, sector, 1, NULL, NULL);
#else
	return -EOPNOTSUPP;
#endif
}

__shim int kernel_ext_numa_node_id(void)
{
	return numa_node_id();
}

__shim int kernel_ext_node_distance(int from, int to)
{
	return node_distance(from, to);
}

/* Returns the first online node above @node, or NUMA_NO_NODE. */
__shim int kernel_ext_next_online_node(int node)
{
	int next;

	for_each_online_node(next)
		if (next > node)
			return next;
	return NUMA_NO_NODE;
}

__shim bool kernel_ext_try_module_get(struct module *module)
{
	return try_module_get(module);
}

__shim void kernel_ext_module_put(struct module *module)
{
	module_put(module);
}
