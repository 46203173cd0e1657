// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU TCG plugin that counts what the kernel of an x86-64 guest executes. It
 * has no locking, so it needs -icount, under which all CPUs run in one thread.
 * It tracks one call stack, so all CPUs but one must be idle.
 *
 * At MARKER_STOP it writes the file named by its argument "out=". Each line is
 *
 *	<address> <call target> <executions> <locked executions> <MMIO accesses> <lines>
 *
 * The call target tells for whom the instruction ran. While a module's call into
 * the kernel is in progress, it is the address of the function that the module
 * called. Otherwise it is 0. "lines" counts the cache lines, of code or data,
 * that the instruction was the first to touch in a round.
 *
 * An address can have several lines. profile.py adds them up by function.
 */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "marker.h"
#include "qemu_api.h"

/* From Linux's Documentation/arch/x86/x86_64/mm.rst. The second needs "nokaslr". */
#define KERNEL_START	0xffff800000000000
#define MODULES_START	0xffffffffa0000000

#define MAX_INSN_SIZE	15
#define MAX_DEPTH	256

#define LINE_SHIFT	6
#define LINE_SLOTS	(1 << 18)

/* The values of call_target that are not addresses. */
#define TARGET_NONE	0	/* no call from a module is in progress */
#define TARGET_MODULE	1	/* a module's own code is running */

enum kind { PLAIN, LOCKED, CALL, RETURN };

/* A kernel instruction that QEMU has translated. */
struct insn {
	uint64_t address;
	enum kind kind;
	struct counter *counters;	/* a list, with one for each call target */
};

/* The counts of one instruction under one call target. */
struct counter {
	struct insn *insn;
	uint64_t call_target;
	uint64_t count;
	uint64_t mmio;
	uint64_t lines;
	struct counter *next_of_insn;	/* in insn->counters */
	struct counter *next;		/* in the list of all counters */
};

int qemu_plugin_version = QEMU_API_VERSION;

static char *out_path;
static bool counting;
static struct counter *counters;
static struct counter *current;		/* of the instruction that is executing */
static uint64_t last_address;

/* A hash set of the cache lines touched in this round. A slot from an earlier round is free. */
static struct {
	uint64_t line;
	uint64_t round;
} touched[LINE_SLOTS];
static uint64_t this_round;

/*
 * The current call target, and a stack of its values in the callers, up to the
 * outermost call into a module. Task switches happen outside such calls, where
 * the stack is empty, so one stack serves all tasks.
 */
static uint64_t call_target;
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
	if (!depth && call_target == TARGET_NONE)
		return;
	if (depth == MAX_DEPTH)
		errx(1, "cost plugin: lost track of the call stack");
	stack[depth++] = call_target;
}

static void pop(void)
{
	call_target = depth ? stack[--depth] : TARGET_NONE;
}

static struct counter *counter_of(struct insn *insn, uint64_t key)
{
	struct counter *c;

	for (c = insn->counters; c; c = c->next_of_insn)
		if (c->call_target == key)
			return c;

	c = zalloc(sizeof(*c));
	*c = (struct counter){ insn, key, .next_of_insn = insn->counters, .next = counters };
	insn->counters = counters = c;
	return c;
}

/* Charges a cache line to the current instruction, unless this round has touched it. */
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

	/* QEMU executes a "rep" instruction once for each element. Count it once, as a CPU does. */
	if (!counting || insn->address == last_address)
		return;
	last_address = insn->address;

	/* Detect a module's calls by the address, so that tail calls count too. */
	if (insn->address >= MODULES_START)
		call_target = TARGET_MODULE;
	else if (call_target == TARGET_MODULE)
		call_target = insn->address;

	current = counter_of(insn, call_target == TARGET_MODULE ? TARGET_NONE : call_target);
	current->count++;
	touch(insn->address);

	if (insn->kind == CALL)
		push();
	else if (insn->kind == RETURN)
		pop();
}

/* A handler does not run on behalf of the code that it interrupts. Its "iret" pops the stack. */
static void on_interrupt(unsigned int, int, uint64_t, uint64_t, void *)
{
	if (!counting)
		return;
	push();
	call_target = TARGET_NONE;
}

static void on_round(unsigned int, void *)
{
	call_target = TARGET_NONE;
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

		fprintf(out, "%" PRIx64 " %" PRIx64 " %" PRIu64, c->insn->address, c->call_target, c->count);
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

/* Classifies an instruction. Zeroes must follow it in @code, to end the scan of its prefixes. */
static enum kind decode(const uint8_t *code)
{
	for (; is_prefix(*code); code++)
		if (*code == 0xf0)
			return LOCKED;

	switch (code[0]) {
	case 0x86:	/* xchg is locked implicitly if it has a memory operand */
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

/* Hook each instruction, since under -icount QEMU abandons a block at an MMIO access. */
static void on_translate(struct qemu_tb *tb, void *)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
		struct qemu_insn *handle = qemu_plugin_tb_get_insn(tb, i);
		uint64_t address = qemu_plugin_insn_vaddr(handle);
		uint8_t code[MAX_INSN_SIZE + 2] = {};

		qemu_plugin_insn_data(handle, code, MAX_INSN_SIZE);
		if (address >= KERNEL_START) {
			/* This is never freed, since QEMU does not say when it drops a block. */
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
