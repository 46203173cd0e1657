// SPDX-License-Identifier: GPL-2.0

/*
 * Makes races happen in a guest that would take rare timing.
 *
 * `function` holds the next task called `task` that enters that function, as if
 * it had been preempted there, and `held` tells whether one is. Clearing `held`
 * lets it go on.
 *
 * `device` has a thread report errors on that PCI function to its driver without
 * the device lock, as Xen's front end does. `reports` counts them.
 */

#include <linux/delay.h>
#include <linux/kprobes.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/pci.h>

static char *function, *task = "", *device;
module_param(function, charp, 0);
module_param(task, charp, 0);
module_param(device, charp, 0);

static bool held;
module_param(held, bool, 0644);

static unsigned long reports;
module_param(reports, ulong, 0444);

static struct kprobe probe;
static atomic_t has_fired;
static struct task_struct *reporter;
static struct pci_dev *pdev;

/* Runs in the function's place, where it can sleep. */
static long hold(long a, long b, long c)
{
	long (*original)(long, long, long) = (void *)probe.addr;

	/* The call returns into this module. */
	__module_get(THIS_MODULE);
	WRITE_ONCE(held, true);
	while (READ_ONCE(held))
		msleep(20);
	a = original(a, b, c);
	module_put(THIS_MODULE);
	return a;
}

static int divert(struct kprobe *unused, struct pt_regs *regs)
{
	/* in_task() would say no, since a breakpoint counts as an NMI. */
	if (regs_irqs_disabled(regs) || in_softirq())
		return 0;
	if (strncmp(current->comm, task, strlen(task)) || atomic_xchg(&has_fired, 1))
		return 0;
	instruction_pointer_set(regs, (unsigned long)hold);
	return 1;
}

/* A probe without this is optimised into a jump, which cannot divert. */
static void stay_a_breakpoint(struct kprobe *unused, struct pt_regs *regs, unsigned long flags)
{
}

static int report_errors(void *handlers)
{
	const struct pci_error_handlers *handler = handlers;

	while (!kthread_should_stop()) {
		handler->error_detected(pdev, pci_channel_io_normal);
		handler->resume(pdev);
		WRITE_ONCE(reports, reports + 1);
		fsleep(1000);
	}
	return 0;
}

static int __init races_init(void)
{
	if (function) {
		probe.symbol_name = function;
		probe.pre_handler = divert;
		probe.post_handler = stay_a_breakpoint;
		return register_kprobe(&probe);
	}
	for_each_pci_dev(pdev) {
		if (device && pdev->driver && !strcmp(pci_name(pdev), device)) {
			reporter = kthread_run(report_errors, (void *)pdev->driver->err_handler, "races");
			return PTR_ERR_OR_ZERO(reporter);
		}
	}
	return -ENODEV;
}

static void __exit races_exit(void)
{
	if (function) {
		unregister_kprobe(&probe);
	} else {
		kthread_stop(reporter);
		pci_dev_put(pdev);
	}
}

module_init(races_init);
module_exit(races_exit);
MODULE_DESCRIPTION("Provokes races in a test guest");
MODULE_LICENSE("GPL");
