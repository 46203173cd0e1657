// SPDX-License-Identifier: GPL-2.0

/* What Rust cannot express: an exported symbol, a static lock and a nested one. */

#include <linux/cleanup.h>
#include <linux/mutex.h>

#include "stand_in.h"

static const struct kernel_ext_stand_in_ops *offered;

/* Guards both. While there are users, they share one reference to the owner. */
static DEFINE_MUTEX(owner_lock);
static struct module *owner;
static unsigned long users;

const struct kernel_ext_stand_in_ops *kernel_ext_stand_in_offered(void)
{
	return READ_ONCE(offered);
}
#ifdef KERNEL_EXT_HAS_STAND_INS
EXPORT_SYMBOL_GPL(kernel_ext_stand_in_offered);
#endif

void kernel_ext_stand_in_offer(const struct kernel_ext_stand_in_ops *ops)
{
	WRITE_ONCE(offered, ops);
}

void kernel_ext_stand_in_set_owner(struct module *module)
{
	guard(mutex)(&owner_lock);
	if (users) {
		__module_get(module);
		module_put(owner);
	}
	owner = module;
}

bool kernel_ext_stand_in_get(void)
{
	guard(mutex)(&owner_lock);
	if (!users && !try_module_get(owner))
		return false;
	users++;
	return true;
}

void kernel_ext_stand_in_put(void)
{
	guard(mutex)(&owner_lock);
	if (!--users)
		module_put(owner);
}

/* The stand-in's own lock is held already, and lockdep has one class for both. */
void kernel_ext_stand_in_lock_params(void)
{
#if defined(MODULE) && defined(CONFIG_SYSFS)
	mutex_lock_nested(&THIS_MODULE->param_lock, SINGLE_DEPTH_NESTING);
#endif
}

void kernel_ext_stand_in_unlock_params(void)
{
#if defined(MODULE) && defined(CONFIG_SYSFS)
	mutex_unlock(&THIS_MODULE->param_lock);
#endif
}
