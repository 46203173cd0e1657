// SPDX-License-Identifier: GPL-2.0

//! Which drives have which quirks.
//!
//! These entries decide the names under `/dev/disk/by-id`, so they have to agree with the C driver.

use super::Quirks;

const NID: Quirks = Quirks::BOGUS_NID;
const SUBNQN: Quirks = Quirks::IGNORE_DEV_SUBNQN;

/// PCI vendor, PCI device and quirks. Sorted, and no ID is here twice.
///
/// 1d97:2263 (Lexar NM610) is left out on purpose. The C driver lists it with `bogus_nid`, but
/// behind another entry for the same ID, so those drives go by their identifiers.
pub(super) const BY_PCI_ID: &[(u16, u16, Quirks)] = &[
    (0x10ec, 0x5762, NID.and(SUBNQN)), // ADATA SX6000LNP
    (0x10ec, 0x5763, NID),             // ADATA SX6000PNP, TEAMGROUP Z330
    (0x10ec, 0x5765, NID),             // TEAMGROUP MP33
    (0x126f, 0x1001, SUBNQN),          // Silicon Motion
    (0x126f, 0x2262, NID),             // Silicon Motion
    (0x126f, 0x2263, NID),             // Silicon Motion
    (0x1344, 0x5407, SUBNQN),          // Micron
    (0x1344, 0x6001, NID),             // Micron Nitro
    (0x144d, 0xa802, NID),             // Samsung SM953
    (0x144d, 0xa80b, NID),             // Samsung PM9B1
    (0x144d, 0xa822, SUBNQN),          // Samsung PM1725a
    (0x1987, 0x5012, NID),             // Phison E12
    (0x1987, 0x5016, NID.and(SUBNQN)), // Phison E16
    (0x1b36, 0x0010, NID),             // QEMU
    (0x1b4b, 0x1092, SUBNQN),          // Lexar
    (0x1c5c, 0x174a, NID),             // SK hynix P31
    (0x1cc1, 0x33f8, NID),             // ADATA IM2P33F8ABR1
    (0x1cc1, 0x5350, NID),             // ADATA GAMMIX S50
    (0x1cc1, 0x8201, SUBNQN),          // ADATA SX8200PNP
    (0x1d97, 0x1d97, NID),             // Lexar NM620
    (0x1d97, 0x2269, NID.and(SUBNQN)), // Lexar NM760
    (0x1dbe, 0x5216, NID),             // Acer FA100
    (0x1dbe, 0x5236, NID),             // ADATA GAMMIX S70
    (0x1e4b, 0x1001, NID),             // MAXIO MAP1001
    (0x1e4b, 0x1002, NID),             // MAXIO MAP1002
    (0x1e4b, 0x1202, NID),             // MAXIO MAP1202
    (0x1e4b, 0x1602, NID),             // MAXIO MAP1602
    (0x1f40, 0x1202, NID),             // Netac NV3000
    (0x1f40, 0x5236, NID),             // Netac NV7000
    (0x8086, 0x0a54, NID.and(SUBNQN)), // Intel P4500, P4600
    (0x8086, 0x5845, NID),             // QEMU with its old ID
    (0x8086, 0xf1a6, SUBNQN),          // Intel 760p, Pro 7600p
    (0xc0a9, 0x540a, NID),             // Crucial P2
];

/// VID, MN and quirks.
pub(super) const BY_MODEL: &[(u16, &str, Quirks)] = &[(0x144d, "Samsung Portable SSD X5", SUBNQN)];
