// SPDX-License-Identifier: GPL-2.0

#include <linux/sed-opal.h>

/* `struct opal_dev` is private to the library, so it is a `void` here. */

__shim void *kernel_ext_init_opal_dev(void *data,
				      int (*transfer)(void *, u16, u8, void *, size_t, bool))
{
	return init_opal_dev(data, transfer);
}

__shim void kernel_ext_free_opal_dev(void *dev)
{
	free_opal_dev(dev);
}

__shim bool kernel_ext_opal_unlock_from_suspend(void *dev)
{
	return opal_unlock_from_suspend(dev);
}

__shim bool kernel_ext_is_sed_ioctl(unsigned int cmd)
{
	return is_sed_ioctl(cmd);
}

__shim int kernel_ext_sed_ioctl(void *dev, unsigned int cmd, unsigned long arg)
{
	return sed_ioctl(dev, cmd, (void __user *)arg);
}
