/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The workload tells the plugin when to count by executing a marker. That is
 * the long NOP "nopl MARKER(%rax)", with a displacement that no compiler emits.
 */
#ifndef COST_MARKER_H
#define COST_MARKER_H

#define MARKER_OPCODE	0x0f, 0x1f, 0x80
#define MARKER_ROUND	0x434f5301	/* start counting, with no cache line touched */
#define MARKER_PAUSE	0x434f5302	/* stop counting */
#define MARKER_STOP	0x434f5303	/* write the counts out, and reset them */

#define mark(marker) asm volatile("nopl %c0(%%rax)" : : "i"(marker) : "memory")

#endif
