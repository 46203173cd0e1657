// SPDX-License-Identifier: GPL-2.0
/* NVMe controllers for "make rate". They move no data. */
#include "../../lab/uml/controller.h"

#define BLOCKS SZ_2M

static bool shared[CONTROLLERS];
static unsigned int controllers;
module_param_array(shared, bool, &controllers, 0);
MODULE_PARM_DESC(shared, "for each controller, whether its namespaces can be shared");

static void describe_controller(unsigned int index, struct nvme_id_ctrl *id)
{
	snprintf(id->sn, sizeof(id->sn), "null%u", index);
	strscpy(id->mn, "null controller");
	id->cmic = shared[index] ? NVME_CTRL_CMIC_MULTI_CTRL : 0;
}

static void describe_namespace(unsigned int index, struct nvme_id_ns *ns)
{
	ns->nsze = ns->ncap = cpu_to_le64(BLOCKS);
	ns->nmic = shared[index] ? NVME_NS_NMIC_SHARED : 0;
}

static u16 run_io(unsigned int index, const struct nvme_command *command)
{
	return NVME_SC_SUCCESS;
}

static const struct um_pci_ops ops = {
	.cfgspace_read = read_config,
	.cfgspace_write = write_config,
	.bar_read = read_bar,
	.bar_write = write_bar,
};

static int __init null_controller_init(void)
{
	int error = 0;

	for (unsigned int index = 0; index < controllers && !error; index++)
		error = add_controller(index, &ops);
	return error;
}
module_init(null_controller_init);

MODULE_DESCRIPTION("NVMe controllers that move no data");
MODULE_LICENSE("GPL");
