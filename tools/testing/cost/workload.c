// SPDX-License-Identifier: GPL-2.0
/*
 * Runs a job of job.h between the markers that "make cost" counts by. It runs
 * in the guest, on a disk that reads as zeroes.
 *
 *	workload DISK JOB...
 *
 * Two more operations work only here. "buffered" reads a file that is not in the
 * page cache. "empty-poll" polls once in each round, for a read that the drive
 * must be slow to complete. The rounds are divided evenly between the CPUs, and
 * run on one CPU at a time.
 */
#include "job.h"
#include "marker.h"

#include <sched.h>

#define POISON		0xa5
#define WARM_UP_IOS	256
#define SETTLE_SPINS	2000

static void check_data(const struct job *job)
{
	for (unsigned int i = 0; i < job->batch; i++)
		for (unsigned int at = 0; at < job->size; at++)
			if (buffer(job, i)[at])
				errx(1, "byte %u of buffer %u was not read", at, i);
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

static void poison(const struct job *job)
{
	for (unsigned int i = 0; i < job->batch; i++)
		*buffer(job, i) = POISON;
}

/* This avoids io_uring_submit(), which would also poll for completions. */
static void submit(const struct job *job)
{
	io_uring_smp_store_release(ring.sq.ktail, ring.sq.sqe_head = ring.sq.sqe_tail);
	check_ring(io_uring_enter(ring.ring_fd, job->batch, 0, 0, NULL), "io_uring_enter");
}

static void ring_round(const struct job *job)
{
	prep_batch(job);
	if (job->polled)
		poison(job);
	submit(job);

	if (job->polled)
		wait_for_data(job);
	for (unsigned int i = 0; i < job->batch; i++)
		check_result(job, ring_wait());
}

static void aio_round(const struct job *job)
{
	poison(job);
	aio_submit(job);
	wait_for_data(job);
	aio_wait(job);
}

/* Without read-ahead, the drive gets one request for each buffer. */
static void buffered_round(const struct job *job)
{
	if (posix_fadvise(job->disk, 0, 0, POSIX_FADV_DONTNEED) ||
	    posix_fadvise(job->disk, 0, 0, POSIX_FADV_RANDOM))
		errx(1, "posix_fadvise failed");
	pread_round(job);
}

static void count_empty_polls(const struct job *job)
{
	prep_batch(job);
	submit(job);
	for (unsigned int i = 0; i < job->rounds; i++) {
		mark(MARKER_ROUND);
		check_ring(io_uring_get_events(&ring), "io_uring_get_events");
	}
	mark(MARKER_PAUSE);
	if (io_uring_cq_ready(&ring))
		errx(1, "a poll found a completion");
	check_result(job, ring_wait());
}

static void run_round(const struct job *job)
{
	if (job->operation == PREAD)
		pread_round(job);
	else if (job->operation == LIBAIO)
		aio_round(job);
	else if (job->operation == BUFFERED)
		buffered_round(job);
	else
		ring_round(job);
}

static void move_to(unsigned int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "sched_setaffinity");
}

static void count_rounds(const struct job *job)
{
	unsigned int cpus = sysconf(_SC_NPROCESSORS_ONLN);

	if (job->rounds % cpus)
		errx(2, "%u CPUs cannot share %u rounds", cpus, job->rounds);
	for (unsigned int cpu = 0; cpu < cpus; cpu++) {
		move_to(cpu);
		/* Fill the slab caches and DMA pools, and fault this program in. */
		for (unsigned int i = 0; i < WARM_UP_IOS; i += job->batch)
			run_round(job);
		memset(job->buffers, POISON, job->batch * job->stride);

		for (unsigned int i = 0; i < job->rounds / cpus; i++) {
			mark(MARKER_ROUND);
			run_round(job);
		}
		mark(MARKER_PAUSE);
	}
}

int main(int argc, char **argv)
{
	struct job job;

	if (argc < 6)
		errx(2, "usage: workload DISK OPERATION SIZE BATCH ROUNDS [polled] [huge]");
	job = new_job(argv + 2);
	open_disk(&job, argv[1]);
	if (job.operation == EMPTY_POLL)
		count_empty_polls(&job);
	else
		count_rounds(&job);
	mark(MARKER_STOP);

	if (job.operation != WRITE)
		check_data(&job);
	return 0;
}
