// SPDX-License-Identifier: GPL-2.0
/* Sends a passthrough command, by ioctl or through io_uring. */

#include "submit.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nvme_ioctl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Initializes a struct nvme_passthru_cmd64 or nvme_uring_cmd, which share these fields. */
#define PASSTHROUGH(drive, command) {			\
	.opcode = (command)->opcode,			\
	.nsid = (drive)->nsid,				\
	.addr = (uintptr_t)(command)->data,		\
	.data_len = 4 * (command)->dwords,		\
	.cdw10 = (command)->dwords,			\
	.cdw12 = (command)->cdw12,			\
	.cdw13 = (command)->cdw13,			\
	.cdw14 = (command)->cdw14,			\
	.timeout_ms = (command)->timeout_ms,		\
}

int drive_open(struct drive *drive, const char *path, bool use_ring)
{
	/* A passthrough command needs 128-byte SQEs, and its result 32-byte CQEs. */
	const unsigned int big_entries = IORING_SETUP_SQE128 | IORING_SETUP_CQE32;
	int nsid, error = 0;

	drive->fd = open(path, O_RDWR | O_CLOEXEC);
	if (drive->fd < 0)
		return -errno;

	nsid = ioctl(drive->fd, NVME_IOCTL_ID);
	if (nsid == -1)
		error = -errno;
	else if (use_ring)
		error = io_uring_queue_init(1, &drive->ring, big_entries);
	if (error) {
		close(drive->fd);
		return error;
	}
	drive->nsid = nsid;
	drive->has_ring = use_ring;
	return 0;
}

void drive_close(struct drive *drive)
{
	if (drive->has_ring)
		io_uring_queue_exit(&drive->ring);
	close(drive->fd);
}

static int submit_by_ioctl(struct drive *drive, const struct command *command,
			   uint32_t *result)
{
	struct nvme_passthru_cmd64 passthrough = PASSTHROUGH(drive, command);
	/* Do not retry on EINTR. The command was cancelled, but it may have run. */
	int status = ioctl(drive->fd, NVME_IOCTL_IO64_CMD, &passthrough);

	*result = passthrough.result;
	return status < 0 ? -errno : status;
}

static int submit_by_ring(struct drive *drive, const struct command *command,
			  uint32_t *result)
{
	struct nvme_uring_cmd passthrough = PASSTHROUGH(drive, command);
	struct io_uring_sqe *sqe = io_uring_get_sqe(&drive->ring);
	struct io_uring_cqe *cqe;
	int status;

	if (!sqe)
		return -EBUSY;
	*sqe = (struct io_uring_sqe){
		.opcode = IORING_OP_URING_CMD,
		.fd = drive->fd,
		.cmd_op = NVME_URING_CMD_IO,
	};
	memcpy(sqe->cmd, &passthrough, sizeof(passthrough));
	status = io_uring_submit(&drive->ring);
	if (status < 0)
		return status;

	/* Keep waiting after a signal, since the drive may still access the buffer. */
	do {
		status = io_uring_wait_cqe(&drive->ring, &cqe);
	} while (status == -EINTR);
	if (status)
		return status;

	status = cqe->res;
	*result = cqe->big_cqe[0];
	io_uring_cqe_seen(&drive->ring, cqe);
	return status;
}

int drive_submit(struct drive *drive, const struct command *command,
		 uint32_t *result)
{
	if (drive->has_ring)
		return submit_by_ring(drive, command, result);
	return submit_by_ioctl(drive, command, result);
}
