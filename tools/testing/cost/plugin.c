// SPDX-License-Identifier: GPL-2.0
/*
 * A TCG plugin that counts what the kernel of an x86-64 guest does. It needs
 * -icount, under which CPUs take turns in one thread, and all CPUs but one must
 * be idle. At MARKER_STOP it writes the file named by its argument "out=", with
 * lines of
 *
 *	<address> <via> <executions> <locked executions> <MMIO accesses> <lines>
 *
 * "lines" are the cache lines, of code or data, that the instruction was the
 * first to touch in a round.
 *
 * "via" says on whose behalf the instruction ran: it is the address at which a
 * module called into the kernel proper, if such a call is in progress, and else
 * 0. Lines can repeat an address. Symbols and policy are left to profile.py.
 */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "marker.h"
#include "qemu_api.h"

/* Documentation/arch/x86/x86_64/mm.rst; the second needs "nokaslr". */
#define KERNEL_START	0xffff800000000000
#define MODULES_START	0xffffffffa0000000

#define MAX_INSN_SIZE	15
#define MAX_DEPTH	256

#define LINE_SHIFT	6
#define LINE_SLOTS	(1 << 18)

#define VIA_NONE	0
#define VIA_MODULE	1	/* not a call yet: the module's own code is running */

enum kind { PLAIN, LOCKED, CALL, RETURN };

struct insn {
	uint64_t address;
	enum kind kind;
	struct counter *counters;	/* one for each "via" */
};

struct counter {
	struct insn *insn;
	uint64_t via;
	uint64_t count;
	uint64_t mmio;
	uint64_t lines;
	struct counter *next_of_insn;
	struct counter *next;
};

int qemu_plugin_version = QEMU_API_VERSION;

static char *out_path;
static bool counting;
static struct counter *counters;
static struct counter *current;
static uint64_t last_address;

/* A hash set of the lines touched in this round. Slots of earlier rounds are free. */
static struct {
	uint64_t line;
	uint64_t round;
} touched[LINE_SLOTS];
static uint64_t this_round;

/*
 * The current "via", and its value in each caller up to the outermost module.
 * The stack is empty elsewhere, so it need not follow task switches.
 */
static uint64_t via;
static uint64_t stack[MAX_DEPTH];
static unsigned int depth;

static void *zalloc(size_t size)
{
	void *p = calloc(1, size);

	if (!p)
		err(1, "cost plugin");
	return p;
}

static void push(void)
{
	if (!depth && via == VIA_NONE)
		return;
	if (depth == MAX_DEPTH)
		errx(1, "cost plugin: lost track of the call stack");
	stack[depth++] = via;
}

static void pop(void)
{
	via = depth ? stack[--depth] : VIA_NONE;
}

static struct counter *counter_of(struct insn *insn, uint64_t key)
{
	struct counter *c;

	for (c = insn->counters; c; c = c->next_of_insn)
		if (c->via == key)
			return c;

	c = zalloc(sizeof(*c));
	*c = (struct counter){ insn, key, .next_of_insn = insn->counters, .next = counters };
	insn->counters = counters = c;
	return c;
}

static void touch(uint64_t address)
{
	uint64_t line = address >> LINE_SHIFT;
	uint64_t hash = line * 0x9e3779b97f4a7c15 >> 32;

	for (unsigned int probe = 0; probe < LINE_SLOTS; probe++) {
		auto slot = &touched[(hash + probe) % LINE_SLOTS];

		if (slot->round != this_round) {
			slot->line = line;
			slot->round = this_round;
			current->lines++;
		}
		if (slot->line == line)
			return;
	}
	errx(1, "cost plugin: a round touches too many cache lines");
}

static void on_memory(unsigned int, uint32_t access, uint64_t address, void *)
{
	if (!counting || !current)
		return;
	if (qemu_plugin_hwaddr_is_io(qemu_plugin_get_hwaddr(access, address)))
		current->mmio++;
	else
		touch(address);
}

static void on_execute(unsigned int, void *data)
{
	struct insn *insn = data;

	/* QEMU restarts a "rep" for each element, where a CPU retires it once. */
	if (!counting || insn->address == last_address)
		return;
	last_address = insn->address;

	/* Going by address, not by the call, catches tail calls too. */
	if (insn->address >= MODULES_START)
		via = VIA_MODULE;
	else if (via == VIA_MODULE)
		via = insn->address;

	current = counter_of(insn, via == VIA_MODULE ? VIA_NONE : via);
	current->count++;
	touch(insn->address);

	if (insn->kind == CALL)
		push();
	else if (insn->kind == RETURN)
		pop();
}

/* A handler does not work for the code it interrupts. Its "iret" pops. */
static void on_interrupt(unsigned int, int, uint64_t, uint64_t, void *)
{
	if (!counting)
		return;
	push();
	via = VIA_NONE;
}

static void on_round(unsigned int, void *)
{
	via = VIA_NONE;
	depth = 0;
	this_round++;
	counting = true;
}

static void on_pause(unsigned int, void *)
{
	counting = false;
}

static void on_stop(unsigned int, void *)
{
	FILE *out = fopen(out_path, "w");

	if (!out)
		err(1, "%s", out_path);

	counting = false;
	current = NULL;
	while (counters) {
		struct counter *c = counters;

		fprintf(out, "%" PRIx64 " %" PRIx64 " %" PRIu64, c->insn->address, c->via, c->count);
		fprintf(out, " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
			c->insn->kind == LOCKED ? c->count : 0, c->mmio, c->lines);
		c->insn->counters = NULL;
		counters = c->next;
		free(c);
	}
	if (ferror(out) || fclose(out))
		err(1, "%s", out_path);
}

static bool is_prefix(uint8_t byte)
{
	static const uint8_t legacy[] = {
		0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3,
	};

	return (byte & 0xf0) == 0x40 /* REX */ || memchr(legacy, byte, sizeof(legacy));
}

/* @code is padded with zeroes. */
static enum kind decode(const uint8_t *code)
{
	for (; is_prefix(*code); code++)
		if (*code == 0xf0)
			return LOCKED;

	switch (code[0]) {
	case 0x86:	/* xchg locks by itself if an operand is in memory */
	case 0x87:
		return code[1] >> 6 != 3 ? LOCKED : PLAIN;
	case 0xe8:	/* call */
		return CALL;
	case 0xff:	/* "ff /2" is an indirect call */
		return (code[1] >> 3 & 7) == 2 ? CALL : PLAIN;
	case 0xc3:	/* ret */
	case 0xcf:	/* iret */
		return RETURN;
	default:
		return PLAIN;
	}
}

static bool is_marker(const uint8_t *code, uint32_t marker)
{
	const uint8_t bytes[] = { MARKER_OPCODE, marker, marker >> 8, marker >> 16, marker >> 24 };

	return !memcmp(code, bytes, sizeof(bytes));
}

static void hook(struct qemu_insn *handle, qemu_execute_fn *fn, void *data)
{
	qemu_plugin_register_vcpu_insn_exec_cb(handle, fn, QEMU_CB_NO_REGS, data);
}

/* Hook instructions, not blocks: under icount, MMIO leaves a block half way. */
static void on_translate(struct qemu_tb *tb, void *)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
		struct qemu_insn *handle = qemu_plugin_tb_get_insn(tb, i);
		uint64_t address = qemu_plugin_insn_vaddr(handle);
		uint8_t code[MAX_INSN_SIZE + 2] = {};

		qemu_plugin_insn_data(handle, code, MAX_INSN_SIZE);
		if (address >= KERNEL_START) {
			/* Never freed: QEMU does not say when it drops a block. */
			struct insn *insn = zalloc(sizeof(*insn));

			insn->address = address;
			insn->kind = decode(code);
			hook(handle, on_execute, insn);
			qemu_plugin_register_vcpu_mem_cb(handle, on_memory, QEMU_CB_NO_REGS,
							 QEMU_MEM_RW, NULL);
		} else if (is_marker(code, MARKER_ROUND)) {
			hook(handle, on_round, NULL);
		} else if (is_marker(code, MARKER_PAUSE)) {
			hook(handle, on_pause, NULL);
		} else if (is_marker(code, MARKER_STOP)) {
			hook(handle, on_stop, NULL);
		}
	}
}

int qemu_plugin_install(uint64_t id, const void *, int argc, char **argv)
{
	if (argc != 1 || sscanf(argv[0], "out=%m[^\n]", &out_path) != 1) {
		warnx("cost plugin: expected one argument, out=FILE");
		return -1;
	}
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate, NULL);
	qemu_plugin_register_vcpu_discon_cb(id, QEMU_DISCON_INTERRUPT | QEMU_DISCON_EXCEPTION,
					    on_interrupt, NULL);
	return 0;
}
