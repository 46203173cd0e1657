// SPDX-License-Identifier: GPL-2.0
/*
 * Writes blocks and reads them back through io_uring passthrough with a
 * registered buffer, which rnvme serves without requests. It runs in the guest.
 *
 *	direct_writer GENERIC_NODE OFFSET
 *
 * Passthrough is not retried, so any command may fail, and is then repeated.
 * Each must complete exactly once, and a read that succeeds must have the data.
 * After SIGTERM this waits for its commands, and prints how many have failed.
 */
#include <err.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/nvme_ioctl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define SLOTS		8
#define SLOT_WORDS	2048
#define BLOCK_BYTES	512
#define NVME_WRITE	0x01
#define NVME_READ	0x02

/* A range of the disk, which has one command in flight. */
struct slot {
	uint64_t sequence;
	bool is_read;
	bool is_in_flight;
};

static _Alignas(4096) uint64_t buffers[SLOTS][SLOT_WORDS];
static struct slot slots[SLOTS];
static struct io_uring ring;
static volatile sig_atomic_t is_stopping;
static int node, nsid;
static uint64_t offset;

static void stop(int)
{
	is_stopping = true;
}

/* Odd slots have several pages, and so need a list. */
static unsigned int words_of(unsigned int index)
{
	return index % 2 ? SLOT_WORDS : BLOCK_BYTES / sizeof(uint64_t);
}

static void queue(unsigned int index)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
	unsigned int bytes = words_of(index) * sizeof(uint64_t);
	struct slot *slot = &slots[index];

	for (unsigned int word = 0; word < words_of(index); word++)
		buffers[index][word] = slot->is_read ? 0 : slot->sequence + word;
	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, node, NULL, 0, 0);
	sqe->cmd_op = NVME_URING_CMD_IO;
	sqe->uring_cmd_flags = IORING_URING_CMD_FIXED;
	sqe->buf_index = 0;
	sqe->user_data = index;
	*(struct nvme_uring_cmd *)sqe->cmd = (struct nvme_uring_cmd){
		.opcode = slot->is_read ? NVME_READ : NVME_WRITE,
		.nsid = nsid,
		.addr = (uintptr_t)buffers[index],
		.data_len = bytes,
		.cdw10 = (offset + index * sizeof(buffers[0])) / BLOCK_BYTES,
		.cdw12 = bytes / BLOCK_BYTES - 1,
	};
	slot->is_in_flight = true;
}

static void advance(unsigned int index)
{
	struct slot *slot = &slots[index];

	if (slot->is_read) {
		for (unsigned int word = 0; word < words_of(index); word++)
			if (buffers[index][word] != slot->sequence + word)
				errx(1, "slot %u has wrong data in word %u", index, word);
		slot->sequence += SLOT_WORDS;
	}
	slot->is_read = !slot->is_read;
}

int main(int argc, char **argv)
{
	struct iovec registered = { buffers, sizeof(buffers) };
	unsigned int in_flight = SLOTS, failures = 0;
	struct io_uring_cqe *cqe;

	if (argc != 3)
		errx(2, "usage: direct_writer GENERIC_NODE OFFSET");
	signal(SIGTERM, stop);
	offset = strtoull(argv[2], NULL, 10);
	node = open(argv[1], O_RDWR);
	nsid = ioctl(node, NVME_IOCTL_ID);
	if (nsid < 0)
		err(1, "%s", argv[1]);
	if (io_uring_queue_init(SLOTS, &ring, IORING_SETUP_SQE128 | IORING_SETUP_CQE32) ||
	    io_uring_register_buffers(&ring, &registered, 1))
		errx(1, "cannot set up a ring");
	for (unsigned int index = 0; index < SLOTS; index++) {
		slots[index].sequence = (uint64_t)time(NULL) << 32 | index << 28;
		queue(index);
	}

	while (in_flight) {
		io_uring_submit_and_wait(&ring, 1);
		while (!io_uring_peek_cqe(&ring, &cqe)) {
			unsigned int index = cqe->user_data;

			if (!slots[index].is_in_flight)
				errx(1, "slot %u has completed twice", index);
			slots[index].is_in_flight = false;
			if (cqe->res) {
				failures++;
				usleep(10000);
			} else {
				advance(index);
			}
			io_uring_cqe_seen(&ring, cqe);
			if (is_stopping)
				in_flight--;
			else
				queue(index);
		}
	}
	printf("%u\n", failures);
	return 0;
}
