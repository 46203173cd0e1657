/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SUBMIT_H
#define SUBMIT_H

#include <liburing.h>
#include <stdbool.h>
#include <stdint.h>

/* An open namespace, and the way in which commands reach it. */
struct drive {
	int fd;
	uint32_t nsid;
	bool has_ring;
	struct io_uring ring;
};

struct command {
	uint8_t opcode;
	/* Bit 0 of the opcode decides whether the drive reads or writes this. */
	void *data;
	uint32_t dwords;
	uint32_t cdw12, cdw13, cdw14;
	/* 0 leaves it to the driver. */
	uint32_t timeout_ms;
};

/* Returns 0 or a negative errno. */
int drive_open(struct drive *drive, const char *path, bool use_ring);
void drive_close(struct drive *drive);

/*
 * Runs a command. Returns 0 and dword 0 of its completion, a negative errno
 * from the kernel, or a positive NVMe status from the drive.
 */
int drive_submit(struct drive *drive, const struct command *command,
		 uint32_t *result);

#endif
