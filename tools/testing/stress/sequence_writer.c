// SPDX-License-Identifier: GPL-2.0
/*
 * usage: sequence_writer RUN_ID DISK...
 *
 * Uses the first SLOTS pages of each disk as a ring, and writes one page at a
 * time, filled with its sequence number and RUN_ID. Each page is read back and
 * checked before it is overwritten. At the end of standard input, it prints a
 * line for each disk: the number of writes that completed, and the errno that
 * stopped them, or 0. EILSEQ means that a page had the wrong contents.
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

/* sequence_writer.py has the same constants. */
enum { SLOTS = 64, PAGE = 4096, WORDS = PAGE / sizeof(uint64_t) };

/* The thread that writes to one disk. */
struct writer {
	pthread_t thread;
	const char *path;
	uint32_t completed;
	int error;
};

static uint64_t run_id;
static atomic_bool stopping;

static void fill_page(uint64_t *page, uint32_t number)
{
	for (size_t i = 0; i < WORDS; i++)
		page[i] = run_id << 32 | number;
}

/* Converts a result to an errno. A removed disk reads as end of file. */
static int errno_of(ssize_t length)
{
	if (length < 0)
		return errno;
	return length == PAGE ? 0 : ENODEV;
}

static int check_and_write(int fd, uint32_t number)
{
	alignas(PAGE) uint64_t page[WORDS], found[WORDS];
	off_t offset = number % SLOTS * PAGE;

	if (number >= SLOTS) {
		int error = errno_of(pread(fd, found, PAGE, offset));

		if (error)
			return error;
		fill_page(page, number - SLOTS);
		if (memcmp(page, found, PAGE))
			return EILSEQ;
	}
	fill_page(page, number);
	return errno_of(pwrite(fd, page, PAGE, offset));
}

static void *write_until_stopped(void *argument)
{
	struct writer *writer = argument;
	int fd = open(writer->path, O_RDWR | O_DIRECT);

	if (fd < 0)
		writer->error = errno;
	while (!stopping && !writer->error) {
		writer->error = check_and_write(fd, writer->completed);
		if (!writer->error)
			writer->completed++;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int count = argc - 2;

	if (count < 1)
		return EXIT_FAILURE;

	struct writer writers[count];

	run_id = strtoul(argv[1], NULL, 0);
	for (int i = 0; i < count; i++) {
		writers[i] = (struct writer){ .path = argv[i + 2] };
		if (pthread_create(&writers[i].thread, NULL, write_until_stopped, &writers[i]))
			return EXIT_FAILURE;
	}
	while (getchar() != EOF)
		;
	stopping = true;
	for (int i = 0; i < count; i++) {
		pthread_join(writers[i].thread, NULL);
		printf("%u %d\n", writers[i].completed, writers[i].error);
	}
	return EXIT_SUCCESS;
}
