// SPDX-License-Identifier: GPL-2.0

#include <linux/io_uring/cmd.h>

__shim int kernel_ext_uring_cmd_import_fixed(struct io_uring_cmd *cmd, u64 address, u32 len,
					     bool write, struct iov_iter *iter,
					     unsigned int issue_flags)
{
	return io_uring_cmd_import_fixed(address, len, write, iter, cmd, issue_flags);
}

__shim int kernel_ext_uring_cmd_import_fixed_vec(struct io_uring_cmd *cmd, u64 address, u32 len,
						 bool write, struct iov_iter *iter,
						 unsigned int issue_flags)
{
	return io_uring_cmd_import_fixed_vec(cmd, u64_to_user_ptr(address), len, write, iter,
					     issue_flags);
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
