/* SPDX-License-Identifier: GPL-2.0 */
#ifndef EXPLAIN_H
#define EXPLAIN_H

#include <stdint.h>

/* Prints what a negative errno or a positive NVMe status says of a command. */
void explain(uint8_t opcode, int failure);

#endif
