// SPDX-License-Identifier: GPL-2.0
/*
 * NVMe controllers for xfstests, with one namespace each. They keep their data
 * in the host's memory, where it does not compete with the guest's page cache.
 */
#include <linux/mman.h>
#include <asm/unistd.h>

#include "../controller.h"

#define PRP_PAGE	SZ_4K
#define ATOMIC_BLOCKS	128

static char *serials[CONTROLLERS];
static unsigned int controllers;
module_param_array(serials, charp, &controllers, 0);
MODULE_PARM_DESC(serials, "the serial number of each controller");

static unsigned long blocks[CONTROLLERS];
module_param_array(blocks, ulong, NULL, 0);
MODULE_PARM_DESC(blocks, "the size of each controller's namespace");

static u8 *media[CONTROLLERS];

/* What is left to transfer of a command's data. */
struct transfer {
	u8 *data;
	size_t bytes;
	bool is_read;
};

/* User-Mode Linux exports no system call of the host to modules. */
static long host_syscall(long number, long a, long b, long c, long d)
{
	register long r10 asm("r10") = d;
	register long r8 asm("r8") = 0;
	register long r9 asm("r9") = 0;

	asm volatile("syscall"
		     : "+a"(number)
		     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
		     : "rcx", "r11", "memory");
	return number;
}

static void describe_controller(unsigned int index, struct nvme_id_ctrl *id)
{
	strscpy(id->sn, serials[index]);
	strscpy(id->mn, "RAM controller");
	id->nn = cpu_to_le32(1);
	id->oncs = cpu_to_le16(NVME_CTRL_ONCS_DSM | NVME_CTRL_ONCS_WRITE_ZEROES);
	/* There is no cache, but this makes the driver send flushes. */
	id->vwc = NVME_CTRL_VWC_PRESENT;
}

static void describe_namespace(unsigned int index, struct nvme_id_ns *ns)
{
	ns->nsze = ns->ncap = cpu_to_le64(blocks[index]);
	ns->nsfeat = NVME_NS_FEAT_ATOMICS;
	ns->nawun = ns->nawupf = cpu_to_le16(ATOMIC_BLOCKS - 1);
}

static void copy(struct transfer *t, u64 address, size_t bytes)
{
	if (t->is_read)
		memcpy(phys_to_virt(address), t->data, bytes);
	else
		memcpy(t->data, phys_to_virt(address), bytes);
	t->data += bytes;
	t->bytes -= bytes;
}

static u16 follow_prps(struct transfer *t, const union nvme_data_ptr *dptr)
{
	u64 first = le64_to_cpu(dptr->prp1);
	const __le64 *entry = &dptr->prp2;

	copy(t, first, min(t->bytes, PRP_PAGE - first % PRP_PAGE));
	for (; t->bytes; entry++) {
		bool is_last = entry == &dptr->prp2 || (unsigned long)(entry + 1) % PRP_PAGE == 0;

		/* The last entry points to a list, unless one page is all that is left. */
		if (is_last && t->bytes > PRP_PAGE)
			entry = phys_to_virt(le64_to_cpu(*entry));
		if (le64_to_cpu(*entry) % PRP_PAGE)
			return NVME_SC_PRP_INVALID_OFFSET;
		copy(t, le64_to_cpu(*entry), min(t->bytes, PRP_PAGE));
	}
	return NVME_SC_SUCCESS;
}

static u16 follow_sgl(struct transfer *t, const struct nvme_sgl_desc *entry)
{
	const struct nvme_sgl_desc *end = entry + 1;

	while (entry < end) {
		u64 address = le64_to_cpu(entry->addr);
		u32 bytes = le32_to_cpu(entry->length);

		switch (entry->type >> 4) {
		case NVME_SGL_FMT_DATA_DESC:
			if (bytes > t->bytes)
				return NVME_SC_SGL_INVALID_DATA;
			copy(t, address, bytes);
			entry++;
			break;
		case NVME_SGL_FMT_SEG_DESC:
		case NVME_SGL_FMT_LAST_SEG_DESC:
			entry = phys_to_virt(address);
			end = entry + bytes / sizeof(*entry);
			break;
		default:
			return NVME_SC_SGL_INVALID_TYPE;
		}
	}
	return t->bytes ? NVME_SC_SGL_INVALID_DATA : NVME_SC_SUCCESS;
}

static u16 transfer(const struct nvme_command *command, void *data, size_t bytes)
{
	struct transfer t = { data, bytes, command->common.opcode == nvme_cmd_read };

	if (command->common.flags & NVME_CMD_SGL_ALL)
		return follow_sgl(&t, &command->common.dptr.sgl);
	return follow_prps(&t, &command->common.dptr);
}

/* Returns the data of @count blocks, or NULL if they are not all in the namespace. */
static u8 *locate(unsigned int index, __le64 slba, u64 count)
{
	u64 first = le64_to_cpu(slba);

	if (first > blocks[index] || count > blocks[index] - first)
		return NULL;
	return media[index] + first * SECTOR_SIZE;
}

static u16 zero(unsigned int index, __le64 slba, u64 count)
{
	u8 *start = locate(index, slba, count), *end, *pages, *tail;

	if (!start)
		return NVME_SC_LBA_RANGE;
	end = start + count * SECTOR_SIZE;
	pages = min(PTR_ALIGN(start, PAGE_SIZE), end);
	tail = max(PTR_ALIGN_DOWN(end, PAGE_SIZE), pages);
	memset(start, 0, pages - start);
	memset(tail, 0, end - tail);
	if (tail > pages && host_syscall(__NR_madvise, (long)pages, tail - pages, MADV_DONTNEED, 0))
		return NVME_SC_INTERNAL;
	return NVME_SC_SUCCESS;
}

static u16 deallocate(unsigned int index, const struct nvme_command *command)
{
	static struct nvme_dsm_range ranges[NVME_DSM_MAX_RANGES];
	unsigned int count = le32_to_cpu(command->dsm.nr) % NVME_DSM_MAX_RANGES + 1;
	u16 status;

	if (!(le32_to_cpu(command->dsm.attributes) & NVME_DSMGMT_AD))
		return NVME_SC_SUCCESS;
	status = transfer(command, ranges, count * sizeof(*ranges));
	for (unsigned int i = 0; i < count && !status; i++)
		status = zero(index, ranges[i].slba, le32_to_cpu(ranges[i].nlb));
	return status;
}

static u16 execute(unsigned int index, const struct nvme_command *command)
{
	u32 count = le16_to_cpu(command->rw.length) + 1;
	u8 *data;

	switch (command->common.opcode) {
	case nvme_cmd_read:
	case nvme_cmd_write:
		data = locate(index, command->rw.slba, count);
		return data ? transfer(command, data, count * SECTOR_SIZE) : NVME_SC_LBA_RANGE;
	case nvme_cmd_write_zeroes:
		return zero(index, command->rw.slba, count);
	case nvme_cmd_dsm:
		return deallocate(index, command);
	case nvme_cmd_flush:
		return NVME_SC_SUCCESS;
	default:
		return NVME_SC_INVALID_OPCODE;
	}
}

static u16 run_io(unsigned int index, const struct nvme_command *command)
{
	bool is_ours = le32_to_cpu(command->common.nsid) == 1;
	u16 status = is_ours ? execute(index, command) : NVME_SC_INVALID_NS;

	/* Many tests expect I/O errors, so a refused command must show as a kernel bug. */
	if (WARN(status, "opcode %#x failed with status %#x\n", command->common.opcode, status))
		return status | NVME_STATUS_DNR;
	return NVME_SC_SUCCESS;
}

/* An interrupt handler must not find a completion that is half written. */
static void write_bar_atomically(struct um_pci_device *pci, int bar, unsigned int offset, int size,
				 unsigned long value)
{
	guard(irqsave)();
	write_bar(pci, bar, offset, size, value);
}

static const struct um_pci_ops ops = {
	.cfgspace_read = read_config,
	.cfgspace_write = write_config,
	.bar_read = read_bar,
	.bar_write = write_bar_atomically,
};

static int __init ram_controller_init(void)
{
	int error = 0;

	for (unsigned int index = 0; index < controllers && !error; index++) {
		media[index] = (u8 *)host_syscall(__NR_mmap, 0, blocks[index] * SECTOR_SIZE,
						  PROT_READ | PROT_WRITE,
						  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
		error = PTR_ERR_OR_ZERO(media[index]) ?: add_controller(index, &ops);
	}
	return error;
}
module_init(ram_controller_init);

MODULE_DESCRIPTION("NVMe controllers that keep their data in the host's memory");
MODULE_LICENSE("GPL");
