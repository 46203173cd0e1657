// SPDX-License-Identifier: GPL-2.0

#include <linux/module.h>
#include <linux/utsname.h>

#ifdef KERNEL_EXT_HAS_UTS_VERSION
#include <generated/utsversion.h>
#ifndef __BINDGEN__
MODULE_INFO(uts_version, UTS_VERSION);
#endif
#endif

/* What `uname -v` prints on the running kernel. */
__shim const char *kernel_ext_running_uts_version(void)
{
	return init_utsname()->version;
}

/* The same for the kernel that this was compiled against, if its headers say. */
__shim const char *kernel_ext_compiled_uts_version(void)
{
#ifdef KERNEL_EXT_HAS_UTS_VERSION
	return UTS_VERSION;
#else
	return init_utsname()->version;
#endif
}
