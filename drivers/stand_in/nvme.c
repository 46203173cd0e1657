// SPDX-License-Identifier: GPL-2.0

/* The stand-in for nvme. While it is loaded, rnvme is registered as the PCI driver "nvme". */

#include <linux/pci.h>

#include "forward.h"

FORWARD(io_queue_depth, uint, 0644);
FORWARD(max_host_mem_size_mb, uint, 0444);
FORWARD(noacpi, bool, 0444);
FORWARD(poll_queues, uint, 0644);
FORWARD(quirks, charp, 0444);
FORWARD(sgl_threshold, uint, 0644);
FORWARD(use_cmb_sqes, bool, 0444);
FORWARD(use_threaded_interrupts, int, 0444);
FORWARD(write_queues, uint, 0644);

/* The same devices as in rnvme's own table, so that udev loads this module for them. */
static const struct pci_device_id devices[] = {
	{ PCI_DEVICE(PCI_VENDOR_ID_APPLE, 0x2001) },
	{ PCI_DEVICE(PCI_VENDOR_ID_APPLE, 0x2003) },
	{ PCI_DEVICE(PCI_VENDOR_ID_APPLE, 0x2005) },
	{ PCI_DEVICE_CLASS(PCI_CLASS_STORAGE_EXPRESS, 0xffffff) },
	{ }
};
MODULE_DEVICE_TABLE(pci, devices);

static void *handle;

static int __init stand_in_init(void)
{
	int error = forward_defaults();

	if (error)
		return error;
	/* rnvme may have stayed loaded since the other kind of stand-in set this. */
#ifdef BESIDE_NVME_CORE
	error = nvme_core_driver()->set("beside", "1", false);
#else
	error = nvme_core_driver()->inherit_default("beside");
#endif
	if (error)
		return error;
	handle = nvme_core_driver()->attach(THIS_MODULE);
	return PTR_ERR_OR_ZERO(handle);
}
module_init(stand_in_init);

static void __exit stand_in_exit(void)
{
	nvme_core_driver()->detach(handle);
}
module_exit(stand_in_exit);

MODULE_DESCRIPTION("Stand-in that runs rnvme under the name nvme");
MODULE_LICENSE("GPL");
