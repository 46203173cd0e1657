/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The part of QEMU's TCG plugin interface that plugin.c uses, since Debian
 * ships no qemu-plugin.h. A QEMU that does not support this version of the
 * interface refuses to load the plugin.
 */
#ifndef COST_QEMU_API_H
#define COST_QEMU_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QEMU_API_VERSION	7
#define QEMU_CB_NO_REGS		0
#define QEMU_MEM_RW		3
#define QEMU_DISCON_INTERRUPT	1
#define QEMU_DISCON_EXCEPTION	2

struct qemu_tb;
struct qemu_insn;
struct qemu_hwaddr;

typedef void qemu_translate_fn(struct qemu_tb *tb, void *data);
typedef void qemu_execute_fn(unsigned int cpu, void *data);
typedef void qemu_memory_fn(unsigned int cpu, uint32_t access, uint64_t address, void *data);
typedef void qemu_discon_fn(unsigned int cpu, int type, uint64_t from, uint64_t to, void *data);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, qemu_translate_fn *fn, void *data);
void qemu_plugin_register_vcpu_discon_cb(uint64_t id, int types, qemu_discon_fn *fn, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_insn *insn, qemu_execute_fn *fn,
					    int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_insn *insn, qemu_memory_fn *fn, int flags,
				      int directions, void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_tb *tb);
struct qemu_insn *qemu_plugin_tb_get_insn(const struct qemu_tb *tb, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_insn *insn);
size_t qemu_plugin_insn_data(const struct qemu_insn *insn, void *buf, size_t size);
struct qemu_hwaddr *qemu_plugin_get_hwaddr(uint32_t access, uint64_t address);
bool qemu_plugin_hwaddr_is_io(const struct qemu_hwaddr *place);

/* The symbols that the plugin must export. */
extern int qemu_plugin_version;
int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

#endif
