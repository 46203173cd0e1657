/* SPDX-License-Identifier: GPL-2.0 */
#ifndef EXPLAIN_H
#define EXPLAIN_H

#include <stdint.h>

/* Prints why a command failed. @failure is a negative errno or a positive NVMe status. */
void explain(uint8_t opcode, int failure);

#endif
