// SPDX-License-Identifier: GPL-2.0

/*
 * The kernel's static inlines and macros, as functions that Rust can call. A
 * shim without a comment has the contract of what it wraps. Kbuild removes the
 * kernel_ext_ prefix from the names in the generated bindings.
 */

#include <linux/compiler_types.h>

#ifdef __BINDGEN__
/* bindgen skips inline functions. */
#define __shim
#else
#define __shim __always_inline
#endif

#include "../compat/shims.c"

#include "blk.c"
#include "build.c"
#include "debugfs.c"
#include "direct.c"
#include "dma.c"
#include "file.c"
#include "hwmon.c"
#include "integrity.c"
#include "iommu.c"
#include "misc.c"
#include "multipath.c"
#include "opal.c"
#include "pci.c"
#include "power.c"
#include "sysfs.c"
#include "uring.c"
#include "user.c"
