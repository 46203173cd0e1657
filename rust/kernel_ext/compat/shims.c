// SPDX-License-Identifier: GPL-2.0

#include <linux/bvec.h>
#include <linux/percpu.h>
#include <linux/spinlock.h>
#include <linux/srcu.h>

#ifndef kernel_has_bi_offset
#define bi_offset bi_bvec_done
#endif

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
