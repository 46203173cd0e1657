/* SPDX-License-Identifier: GPL-2.0 */
/*
 * NVMe controllers on User-Mode Linux's PCI bus. They run each command inside
 * the doorbell write that submits it. They trust the driver, and rely on there
 * being one CPU.
 *
 * A module includes this file and defines the functions that it only declares.
 * They are not pointers, so that "make rate" times no needless call.
 */
#include <linux/blk_types.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/irqdesc.h>
#include <linux/kfifo.h>
#include <linux/module.h>
#include <linux/nvme.h>
#include <linux/unaligned.h>

#include "virt-pci.h"

#define QUEUES		8
#define QUEUE_SLOTS	1024
#define BAR_BYTES	SZ_16K
#define MSIX_CAPABILITY	0x40
#define MSIX_TABLE	0x2000
#define MSIX_PENDING	0x3000
#define CONTROLLERS	4

static unsigned int namespaces = 1;
module_param(namespaces, uint, 0);
MODULE_PARM_DESC(namespaces, "namespaces of each controller, at most 1024");

static unsigned int latency_us;
module_param(latency_us, uint, 0);
MODULE_PARM_DESC(latency_us, "how long each command takes; commands overlap");

struct cq {
	struct nvme_completion *entries;
	u16 slots, tail, phase;
	/* Negative for a poll queue. */
	int vector;
};

struct sq {
	struct nvme_command *entries;
	u16 slots, head;
	struct cq *cq;
};

struct delayed_completion {
	ktime_t due;
	struct cq *cq;
	struct nvme_completion entry;
};

struct controller {
	struct um_pci_device pci;
	unsigned int index;
	u8 config[PCI_CFG_SPACE_SIZE];
	u8 bar[BAR_BYTES];
	struct sq sqs[QUEUES];
	struct cq cqs[QUEUES];
	unsigned long pending_vectors;
	struct tasklet_struct interrupts;
	struct hrtimer timer;
	DECLARE_KFIFO(delayed, struct delayed_completion, 2 * QUEUE_SLOTS);
};

/* These two complete the Identify data of controller @index and of its namespaces. */
static void describe_controller(unsigned int index, struct nvme_id_ctrl *id);
static void describe_namespace(unsigned int index, struct nvme_id_ns *ns);
/* Runs an I/O command, and returns its status. */
static u16 run_io(unsigned int index, const struct nvme_command *command);

static struct controller *controller_of(struct um_pci_device *pci)
{
	return container_of(pci, struct controller, pci);
}

static void deliver_interrupts(struct tasklet_struct *tasklet)
{
	struct controller *c = from_tasklet(c, tasklet, interrupts);
	unsigned long pending = xchg(&c->pending_vectors, 0);
	unsigned int vector;

	/* On this bus, the data of a message is the number of its interrupt. */
	for_each_set_bit(vector, &pending, QUEUES) {
		u8 *entry = c->bar + MSIX_TABLE + vector * PCI_MSIX_ENTRY_SIZE;

		generic_handle_irq_safe(get_unaligned_le32(entry + PCI_MSIX_ENTRY_DATA));
	}
}

static void raise_interrupt(struct controller *c, const struct cq *cq)
{
	if (cq->vector >= 0 && !test_and_set_bit(cq->vector, &c->pending_vectors))
		tasklet_schedule(&c->interrupts);
}

static void post(struct cq *cq, struct nvme_completion entry)
{
	entry.status |= cpu_to_le16(cq->phase);
	cq->entries[cq->tail] = entry;
	if (++cq->tail == cq->slots) {
		cq->tail = 0;
		cq->phase ^= 1;
	}
}

static enum hrtimer_restart post_delayed(struct hrtimer *timer)
{
	struct controller *c = container_of(timer, struct controller, timer);
	struct delayed_completion next;

	while (kfifo_peek(&c->delayed, &next)) {
		if (ktime_after(next.due, ktime_get())) {
			hrtimer_set_expires(timer, next.due);
			return HRTIMER_RESTART;
		}
		kfifo_skip(&c->delayed);
		post(next.cq, next.entry);
		raise_interrupt(c, next.cq);
	}
	return HRTIMER_NORESTART;
}

static void delay(struct controller *c, struct cq *cq, struct nvme_completion entry)
{
	struct delayed_completion new = { ktime_add_us(ktime_get(), latency_us), cq, entry };

	guard(irqsave)();
	if (kfifo_is_empty(&c->delayed))
		hrtimer_start(&c->timer, new.due, HRTIMER_MODE_ABS);
	kfifo_put(&c->delayed, new);
}

static void identify_controller(const struct controller *c, struct nvme_id_ctrl *id)
{
	snprintf(id->subnqn, sizeof(id->subnqn), "nqn.2026-01.org.example:uml%u", c->index);
	id->mdts = 7;
	id->ver = cpu_to_le32(NVME_VS(1, 4, 0));
	id->sqes = NVME_NVM_IOSQES * 0x11;
	id->cqes = NVME_NVM_IOCQES * 0x11;
	id->nn = cpu_to_le32(namespaces);
	id->sgls = cpu_to_le32(NVME_CTRL_SGLS_BYTE_ALIGNED);
	describe_controller(c->index, id);
}

static u16 fill_identify(const struct controller *c, u8 cns, u32 nsid, void *data)
{
	struct nvme_ns_id_desc *descriptor = data;
	struct nvme_id_ns *ns = data;
	__le32 *list = data;

	switch (cns) {
	case NVME_ID_CNS_CTRL:
		identify_controller(c, data);
		break;
	case NVME_ID_CNS_NS:
		ns->lbaf[0].ds = SECTOR_SHIFT;
		describe_namespace(c->index, ns);
		break;
	case NVME_ID_CNS_NS_ACTIVE_LIST:
		while (nsid < namespaces)
			*list++ = cpu_to_le32(++nsid);
		break;
	case NVME_ID_CNS_NS_DESC_LIST:
		descriptor->nidt = NVME_NIDT_EUI64;
		descriptor->nidl = NVME_NIDT_EUI64_LEN;
		put_unaligned_be64((u64)c->index << 32 | nsid, descriptor + 1);
		break;
	default:
		return NVME_SC_INVALID_FIELD | NVME_STATUS_DNR;
	}
	return NVME_SC_SUCCESS;
}

static u16 identify(const struct controller *c, const struct nvme_identify *command)
{
	static u8 data[NVME_IDENTIFY_DATA_SIZE];
	u64 first = le64_to_cpu(command->dptr.prp1), second = le64_to_cpu(command->dptr.prp2);
	size_t in_first = sizeof(data) - first % sizeof(data);
	u16 status;

	memset(data, 0, sizeof(data));
	status = fill_identify(c, command->cns, le32_to_cpu(command->nsid), data);
	memcpy(phys_to_virt(first), data, in_first);
	memcpy(phys_to_virt(second), data + in_first, sizeof(data) - in_first);
	return status;
}

static u16 run_admin(struct controller *c, const struct nvme_command *command, __le32 *result)
{
	const struct nvme_create_cq *cq = &command->create_cq;
	const struct nvme_create_sq *sq = &command->create_sq;

	switch (command->common.opcode) {
	case nvme_admin_identify:
		return identify(c, &command->identify);
	case nvme_admin_create_cq:
		c->cqs[le16_to_cpu(cq->cqid)] = (struct cq){
			.entries = phys_to_virt(le64_to_cpu(cq->prp1)),
			.slots = le16_to_cpu(cq->qsize) + 1,
			.phase = 1,
			.vector = le16_to_cpu(cq->cq_flags) & NVME_CQ_IRQ_ENABLED ?
				  le16_to_cpu(cq->irq_vector) : -1,
		};
		return NVME_SC_SUCCESS;
	case nvme_admin_create_sq:
		c->sqs[le16_to_cpu(sq->sqid)] = (struct sq){
			.entries = phys_to_virt(le64_to_cpu(sq->prp1)),
			.slots = le16_to_cpu(sq->qsize) + 1,
			.cq = &c->cqs[le16_to_cpu(sq->cqid)],
		};
		return NVME_SC_SUCCESS;
	case nvme_admin_set_features:
		/* This is the answer to Number of Queues. Other features have none. */
		*result = cpu_to_le32((QUEUES - 2) * 0x10001);
		return NVME_SC_SUCCESS;
	case nvme_admin_delete_sq:
	case nvme_admin_delete_cq:
		return NVME_SC_SUCCESS;
	default:
		return NVME_SC_INVALID_OPCODE | NVME_STATUS_DNR;
	}
}

static void run_commands(struct controller *c, u16 id, u16 tail)
{
	struct sq *sq = &c->sqs[id];

	while (sq->head != tail) {
		const struct nvme_command *command = &sq->entries[sq->head];
		struct nvme_completion entry = { .command_id = command->common.command_id };

		if (++sq->head == sq->slots)
			sq->head = 0;
		if (!id && command->common.opcode == nvme_admin_async_event)
			continue;
		if (!id)
			entry.status = cpu_to_le16(run_admin(c, command, &entry.result.u32) << 1);
		else
			entry.status = cpu_to_le16(run_io(c->index, command) << 1);
		entry.sq_id = cpu_to_le16(id);
		entry.sq_head = cpu_to_le16(sq->head);
		if (latency_us)
			delay(c, sq->cq, entry);
		else
			post(sq->cq, entry);
	}
	if (!latency_us)
		raise_interrupt(c, sq->cq);
}

static void configure(struct controller *c, u32 cc)
{
	u32 status = (cc & NVME_CC_ENABLE ? NVME_CSTS_RDY : 0) |
		     (cc & NVME_CC_SHN_MASK ? NVME_CSTS_SHST_CMPLT : 0);
	u16 slots = get_unaligned_le16(c->bar + NVME_REG_AQA) + 1;

	put_unaligned_le32(status, c->bar + NVME_REG_CSTS);
	if (status != NVME_CSTS_RDY)
		return;
	c->cqs[0] = (struct cq){
		.entries = phys_to_virt(get_unaligned_le64(c->bar + NVME_REG_ACQ)),
		.slots = slots,
		.phase = 1,
	};
	c->sqs[0] = (struct sq){
		.entries = phys_to_virt(get_unaligned_le64(c->bar + NVME_REG_ASQ)),
		.slots = slots,
		.cq = c->cqs,
	};
}

static unsigned long read_bar(struct um_pci_device *pci, int bar, unsigned int offset, int size)
{
	unsigned long value = 0;

	memcpy(&value, controller_of(pci)->bar + offset, size);
	return value;
}

static void write_bar(struct um_pci_device *pci, int bar, unsigned int offset, int size,
		      unsigned long value)
{
	struct controller *c = controller_of(pci);
	unsigned int doorbell = (offset - NVME_REG_DBS) / sizeof(u32);

	/* A completion queue cannot fill, so its doorbell is ignored. */
	if (doorbell < 2 * QUEUES) {
		if (doorbell % 2 == 0)
			run_commands(c, doorbell / 2, value);
		return;
	}
	memcpy(c->bar + offset, &value, size);
	if (offset == NVME_REG_CC)
		configure(c, value);
}

static unsigned long read_config(struct um_pci_device *pci, unsigned int offset, int size)
{
	unsigned long value = 0;

	if (offset < PCI_CFG_SPACE_SIZE)
		memcpy(&value, controller_of(pci)->config + offset, size);
	return value;
}

static void write_config(struct um_pci_device *pci, unsigned int offset, int size,
			 unsigned long value)
{
	if (offset == PCI_BASE_ADDRESS_0)
		value &= ~(BAR_BYTES - 1);
	else if (offset != PCI_COMMAND && offset != MSIX_CAPABILITY + PCI_MSIX_FLAGS)
		return;
	memcpy(controller_of(pci)->config + offset, &value, size);
}

static int add_controller(unsigned int index, const struct um_pci_ops *ops)
{
	struct controller *c = kzalloc(sizeof(*c), GFP_KERNEL);
	u8 *msix;

	if (!c)
		return -ENOMEM;
	c->pci.ops = ops;
	c->index = index;
	tasklet_setup(&c->interrupts, deliver_interrupts);
	hrtimer_setup(&c->timer, post_delayed, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	INIT_KFIFO(c->delayed);

	/* Neither driver has a quirk for this ID. */
	put_unaligned_le16(PCI_VENDOR_ID_REDHAT, c->config + PCI_VENDOR_ID);
	put_unaligned_le16(PCI_STATUS_CAP_LIST, c->config + PCI_STATUS);
	put_unaligned_le32(PCI_CLASS_STORAGE_EXPRESS << 8, c->config + PCI_CLASS_REVISION);
	c->config[PCI_CAPABILITY_LIST] = MSIX_CAPABILITY;
	msix = c->config + MSIX_CAPABILITY;
	msix[PCI_CAP_LIST_ID] = PCI_CAP_ID_MSIX;
	put_unaligned_le16(QUEUES - 1, msix + PCI_MSIX_FLAGS);
	put_unaligned_le32(MSIX_TABLE, msix + PCI_MSIX_TABLE);
	put_unaligned_le32(MSIX_PENDING, msix + PCI_MSIX_PBA);

	/* CAP.MQES, CAP.TO and CAP.CSS */
	put_unaligned_le64((QUEUE_SLOTS - 1) | BIT_ULL(24) | BIT_ULL(37), c->bar + NVME_REG_CAP);
	put_unaligned_le32(NVME_VS(1, 4, 0), c->bar + NVME_REG_VS);
	return um_pci_device_register(&c->pci);
}
