// SPDX-License-Identifier: GPL-2.0

#include <linux/io_uring/cmd.h>

/* `struct io_uring_cmd` is opaque in the kernel's bindings. */

__shim struct file *kernel_ext_uring_cmd_file(struct io_uring_cmd *cmd)
{
	return cmd->file;
}

__shim u32 kernel_ext_uring_cmd_op(struct io_uring_cmd *cmd)
{
	return cmd->cmd_op;
}

__shim bool kernel_ext_uring_cmd_is_fixed(struct io_uring_cmd *cmd)
{
	return cmd->flags & IORING_URING_CMD_FIXED;
}

__shim const void *kernel_ext_uring_cmd_payload(struct io_uring_cmd *cmd)
{
	return cmd->sqe->cmd;
}

__shim void *kernel_ext_uring_cmd_pdu(struct io_uring_cmd *cmd)
{
	return cmd->pdu;
}

__shim int kernel_ext_uring_cmd_import_fixed(struct io_uring_cmd *cmd, u64 address, u32 len,
					     bool vectored, bool write, struct iov_iter *iter,
					     unsigned int issue_flags)
{
	int dir = write ? WRITE : READ;

	if (vectored)
		return io_uring_cmd_import_fixed_vec(cmd, u64_to_user_ptr(address), len, dir,
						     iter, issue_flags);
	return io_uring_cmd_import_fixed(address, len, dir, iter, cmd, issue_flags);
}

__shim void *kernel_ext_io_uring_cmd_ctx_handle(struct io_uring_cmd *cmd)
{
	return io_uring_cmd_ctx_handle(cmd);
}

__shim struct io_uring_cmd *kernel_ext_io_uring_cmd_from_tw(struct io_tw_req work)
{
	return io_uring_cmd_from_tw(work);
}

__shim void kernel_ext_io_uring_cmd_do_in_task_lazy(struct io_uring_cmd *cmd,
						    io_req_tw_func_t func)
{
	io_uring_cmd_do_in_task_lazy(cmd, func);
}

__shim void kernel_ext_io_uring_cmd_done(struct io_uring_cmd *cmd, s32 ret, u64 extra,
					 unsigned int issue_flags, bool is_cqe32)
{
	if (is_cqe32)
		io_uring_cmd_done32(cmd, ret, extra, issue_flags);
	else
		io_uring_cmd_done(cmd, ret, issue_flags);
}
