/* SPDX-License-Identifier: GPL-2.0 */

/*
 * The input of bindgen: the shims, and those macros and enumerators that it
 * cannot evaluate itself or that the kernel's bindings lack. Kbuild removes the
 * KERNEL_EXT_ prefix from the generated names.
 */

#include <linux/iommu.h>
#include <linux/irqreturn.h>
#include <linux/pr.h>

#include "shims.c"

#define CONSTANT(type, name) const type KERNEL_EXT_##name = name

CONSTANT(blk_status_t, BLK_STS_OK);
CONSTANT(blk_status_t, BLK_STS_NOTSUPP);
CONSTANT(blk_status_t, BLK_STS_NOSPC);
CONSTANT(blk_status_t, BLK_STS_TRANSPORT);
CONSTANT(blk_status_t, BLK_STS_TARGET);
CONSTANT(blk_status_t, BLK_STS_RESV_CONFLICT);
CONSTANT(blk_status_t, BLK_STS_MEDIUM);
CONSTANT(blk_status_t, BLK_STS_PROTECTION);
CONSTANT(blk_status_t, BLK_STS_RESOURCE);
CONSTANT(blk_status_t, BLK_STS_IOERR);
CONSTANT(blk_status_t, BLK_STS_ZONE_OPEN_RESOURCE);
CONSTANT(blk_status_t, BLK_STS_ZONE_ACTIVE_RESOURCE);
CONSTANT(blk_status_t, BLK_STS_INVAL);

CONSTANT(blk_opf_t, REQ_OP_MASK);
CONSTANT(blk_opf_t, REQ_PREFLUSH);
CONSTANT(blk_opf_t, REQ_FUA);
CONSTANT(blk_opf_t, REQ_RAHEAD);
CONSTANT(blk_opf_t, REQ_META);
CONSTANT(blk_opf_t, REQ_SWAP);
CONSTANT(blk_opf_t, REQ_ATOMIC);
CONSTANT(blk_opf_t, REQ_NOWAIT);
CONSTANT(blk_opf_t, REQ_POLLED);
CONSTANT(blk_opf_t, REQ_NOUNMAP);
CONSTANT(blk_opf_t, REQ_FAILFAST_DEV);
CONSTANT(blk_opf_t, REQ_FAILFAST_DRIVER);
CONSTANT(blk_opf_t, REQ_FAILFAST_MASK);
CONSTANT(blk_opf_t, REQ_INTEGRITY);

CONSTANT(req_flags_t, RQF_DONTPREP);
CONSTANT(req_flags_t, RQF_QUIET);

CONSTANT(blk_features_t, BLK_FEAT_IO_STAT);
CONSTANT(blk_features_t, BLK_FEAT_NOWAIT);
CONSTANT(blk_features_t, BLK_FEAT_POLL);
CONSTANT(blk_features_t, BLK_FEAT_WRITE_CACHE);
CONSTANT(blk_features_t, BLK_FEAT_FUA);
CONSTANT(blk_features_t, BLK_FEAT_ROTATIONAL);
CONSTANT(blk_features_t, BLK_FEAT_ATOMIC_WRITES);
CONSTANT(blk_features_t, BLK_FEAT_ZONED);
CONSTANT(blk_features_t, BLK_FEAT_PCI_P2PDMA);

CONSTANT(u8, BLK_INTEGRITY_DEVICE_CAPABLE);
CONSTANT(u8, BLK_INTEGRITY_REF_TAG);
CONSTANT(u8, BLK_SPLIT_INTERVAL_CAPABLE);
CONSTANT(u16, BIP_CHECK_GUARD);
CONSTANT(u16, BIP_CHECK_REFTAG);
CONSTANT(u16, BIP_CHECK_APPTAG);

CONSTANT(int, IOPRIO_CLASS_SHIFT);
CONSTANT(int, IOPRIO_CLASS_RT);
CONSTANT(int, IOPRIO_CLASS_IDLE);

CONSTANT(u32, PR_FL_IGNORE_KEY);
CONSTANT(u32, PR_EXCLUSIVE_ACCESS_ALL_REGS);
CONSTANT(int, PR_STS_IOERR);
CONSTANT(int, PR_STS_RESERVATION_CONFLICT);
CONSTANT(int, PR_STS_PATH_FAILED);

CONSTANT(unsigned int, BLK_MAX_BLOCK_SIZE);
CONSTANT(int, GENHD_FL_HIDDEN);
CONSTANT(blk_mode_t, BLK_OPEN_WRITE);

CONSTANT(fmode_t, FMODE_WRITE);
CONSTANT(unsigned int, IOMMU_DOMAIN_DMA);

const unsigned long KERNEL_EXT_QUEUE_QUIESCED = BIT(QUEUE_FLAG_QUIESCED);
const size_t KERNEL_EXT_RQ_NEXT_OFFSET = offsetof(struct request, rq_next);
const size_t KERNEL_EXT_STRUCT_PAGE_SIZE = sizeof(struct page);

CONSTANT(int, DMI_SYS_VENDOR);
CONSTANT(int, DMI_PRODUCT_NAME);
CONSTANT(int, DMI_BOARD_VENDOR);
CONSTANT(int, DMI_BOARD_NAME);

CONSTANT(int, IRQ_NONE);
CONSTANT(int, IRQ_HANDLED);

CONSTANT(gfp_t, GFP_NOIO);
const gfp_t KERNEL_EXT_GFP_NORETRY = __GFP_NORETRY;

CONSTANT(u32, HWMON_C_REGISTER_TZ);
CONSTANT(u32, HWMON_T_INPUT);
CONSTANT(u32, HWMON_T_LABEL);
CONSTANT(u32, HWMON_T_MIN);
CONSTANT(u32, HWMON_T_MAX);
CONSTANT(u32, HWMON_T_CRIT);
CONSTANT(u32, HWMON_T_ALARM);

const unsigned int KERNEL_EXT_URING_SQE128 = IO_URING_F_SQE128;
const unsigned int KERNEL_EXT_URING_CQE32 = IO_URING_F_CQE32;
const unsigned int KERNEL_EXT_URING_NONBLOCK = IO_URING_F_NONBLOCK;
const unsigned int KERNEL_EXT_URING_IOPOLL = IO_URING_F_IOPOLL;
const unsigned int KERNEL_EXT_URING_IN_TASK_WORK = IO_URING_CMD_TASK_WORK_ISSUE_FLAGS;
const u32 KERNEL_EXT_URING_CMD_FIXED = IORING_URING_CMD_FIXED;
const size_t KERNEL_EXT_URING_PDU_SIZE = sizeof_field(struct io_uring_cmd, pdu);
const size_t KERNEL_EXT_URING_PAYLOAD_OFFSET = offsetof(struct io_uring_sqe, cmd);
/* The largest power of two that divides both the structure's alignment and the offset. */
const size_t KERNEL_EXT_URING_PDU_ALIGN =
	1UL << __builtin_ctzl(__alignof__(struct io_uring_cmd) | offsetof(struct io_uring_cmd, pdu));
const size_t KERNEL_EXT_URING_SQE64_PAYLOAD_SIZE =
	sizeof(struct io_uring_sqe) - offsetof(struct io_uring_sqe, cmd);
const size_t KERNEL_EXT_URING_SQE128_PAYLOAD_SIZE =
	2 * sizeof(struct io_uring_sqe) - offsetof(struct io_uring_sqe, cmd);
