// SPDX-License-Identifier: GPL-2.0

#include <linux/debugfs.h>
#include <linux/fault-inject.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

__shim struct dentry *kernel_ext_debugfs_create_dir(const char *name)
{
	return debugfs_create_dir(name, NULL);
}

/* The new file replaces any existing file of that name. */
__shim void kernel_ext_debugfs_create_file_aux(const char *name, umode_t mode,
					       struct dentry *parent, void *data, const void *aux,
					       const struct file_operations *fops)
{
	debugfs_lookup_and_remove(name, parent);
	debugfs_create_file_aux(name, mode, parent, data, (void *)aux, fops);
}

__shim const void *kernel_ext_debugfs_get_aux(const struct file *file)
{
	return IS_ENABLED(CONFIG_DEBUG_FS) ? debugfs_get_aux(file) : NULL;
}

__shim void kernel_ext_debugfs_remove(struct dentry *dentry)
{
	debugfs_remove(dentry);
}

/* `struct fault_attr` is not in the kernel's bindings, so it is a `void` here. */

#ifdef CONFIG_FAULT_INJECTION_DEBUG_FS

__shim void *kernel_ext_fault_attr_alloc(const char *settings)
{
	struct fault_attr *attr = kmalloc(sizeof(*attr), GFP_KERNEL);

	if (!attr)
		return NULL;
	*attr = (struct fault_attr)FAULT_ATTR_INITIALIZER;
	/* FAULT_ATTR_INITIALIZER sets the lock up for static storage only. */
	ratelimit_state_init(&attr->ratelimit_state, 0, DEFAULT_RATELIMIT_BURST);
	if (*settings)
		setup_fault_attr(attr, (char *)settings);
	return attr;
}

__shim unsigned long kernel_ext_fault_attr_probability(void *attr)
{
	return READ_ONCE(((struct fault_attr *)attr)->probability);
}

__shim void kernel_ext_fault_attr_set_probability(void *attr, unsigned long percent)
{
	WRITE_ONCE(((struct fault_attr *)attr)->probability, percent);
}

__shim bool kernel_ext_should_fail(void *attr)
{
	return should_fail(attr, 1);
}

__shim struct dentry *kernel_ext_fault_create_debugfs_attr(const char *name, struct dentry *parent,
							   void *attr)
{
	return fault_create_debugfs_attr(name, parent, attr);
}

#endif
