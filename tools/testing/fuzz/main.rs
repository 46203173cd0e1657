// SPDX-License-Identifier: GPL-2.0

//! A libFuzzer target for `nvme_proto`. It parses arbitrary data as if a drive or a user had
//! supplied it, and asserts the properties that the driver relies on.
//!
//! An input starts with register values and host settings. The rest is a list of patches to four
//! pages of zeroes, so that one small mutation changes one field. Save an input that fails in
//! `found/`, which every run tries first.

#![no_main]

#[path = "../../../rust/nvme_proto/tests/host/limits/validate.rs"]
mod validate;

use std::fmt::Display;

use libfuzzer_sys::{
    arbitrary::{
        Result,
        Unstructured, //
    },
    fuzz_target,
};
use nvme_proto::{
    ana::AnaLog,
    block::Nsid,
    completion::CompletionDw3,
    doorbell::Doorbells,
    event::AsyncEvent,
    fdp::{
        self,
        ConfigSearch,
        SearchStep, //
    },
    firmware,
    host_memory::MAX_CHUNKS,
    identify::*,
    limits::*,
    passthrough::EffectsLog,
    power::*,
    quirks::*,
    regs::*,
    reservation::{
        Report,
        ReportFormat, //
    },
    subsystem::SubsystemInfo,
    temperature::SmartLog,
    zone,
};

/// Identify Controller, Identify Namespace, and two pages that serve as all other data structures.
type Pages = [Data; 4];

/// The quirks that affect the properties which are checked here.
const QUIRKS: [Quirks; 9] = [
    Quirks::STRIPE_SIZE,
    Quirks::IDENTIFY_CNS,
    Quirks::DEALLOCATE_ZEROES,
    Quirks::NO_DEEPEST_PS,
    Quirks::QDEPTH_ONE,
    Quirks::IGNORE_DEV_SUBNQN,
    Quirks::DISABLE_WRITE_ZEROES,
    Quirks::SHARED_TAGS,
    Quirks::ADMIN_PAGE_ALIGN,
];

fuzz_target!(|bytes: &[u8]| {
    // `Unstructured` returns zeroes when the input runs out, so `check` never returns an error.
    check(&mut Unstructured::new(bytes)).unwrap();
});

fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let cap = Cap::from_halves(input.arbitrary()?, input.arbitrary()?);
    let version = Version::from_raw(input.arbitrary()?);
    let quirks = quirks(input)?;
    let host = host(input)?;
    registers(cap, quirks, input)?;
    // `supplied` selects the optional Identify data structures that are present. `parameter` serves
    // as the limit, the length or the result dword wherever a check needs one.
    let (supplied, parameter): (u8, u32) = input.arbitrary()?;
    let [identify, namespace, other, more] = &pages(input)?;

    let mut controller = ControllerInfo::parse(identify, cap, version, quirks);
    controller.nvm = NvmLimits::parse(more);
    assert_printable(controller.model);
    power(&controller, parameter);
    host_memory(&controller, parameter);
    logs(other);
    ana(&controller, other, parameter);
    active_list(other, more);
    reports(other, parameter);

    let has = |bit: u8| supplied & (1 << bit) != 0;
    let extra = ExtraIdentifyData {
        descriptors: has(0).then(|| IdDescriptors::parse(other)),
        attributes: has(1).then(|| NamespaceAttributes::parse(more)),
        nvm: has(2).then(|| NvmNamespace::parse(more)),
        zones: has(3).then(|| {
            let zoned = ZonedController::parse(other, EffectsLog::new(Some(other)));
            ZonedNamespace::parse(more, namespace, &zoned)
        }),
        zones_error: has(4).then(|| CompletionDw3::from_raw(parameter).status()),
    };
    if let Ok(namespace) = NamespaceInfo::parse(namespace, &controller, &extra) {
        assert!(namespace.matches_ids(&namespace.ids, quirks));
        let subsystem = SubsystemInfo::new(&controller, quirks);
        assert!(!subsystem.nqn().is_empty());
        assert_printable(namespace.ids.wwid(&subsystem, Nsid::new(1).unwrap()));
        match QueueLimits::namespace(&controller, &namespace, &host) {
            Ok(limits) => validate::assert_valid(&limits, &controller, &host),
            Err(reason) => assert_printable(reason),
        }
    }
    Ok(())
}

fn ana(controller: &ControllerInfo, page: &Data, parameter: u32) {
    let Some(info) = controller.ana else { return };
    match AnaLog::parse(&page[..info.log_bytes(DATA_SIZE)], &info) {
        Ok(log) => {
            let group = Nsid::new(parameter).and_then(|nsid| log.group_of(nsid));
            assert!(group.is_none_or(|group| group.id != 0));
        }
        Err(reason) => assert_printable(reason),
    }
}

/// Builds the pages from the rest of the input, four bytes for each patch.
fn pages(input: &mut Unstructured<'_>) -> Result<Pages> {
    let mut pages = [[0; DATA_SIZE]; 4];
    // Start with a nonzero NCAP and 512-byte blocks, so that parsing gets past the first checks.
    (pages[1][8], pages[1][130]) = (1, 9);
    while !input.is_empty() {
        let (page, offset, byte): (u8, u16, u8) = input.arbitrary()?;
        // Most fields are near the start of a page, so most patches go there.
        let reach = [256, 512, 1024, DATA_SIZE][usize::from(offset >> 14)];
        let run = 1 << ((page >> 4) % 13);
        let rest = &mut pages[usize::from(page % 4)][usize::from(offset) % reach..];
        let len = if page & 8 == 0 { 1 } else { run };
        rest.iter_mut().take(len).for_each(|to| *to = byte);
    }
    Ok(pages)
}

/// Returns a selection of [`QUIRKS`], changed by an arbitrary `quirks` module parameter.
fn quirks(input: &mut Unstructured<'_>) -> Result<Quirks> {
    let chosen: u16 = input.arbitrary()?;
    let quirks = (0..)
        .zip(QUIRKS)
        .filter(|(bit, _)| chosen & (1 << bit) != 0)
        .fold(Quirks::default(), |all, (_, quirk)| all | quirk);
    let len = usize::from(input.arbitrary::<u8>()? % 64).min(input.len());
    let parameter = Parameter(input.bytes(len)?);
    parameter.for_each_error(assert_printable);
    Ok(parameter.apply(quirks, (1, 2)))
}

fn host(input: &mut Unstructured<'_>) -> Result<HostLimits> {
    let page_size = *input.choose(&[4096, 16384, 65536])?;
    Ok(HostLimits {
        dma_mapping_size: usize::MAX >> (input.arbitrary::<u8>()? % 64),
        page_size,
        max_block_size: *input.choose(&[page_size, 65536])?,
        has_zones: input.arbitrary()?,
        has_metadata: input.arbitrary()?,
        has_protection_offsets: input.arbitrary()?,
        has_peer_to_peer: true,
    })
}

fn registers(cap: Cap, quirks: Quirks, input: &mut Unstructured<'_>) -> Result<()> {
    let (bar_shift, first, second): (u8, u32, u32) = input.arbitrary()?;
    let bar_len = 1 << (bar_shift % 40);
    if let Ok(doorbells) = Doorbells::new(cap, bar_len) {
        let last = doorbells.pair(doorbells.max_io_queues()).unwrap();
        assert!(last.completion.offset() + 4 <= bar_len);
        assert!(last.completion.shadow_index() < doorbells.shadow_dwords(u16::MAX));
    }
    if let Ok(depth) = cap.io_queue_depth(1024, quirks) {
        assert!((quirks.reserved_tags() + 1..1024).contains(&depth.capacity()));
    }
    assert!(cap.ready_timeout_ms(Some(Crto::from_raw(first))) >= 1000);

    let (location, size) = (first, second);
    if let Some(region) = (Cmb { location, size }).region(bar_len as u64, 0x2000) {
        assert!(region.offset + region.size <= bar_len as u64);
        assert!(region.bar != 0 || region.offset >= 0x2000);
        if let Some(later) = region.sq_offset(2, 65536) {
            assert_eq!(region.sq_offset(1, 65536), Some(later - 65536));
        }
    }

    let status = CompletionDw3::from_raw(first).status();
    assert_printable(status);
    if let Some(AsyncEvent::Report(uevent)) = AsyncEvent::from_completion(status, second) {
        assert_printable(uevent);
    }
    Ok(())
}

fn power(controller: &ControllerInfo, parameter: u32) {
    let tier = |idle_ms, total_latency_us| ApstTier {
        idle_ms,
        total_latency_us,
    };
    let policy = ApstPolicy {
        max_exit_latency_us: parameter.into(),
        primary: tier((parameter & 1).into(), 15_000),
        secondary: tier(u64::MAX, 100_000),
    };
    let (_, table) = ApstTable::new(controller, policy);
    assert!(parameter != 0 || table == ApstTable::default());
}

fn host_memory(controller: &ControllerInfo, limit: u32) {
    let Some(requirements) = controller.host_memory else {
        return;
    };
    let (mut chunks, mut total) = (0, 0);
    let got = requirements.allocate_chunks(limit, |pages| {
        let fits = pages <= 1024;
        chunks += u16::from(fits);
        total += if fits { pages } else { 0 };
        fits
    });
    assert!(chunks <= MAX_CHUNKS && total <= limit);
    assert_eq!(got, (total >= requirements.min_pages).then_some(total));
}

fn logs(page: &Data) {
    std::hint::black_box(EffectsLog::new(Some(page)));
    std::hint::black_box(SmartLog::parse(page.first_chunk().unwrap()));
    if let Some(revision) = firmware::running_revision(&page[..512]) {
        assert_printable(revision);
    }
}

/// Checks the parsers of zone reports, reservation reports and FDP data on a part of `page`.
fn reports(page: &Data, parameter: u32) {
    let data = &page[..parameter as usize % (DATA_SIZE + 1)];
    let size = u64::from(parameter >> 16);
    for zone in zone::parse_report(data, size << 48, size).flatten() {
        assert!(zone.capacity <= size && zone.written <= size);
    }
    for format in [ReportFormat::Short, ReportFormat::Extended] {
        let report = Report { data, format };
        assert!(report.registrants().count() <= report.registrant_count().into());
    }
    assert!(fdp::placement_ids(data).count() <= 255);
    let next = |search: &ConfigSearch| match search.step(data) {
        SearchStep::Next(next) => Some(next),
        _ => None,
    };
    assert!(
        std::iter::successors(ConfigSearch::new(1, parameter), next)
            .take(257)
            .count()
            <= 256
    );
}

fn active_list(first: &Data, later: &Data) {
    let mut list = ActiveList::default();
    let mut nsids: Vec<_> = list.parse(first).take(8).collect();
    // A repeated page has no new NSID, which must end the list.
    for _ in 0..2 {
        if list.request().is_some() {
            nsids.extend(list.parse(later).take(8));
        }
    }
    assert!(list.request().is_none());
    assert!(nsids.windows(2).all(|pair| pair[0] < pair[1]));
}

fn assert_printable(text: impl Display) {
    let text = text.to_string();
    assert!(
        text.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        "{text:?}"
    );
}
