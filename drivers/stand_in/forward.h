/* SPDX-License-Identifier: GPL-2.0 */

/* Module parameters that forward reads and writes to rnvme's parameter of the same name. */

#ifndef STAND_IN_FORWARD_H
#define STAND_IN_FORWARD_H

#include "../../rust/kernel_ext/stand_in/stand_in.h"

/* Returns rnvme's operations, or NULL if rnvme has not offered them to its stand-ins. */
#ifdef BESIDE_NVME_CORE
#define nvme_core_driver kernel_ext_stand_in_offered
#else
const struct kernel_ext_stand_in_ops *nvme_core_driver(void);
#endif

/* A write through sysfs always applies. A load-time value yields to one that rnvme was given. */
static int forward_set(const char *text, const struct kernel_param *kp)
{
	const struct kernel_ext_stand_in_ops *driver = nvme_core_driver();
	bool *is_given = kp->arg;

	if (!driver)
		return -EBUSY;
	if (!module_is_coming(THIS_MODULE))
		return driver->set(kp->name, text, false);
	*is_given = true;
	return driver->set(kp->name, text, true);
}

static int forward_get(char *page, const struct kernel_param *kp)
{
	const struct kernel_ext_stand_in_ops *driver = nvme_core_driver();

	return driver ? driver->get(kp->name, page) : -EBUSY;
}

static const struct kernel_param_ops forward_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = forward_set,
	.get = forward_get,
};

#define FORWARD(name, type, perm)					\
	static bool name##_is_given;					\
	module_param_cb(name, &forward_ops, &name##_is_given, perm);	\
	__MODULE_PARM_TYPE(name, #type);				\
	MODULE_PARM_DESC(name, "See rnvme")

/*
 * Resets the parameters that this module was not given. rnvme may have stayed
 * loaded, and would otherwise keep the values from this module's last load.
 */
static int __init forward_defaults(void)
{
	const struct kernel_ext_stand_in_ops *driver = nvme_core_driver();
	int error = driver ? 0 : -EBUSY;

	kernel_param_lock(THIS_MODULE);
	for (unsigned int i = 0; i < THIS_MODULE->num_kp && !error; i++) {
		const struct kernel_param *kp = &THIS_MODULE->kp[i];

		if (kp->ops == &forward_ops && !*(bool *)kp->arg)
			error = driver->inherit_default(kp->name);
	}
	kernel_param_unlock(THIS_MODULE);
	return error;
}

#endif
