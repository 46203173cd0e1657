// SPDX-License-Identifier: GPL-2.0

//! An instance of each generic function and type of `nvme_proto`, for `test_no_panic.py`.
//!
//! The compiler generates no code for them, or for an iterator that a function returns, until
//! something uses them. Whatever the caller supplies is a trait object here, so that the compiler
//! can assume nothing about it. Each function is named after the file and the item that it stands
//! for, which lets the test find one that is missing.

#![no_std]

use core::{
    ffi::CStr,
    fmt::{
        self,
        Display,
        Formatter, //
    },
    hint::black_box,
};

use nvme_proto::{
    arbitration::SqNumbering,
    data::*,
    fdp,
    history::*,
    host_memory::HmbRequirements,
    identify::*,
    multipath::*,
    quirks::*,
    reservation::Report,
    subsystem::*,
    zone, //
};

/// An iterator that may yield anything.
type Any<'a, T> = &'a mut dyn Iterator<Item = T>;

/// Gives each trait that `nvme_proto` calls back into an implementation that may return anything.
pub struct Unknown<'a, T: ?Sized>(&'a mut T);

impl Iterator for Unknown<'_, dyn Segments> {
    type Item = Segment;

    fn next(&mut self) -> Option<Segment> {
        self.0.next()
    }
}

impl Segments for Unknown<'_, dyn Segments> {
    fn next_of_len(&mut self, len: u32) -> Option<u64> {
        self.0.next_of_len(len)
    }
}

impl List for Unknown<'_, dyn List> {
    fn address(&self) -> u64 {
        self.0.address()
    }

    fn put(&mut self, slot: usize, word: u64) -> bool {
        self.0.put(slot, word)
    }
}

type Pool<'a> = Unknown<'a, dyn ListPool<List = Unknown<'static, dyn List>>>;

impl ListPool for Pool<'_> {
    type List = Unknown<'static, dyn List>;

    fn alloc(&mut self, size: ListSize) -> Option<Self::List> {
        self.0.alloc(size)
    }
}

impl Platform for Unknown<'_, dyn Platform> {
    fn dmi_matches(&self, field: DmiField, text: &CStr) -> bool {
        self.0.dmi_matches(field, text)
    }

    fn wants_power_down(&self) -> bool {
        self.0.wants_power_down()
    }
}

/// Runs an iterator to its end, and keeps the compiler from dropping the work for each item.
fn drain(items: impl Iterator) {
    for item in items {
        black_box(item);
    }
}

pub fn arbitration_sqs(numbering: SqNumbering, count: u16) {
    drain(numbering.sqs(count));
}

pub fn controller_possible_nsids(controller: &ControllerInfo) {
    drain(controller.possible_nsids());
}

pub fn data_build(segments: &[Segment], wants_length: bool, pool: &mut Pool<'_>) {
    black_box(&MetadataPointer::build(segments, wants_length, pool));
}

pub fn duplicates_check_other_subsystems(
    identity: &NamespaceIdentity,
    subsystem: &SubsystemInfo,
    others: Any<'_, NamespaceIds>,
) {
    black_box(identity.check_other_subsystems(subsystem, others));
}

pub fn duplicates_find_in_subsystem(
    identity: &NamespaceIdentity,
    controller: &ControllerInfo,
    siblings: Any<'_, (NamespaceIdentity, usize)>,
) {
    black_box(&identity.find_in_subsystem(controller, siblings));
}

pub fn fdp_placement_ids(list: &[u8]) {
    drain(fdp::placement_ids(list));
}

pub fn history_iter(buffer: &RingBuffer<ErrorRecord, 16>) {
    drain(buffer.iter());
}

pub fn history_ringbuffer(buffer: &mut RingBuffer<ErrorRecord, 16>, record: ErrorRecord) {
    buffer.push(record);
    black_box(RingBuffer::<ErrorRecord, 16>::default());
}

pub fn host_memory_allocate_chunks(
    requirements: &HmbRequirements,
    limit: u32,
    allocate: &mut dyn FnMut(u32) -> bool,
) {
    black_box(requirements.allocate_chunks(limit, allocate));
}

pub fn info_check_join(controller: &ControllerInfo, members: Any<'_, u16>) {
    black_box(&SubsystemInfo::check_join(controller, members));
}

pub fn list_parse(list: &mut ActiveList, data: &Data) {
    drain(list.parse(data));
}

pub fn multipath_choose(policy: IoPolicy, paths: Any<'_, (usize, Candidate)>, last: u32) {
    black_box(policy.choose(paths, last));
}

pub fn multipath_ranges(numbers: &[u32], f: &mut Formatter<'_>) -> fmt::Result {
    Ranges(numbers.iter().copied()).fmt(f)
}

pub fn parameter_for_each_error<'a>(text: Parameter<'a>, report: &mut dyn FnMut(ParseError<'a>)) {
    text.for_each_error(report);
}

pub fn prp_build(len: u32, segments: Unknown<'_, dyn Segments>, pool: &mut Pool<'_>) {
    black_box(&prp::build(len, segments, pool));
}

pub fn quirks_of_device(id: PciId, platform: &Unknown<'_, dyn Platform>) {
    black_box(Quirks::of_device(id, platform));
}

pub fn reservation_registrants(report: Report<'_>) {
    drain(report.registrants());
}

pub fn sgl_build(len: u32, max_segments: u16, segments: Any<'_, Segment>, pool: &mut Pool<'_>) {
    black_box(&sgl::build(len, max_segments, segments, pool));
}

pub fn text_asciistring(controllers: &[ControllerInfo; 2], f: &mut Formatter<'_>) -> fmt::Result {
    fn all<const N: usize>([a, b]: [&AsciiString<N>; 2], f: &mut Formatter<'_>) -> fmt::Result {
        black_box((a.padded(), a.until_nul(), a.is_same_as(b)));
        a.fmt(f)
    }
    let [a, b] = controllers;
    all([&a.serial, &b.serial], f)?;
    all([&a.model, &b.model], f)?;
    all([&a.firmware, &b.firmware], f)
}

pub fn zone_parse_report(report: &[u8], start: u64, size: u64) {
    drain(zone::parse_report(report, start, size));
}
