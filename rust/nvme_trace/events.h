/* SPDX-License-Identifier: GPL-2.0 */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM nvme

#if !defined(_NVME_TRACE_EVENTS_H) || defined(TRACE_HEADER_MULTI_READ)
#define _NVME_TRACE_EVENTS_H

#include <linux/blkdev.h>
#include <linux/nvme.h>
#include <linux/tracepoint.h>

/*
 * Tools rely on the names, types and order of the fields, which are those of
 * the C driver. The print formats call no kernel function, so that tools in
 * user space can apply them too.
 */

#define ORIGIN_FORMAT "nvme%d: %s%s%sqid=%d"

/*
 * These tables use numbers, because a tool in user space cannot resolve the
 * enumerators of <linux/nvme.h> in a print format.
 */
#define name_admin_opcode(opcode) __print_symbolic(opcode, \
	{ 0x00, "nvme_admin_delete_sq" }, \
	{ 0x01, "nvme_admin_create_sq" }, \
	{ 0x02, "nvme_admin_get_log_page" }, \
	{ 0x04, "nvme_admin_delete_cq" }, \
	{ 0x05, "nvme_admin_create_cq" }, \
	{ 0x06, "nvme_admin_identify" }, \
	{ 0x08, "nvme_admin_abort_cmd" }, \
	{ 0x09, "nvme_admin_set_features" }, \
	{ 0x0a, "nvme_admin_get_features" }, \
	{ 0x0c, "nvme_admin_async_event" }, \
	{ 0x0d, "nvme_admin_ns_mgmt" }, \
	{ 0x10, "nvme_admin_activate_fw" }, \
	{ 0x11, "nvme_admin_download_fw" }, \
	{ 0x14, "nvme_admin_dev_self_test" }, \
	{ 0x15, "nvme_admin_ns_attach" }, \
	{ 0x7c, "nvme_admin_dbbuf" }, \
	{ 0x80, "nvme_admin_format_nvm" }, \
	{ 0x81, "nvme_admin_security_send" }, \
	{ 0x82, "nvme_admin_security_recv" }, \
	{ 0x84, "nvme_admin_sanitize_nvm" })

#define name_io_opcode(opcode) __print_symbolic(opcode, \
	{ 0x00, "nvme_cmd_flush" }, \
	{ 0x01, "nvme_cmd_write" }, \
	{ 0x02, "nvme_cmd_read" }, \
	{ 0x04, "nvme_cmd_write_uncor" }, \
	{ 0x05, "nvme_cmd_compare" }, \
	{ 0x08, "nvme_cmd_write_zeroes" }, \
	{ 0x09, "nvme_cmd_dsm" }, \
	{ 0x0c, "nvme_cmd_verify" }, \
	{ 0x0d, "nvme_cmd_resv_register" }, \
	{ 0x0e, "nvme_cmd_resv_report" }, \
	{ 0x11, "nvme_cmd_resv_acquire" }, \
	{ 0x12, "nvme_cmd_io_mgmt_recv" }, \
	{ 0x15, "nvme_cmd_resv_release" }, \
	{ 0x79, "nvme_cmd_zone_mgmt_send" }, \
	{ 0x7a, "nvme_cmd_zone_mgmt_recv" }, \
	{ 0x7d, "nvme_cmd_zone_append" })

TRACE_EVENT(nvme_setup_cmd,
	TP_PROTO(u32 ctrl_id, const char *disk, u16 qid, u16 cid, bool metadata,
		 const struct nvme_common_command *command),
	TP_ARGS(ctrl_id, disk, qid, cid, metadata, command),
	TP_STRUCT__entry(
		__array(char, disk, DISK_NAME_LEN)
		__field(int, ctrl_id)
		__field(int, qid)
		__field(u8, opcode)
		__field(u8, flags)
		__field(u8, fctype)
		__field(u16, cid)
		__field(u32, nsid)
		__field(bool, metadata)
		__array(u8, cdw10, 24)
	),
	TP_fast_assign(
		memcpy(__entry->disk, disk, DISK_NAME_LEN);
		__entry->ctrl_id = ctrl_id;
		__entry->qid = qid;
		__entry->opcode = command->opcode;
		__entry->flags = command->flags;
		__entry->cid = cid;
		__entry->nsid = le32_to_cpu(command->nsid);
		/* The Fabrics command type is the first byte of the NSID field. */
		__entry->fctype = __entry->nsid & 0xff;
		__entry->metadata = metadata;
		memcpy(__entry->cdw10, &command->cdws, sizeof(__entry->cdw10));
	),
	TP_printk(ORIGIN_FORMAT ", cmdid=%u, nsid=%u, flags=0x%x, meta=0x%x, cmd=(%s cdw10=%s)",
		  __entry->ctrl_id, __entry->disk[0] ? "disk=" : "", __entry->disk,
		  __entry->disk[0] ? ", " : "", __entry->qid,
		  __entry->cid, __entry->nsid, __entry->flags, __entry->metadata,
		  __entry->qid ? name_io_opcode(__entry->opcode) :
				 name_admin_opcode(__entry->opcode),
		  __print_hex(__entry->cdw10, 24))
);

TRACE_EVENT(nvme_complete_rq,
	TP_PROTO(u32 ctrl_id, const char *disk, u16 qid, u16 cid, u64 result, u8 retries,
		 u8 flags, u16 status),
	TP_ARGS(ctrl_id, disk, qid, cid, result, retries, flags, status),
	TP_STRUCT__entry(
		__array(char, disk, DISK_NAME_LEN)
		__field(int, ctrl_id)
		__field(int, qid)
		__field(int, cid)
		__field(u64, result)
		__field(u8, retries)
		__field(u8, flags)
		__field(u16, status)
	),
	TP_fast_assign(
		memcpy(__entry->disk, disk, DISK_NAME_LEN);
		__entry->ctrl_id = ctrl_id;
		__entry->qid = qid;
		__entry->cid = cid;
		__entry->result = result;
		__entry->retries = retries;
		__entry->flags = flags;
		__entry->status = status;
	),
	TP_printk(ORIGIN_FORMAT ", cmdid=%u, res=%#llx, retries=%u, flags=0x%x, status=%#x",
		  __entry->ctrl_id, __entry->disk[0] ? "disk=" : "", __entry->disk,
		  __entry->disk[0] ? ", " : "", __entry->qid,
		  __entry->cid, __entry->result, __entry->retries, __entry->flags,
		  __entry->status)
);

TRACE_EVENT(nvme_async_event,
	TP_PROTO(u32 ctrl_id, u32 result),
	TP_ARGS(ctrl_id, result),
	TP_STRUCT__entry(
		__field(int, ctrl_id)
		__field(u32, result)
	),
	TP_fast_assign(
		__entry->ctrl_id = ctrl_id;
		__entry->result = result;
	),
	TP_printk("nvme%d: NVME_AEN=%#08x [%s]", __entry->ctrl_id, __entry->result,
		  __print_symbolic(__entry->result & 7,
				   { 0, "NVME_AER_ERROR" }, { 1, "NVME_AER_SMART" },
				   { 2, "NVME_AER_NOTICE" }, { 6, "NVME_AER_CSS" },
				   { 7, "NVME_AER_VS" }))
);

#endif

#undef TRACE_INCLUDE_PATH
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE events
#include <trace/define_trace.h>
