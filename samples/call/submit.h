/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SUBMIT_H
#define SUBMIT_H

#include <liburing.h>
#include <stdbool.h>
#include <stdint.h>

/* An open namespace. Commands go through @ring if @has_ring, and by ioctl otherwise. */
struct drive {
	int fd;
	uint32_t nsid;
	bool has_ring;
	struct io_uring ring;
};

struct command {
	uint8_t opcode;
	/* The drive reads this buffer if bit 0 of the opcode is set, and writes it otherwise. */
	void *data;
	/* The length of the buffer, which is also sent as command dword 10. */
	uint32_t dwords;
	uint32_t cdw12, cdw13, cdw14;
	/* 0 selects the driver's default. */
	uint32_t timeout_ms;
};

/* Returns 0 or a negative errno. */
int drive_open(struct drive *drive, const char *path, bool use_ring);
void drive_close(struct drive *drive);

/*
 * Runs a command. On success, returns 0 and stores dword 0 of the completion in
 * @result. Otherwise returns a negative errno or a positive NVMe status.
 */
int drive_submit(struct drive *drive, const struct command *command,
		 uint32_t *result);

#endif
