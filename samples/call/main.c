// SPDX-License-Identifier: GPL-2.0
/*
 * A remote procedure call into an NVMe drive, made of two vendor-specific
 * passthrough commands. The first carries the request, from standard input, and
 * completes with the length of the reply. The second fetches the reply, which
 * goes to standard output. Documentation/model.rst has the protocol.
 */

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "explain.h"
#include "submit.h"

enum { EXIT_ERRNO = 1, EXIT_USAGE, EXIT_STATUS };

/* Vendor-specific I/O opcodes start at 0x80. Bits 1:0 give the direction of the data. */
enum { VENDOR = 0x80, TO_DRIVE = 1, FROM_DRIVE = 2 };

/* The size of the buffer. The kernel enforces the drive's limit, which is usually lower. */
enum { MAX_BYTES = 4 << 20 };

struct options {
	const char *path;
	bool use_ring;
	uint8_t call_opcode, reply_opcode;
	uint32_t procedure, timeout_ms;
	/* Set only if call_opcode reads the reply itself, so that there is one command. */
	uint32_t reply_length;
};

static _Noreturn void usage(void)
{
	fputs("usage: nvme-call [OPTION]... /dev/ngXnY <REQUEST >REPLY\n"
	      "  -p NUMBER  the procedure (0)\n"
	      "  -t MS      the timeout of each command (the driver's)\n"
	      "  -u         use io_uring, not the ioctl\n"
	      "  -o OPCODE  the command that makes the call (0x99)\n"
	      "  -r OPCODE  the command that fetches the reply (0x9a)\n"
	      "  -n BYTES   the length of the reply, if -o itself reads it\n",
	      stderr);
	exit(EXIT_USAGE);
}

static uint32_t number(const char *text, uint32_t least, uint32_t most)
{
	char *end;
	long long value = strtoll(text, &end, 0);

	if (end == text || *end || value < least || value > most)
		errx(EXIT_USAGE, "%s is not a number from %u to %u", text, least, most);
	return value;
}

static int direction(uint8_t opcode)
{
	return opcode & (TO_DRIVE | FROM_DRIVE);
}

static struct options parse(int argc, char **argv)
{
	struct options options = { .call_opcode = 0x99, .reply_opcode = 0x9a };
	int letter;

	while ((letter = getopt(argc, argv, "p:t:uo:r:n:")) != -1) {
		switch (letter) {
		case 'p':
			options.procedure = number(optarg, 0, UINT32_MAX);
			break;
		case 't':
			options.timeout_ms = number(optarg, 1, UINT32_MAX);
			break;
		case 'u':
			options.use_ring = true;
			break;
		case 'o':
			options.call_opcode = number(optarg, VENDOR, UINT8_MAX);
			break;
		case 'r':
			options.reply_opcode = number(optarg, VENDOR, UINT8_MAX);
			break;
		case 'n':
			options.reply_length = number(optarg, 1, MAX_BYTES);
			break;
		default:
			usage();
		}
	}
	if (optind != argc - 1)
		usage();
	options.path = argv[optind];

	if (direction(options.call_opcode) == (TO_DRIVE | FROM_DRIVE))
		errx(EXIT_USAGE, "Linux maps a buffer for one direction only");
	if ((direction(options.call_opcode) == FROM_DRIVE) != !!options.reply_length)
		errx(EXIT_USAGE, "-n and an opcode that reads go together");
	if (direction(options.reply_opcode) != FROM_DRIVE)
		errx(EXIT_USAGE, "opcode %#x does not read", options.reply_opcode);
	return options;
}

/* Runs a command with @length bytes of data. Returns dword 0 of its completion, or exits. */
static uint32_t run(struct drive *drive, struct command command, void *buffer,
		    uint32_t length)
{
	uint32_t result;
	int failure;

	command.data = length ? buffer : NULL;
	command.dwords = (length + 3) / 4;
	command.cdw13 = length;
	failure = drive_submit(drive, &command, &result);
	if (failure) {
		explain(command.opcode, failure);
		exit(failure < 0 ? EXIT_ERRNO : EXIT_STATUS);
	}
	return result;
}

static uint32_t read_request(void *buffer)
{
	size_t length = fread(buffer, 1, MAX_BYTES, stdin);

	if (length == MAX_BYTES && getchar() != EOF)
		errx(EXIT_USAGE, "the request has more than %d bytes", MAX_BYTES);
	if (ferror(stdin))
		err(EXIT_ERRNO, "reading the request");
	return length;
}

/* Sends the request and fetches the reply into @buffer. Returns the reply's length. */
static uint32_t call(struct drive *drive, const struct options *options,
		     void *buffer)
{
	struct command command = {
		.opcode = options->call_opcode,
		.cdw12 = options->procedure,
		/* This tag pairs the two commands, since other processes may call too. */
		.cdw14 = getpid(),
		.timeout_ms = options->timeout_ms,
	};
	uint32_t length = 0;

	if (direction(command.opcode) == FROM_DRIVE) {
		run(drive, command, buffer, options->reply_length);
		return options->reply_length;
	}
	if (direction(command.opcode) == TO_DRIVE)
		length = read_request(buffer);
	length = run(drive, command, buffer, length);

	if (length > MAX_BYTES)
		errx(EXIT_STATUS, "the drive announces a reply of %u bytes", length);
	command.opcode = options->reply_opcode;
	if (length)
		run(drive, command, buffer, length);
	return length;
}

int main(int argc, char **argv)
{
	/* The kernel maps an aligned buffer for DMA, and would copy any other. */
	static _Alignas(4096) char buffer[MAX_BYTES];
	struct options options = parse(argc, argv);
	struct drive drive;
	uint32_t length;

	errno = -drive_open(&drive, options.path, options.use_ring);
	if (errno)
		err(EXIT_ERRNO, "%s", options.path);
	length = call(&drive, &options, buffer);
	drive_close(&drive);

	if (fwrite(buffer, 1, length, stdout) != length || fflush(stdout))
		err(EXIT_ERRNO, "writing the reply");
	return EXIT_SUCCESS;
}
