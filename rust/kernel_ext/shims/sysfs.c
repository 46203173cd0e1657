// SPDX-License-Identifier: GPL-2.0

/* Access to the parts of sysfs that other drivers own. See ../sysfs/foreign.rs. */

#include <linux/device.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/kernfs.h>
#include <linux/kthread.h>
#include <linux/mount.h>
#include <linux/slab.h>
#include <linux/sysfs.h>

static bool is_plain_directory(struct kernfs_node *node)
{
	return kernfs_type(node) == KERNFS_DIR && !kernfs_ns_enabled(node);
}

/* Returns a reference to the node at @path below /sys, or NULL. It follows no links. */
struct kernfs_node *kernel_ext_sysfs_find(const char *path)
{
	struct kernfs_node *node, *parent;
	char name[NAME_MAX + 1];

	if (!kernel_kobj->sd)
		return NULL;
	/* /sys/kernel is never moved or removed. */
	node = rcu_dereference_raw(kernel_kobj->sd->__parent);
	kernfs_get(node);
	while (node && *path) {
		size_t length = strcspn(path, "/");

		parent = node;
		node = NULL;
		if (length < sizeof(name) && is_plain_directory(parent)) {
			strscpy(name, path, length + 1);
			node = kernfs_find_and_get(parent, name);
		}
		kernfs_put(parent);
		path += length + (path[length] == '/');
	}
	return node;
}

__shim void kernel_ext_sysfs_put(struct kernfs_node *node)
{
	kernfs_put(node);
}

/*
 * sysfs wants the kobject of a link's directory, but reads only its node. The
 * real kobject is of no use here: its owner may clear the node at any time, and
 * a reference to it would not keep its release function loaded. A node that has
 * been removed stays valid, and refuses new children.
 */
int kernel_ext_sysfs_link(struct kernfs_node *directory, struct kobject *target, const char *name)
{
	struct kobject parent = { .sd = directory };

	if (!is_plain_directory(directory))
		return -ENOTDIR;
	return sysfs_create_link_nowarn(&parent, target, name);
}

void kernel_ext_sysfs_unlink(struct kernfs_node *directory, const char *name)
{
	struct kobject parent = { .sd = directory };

	sysfs_remove_link(&parent, name);
}

struct attribute_search {
	struct kthread_work work;
	const char *directory, *attribute;
	const u8 *line;
	size_t length;
	int result;

	struct dir_context context;
	/* The subdirectory to look into next, or "". */
	char name[NAME_MAX + 1];
	char text[PAGE_SIZE];
};

/* Takes one name at a time, since no file can be opened while the directory is locked. */
static bool take_one_name(struct dir_context *context, const char *name, int length,
			  loff_t offset, u64 inode, unsigned int type)
{
	struct attribute_search *search = container_of(context, struct attribute_search, context);

	if (search->name[0])
		return false;
	if (name[0] != '.' && length < sizeof(search->name))
		snprintf(search->name, sizeof(search->name), "%.*s", length, name);
	return true;
}

static int compare_attribute(struct attribute_search *search, struct file *directory)
{
	struct file *file;
	loff_t offset = 0;
	ssize_t size;

	snprintf(search->text, sizeof(search->text), "%s/%s", search->name, search->attribute);
	file = file_open_root(&directory->f_path, search->text, O_RDONLY, 0);
	if (IS_ERR(file))
		return PTR_ERR(file);
	size = kernel_read(file, search->text, sizeof(search->text), &offset);
	fput(file);
	if (size < 0)
		return size;
	return size == search->length + 1 && search->text[search->length] == '\n' &&
	       !memcmp(search->text, search->line, search->length);
}

/* Treats what has been removed meanwhile as if it had never been there. */
static int unless_gone(int result)
{
	return result == -ENOENT || result == -ENODEV ? 0 : result;
}

static int search_mount(struct attribute_search *search, struct vfsmount *mount)
{
	struct file *directory;
	int result;

	directory = file_open_root_mnt(mount, search->directory, O_RDONLY | O_DIRECTORY, 0);
	if (IS_ERR(directory))
		return PTR_ERR(directory);
	do {
		search->name[0] = '\0';
		result = iterate_dir(directory, &search->context);
		if (result || !search->name[0])
			break;
		result = unless_gone(compare_attribute(search, directory));
	} while (!result);
	fput(directory);
	return result;
}

static void search_work(struct kthread_work *work)
{
	struct attribute_search *search = container_of(work, struct attribute_search, work);
	/* sysfs is never a module, so its type needs no put. */
	struct vfsmount *mount = vfs_kern_mount(get_fs_type("sysfs"), SB_KERNMOUNT, "sysfs", NULL);

	if (IS_ERR(mount)) {
		search->result = PTR_ERR(mount);
		return;
	}
	search->result = unless_gone(search_mount(search, mount));
	mntput(mount);
}

/*
 * Returns 1 if a subdirectory of @directory has an @attribute that shows @line
 * and a newline, 0 if none has, or an error.
 *
 * Only a read through the VFS keeps the attribute's owner from going away. It
 * runs in a thread of its own, which has the kernel's credentials and holds none
 * of the caller's locks: lockdep has one class for all seq_files.
 */
int kernel_ext_sysfs_search(const char *directory, const char *attribute, const u8 *line,
			    size_t length)
{
	struct attribute_search *search __free(kfree) = kzalloc_obj(*search);
	struct kthread_worker *worker;

	if (!search)
		return -ENOMEM;
	search->directory = directory;
	search->attribute = attribute;
	search->line = line;
	search->length = length;
	search->context.actor = take_one_name;
	kthread_init_work(&search->work, search_work);

	worker = kthread_run_worker(0, "sysfs-search");
	if (IS_ERR(worker))
		return PTR_ERR(worker);
	kthread_queue_work(worker, &search->work);
	/* This waits for the work. */
	kthread_destroy_worker(worker);
	return search->result;
}
