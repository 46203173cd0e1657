/* SPDX-License-Identifier: GPL-2.0 */

/* The interface between a driver and its stand-ins, which ../stand_in.rs explains. */

#ifndef KERNEL_EXT_STAND_IN_H
#define KERNEL_EXT_STAND_IN_H

#include <linux/module.h>

/* All of these may sleep. */
struct kernel_ext_stand_in_ops {
	/* Registers the driver with @owner as its module. Returns a handle or an ERR_PTR(). */
	void *(*attach)(struct module *owner);
	/* Undoes attach(). The owner must call it before it is freed. */
	void (*detach)(void *handle);
	/* As in struct kernel_param_ops, for the driver's parameter @name. */
	int (*get)(const char *name, char *page);
	/* With @inherit, this does nothing if the driver was itself loaded with a value. */
	int (*set)(const char *name, const char *text, bool inherit);
	/* As set() with @inherit and the parameter's default. */
	int (*inherit_default)(const char *name);
};

/* For stand-ins: returns the driver's operations, or NULL if it has not offered any. */
const struct kernel_ext_stand_in_ops *kernel_ext_stand_in_offered(void);

/* The rest is for the driver. */
void kernel_ext_stand_in_offer(const struct kernel_ext_stand_in_ops *ops);
void kernel_ext_stand_in_set_owner(struct module *module);
bool kernel_ext_stand_in_get(void);
void kernel_ext_stand_in_put(void);

#endif
