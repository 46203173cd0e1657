// SPDX-License-Identifier: GPL-2.0

/*
 * Static inlines and macros of the kernel as functions that Rust can call.
 * Each has the contract of what it wraps. The bindings drop the prefix.
 */

#include <linux/compiler_types.h>

#ifdef __BINDGEN__
/* bindgen skips inline functions. */
#define __shim
#else
#define __shim __always_inline
#endif

#include "blk.c"
#include "debugfs.c"
#include "dma.c"
#include "file.c"
#include "hwmon.c"
#include "integrity.c"
#include "misc.c"
#include "opal.c"
#include "pci.c"
#include "power.c"
#include "uring.c"
#include "user.c"
