/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How the workload tells the plugin when to count: a long NOP, "nopl
 * MARKER(%rax)", whose displacement no compiler emits.
 */
#ifndef COST_MARKER_H
#define COST_MARKER_H

#define MARKER_OPCODE	0x0f, 0x1f, 0x80
#define MARKER_ROUND	0x434f5301	/* count, as if the caches were empty */
#define MARKER_PAUSE	0x434f5302
#define MARKER_STOP	0x434f5303	/* write the counts, and forget them */

#define mark(marker) asm volatile("nopl %c0(%%rax)" : : "i"(marker) : "memory")

#endif
