// SPDX-License-Identifier: GPL-2.0

//! Which drives have which quirks.
//!
//! Some quirks decide the names under `/dev/disk/by-id`, so the tables must agree with the C
//! driver's.

use core::ffi::CStr;

use super::{
    DmiField,
    PciId,
    Quirks, //
};

/// For each quirk, the drives that have it on any machine.
///
/// 1d97:2263 lacks `bogus_nid` on purpose. The C driver has an entry that sets it, but an earlier
/// entry for the same ID matches first, so the C driver uses those drives' identifiers.
#[rustfmt::skip]
pub(super) const BY_PCI_ID: &[(Quirks, &[PciId])] = &[
    (Quirks::STRIPE_SIZE, &[
        (0x8086, 0x0953), // Intel 750, P3500 to P3700
        (0x8086, 0x0a53), // Intel P3520
        (0x8086, 0x0a54), // Intel P4500, P4600
        (0x8086, 0x0a55), // Dell P4600
    ]),
    (Quirks::IDENTIFY_CNS, &[
        (0x106b, 0x2005), // Apple T2
        (0x8086, 0x5845), // QEMU with its old ID
    ]),
    (Quirks::DEALLOCATE_ZEROES, &[
        (0x8086, 0x0953), // Intel 750, P3500 to P3700
        (0x8086, 0x0a53), // Intel P3520
    ]),
    (Quirks::DELAY_BEFORE_CHK_RDY, &[
        (0x144d, 0xa821), // Samsung PM1725
        (0x144d, 0xa822), // Samsung PM1725a
        (0x1bb1, 0x0100), // Seagate Nytro
        (0x1c58, 0x0003), // HGST
        (0x1c58, 0x0023), // WDC SN200
        (0x1c5f, 0x0540), // Memblaze PBlaze4
    ]),
    (Quirks::NO_DEEPEST_PS, &[
        (0x025e, 0xf1ac), // Solidigm P44 Pro
        (0x126f, 0x1001), // Silicon Motion
        (0x126f, 0x2262), // Silicon Motion
        (0x15b7, 0x5009), // SanDisk SN550
        (0x1cc1, 0x8201), // ADATA SX8200PNP
        (0x1e49, 0x0021), // ZHITAI TiPro5000
        (0x1e49, 0x0041), // ZHITAI TiPro7000
        (0x2646, 0x2262), // Kingston KC2000
        (0x2646, 0x2263), // Kingston A2000
        (0x8086, 0xf1a5), // Intel 600p, P3100
    ]),
    (Quirks::QDEPTH_ONE, &[
        (0x106b, 0x2001), // Apple, MacBook7,1 and 8,1
    ]),
    (Quirks::MEDIUM_PRIO_SQ, &[
        (0x8086, 0xf1a5), // Intel 600p, P3100
    ]),
    (Quirks::IGNORE_DEV_SUBNQN, &[
        (0x10ec, 0x5762), // ADATA SX6000LNP
        (0x126f, 0x1001), // Silicon Motion
        (0x1344, 0x5407), // Micron
        (0x144d, 0xa822), // Samsung PM1725a
        (0x1987, 0x5016), // Phison E16
        (0x1b4b, 0x1092), // Lexar
        (0x1cc1, 0x8201), // ADATA SX8200PNP
        (0x1d97, 0x2269), // Lexar NM760
        (0x8086, 0x0a54), // Intel P4500, P4600
        (0x8086, 0xf1a6), // Intel 760p, Pro 7600p
    ]),
    (Quirks::DISABLE_WRITE_ZEROES, &[
        (0x144d, 0xa809), // Samsung MZALQ256HBJD
        (0x144d, 0xa80b), // Samsung PM9B1
        (0x144d, 0xa822), // Samsung PM1725a
        (0x15b7, 0x2001), // SanDisk Skyhawk
        (0x1987, 0x5019), // Phison E19
        (0x1987, 0x5021), // Phison E21
        (0x1c5c, 0x1504), // SK hynix PC400
        (0x1c5c, 0x1d59), // SK hynix BC901
        (0x1cc4, 0x6302), // UMIS RPJTJ256MGE1QDY
        (0x1cc4, 0x6303), // UMIS RPJTJ512MGE1QDY
        (0x1d97, 0x2263), // SPCC, Lexar NM610
        (0x2646, 0x5016), // Kingston OM3PGP4..P
        (0x2646, 0x5018), // Kingston OM8SFP4..P
        (0x2646, 0x501a), // Kingston OM8PGP4..P
        (0x2646, 0x501b), // Kingston OM8PGP4..Q
        (0x2646, 0x501e), // Kingston OM3PGP4..Q
        (0x2646, 0x502f), // Kingston OM3SGP4..K
        (0x8086, 0x5845), // QEMU with its old ID
        (0x8086, 0xf1a5), // Intel 600p, P3100
    ]),
    (Quirks::SINGLE_VECTOR, &[
        (0x106b, 0x2001), // Apple, MacBook7,1 and 8,1
        (0x106b, 0x2005), // Apple T2
    ]),
    (Quirks::WIDE_SQES, &[
        (0x106b, 0x2005), // Apple T2
    ]),
    (Quirks::SHARED_TAGS, &[
        (0x106b, 0x2005), // Apple T2
    ]),
    (Quirks::NO_TEMP_THRESH_CHANGE, &[
        (0x8086, 0xf1a5), // Intel 600p, P3100
    ]),
    (Quirks::NO_NS_DESC_LIST, &[
        (0x126f, 0x2263), // Silicon Motion
        (0x1b4b, 0x1092), // Lexar
        (0x1bb1, 0x0100), // Seagate Nytro
        (0x1c5f, 0x0555), // Memblaze PBlaze5
    ]),
    (Quirks::DMA_ADDRESS_BITS_48, &[
        (0x1d0f, 0x0061), // Amazon
        (0x1d0f, 0x0065), // Amazon
        (0x1d0f, 0x8061), // Amazon
        (0x1d0f, 0xcd00), // Amazon
        (0x1d0f, 0xcd01), // Amazon
        (0x1d0f, 0xcd02), // Amazon
    ]),
    (Quirks::SKIP_CID_GEN, &[
        (0x106b, 0x2005), // Apple T2
    ]),
    (Quirks::BOGUS_NID, &[
        (0x10ec, 0x5762), // ADATA SX6000LNP
        (0x10ec, 0x5763), // ADATA SX6000PNP, TEAMGROUP Z330
        (0x10ec, 0x5765), // TEAMGROUP MP33
        (0x126f, 0x2262), // Silicon Motion
        (0x126f, 0x2263), // Silicon Motion
        (0x1344, 0x6001), // Micron Nitro
        (0x144d, 0xa802), // Samsung SM953
        (0x144d, 0xa80b), // Samsung PM9B1
        (0x1987, 0x5012), // Phison E12
        (0x1987, 0x5016), // Phison E16
        (0x1b36, 0x0010), // QEMU
        (0x1c5c, 0x174a), // SK hynix P31
        (0x1cc1, 0x33f8), // ADATA IM2P33F8ABR1
        (0x1cc1, 0x5350), // ADATA GAMMIX S50
        (0x1d97, 0x1d97), // Lexar NM620
        (0x1d97, 0x2269), // Lexar NM760
        (0x1dbe, 0x5216), // Acer FA100
        (0x1dbe, 0x5236), // ADATA GAMMIX S70
        (0x1e4b, 0x1001), // MAXIO MAP1001
        (0x1e4b, 0x1002), // MAXIO MAP1002
        (0x1e4b, 0x1202), // MAXIO MAP1202
        (0x1e4b, 0x1602), // MAXIO MAP1602
        (0x1f40, 0x1202), // Netac NV3000
        (0x1f40, 0x5236), // Netac NV7000
        (0x8086, 0x0a54), // Intel P4500, P4600
        (0x8086, 0x5845), // QEMU with its old ID
        (0xc0a9, 0x540a), // Crucial P2
    ]),
    (Quirks::NO_SECONDARY_TEMP_THRESH, &[
        (0x1fa0, 0x2283), // Wodposit WPBSNM8
        (0x2646, 0x5013), // Kingston KC3000, FURY Renegade
    ]),
    (Quirks::BROKEN_MSI, &[
        (0x15b7, 0x5008), // SanDisk SN530
        (0x15b7, 0x5009), // SanDisk SN550
    ]),
    (Quirks::DMAPOOL_ALIGN_512, &[
        (0x1217, 0x8760), // O2 Micro, in the Steam Deck
        (0x1344, 0x6004), // Micron 4100AT
        (0x1e0f, 0x0032), // KIOXIA XG10d
    ]),
    (Quirks::NO_QUEUE_SIZE, &[
        (0x144d, 0xa821), // Samsung PM1725
        (0x144d, 0xa822), // Samsung PM1725a
    ]),
];

/// A quirk that drives need only in certain machines.
pub(super) struct DmiQuirk {
    pub(super) quirks: Quirks,
    /// The affected drives. An empty list matches every drive.
    pub(super) drives: &'static [PciId],
    /// The DMI field and value that name the machine's vendor, if the vendor has to match.
    pub(super) vendor: Option<(DmiField, &'static CStr)>,
    /// The DMI field that names the machine, and the values that match.
    pub(super) machines: (DmiField, &'static [&'static CStr]),
}

pub(super) const BY_DMI: &[DmiQuirk] = &[
    // Samsung SM951, PM951 and 950 PRO.
    DmiQuirk {
        quirks: Quirks::NO_DEEPEST_PS,
        drives: &[(0x144d, 0xa802)],
        vendor: Some((DmiField::SystemVendor, c"Dell Inc.")),
        machines: (DmiField::ProductName, &[c"XPS 15 9550", c"Precision 5510"]),
    },
    // Samsung 960 EVO.
    DmiQuirk {
        quirks: Quirks::NO_APST,
        drives: &[(0x144d, 0xa804)],
        vendor: Some((DmiField::BoardVendor, c"ASUSTeK COMPUTER INC.")),
        machines: (DmiField::BoardName, &[c"PRIME B350M-A", c"PRIME Z370-A"]),
    },
    // Lenovo N60z.
    DmiQuirk {
        quirks: Quirks::NO_APST,
        drives: &[],
        vendor: None,
        machines: (DmiField::BoardName, &[c"LXKT-ZXEG-N6"]),
    },
    // Samsung's and Toshiba's drives in the Lenovo C640.
    DmiQuirk {
        quirks: Quirks::SIMPLE_SUSPEND,
        drives: &[
            (0x144d, 0xa801),
            (0x144d, 0xa808),
            (0x144d, 0xa809),
            (0x1e0f, 0x0001),
        ],
        vendor: Some((DmiField::BoardVendor, c"LENOVO")),
        machines: (DmiField::BoardName, &[c"LNVNB161216"]),
    },
    // Kingston A2000 and NV1 in TUXEDO laptops.
    DmiQuirk {
        quirks: Quirks::FORCE_NO_SIMPLE_SUSPEND,
        drives: &[(0x2646, 0x2263), (0x2646, 0x500f)],
        vendor: None,
        machines: (
            DmiField::BoardName,
            &[
                c"NS5X_NS7XAU",
                c"NS5x_7xAU",
                c"NS5x_7xPU",
                c"PH4PRX1_PH6PRX1",
            ],
        ),
    },
    // Samsung 990 EVO and EVO Plus.
    DmiQuirk {
        quirks: Quirks::FORCE_NO_SIMPLE_SUSPEND,
        drives: &[(0x144d, 0xa80d)],
        vendor: None,
        machines: (
            DmiField::BoardName,
            &[
                c"DN50Z-140HC-YD",
                c"GMxPXxx",
                c"GXxMRXx",
                c"NS5X_NS7XAU",
                c"PH4PG31",
                c"PH4PRX1_PH6PRX1",
                c"PH6PG01_PH6PG71",
            ],
        ),
    },
];

/// The string in Identify Controller by which a drive is recognised.
pub(super) enum IdentifyString {
    Model(&'static str),
    Firmware(&'static str),
}

/// The quirks that are selected by Identify Controller. A row has the vendor ID (VID), the string
/// to match and the quirks.
pub(super) const BY_IDENTIFY_DATA: &[(u16, IdentifyString, Quirks)] = &[
    (
        0x1179,
        IdentifyString::Model("THNSF5256GPUK TOSHIBA"),
        Quirks::NO_APST,
    ),
    (
        0x144d,
        IdentifyString::Model("Samsung Portable SSD X5"),
        Quirks::DELAY_BEFORE_CHK_RDY
            .union(Quirks::NO_DEEPEST_PS)
            .union(Quirks::IGNORE_DEV_SUBNQN),
    ),
    // Lite-On CL1.
    (
        0x14a4,
        IdentifyString::Firmware("22301111"),
        Quirks::SIMPLE_SUSPEND,
    ),
    // KIOXIA CD6-V.
    (
        0x1e0f,
        IdentifyString::Model("KCD6XVUL6T40"),
        Quirks::NO_APST,
    ),
];
