// SPDX-License-Identifier: GPL-2.0

#include <linux/acpi.h>
#include <linux/dmi.h>
#include <linux/pci.h>
#include <linux/pm_qos.h>

__shim bool kernel_ext_dmi_match(int field, const char *text)
{
	return dmi_match(field, text);
}

__shim bool kernel_ext_acpi_storage_d3(struct device *dev)
{
	return acpi_storage_d3(dev);
}

__shim bool kernel_ext_pcie_aspm_enabled(struct pci_dev *pdev)
{
	return pcie_aspm_enabled(pdev);
}

__shim int kernel_ext_dev_pm_qos_update_user_latency_tolerance(struct device *dev, s32 value)
{
	return dev_pm_qos_update_user_latency_tolerance(dev, value);
}

__shim int kernel_ext_dev_pm_qos_expose_latency_tolerance(struct device *dev)
{
	return dev_pm_qos_expose_latency_tolerance(dev);
}

__shim void kernel_ext_dev_pm_qos_hide_latency_tolerance(struct device *dev)
{
	dev_pm_qos_hide_latency_tolerance(dev);
}
