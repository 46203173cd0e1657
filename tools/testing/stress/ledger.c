// SPDX-License-Identifier: GPL-2.0
/*
 * ledger RUN DISK...
 *
 * Writes numbered pages round the start of each disk, each after the one
 * before it was acknowledged, and checks every page before overwriting it.
 * When standard input ends, it prints a line for each disk: how many writes
 * were acknowledged, and the errno that stopped it, or 0.
 */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ledger.py has the same layout. */
enum { SLOTS = 64, PAGE = 4096, WORDS = PAGE / sizeof(uint64_t) };

struct lane {
	pthread_t thread;
	const char *path;
	uint32_t acknowledged;
	int error;
};

static uint64_t run;
static atomic_bool stopping;

static void stamp(uint64_t *page, uint32_t number)
{
	for (size_t i = 0; i < WORDS; i++)
		page[i] = run << 32 | number;
}

/* A disk that has been removed reads as end of file. */
static int outcome(ssize_t length)
{
	return length == PAGE ? 0 : length < 0 ? errno : ENODEV;
}

static int step(int fd, uint32_t number)
{
	alignas(PAGE) uint64_t page[WORDS], found[WORDS];
	off_t offset = number % SLOTS * PAGE;

	if (number >= SLOTS) {
		int error = outcome(pread(fd, found, PAGE, offset));

		if (error)
			return error;
		stamp(page, number - SLOTS);
		if (memcmp(page, found, PAGE))
			return EILSEQ;
	}
	stamp(page, number);
	return outcome(pwrite(fd, page, PAGE, offset));
}

static void *keep(void *argument)
{
	struct lane *lane = argument;
	int fd = open(lane->path, O_RDWR | O_DIRECT);

	if (fd < 0)
		lane->error = errno;
	while (!stopping && !lane->error) {
		lane->error = step(fd, lane->acknowledged);
		lane->acknowledged += !lane->error;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int count = argc - 2;

	if (count < 1)
		return EXIT_FAILURE;

	struct lane lanes[count];

	run = strtoul(argv[1], NULL, 0);
	for (int i = 0; i < count; i++) {
		lanes[i] = (struct lane){ .path = argv[i + 2] };
		if (pthread_create(&lanes[i].thread, NULL, keep, &lanes[i]))
			return EXIT_FAILURE;
	}
	while (getchar() != EOF)
		;
	stopping = true;
	for (int i = 0; i < count; i++) {
		pthread_join(lanes[i].thread, NULL);
		printf("%u %d\n", lanes[i].acknowledged, lanes[i].error);
	}
	return EXIT_SUCCESS;
}
