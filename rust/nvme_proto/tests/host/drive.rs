// SPDX-License-Identifier: GPL-2.0

//! A builder of Identify data for the tests. It starts from QEMU's default drive.

use nvme_proto::{
    identify::*,
    limits::*,
    quirks::Quirks,
    regs::*, //
};
use proptest::prelude::*;

/// An x86-64 host with no IOMMU.
pub(crate) const HOST: HostLimits = HostLimits {
    dma_mapping_size: usize::MAX,
    page_size: 4096,
    max_block_size: 65536,
    has_zones: true,
    has_metadata: true,
    has_protection_offsets: true,
    has_peer_to_peer: false,
};

/// Returns 4096 bytes that are zero except for the given `(offset, bytes)` fields.
pub(crate) fn data(fields: &[(usize, &[u8])]) -> Data {
    let mut data = [0; 4096];
    patch(&mut data, fields);
    data
}

fn patch(data: &mut Data, fields: &[(usize, &[u8])]) {
    for &(offset, bytes) in fields {
        data[offset..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// The registers and raw Identify data of a drive with one namespace.
#[derive(Clone, Debug)]
pub(crate) struct Drive {
    /// The high half of CAP.
    pub(crate) cap_high: u32,
    /// The VS register.
    pub(crate) version: u32,
    pub(crate) extra: ExtraIdentifyData,
    quirks: Quirks,
    controller: Data,
    nvm_controller: Data,
    namespace: Data,
}

impl Drive {
    pub(crate) fn qemu() -> Self {
        Self {
            cap_high: 0x0040_1820,
            version: 0x0001_0400,
            extra: ExtraIdentifyData::default(),
            quirks: Quirks::default(),
            controller: data(&[
                (0, &[0x36, 0x1b, 0xf4, 0x1a]),
                (4, b"lab0                "),
                (24, b"QEMU NVMe Ctrl                          "),
                (64, b"11.1.4  "),
                (77, &[7]),                 // MDTS
                (111, &[1]),                // CNTRLTYPE
                (256, &[0x0a, 0x01, 3]),    // OACS, ACL
                (516, &[0, 1]),             // NN
                (520, &[0x5d, 0x01]),       // ONCS
                (525, &[7]),                // VWC
                (536, &[0x01, 0x00, 0x08]), // SGLS
            ]),
            nvm_controller: data(&[(3, &[255, 0xff, 0xff, 0x3f])]), // DMRL, DMRSL
            namespace: data(&[
                (0, &[0, 0, 0x20]),            // NSZE
                (8, &[0, 0, 0x20]),            // NCAP
                (24, &[0x14, 7]),              // NSFEAT, NLBAF
                (33, &[9]),                    // DLFEAT
                (68, &[7, 0, 7]),              // NPDG, NPDA
                (128, &[0, 0, 9, 0, 8, 0, 9]), // LBAF0, LBAF1
                (144, &[0, 0, 12]),            // LBAF4
            ]),
        }
    }

    /// Generates drives with random Identify data. Most get a valid capacity and LBA format, so
    /// that parsing gets past the first checks.
    pub(crate) fn arbitrary() -> impl Strategy<Value = Self> {
        let version = prop_oneof![any::<u32>(), Just(0x1_0400), Just(0x2_0100)];
        let repair = prop::option::weighted(0.8, 9..=16u8);
        (
            [random_page(), random_page(), random_page()],
            any::<u32>(),
            version,
            repair,
        )
            .prop_map(
                |([controller, other, mut namespace], cap_high, version, repair)| {
                    let mut extra = ExtraIdentifyData {
                        descriptors: Some(IdDescriptors::parse(&other)),
                        attributes: Some(NamespaceAttributes::parse(&other)),
                        nvm: Some(NvmNamespace::parse(&other)),
                        ..ExtraIdentifyData::default()
                    };
                    if let Some(lbads) = repair {
                        let fields = [(5, &[0, 0, 0, 1][..]), (26, &[0]), (128, &[0, 0, lbads])];
                        patch(&mut namespace, &fields);
                        (extra.descriptors, extra.attributes) = (None, None);
                    }
                    Self {
                        cap_high,
                        version,
                        extra,
                        quirks: Quirks::default(),
                        controller,
                        nvm_controller: other,
                        namespace,
                    }
                },
            )
    }

    pub(crate) fn with_quirks(self, quirks: Quirks) -> Self {
        Self { quirks, ..self }
    }

    pub(crate) fn with_controller(mut self, fields: &[(usize, &[u8])]) -> Self {
        patch(&mut self.controller, fields);
        self
    }

    pub(crate) fn with_nvm_controller(mut self, fields: &[(usize, &[u8])]) -> Self {
        patch(&mut self.nvm_controller, fields);
        self
    }

    pub(crate) fn with_namespace(mut self, fields: &[(usize, &[u8])]) -> Self {
        patch(&mut self.namespace, fields);
        self
    }

    pub(crate) fn controller(&self) -> ControllerInfo {
        let cap = Cap::from_halves(0x0f01_07ff, self.cap_high);
        let mut info = ControllerInfo::parse(
            &self.controller,
            cap,
            Version::from_raw(self.version),
            self.quirks,
        );
        info.nvm = NvmLimits::parse(&self.nvm_controller);
        info
    }

    pub(crate) fn namespace(&self) -> Result<NamespaceInfo, Unavailable> {
        NamespaceInfo::parse(&self.namespace, &self.controller(), &self.extra)
    }

    pub(crate) fn limits_on(&self, host: &HostLimits) -> Result<QueueLimits, Unsupported> {
        QueueLimits::namespace(&self.controller(), &self.namespace().unwrap(), host)
    }

    pub(crate) fn limits(&self) -> QueueLimits {
        self.limits_on(&HOST).unwrap()
    }
}

/// Generates a page of random bytes. Many are zero, small or all ones, to reach the edge cases.
pub(crate) fn random_page() -> impl Strategy<Value = Data> {
    Just(()).prop_perturb(|(), mut rng| {
        let mut data = [0; 4096];
        rng.fill_bytes(&mut data);
        for byte in &mut data {
            *byte = [0, *byte >> 5, *byte, 0xff][usize::from(*byte % 4)];
        }
        data
    })
}
