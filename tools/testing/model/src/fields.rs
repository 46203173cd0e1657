// SPDX-License-Identifier: GPL-2.0

//! The layouts of the Identify data structures, and access to their fields by name.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::command::little_endian;

/// The position of a field, in bytes.
#[derive(Clone, Copy)]
pub struct Field {
    pub offset: usize,
    pub len: usize,
}

/// All the fields of a data structure, with their names in the specification.
pub type Layout = &'static [(&'static str, Field)];

/// Defines a module with a constant for each `NAME offset length`, and a `LAYOUT` of them all.
macro_rules! layout {
    ($module:ident: $($name:ident $offset:literal $len:literal,)+) => {
        pub mod $module {
            use super::{Field, Layout};
            $(pub const $name: Field = Field { offset: $offset, len: $len };)+
            pub const LAYOUT: Layout = &[$((stringify!($name), $name)),+];
        }
    };
}

// Identify Controller, CNS 1.
layout! { ctrl:
    VID 0 2, SSVID 2 2, SN 4 20, MN 24 40, FR 64 8, RAB 72 1, IEEE 73 3, CMIC 76 1, MDTS 77 1,
    CNTLID 78 2, VER 80 4, RTD3R 84 4, RTD3E 88 4, OAES 92 4, CTRATT 96 4, CNTRLTYPE 111 1,
    FGUID 112 16, CRDT1 128 2, CRDT2 130 2, CRDT3 132 2,
    OACS 256 2, ACL 258 1, AERL 259 1, FRMW 260 1, LPA 261 1, ELPE 262 1, NPSS 263 1,
    AVSCC 264 1, APSTA 265 1, WCTEMP 266 2, CCTEMP 268 2, MTFA 270 2, HMPRE 272 4, HMMIN 276 4,
    TNVMCAP 280 16, UNVMCAP 296 16, RPMBS 312 4, EDSTT 316 2, DSTO 318 1, FWUG 319 1, KAS 320 2,
    HCTMA 322 2, MNTMT 324 2, MXTMT 326 2, SANICAP 328 4, HMMINDS 332 4, HMMAXD 336 2,
    NSETIDMAX 338 2, ENDGIDMAX 340 2, ANATT 342 1, ANACAP 343 1, ANAGRPMAX 344 4, NANAGRPID 348 4,
    SQES 512 1, CQES 513 1, MAXCMD 514 2, NN 516 4, ONCS 520 2, FUSES 522 2, FNA 524 1, VWC 525 1,
    AWUN 526 2, AWUPF 528 2, NVSCC 530 1, NWPC 531 1, ACWU 532 2, SGLS 536 4, MNAN 540 4,
    SUBNQN 768 256, PSD 2048 1024, VS 3072 1024,
}

// Identify Namespace, CNS 0.
layout! { ns:
    NSZE 0 8, NCAP 8 8, NUSE 16 8, NSFEAT 24 1, NLBAF 25 1, FLBAS 26 1, MC 27 1, DPC 28 1,
    DPS 29 1, NMIC 30 1, RESCAP 31 1, FPI 32 1, DLFEAT 33 1, NAWUN 34 2, NAWUPF 36 2, NACWU 38 2,
    NABSN 40 2, NABO 42 2, NABSPF 44 2, NOIOB 46 2, NVMCAP 48 16, NPWG 64 2, NPWA 66 2, NPDG 68 2,
    NPDA 70 2, NOWS 72 2, ANAGRPID 92 4, NSATTR 99 1, NVMSETID 100 2, ENDGID 102 2, NGUID 104 16,
    EUI64 120 8, LBAF 128 256,
}

// The NVM command set's own Identify Controller, CNS 6.
layout! { ctrl_nvm: VSL 0 1, WZSL 1 1, WUSL 2 1, DMRL 3 1, DMRSL 4 4, DMSL 8 8, }

/// One bit of a field.
pub struct Flag(Field, u32);

/// The bits by which Identify data announces a capability or an attribute.
pub mod flag {
    use super::{ctrl, ns, Flag};

    pub const ANA: Flag = Flag(ctrl::CMIC, 3);
    pub const DATASET_MANAGEMENT: Flag = Flag(ctrl::ONCS, 2);
    pub const WRITE_ZEROES: Flag = Flag(ctrl::ONCS, 3);
    pub const RESERVATIONS: Flag = Flag(ctrl::ONCS, 5);
    pub const TIMESTAMP: Flag = Flag(ctrl::ONCS, 6);
    pub const WRITE_CACHE: Flag = Flag(ctrl::VWC, 0);
    pub const APST: Flag = Flag(ctrl::APSTA, 0);
    pub const HEALTH_PER_NAMESPACE: Flag = Flag(ctrl::LPA, 0);
    pub const EFFECTS_LOG: Flag = Flag(ctrl::LPA, 1);
    pub const SGL_LONGER_THAN_DATA: Flag = Flag(ctrl::SGLS, 18);
    pub const SGL_IN_METADATA_POINTER: Flag = Flag(ctrl::SGLS, 19);
    pub const SHARED: Flag = Flag(ns::NMIC, 0);
    pub const WRITE_PROTECTED: Flag = Flag(ns::NSATTR, 0);
}

/// A value that a test gives to a field.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Setting {
    Number(u64),
    Text(String),
    Bytes(Vec<u8>),
}

/// A test's values, by the names of their fields.
pub type Overrides = BTreeMap<String, Setting>;

/// An Identify data structure or a log page, of 4 KiB.
#[derive(Clone)]
pub struct Page(pub Vec<u8>);

impl Default for Page {
    fn default() -> Self {
        Self(vec![0; 4096])
    }
}

impl Page {
    pub fn bytes(&self, field: Field) -> &[u8] {
        &self.0[field.offset..][..field.len]
    }

    /// Returns a field as a number. Of a longer field, that is the low 64 bits.
    pub fn get(&self, field: Field) -> u64 {
        little_endian(&self.bytes(field)[..field.len.min(8)])
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.has_bit(flag.0, flag.1)
    }

    /// Whether bit number `bit` of a field is set.
    pub fn has_bit(&self, field: Field, bit: u32) -> bool {
        (self.get(field) >> bit) & 1 == 1
    }

    /// Stores bytes, cut or padded to the field's length.
    pub fn fill(&mut self, field: Field, bytes: &[u8], padding: u8) {
        for (n, byte) in self.0[field.offset..][..field.len].iter_mut().enumerate() {
            *byte = bytes.get(n).copied().unwrap_or(padding);
        }
    }

    pub fn set(&mut self, field: Field, value: u64) {
        self.fill(field, &value.to_le_bytes(), 0);
    }

    /// Stores a number in a field that no layout names.
    pub fn put(&mut self, offset: usize, len: usize, value: u64) {
        self.set(Field { offset, len }, value);
    }

    /// Stores a test's values. Text is padded with spaces, except that an NQN ends in zeroes.
    pub fn apply(&mut self, layout: Layout, overrides: &Overrides) -> Result<(), String> {
        for (name, setting) in overrides {
            let found = layout.iter().find(|(n, _)| n.eq_ignore_ascii_case(name));
            let &(name, field) = found.ok_or(format!("there is no field {name}"))?;
            match setting {
                Setting::Number(value) if field.len < 8 && value >> (8 * field.len) != 0 => {
                    return Err(format!("{value} does not fit {name}"));
                }
                Setting::Number(value) => self.set(field, *value),
                Setting::Bytes(bytes) => self.fill(field, bytes, 0),
                Setting::Text(text) if name == "SUBNQN" => self.fill(field, text.as_bytes(), 0),
                Setting::Text(text) => self.fill(field, text.as_bytes(), b' '),
            }
        }
        Ok(())
    }
}
