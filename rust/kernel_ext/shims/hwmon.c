// SPDX-License-Identifier: GPL-2.0

#include <linux/err.h>
#include <linux/hwmon.h>

__shim struct device *kernel_ext_hwmon_register(struct device *parent, const char *name,
						void *data, const struct hwmon_chip_info *chip)
{
	if (!IS_REACHABLE(CONFIG_HWMON))
		return ERR_PTR(-EOPNOTSUPP);
	return hwmon_device_register_with_info(parent, name, data, chip, NULL);
}

__shim void kernel_ext_hwmon_unregister(struct device *dev)
{
	if (IS_REACHABLE(CONFIG_HWMON))
		hwmon_device_unregister(dev);
}
