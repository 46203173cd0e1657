// SPDX-License-Identifier: GPL-2.0
/*
 * Times a job of job.h on two disks in turn, with the same ring and buffers.
 *
 *	stopwatch RUNS DISK DISK JOB...
 *
 * It prints a line for each run, with the nanoseconds per I/O of either disk.
 */
#include "job.h"

#include <stdio.h>
#include <time.h>

static void ring_round(const struct job *job)
{
	struct io_uring_cqe *cqe;

	prep_batch(job);
	check_ring(io_uring_submit_and_wait(&ring, job->batch), "io_uring_submit_and_wait");
	for (unsigned int i = 0; i < job->batch; i++) {
		check_ring(io_uring_wait_cqe(&ring, &cqe), "io_uring_wait_cqe");
		check_result(job, cqe->res);
		io_uring_cqe_seen(&ring, cqe);
	}
}

static void run_round(const struct job *job)
{
	if (job->operation == PREAD) {
		pread_round(job);
	} else if (job->operation == LIBAIO) {
		aio_submit(job);
		aio_wait(job);
	} else {
		ring_round(job);
	}
}

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static double ns_per_io(const struct job *job)
{
	double start;

	/* The other disk's run has had the caches. */
	run_round(job);
	start = now_ns();
	for (unsigned int i = 0; i < job->rounds; i++)
		run_round(job);
	return (now_ns() - start) / (job->rounds * job->batch);
}

int main(int argc, char **argv)
{
	struct job jobs[2];
	double ns[2];

	if (argc < 8)
		errx(2, "usage: stopwatch RUNS DISK DISK OPERATION SIZE BATCH ROUNDS [OPTION]...");
	jobs[0] = jobs[1] = new_job(argv + 4);
	open_disk(&jobs[0], argv[2]);
	open_disk(&jobs[1], argv[3]);
	for (unsigned int run = number(argv[1]); run; run--) {
		unsigned int first = run % 2;

		ns[first] = ns_per_io(&jobs[first]);
		ns[!first] = ns_per_io(&jobs[!first]);
		printf("%.1f %.1f\n", ns[0], ns[1]);
	}
	return 0;
}
