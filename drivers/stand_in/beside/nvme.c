// SPDX-License-Identifier: GPL-2.0

/*
 * The stand-in for nvme on a machine that uses NVMe over Fabrics. nvme_core is
 * then the C driver's own, and rnvme runs beside it.
 */

#define BESIDE_NVME_CORE
#include "../nvme.c"

#if IS_ENABLED(CONFIG_NVME_CORE)
/* This import makes modprobe load nvme_core, in whose classes the tools look for drives. */
extern struct workqueue_struct *nvme_wq;
static struct workqueue_struct **const needs_nvme_core __used = &nvme_wq;
#endif
