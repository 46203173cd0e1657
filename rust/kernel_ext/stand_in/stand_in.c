// SPDX-License-Identifier: GPL-2.0

/* The parts of ../stand_in.rs that need C: an exported symbol and a static mutex. */

#include <linux/cleanup.h>
#include <linux/mutex.h>

#include "stand_in.h"

static const struct kernel_ext_stand_in_ops *offered;

/*
 * The owner is the stand-in that has registered the driver, or NULL. The users
 * are the open files, which together hold one reference to the owner. The lock
 * protects both.
 */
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
