// SPDX-License-Identifier: GPL-2.0

/*
 * Provokes races that would otherwise need rare timing. It has two modes.
 *
 * With `function`, a kprobe stops the first task that enters that function and
 * whose name starts with `task`, as if it had been preempted there. `held` is
 * true while the task is stopped, and clearing it lets the task continue.
 *
 * With `device`, a thread keeps calling the error handlers of that PCI
 * function's driver without the device lock, as Xen's PCI front end does.
 * `reports` counts the errors.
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

/*
 * Runs in place of the probed function, and then calls it. Unlike the kprobe's
 * handler, this can sleep. The function may have up to three arguments.
 */
static long hold(long a, long b, long c)
{
	long (*original)(long, long, long) = (void *)probe.addr;

	/* The module must stay loaded until the probed function returns here. */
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
	/*
	 * Only a task that can sleep is stopped. in_task() cannot tell, because
	 * a breakpoint counts as an NMI.
	 */
	if (regs_irqs_disabled(regs) || in_softirq())
		return 0;
	if (strncmp(current->comm, task, strlen(task)) || atomic_xchg(&has_fired, 1))
		return 0;
	instruction_pointer_set(regs, (unsigned long)hold);
	return 1;
}

/*
 * A kprobe without a post handler is optimised into a jump, and its pre handler
 * then cannot change the instruction pointer.
 */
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
