/* SPDX-License-Identifier: GPL-2.0 */

/* Parameters whose values are those of rnvme's parameters of the same names. */

#ifndef STAND_IN_FORWARD_H
#define STAND_IN_FORWARD_H

#include "../../rust/kernel_ext/stand_in/stand_in.h"

/* Returns NULL unless rnvme is waiting for its stand-ins. */
const struct kernel_ext_stand_in_ops *nvme_core_driver(void);

static int forward_set(const char *text, const struct kernel_param *kp)
{
	const struct kernel_ext_stand_in_ops *driver = nvme_core_driver();
	bool *is_given = kp->arg;

	if (!driver)
		return -EBUSY;
	if (!module_is_coming(THIS_MODULE))
		return driver->set(kp->name, text);
	*is_given = true;
	return driver->inherit(kp->name, text);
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

/* rnvme may have stayed loaded, with the values of this module's last load. */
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
