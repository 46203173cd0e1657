// SPDX-License-Identifier: GPL-2.0

#include <linux/compat.h>
#include <linux/fs.h>
#include <linux/hdreg.h>

/* A 32-bit caller may have left garbage in the upper half of the address. */
__shim unsigned long kernel_ext_user_address(u64 address)
{
	return in_compat_syscall() ? (u32)address : (unsigned long)address;
}

/* `struct hd_geometry` is opaque in the kernel's bindings. */
__shim void kernel_ext_set_geometry(struct hd_geometry *geo, u8 heads, u8 sectors, u16 cylinders)
{
	geo->heads = heads;
	geo->sectors = sectors;
	geo->cylinders = cylinders;
}
