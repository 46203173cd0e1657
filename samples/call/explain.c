// SPDX-License-Identifier: GPL-2.0
/* Prints the errno or the NVMe status of a failed command in words. */

#include "explain.h"

#include <err.h>
#include <errno.h>
#include <string.h>

/* The kernel returns the completion's Status field, without the phase tag. */
#define CODE(status)		((status) & 0xff)
#define TYPE(status)		((status) >> 8 & 7)
#define TYPE_AND_CODE(status)	((status) & 0x7ff)
#define MORE			(1 << 13)
#define DO_NOT_RETRY		(1 << 14)

/* The names of the Status Code Types. */
static const char *const types[8] = {
	"generic", "command specific", "media", "path",
	"reserved", "reserved", "reserved", "vendor specific",
};

/* Names the generic statuses that a vendor-specific command is likely to get. */
static const char *meaning(int status)
{
	switch (TYPE_AND_CODE(status)) {
	case 0x01: return " (invalid opcode)";
	case 0x02: return " (invalid field)";
	case 0x04: return " (data transfer error)";
	case 0x06: return " (internal error)";
	case 0x07: return " (aborted on request, as after a timeout)";
	case 0x0b: return " (invalid namespace)";
	default: return "";
	}
}

void explain(uint8_t opcode, int failure)
{
	if (failure == -EINTR)
		warnx("opcode %#x: cancelled by a timeout or a reset, and may have run",
		      opcode);
	else if (failure < 0)
		warnx("opcode %#x: %s", opcode, strerror(-failure));
	else
		warnx("opcode %#x: %s status 0x%02x%s, %s%s", opcode,
		      types[TYPE(failure)], CODE(failure), meaning(failure),
		      failure & DO_NOT_RETRY ? "do not retry" : "may be retried",
		      failure & MORE ? ", more in the error log" : "");
}
