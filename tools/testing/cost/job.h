/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The I/O that "make cost" counts and "make rate" times. fio would not do,
 * because it can neither mark where counting starts nor choose the physical
 * pages of its buffers. A job is given as:
 *
 *	OPERATION SIZE BATCH ROUNDS [polled] [huge] [linked]
 *
 * "read", "write" and "passthrough" go through io_uring with registered buffers.
 * "passthrough" sends Read commands to a generic node, /dev/ngXnY, with blocks
 * of 512 bytes. "pread" and "libaio" read with those system calls. With "linked",
 * each I/O of a batch starts when the one before it has ended.
 */
#ifndef COST_JOB_H
#define COST_JOB_H

#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <linux/nvme_ioctl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE_SIZE	4096
#define BLOCK_SHIFT	9
#define NVME_READ	0x02

enum operation { READ, WRITE, PASSTHROUGH, PREAD, LIBAIO, BUFFERED, EMPTY_POLL, OPERATIONS };

static const char *const operation_names[OPERATIONS] = {
	"read", "write", "passthrough", "pread", "libaio", "buffered", "empty-poll",
};

struct job {
	enum operation operation;
	bool polled;
	bool huge;
	bool linked;
	unsigned int size;
	unsigned int batch;
	unsigned int rounds;
	size_t stride;		/* size, rounded up so that each buffer starts a page */
	char *buffers;
	int disk;
	int nsid;
};

static struct io_uring ring;
static aio_context_t aio;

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
	if (result != (job->operation == PASSTHROUGH ? 0 : job->size))
		errx(1, "an I/O of %u bytes returned %ld", job->size, result);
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
	if (job->operation == PASSTHROUGH)
		flags |= IORING_SETUP_SQE128 | IORING_SETUP_CQE32;
	for (unsigned int i = 0; i < job->batch; i++)
		iov[i] = (struct iovec){ buffer(job, i), job->size };
	check_ring(io_uring_queue_init(job->batch, &ring, flags), "io_uring_queue_init");
	check_ring(io_uring_register_buffers(&ring, iov, job->batch), "io_uring_register_buffers");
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

/* Fills the ring's entries with a batch, which is not yet submitted. */
static void prep_batch(const struct job *job)
{
	for (unsigned int i = 0; i < job->batch; i++) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
		off_t offset = disk_offset(job, i);
		char *buf = buffer(job, i);

		if (job->operation == PASSTHROUGH)
			prep_passthrough(job, sqe, i);
		else if (job->operation == WRITE)
			io_uring_prep_write_fixed(sqe, job->disk, buf, job->size, offset, i);
		else
			io_uring_prep_read_fixed(sqe, job->disk, buf, job->size, offset, i);
		if (job->linked && i + 1 < job->batch)
			sqe->flags |= IOSQE_IO_LINK;
	}
}

static void aio_submit(const struct job *job)
{
	struct iocb requests[job->batch], *pointers[job->batch];

	for (unsigned int i = 0; i < job->batch; i++) {
		pointers[i] = &requests[i];
		requests[i] = (struct iocb){
			.aio_lio_opcode = IOCB_CMD_PREAD,
			.aio_fildes = job->disk,
			.aio_buf = (uintptr_t)buffer(job, i),
			.aio_nbytes = job->size,
			.aio_offset = disk_offset(job, i),
		};
	}
	if (syscall(SYS_io_submit, aio, job->batch, pointers) != job->batch)
		err(1, "io_submit");
}

static void aio_wait(const struct job *job)
{
	struct io_event events[job->batch];

	if (syscall(SYS_io_getevents, aio, job->batch, job->batch, events, NULL) != job->batch)
		err(1, "io_getevents");
	for (unsigned int i = 0; i < job->batch; i++)
		check_result(job, events[i].res);
}

static void open_disk(struct job *job, const char *path)
{
	int direct = job->operation == PASSTHROUGH || job->operation == BUFFERED ? 0 : O_DIRECT;

	job->disk = open(path, (job->operation == WRITE ? O_WRONLY : O_RDONLY) | direct);
	if (job->disk < 0)
		err(1, "%s", path);
	if (job->operation != PASSTHROUGH)
		return;
	job->nsid = ioctl(job->disk, NVME_IOCTL_ID);
	if (job->nsid < 0)
		err(1, "NVME_IOCTL_ID");
}

static unsigned int number(const char *text)
{
	char *end;
	long n = strtol(text, &end, 10);

	if (*end || n < 1 || n > INT32_MAX)
		errx(2, "not a positive number: %s", text);
	return n;
}

/* Reads a job from at least four words, and sets up all but its disk. */
static struct job new_job(char **words)
{
	struct job job = {};
	size_t bytes;

	while (strcmp(words[0], operation_names[job.operation]))
		if (++job.operation == OPERATIONS)
			errx(2, "unknown operation: %s", words[0]);
	job.size = number(words[1]);
	job.batch = number(words[2]);
	job.rounds = number(words[3]);
	for (char **word = words + 4; *word; word++) {
		if (!strcmp(*word, "polled"))
			job.polled = true;
		else if (!strcmp(*word, "huge"))
			job.huge = true;
		else if (!strcmp(*word, "linked"))
			job.linked = true;
		else
			errx(2, "unknown option: %s", *word);
	}

	job.stride = (job.size + PAGE_SIZE - 1) / PAGE_SIZE * PAGE_SIZE;
	bytes = job.batch * job.stride;
	job.buffers = job.huge ? map(bytes, MAP_HUGETLB) : alloc_scattered(bytes);
	if (job.operation == LIBAIO && syscall(SYS_io_setup, job.batch, &aio))
		err(1, "io_setup");
	if (job.operation != PREAD && job.operation != LIBAIO && job.operation != BUFFERED)
		ring_setup(&job);
	return job;
}

#endif
