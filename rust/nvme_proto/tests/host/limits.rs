// SPDX-License-Identifier: GPL-2.0

//! Checks that the queue limits match the C driver's, and that the block layer can accept them.

mod validate;

use nvme_proto::{
    identify::*,
    limits::*, //
};
use proptest::prelude::*;

use crate::drive::{
    data,
    Drive,
    HOST, //
};

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::config() })]

    #[test]
    fn any_data_gives_usable_limits_or_a_reason(
        drive in Drive::arbitrary(),
        dma_mapping_size in prop_oneof![Just(usize::MAX), 0..1usize << 19],
        page_size in prop_oneof![Just(4096u32), Just(65536)],
    ) {
        let max_block_size = page_size.max(16384);
        let host = HostLimits { dma_mapping_size, page_size, max_block_size, ..HOST };
        let model = drive.controller().model.to_string();
        prop_assert!(model.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        if drive.namespace().is_ok() {
            match drive.limits_on(&host) {
                Ok(limits) => validate::assert_valid(&limits, &drive.controller(), &host),
                Err(reason) => prop_assert!((1..40).contains(&reason.to_string().len())),
            }
        }
    }
}

#[test]
fn qemu_default_disk() {
    let expected = QueueLimits {
        max_hw_sectors: 1024,
        max_segments: 129,
        max_integrity_segments: 15,
        integrity: None,
        zones: None,
        atomic_write_hw_max: 512,
        atomic_write_hw_boundary: 0,
        virt_boundary_mask: 0,
        dma_alignment: 3,
        logical_block_size: 512,
        physical_block_size: 512,
        io_min: 512,
        io_opt: 0,
        chunk_sectors: 0,
        max_hw_discard_sectors: 0x3f_ffff,
        max_discard_segments: 255,
        discard_granularity: 4096,
        max_write_zeroes_sectors: 1024,
        max_hw_wzeroes_unmap_sectors: 1024,
        write_cache: true,
        rotational: false,
        peer_to_peer: false,
    };
    assert_eq!(Drive::qemu().limits(), expected);
}

#[test]
fn gaps_need_sgls_and_an_io_queue() {
    let admin = QueueLimits::admin(Some(&Drive::qemu().controller()), &HOST).unwrap();
    assert_eq!(
        (admin.virt_boundary_mask, admin.max_hw_sectors),
        (4095, 1024)
    );
    assert_eq!(
        QueueLimits::admin(None, &HOST).unwrap().max_hw_sectors,
        16384
    );

    let mask = |sgls| {
        Drive::qemu()
            .with_controller(&[(536, &[sgls])])
            .limits()
            .virt_boundary_mask
    };
    assert_eq!([0, 1, 2].map(mask), [4095, 0, 0]);
}

#[test]
fn transfer_size() {
    let transfer = |mdts, host| {
        let limits = Drive::qemu()
            .with_controller(&[(77, &[mdts])])
            .limits_on(&host)?;
        Ok((limits.max_hw_sectors, limits.max_segments))
    };
    assert_eq!(transfer(1, HOST), Ok((16, 3)));
    for unlimited in [0, 11, 29, 32, 255] {
        assert_eq!(transfer(unlimited, HOST), Ok((16384, 256)));
    }

    let (mut iommu, mut large_pages) = (HOST, HOST);
    (iommu.dma_mapping_size, large_pages.page_size) = (128 << 10, 64 << 10);
    assert_eq!(transfer(7, iommu), Ok((256, 33)));
    assert_eq!(
        transfer(3, large_pages),
        Err(Unsupported::TransferSize(32768))
    );
}

#[test]
fn geometry() {
    // NSFEAT, NAWUPF, NABO, NPWG and NOWS.
    let sizes = |fields: [u8; 5]| {
        let [nsfeat, nawupf, nabo, npwg, nows] = fields.map(|field| [field]);
        let fields = [
            (24, &nsfeat[..]),
            (36, &nawupf),
            (42, &nabo),
            (64, &npwg),
            (72, &nows),
        ];
        let limits = Drive::qemu().with_namespace(&fields).limits();
        (limits.physical_block_size, limits.io_min, limits.io_opt)
    };
    assert_eq!(sizes([0x12, 7, 0, 31, 255]), (4096, 16384, 131072));
    assert_eq!(sizes([0x12, 63, 0, 7, 0]), (4096, 4096, 0));
    assert_eq!(sizes([0x12, 7, 1, 31, 0]), (512, 16384, 0));
    assert_eq!(sizes([0x10, 7, 0, 31, 0]), (512, 16384, 0));
    assert_eq!(sizes([0x22, 7, 0, 31, 255]), (512, 512, 0));
    assert_eq!(sizes([0x12, 63, 0, 23, 0]), (4096, 12288, 0));

    let chunk = |noiob| {
        Drive::qemu()
            .with_namespace(&[(26, &[4]), (46, &[noiob])])
            .limits()
    };
    assert_eq!([32, 24].map(|noiob| chunk(noiob).chunk_sectors), [256, 0]);
}

#[test]
fn atomic_writes() {
    // NSFEAT, NAWUPF, NABO, NABSPF and NOIOB.
    let atomic = |fields: [u8; 5]| {
        let [nsfeat, nawupf, nabo, nabspf, noiob] = fields.map(|field| [field]);
        let fields = [
            (24, &nsfeat[..]),
            (36, &nawupf),
            (42, &nabo),
            (44, &nabspf),
            (46, &noiob),
        ];
        let limits = Drive::qemu().with_namespace(&fields).limits();
        (limits.atomic_write_hw_max, limits.atomic_write_hw_boundary)
    };
    assert_eq!(atomic([2, 23, 0, 63, 0]), (12288, 32768));
    assert_eq!(atomic([0, 23, 0, 63, 0]), (512, 0));
    assert_eq!(atomic([2, 23, 1, 63, 0]), (0, 0));
    assert_eq!(atomic([2, 23, 0, 47, 0]), (0, 0));
    assert_eq!(atomic([2, 23, 0, 7, 0]), (4096, 4096));
    assert_eq!(atomic([2, 23, 0, 0, 16]), (8192, 0));
}

#[test]
fn discard() {
    let discard = |oncs, dmrsl: u32| {
        let limits = Drive::qemu()
            .with_controller(&[(520, &[oncs])])
            .with_nvm_controller(&[(3, &[0]), (4, &dmrsl.to_le_bytes())])
            .with_namespace(&[(26, &[4])])
            .limits();
        assert_eq!(limits.max_discard_segments, 256);
        limits.max_hw_discard_sectors
    };
    assert_eq!(discard(0, 0), 0);
    assert_eq!(discard(4, 0), u32::MAX);
    assert_eq!(discard(0, 100), 800);
    assert_eq!(discard(4, 1 << 29), u32::MAX);

    for (version, nsfeat, npdgl, npdal, blocks) in [
        (0x2_0100, 0x30, 64, 16, 64),
        (0x2_0100, 0x30, 2, 16, 16),
        (0x2_0100, 0x30, 0, 2, 8),
        (0x2_0100, 0x20, 0, 2, 2),
        (0x2_0000, 0x30, 64, 16, 8),
        (0x2_0100, 0x00, 64, 16, 1),
    ] {
        let mut drive = Drive::qemu().with_namespace(&[(24, &[nsfeat])]);
        drive.version = version;
        let nvm = data(&[(268, &[npdgl]), (284, &[npdal])]);
        drive.extra.nvm = Some(NvmNamespace::parse(&nvm));
        assert_eq!(drive.limits().discard_granularity, blocks * 512);
    }
}

#[test]
fn write_zeroes() {
    let zeroes = |oncs, wzsl, dlfeat| {
        let limits = Drive::qemu()
            .with_controller(&[(520, &[oncs])])
            .with_nvm_controller(&[(1, &[wzsl])])
            .with_namespace(&[(33, &[dlfeat])])
            .limits();
        (
            limits.max_write_zeroes_sectors,
            limits.max_hw_wzeroes_unmap_sectors,
        )
    };
    assert_eq!(zeroes(0, 0, 9), (0, 0));
    assert_eq!(zeroes(8, 0, 1), (1024, 0));
    assert_eq!(zeroes(8, 10, 10), (8192, 0));
    assert_eq!(zeroes(8, 20, 9), (65536, 65536));
}

#[test]
fn the_write_cache_needs_both_controller_and_namespace() {
    assert!(
        !Drive::qemu()
            .with_controller(&[(525, &[6])])
            .limits()
            .write_cache
    );

    let mut drive = Drive::qemu();
    drive.extra.attributes = Some(NamespaceAttributes::parse(&data(&[
        (0, &[0x30]),
        (14, &[1]),
    ])));
    let limits = drive.limits();
    assert!(!limits.write_cache && limits.rotational);
}

#[test]
fn only_the_queues_of_namespaces_take_peer_to_peer_memory() {
    let controller = Drive::qemu().controller();
    let host = HostLimits {
        has_peer_to_peer: true,
        ..HOST
    };
    let limits = [
        QueueLimits::admin(Some(&controller), &host),
        QueueLimits::passthrough(&controller, &host),
        QueueLimits::passthrough(&controller, &HOST),
    ];
    assert_eq!(
        limits.map(|limits| limits.unwrap().peer_to_peer),
        [false, true, false]
    );
}
