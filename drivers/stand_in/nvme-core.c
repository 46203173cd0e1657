// SPDX-License-Identifier: GPL-2.0

/* The stand-in for nvme_core, which forwards that module's parameters to rnvme. */

#include <linux/string.h>

#include "forward.h"

FORWARD(admin_timeout, uint, 0644);
FORWARD(apst_primary_latency_tol_us, ulong, 0644);
FORWARD(apst_primary_timeout_ms, ulong, 0644);
FORWARD(apst_secondary_latency_tol_us, ulong, 0644);
FORWARD(apst_secondary_timeout_ms, ulong, 0644);
FORWARD(default_ps_max_latency_us, ulong, 0644);
FORWARD(disable_pi_offsets, bool, 0444);
FORWARD(force_apst, bool, 0644);
FORWARD(io_timeout, uint, 0644);
FORWARD(max_retries, uint, 0644);
FORWARD(shutdown_timeout, uint, 0644);
#ifdef CONFIG_FAULT_INJECTION_DEBUG_FS
FORWARD(fail_request, charp, 0);
#endif

#ifdef CONFIG_NVME_MULTIPATH
/* Programs read the multipath parameters to detect native multipath, so they always say "N". */
static int stay_off(const char *text, const struct kernel_param *kp)
{
	bool is_wanted = true;

	if (text && kstrtobool(text, &is_wanted))
		return -EINVAL;
	if (is_wanted)
		pr_warn("nvme_core: %s is ignored, as rnvme has no native multipath\n", kp->name);
	return 0;
}

static const struct kernel_param_ops off_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = stay_off,
	.get = param_get_bool,
};

static bool off;
module_param_cb(multipath, &off_ops, &off, 0444);
module_param_cb(multipath_always_on, &off_ops, &off, 0444);

/* The policy is only stored. Without multipath it has no effect in the C driver either. */
static const char * const policies[] = { "numa", "round-robin", "queue-depth" };
static int policy;

static int set_policy(const char *text, const struct kernel_param *kp)
{
	int index = sysfs_match_string(policies, text);

	if (index < 0)
		return index;
	policy = index;
	return 0;
}

static int get_policy(char *page, const struct kernel_param *kp)
{
	return sysfs_emit(page, "%s\n", policies[policy]);
}

module_param_call(iopolicy, set_policy, get_policy, NULL, 0644);
#endif

/*
 * The nvme stand-in reaches rnvme through this symbol. It thus depends on this
 * module, and modprobe loads and unloads all three together.
 */
const struct kernel_ext_stand_in_ops *nvme_core_driver(void)
{
	return kernel_ext_stand_in_offered();
}
EXPORT_SYMBOL_GPL(nvme_core_driver);

module_init(forward_defaults);

/* A module with an init function can be unloaded only if it also has an exit function. */
static void __exit stand_in_exit(void)
{
}
module_exit(stand_in_exit);

MODULE_DESCRIPTION("Stand-in that passes the parameters of nvme_core to rnvme");
MODULE_LICENSE("GPL");
