// SPDX-License-Identifier: GPL-2.0

#include <linux/device.h>
#include <linux/idr.h>
#include <linux/mempool.h>
#include <linux/module.h>
#include <linux/ratelimit.h>
#include <linux/rcupdate.h>
#include <linux/sched/mm.h>
#include <linux/smp.h>
#include <linux/topology.h>
#include <linux/workqueue.h>

__shim int kernel_ext_dev_to_node(struct device *dev)
{
	return dev_to_node(dev);
}

__shim void kernel_ext_set_dev_node(struct device *dev, int node)
{
	set_dev_node(dev, node);
}

__shim int kernel_ext_possible_cpu_to_node(unsigned int cpu)
{
	return cpu < nr_cpu_ids && cpu_possible(cpu) ? cpu_to_node(cpu) : NUMA_NO_NODE;
}

__shim unsigned int kernel_ext_num_possible_cpus(void)
{
	return num_possible_cpus();
}

__shim void kernel_ext_kick_all_cpus_sync(void)
{
	kick_all_cpus_sync();
}

__shim void kernel_ext_synchronize_rcu_expedited(void)
{
	synchronize_rcu_expedited();
}

__shim void kernel_ext_ida_init(struct ida *ida)
{
	ida_init(ida);
}

__shim unsigned int kernel_ext_memalloc_noio_save(void)
{
	return memalloc_noio_save();
}

__shim void kernel_ext_memalloc_noio_restore(unsigned int flags)
{
	memalloc_noio_restore(flags);
}

__shim mempool_t *kernel_ext_mempool_create_kmalloc_node(int min_nr, size_t size, int node)
{
	return mempool_create_node(min_nr, mempool_kmalloc, mempool_kfree, (void *)size,
				   GFP_KERNEL, node);
}

__shim void *kernel_ext_mempool_alloc(mempool_t *pool, gfp_t gfp)
{
	return mempool_alloc(pool, gfp);
}

__shim void kernel_ext_ratelimit_default_init(struct ratelimit_state *state)
{
	ratelimit_default_init(state);
}

__shim struct workqueue_struct *kernel_ext_alloc_workqueue(const char *name, unsigned int flags)
{
	return alloc_workqueue("%s", flags, 0, name);
}

__shim void kernel_ext_init_delayed_work(struct delayed_work *work, work_func_t func)
{
	INIT_DELAYED_WORK(work, func);
}

/* The same, with a lockdep class of its own. */
__shim void kernel_ext_init_kblockd_work(struct delayed_work *work, work_func_t func)
{
	INIT_DELAYED_WORK(work, func);
}

__shim bool kernel_ext_symbol_is_exported(const char *name)
{
#ifdef CONFIG_MODULES
	if (__symbol_get(name)) {
#ifdef CONFIG_MODULE_UNLOAD
		__symbol_put(name);
#endif
		return true;
	}
#endif
	return false;
}

__shim unsigned int kernel_ext_jiffies_to_msecs(unsigned long jiffies)
{
	return jiffies_to_msecs(jiffies);
}

/* @arguments points to a Rust fmt::Arguments. */
__shim void kernel_ext_print_error(const void *arguments)
{
	printk(KERN_ERR "%pA", arguments);
}
