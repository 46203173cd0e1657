// SPDX-License-Identifier: GPL-2.0

/* The stand-in for nvme_core, which forwards that module's parameters to rnvme. */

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
FORWARD(iopolicy, charp, 0644);
FORWARD(multipath, bool, 0444);
FORWARD(multipath_always_on, bool, 0444);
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
