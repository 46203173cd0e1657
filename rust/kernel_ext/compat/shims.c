// SPDX-License-Identifier: GPL-2.0

#include <linux/blk-mq.h>
#include <linux/bvec.h>
#include <linux/cpu.h>
#include <linux/percpu.h>
#include <linux/spinlock.h>
#include <linux/srcu.h>
#include <linux/version.h>

/* Whether dma_iova_destroy() leaves the flush to a lazy IOMMU's queue. No probe can tell. */
#define IOVA_DESTROY_IS_LAZY (LINUX_VERSION_CODE < KERNEL_VERSION(7, 3, 0))

#ifndef kernel_has_bi_offset
#define bi_offset bi_bvec_done
#endif

/*
 * blk_mq_update_nr_hw_queues() of older kernels forgets that the new hardware
 * queues share their tags, and leaves one inactive if it reuses that of an
 * offline CPU. Either can stall I/O for good. No probe can tell, but Linux
 * 7.3.8 is known to have neither fault, and no exported function repairs them.
 * The flag may change only while a queue is empty.
 */
__shim void kernel_ext_blk_mq_finish_hw_queue_update(struct blk_mq_tag_set *set)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 3, 8)
	struct blk_mq_hw_ctx *hctx;
	struct request_queue *q;
	unsigned long i;

	mutex_lock(&set->tag_list_lock);
	list_for_each_entry(q, &set->tag_list, tag_set_list) {
		mutex_lock(&q->mq_freeze_lock);
		if (percpu_ref_is_zero(&q->q_usage_counter))
			queue_for_each_hw_ctx(q, hctx, i)
				hctx->flags |= set->flags & BLK_MQ_F_TAG_QUEUE_SHARED;
		mutex_unlock(&q->mq_freeze_lock);

		cpus_read_lock();
		queue_for_each_hw_ctx(q, hctx, i)
			if (cpumask_intersects(hctx->cpumask, cpu_online_mask))
				clear_bit(BLK_MQ_S_INACTIVE, &hctx->state);
		cpus_read_unlock();
	}
	mutex_unlock(&set->tag_list_lock);
#endif
}

#ifndef kernel_has_dma_mb

__shim void kernel_ext_dma_rmb(void)
{
	dma_rmb();
}

__shim void kernel_ext_dma_wmb(void)
{
	dma_wmb();
}

__shim void kernel_ext_dma_mb(void)
{
	dma_mb();
}

#endif

#ifndef kernel_has_spinlock_irq

/*
 * Rust may drop guards in any order, so the flags cannot go in the guard. The
 * first lock that a CPU takes saves them, and the last that it releases
 * restores them. With PREEMPT_RT a spinlock leaves interrupts alone, and its
 * holder can be preempted, so nothing is counted.
 */
static DEFINE_PER_CPU(unsigned int, irq_locks_held);
static DEFINE_PER_CPU(unsigned long, irq_flags);

static __always_inline void count_irq_lock(unsigned long flags)
{
	if (!IS_ENABLED(CONFIG_PREEMPT_RT) && __this_cpu_inc_return(irq_locks_held) == 1)
		__this_cpu_write(irq_flags, flags);
}

__shim void kernel_ext_spin_lock_irq_disable(spinlock_t *lock)
{
	unsigned long flags;

	spin_lock_irqsave(lock, flags);
	count_irq_lock(flags);
}

__shim bool kernel_ext_spin_trylock_irq_disable(spinlock_t *lock)
{
	unsigned long flags;

	if (!spin_trylock_irqsave(lock, flags))
		return false;
	count_irq_lock(flags);
	return true;
}

__shim void kernel_ext_spin_unlock_irq_enable(spinlock_t *lock)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT) || __this_cpu_dec_return(irq_locks_held))
		spin_unlock(lock);
	else
		spin_unlock_irqrestore(lock, __this_cpu_read(irq_flags));
}

#endif

#ifndef kernel_has_srcu

__shim int kernel_ext_srcu_init(struct srcu_struct *srcu)
{
	return init_srcu_struct(srcu);
}

__shim int kernel_ext_srcu_read_lock(struct srcu_struct *srcu)
{
	return srcu_read_lock(srcu);
}

__shim void kernel_ext_srcu_read_unlock(struct srcu_struct *srcu, int index)
{
	srcu_read_unlock(srcu, index);
}

__shim void kernel_ext_srcu_synchronize_expedited(struct srcu_struct *srcu)
{
	synchronize_srcu_expedited(srcu);
}

#endif
