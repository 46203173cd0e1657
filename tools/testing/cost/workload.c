// SPDX-License-Identifier: GPL-2.0
/*
 * Does the I/O that "make cost" counts. It runs in the guest, on a disk that
 * reads as zeroes. fio would not do, because it can neither mark where counting
 * starts nor choose the physical pages of its buffers.
 *
 *	workload DISK pread|read|write|passthrough SIZE BATCH ROUNDS [polled] [huge]
 *
 * All but "pread" go through io_uring with registered buffers. "passthrough"
 * sends Read commands to a generic node, /dev/ngXnY, with blocks of 512 bytes.
 * The rounds are divided evenly between the CPUs, and run on one CPU at a time.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/nvme_ioctl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "marker.h"

#define PAGE_SIZE	4096
#define BLOCK_SHIFT	9
#define NVME_READ	0x02
#define POISON		0xa5
#define WARM_UP_IOS	256
#define SETTLE_SPINS	2000

struct job {
	int disk;
	bool write;
	bool passthrough;
	bool polled;
	bool huge;
	int nsid;
	unsigned int size;
	unsigned int batch;
	size_t stride;		/* size, rounded up so that each buffer starts a page */
	char *buffers;
};

static struct io_uring ring;

static void *map(size_t size, int flags)
{
	void *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
		       -1, 0);

	if (p == MAP_FAILED)
		err(1, "mmap");
	return p;
}

/* Returns the physical frame number of a page. */
static uint64_t frame_of(int pagemap, const void *page)
{
	uint64_t entry;

	if (pread(pagemap, &entry, sizeof(entry),
		  (uintptr_t)page / PAGE_SIZE * sizeof(entry)) != sizeof(entry))
		err(1, "pagemap");
	entry &= (1ULL << 55) - 1;
	if (!entry)
		errx(1, "pagemap hides page frames");
	return entry;
}

/*
 * Allocates memory in which every page is a DMA segment of its own. Fresh pages
 * are often physically contiguous, which would make the I/O cheaper by chance.
 * So use only even frame numbers. The odd pages stay mapped, or the kernel would
 * hand them out again.
 */
static char *alloc_scattered(size_t size)
{
	char *area = map(size, 0);
	int pagemap = open("/proc/self/pagemap", O_RDONLY);

	if (pagemap < 0)
		err(1, "pagemap");

	for (size_t done = 0; done < size;) {
		char *page = map(PAGE_SIZE, MAP_POPULATE);

		if (frame_of(pagemap, page) % 2)
			continue;
		if (mremap(page, PAGE_SIZE, PAGE_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED,
			   area + done) == MAP_FAILED)
			err(1, "mremap");
		done += PAGE_SIZE;
	}
	close(pagemap);
	return area;
}

static char *buffer(const struct job *job, unsigned int i)
{
	return job->buffers + i * job->stride;
}

/* Leave gaps on the disk, so that no two requests can be merged. */
static off_t disk_offset(const struct job *job, unsigned int i)
{
	return 2 * i * job->stride;
}

static void check_result(const struct job *job, long result)
{
	/* Passthrough returns the NVMe status. */
	if (result != (job->passthrough ? 0 : job->size))
		errx(1, "an I/O of %u bytes returned %ld", job->size, result);
}

static void check_data(const struct job *job)
{
	for (unsigned int i = 0; i < job->batch; i++)
		for (unsigned int at = 0; at < job->size; at++)
			if (buffer(job, i)[at])
				errx(1, "byte %u of buffer %u was not read", at, i);
}

static void pread_round(const struct job *job)
{
	for (unsigned int i = 0; i < job->batch; i++)
		check_result(job, pread(job->disk, buffer(job, i), job->size, disk_offset(job, i)));
}

static void check_ring(int result, const char *call)
{
	if (result < 0)
		errx(1, "%s: %s", call, strerror(-result));
}

static void ring_setup(const struct job *job)
{
	unsigned int flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
			     IORING_SETUP_TASKRUN_FLAG;
	struct iovec iov[job->batch];

	if (job->polled)
		flags |= IORING_SETUP_IOPOLL;
	if (job->passthrough)
		flags |= IORING_SETUP_SQE128 | IORING_SETUP_CQE32;
	for (unsigned int i = 0; i < job->batch; i++)
		iov[i] = (struct iovec){ buffer(job, i), job->size };
	check_ring(io_uring_queue_init(job->batch, &ring, flags), "io_uring_queue_init");
	check_ring(io_uring_register_buffers(&ring, iov, job->batch), "io_uring_register_buffers");
}

/*
 * Spins in user mode for a completion, and returns its result. If it waited in
 * the kernel, the host's timing would decide whether the task goes to sleep.
 */
static int ring_wait(void)
{
	struct io_uring_cqe *cqe;
	int result;

	while ((result = io_uring_peek_cqe(&ring, &cqe)) == -EAGAIN)
		__builtin_ia32_pause();
	check_ring(result, "io_uring_peek_cqe");
	result = cqe->res;
	io_uring_cqe_seen(&ring, cqe);
	return result;
}

/*
 * Waits until the drive has overwritten the poison in every buffer, and a little
 * longer for it to post the completions. Polling earlier would add empty polls,
 * whose number depends on the host and not on the driver.
 */
static void wait_for_data(const struct job *job)
{
	for (unsigned int i = 0; i < job->batch; i++)
		while (*(volatile char *)buffer(job, i))
			__builtin_ia32_pause();
	for (unsigned int i = 0; i < SETTLE_SPINS; i++)
		__builtin_ia32_pause();
}

static void prep_passthrough(const struct job *job, struct io_uring_sqe *sqe, unsigned int i)
{
	struct nvme_uring_cmd cmd = {
		.opcode = NVME_READ,
		.nsid = job->nsid,
		.addr = (uintptr_t)buffer(job, i),
		.data_len = job->size,
		.cdw10 = disk_offset(job, i) >> BLOCK_SHIFT,
		.cdw12 = (job->size >> BLOCK_SHIFT) - 1,
	};

	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, job->disk, NULL, 0, 0);
	sqe->cmd_op = NVME_URING_CMD_IO;
	sqe->uring_cmd_flags = IORING_URING_CMD_FIXED;
	sqe->buf_index = i;
	memcpy(sqe->cmd, &cmd, sizeof(cmd));
}

/* This avoids io_uring_submit(), which would also poll for completions. */
static void submit(const struct job *job)
{
	io_uring_smp_store_release(ring.sq.ktail, ring.sq.sqe_head = ring.sq.sqe_tail);
	check_ring(io_uring_enter(ring.ring_fd, job->batch, 0, 0, NULL), "io_uring_enter");
}

static void ring_round(const struct job *job)
{
	for (unsigned int i = 0; i < job->batch; i++) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
		off_t offset = disk_offset(job, i);
		char *buf = buffer(job, i);

		if (job->polled)
			*buf = POISON;
		if (job->passthrough)
			prep_passthrough(job, sqe, i);
		else if (job->write)
			io_uring_prep_write_fixed(sqe, job->disk, buf, job->size, offset, i);
		else
			io_uring_prep_read_fixed(sqe, job->disk, buf, job->size, offset, i);
	}
	submit(job);

	if (job->polled)
		wait_for_data(job);
	for (unsigned int i = 0; i < job->batch; i++)
		check_result(job, ring_wait());
}

static void open_disk(struct job *job, const char *path)
{
	int direct = job->passthrough ? 0 : O_DIRECT;

	job->disk = open(path, (job->write ? O_WRONLY : O_RDONLY) | direct);
	if (job->disk < 0)
		err(1, "%s", path);
	if (!job->passthrough)
		return;
	job->nsid = ioctl(job->disk, NVME_IOCTL_ID);
	if (job->nsid < 0)
		err(1, "NVME_IOCTL_ID");
}

static void move_to(unsigned int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "sched_setaffinity");
}

static unsigned int number(const char *text)
{
	char *end;
	long n = strtol(text, &end, 10);

	if (*end || n < 1 || n > INT32_MAX)
		errx(2, "not a positive number: %s", text);
	return n;
}

int main(int argc, char **argv)
{
	void (*run_round)(const struct job *job) = ring_round;
	struct job job = {};
	unsigned int cpus = sysconf(_SC_NPROCESSORS_ONLN), rounds;
	size_t bytes;

	if (argc < 6)
		errx(2, "usage: workload DISK OPERATION SIZE BATCH ROUNDS [polled] [huge]");
	if (!strcmp(argv[2], "pread"))
		run_round = pread_round;
	else if (!strcmp(argv[2], "write"))
		job.write = true;
	else if (!strcmp(argv[2], "passthrough"))
		job.passthrough = true;
	else if (strcmp(argv[2], "read"))
		errx(2, "unknown operation: %s", argv[2]);
	job.size = number(argv[3]);
	job.batch = number(argv[4]);
	rounds = number(argv[5]);
	if (rounds % cpus)
		errx(2, "%u CPUs cannot share %u rounds", cpus, rounds);
	for (char **word = argv + 6; *word; word++) {
		if (!strcmp(*word, "polled"))
			job.polled = true;
		else if (!strcmp(*word, "huge"))
			job.huge = true;
		else
			errx(2, "unknown option: %s", *word);
	}

	open_disk(&job, argv[1]);
	job.stride = (job.size + PAGE_SIZE - 1) / PAGE_SIZE * PAGE_SIZE;
	bytes = job.batch * job.stride;
	job.buffers = job.huge ? map(bytes, MAP_HUGETLB) : alloc_scattered(bytes);
	if (run_round == ring_round)
		ring_setup(&job);

	for (unsigned int cpu = 0; cpu < cpus; cpu++) {
		move_to(cpu);
		/* Fill the slab caches and DMA pools, and fault this program in. */
		for (unsigned int i = 0; i < WARM_UP_IOS; i += job.batch)
			run_round(&job);
		memset(job.buffers, POISON, bytes);

		for (unsigned int i = 0; i < rounds / cpus; i++) {
			mark(MARKER_ROUND);
			run_round(&job);
		}
		mark(MARKER_PAUSE);
	}
	mark(MARKER_STOP);

	if (!job.write)
		check_data(&job);
	return 0;
}
