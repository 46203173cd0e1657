/* SPDX-License-Identifier: GPL-2.0 */

/* What bindgen reads: the shims, and macros that it cannot evaluate itself. */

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
CONSTANT(blk_opf_t, REQ_FUA);
CONSTANT(blk_opf_t, REQ_RAHEAD);
CONSTANT(blk_opf_t, REQ_NOUNMAP);
CONSTANT(blk_opf_t, REQ_FAILFAST_DEV);
CONSTANT(blk_opf_t, REQ_FAILFAST_DRIVER);

CONSTANT(blk_features_t, BLK_FEAT_WRITE_CACHE);
CONSTANT(blk_features_t, BLK_FEAT_FUA);
CONSTANT(blk_features_t, BLK_FEAT_ROTATIONAL);

CONSTANT(unsigned int, BLK_MAX_BLOCK_SIZE);
