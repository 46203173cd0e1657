// SPDX-License-Identifier: GPL-2.0

//! The DMA API. It records each mapping, and lets the drive reach nothing else.
//!
//! The records are outside the memory that loom tracks, so they order no accesses.

use super::{blk_mq::Request, constant_functions, io::phys};
use crate::bindings::{self, dma_data_direction as Direction};
use kernel::page::PAGE_SIZE;
use std::{cell::RefCell, collections::BTreeMap, ops::Range, ptr};

/// How the device reaches memory. Each leads `kernel_ext` to other ways of mapping.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Mode {
    /// By its physical address.
    Identity,
    /// By an address that the DMA API computes, and that needs no unmapping.
    Direct,
    /// Through a mapping for each segment.
    #[default]
    Bounce,
    /// Through an IOMMU.
    Iommu,
    /// Through an IOMMU whose TLB `kernel_ext` flushes itself.
    StrictIommu,
}

#[derive(Default)]
struct State {
    mode: Mode,
    /// The physical addresses of each mapping, by DMA address.
    mappings: BTreeMap<usize, Range<usize>>,
    /// The mappings that have left the page tables, but are still in the TLB.
    unflushed: Vec<usize>,
    /// The length of each range of IOMMU addresses that is allocated.
    iovas: BTreeMap<usize, usize>,
    /// The bytes of DMA addresses that have been given out. None is reused.
    used: usize,
    /// How many more calls succeed before one fails.
    successes: Option<usize>,
}

/// Coherent memory has its physical address, and mappings have addresses from here on.
const FIRST_MAPPING: usize = 1 << 62;

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

pub(crate) fn start(mode: Mode) {
    STATE.set(State {
        mode,
        ..State::default()
    });
}

pub(crate) fn assert_all_unmapped() {
    STATE.with_borrow(|state| assert!(state.mappings.is_empty() && state.iovas.is_empty()));
}

/// Makes one mapping or allocation fail, after this many others.
pub(crate) fn fail_after(successes: Option<usize>) -> Option<usize> {
    STATE.with_borrow_mut(|state| std::mem::replace(&mut state.successes, successes))
}

pub(super) fn should_fail() -> bool {
    let successes = fail_after(None);
    fail_after(successes.and_then(|count| count.checked_sub(1)));
    successes == Some(0)
}

fn mode() -> Mode {
    STATE.with_borrow(|state| state.mode)
}

pub(super) fn is_mapped(phys: &Range<usize>) -> bool {
    STATE.with_borrow(|state| {
        (state.mappings.values()).any(|it| it.start < phys.end && phys.start < it.end)
    })
}

/// Returns where the device's access goes, and how many of `len` bytes are contiguous there.
pub(crate) fn translate(address: usize, len: usize) -> (*mut u8, usize) {
    if address < FIRST_MAPPING {
        return (ptr::with_exposed_provenance_mut(address), len);
    }
    let found = STATE.with_borrow(|state| {
        let (start, phys) = state.mappings.range(..=address).next_back()?;
        Some(phys.start + (address - start)..phys.end)
    });
    let phys = found.filter(|it| !it.is_empty()).expect("DMA fault");
    (
        ptr::with_exposed_provenance_mut(phys.start),
        phys.len().min(len),
    )
}

fn new_address(phys: usize, len: usize) -> usize {
    STATE.with_borrow_mut(|state| {
        let address = FIRST_MAPPING + state.used + phys % PAGE_SIZE;
        state.used += len.next_multiple_of(PAGE_SIZE) + PAGE_SIZE;
        address
    })
}

fn map(address: usize, phys: usize, len: usize, direction: Direction) {
    assert!(direction == Direction::DMA_FROM_DEVICE);
    STATE.with_borrow_mut(|state| state.mappings.insert(address, phys..phys + len));
}

#[no_mangle]
extern "C" fn dma_map_phys(_: usize, phys: usize, len: usize, direction: Direction) -> usize {
    if should_fail() {
        return usize::MAX;
    }
    if !need_unmap() {
        return phys;
    }
    let address = new_address(phys, len);
    map(address, phys, len, direction);
    address
}

#[export_name = "kernel_ext_dma_mapping_error"]
extern "C" fn dma_mapping_error(_: usize, address: usize) -> i32 {
    (address == usize::MAX).into()
}

#[no_mangle]
extern "C" fn dma_unmap_phys(_: usize, address: usize, len: usize, direction: Direction) {
    if need_unmap() {
        let phys = STATE.with_borrow_mut(|state| state.mappings.remove(&address));
        assert_eq!(phys.expect("there is no such mapping").len(), len);
        assert!(direction == Direction::DMA_FROM_DEVICE);
    }
}

#[no_mangle]
extern "C" fn dma_alloc_attrs(_: usize, len: usize, address: &mut usize) -> *mut u8 {
    if should_fail() {
        return ptr::null_mut();
    }
    let memory = smp::alloc(len, PAGE_SIZE);
    // SAFETY: These bytes were allocated above.
    unsafe { memory.write_bytes(0, len) };
    *address = memory.addr();
    memory
}

#[no_mangle]
unsafe extern "C" fn dma_free_attrs(_: usize, _len: usize, memory: *mut u8) {
    // SAFETY: The caller gives the memory up.
    unsafe { smp::free(memory) }
}

#[export_name = "kernel_ext_dma_need_unmap"]
extern "C" fn need_unmap() -> bool {
    !matches!(mode(), Mode::Identity | Mode::Direct)
}

#[export_name = "kernel_ext_dma_is_identity"]
extern "C" fn is_identity() -> bool {
    mode() == Mode::Identity
}

#[export_name = "kernel_ext_use_dma_iommu"]
extern "C" fn has_iommu() -> bool {
    matches!(mode(), Mode::Iommu | Mode::StrictIommu)
}

#[no_mangle]
extern "C" fn dma_get_merge_boundary() -> usize {
    usize::from(has_iommu()) * (PAGE_SIZE - 1)
}

#[export_name = "kernel_ext_coherent_dma_domain"]
extern "C" fn coherent_dma_domain() -> Option<&'static bindings::iommu_domain> {
    const STRICT: &bindings::iommu_domain = &bindings::iommu_domain {
        type_: bindings::IOMMU_DOMAIN_DMA,
        ..pin_init::zeroed()
    };
    (mode() == Mode::StrictIommu).then_some(STRICT)
}

constant_functions! {
    "dma_max_mapping_size" => -1;
    "kernel_ext_dma_dev_need_sync" "kernel_ext_iommu_iotlb_gather_init" => 0;
    // The block layer's iterator here never joins the segments in one range of IOMMU addresses.
    "kernel_ext_blk_rq_dma_map_coalesce" => 0;
}

type Iova = bindings::dma_iova_state;

#[export_name = "kernel_ext_dma_iova_try_alloc"]
extern "C" fn iova_try_alloc(_: usize, iova: &mut Iova, phys: usize, len: usize) -> bool {
    if !has_iommu() || should_fail() {
        return false;
    }
    let address = new_address(phys, len);
    STATE.with_borrow_mut(|state| state.iovas.insert(address, len));
    iova.addr = address as u64;
    true
}

#[export_name = "kernel_ext_dma_iova_link"]
extern "C" fn iova_link(
    _: usize,
    iova: &Iova,
    phys: usize,
    offset: usize,
    len: usize,
    direction: Direction,
) -> i32 {
    if should_fail() {
        return -1;
    }
    let start = iova.addr as usize;
    assert!(offset + len <= STATE.with_borrow(|state| state.iovas[&start]));
    assert!(offset == 0 || ((start + offset) | phys) % PAGE_SIZE == 0);
    map(start + offset, phys, len, direction);
    0
}

#[export_name = "kernel_ext_dma_iova_sync"]
extern "C" fn iova_sync() -> i32 {
    -i32::from(should_fail())
}

#[export_name = "kernel_ext_dma_iova_destroy"]
extern "C" fn iova_destroy(dev: usize, iova: &Iova, linked: usize) {
    assert_eq!(iommu_unmap_fast(0, iova.addr as usize, linked), linked);
    iotlb_sync();
    dma_iova_free(dev, iova);
}

#[no_mangle]
extern "C" fn iommu_unmap_fast(_: usize, address: usize, len: usize) -> usize {
    STATE.with_borrow_mut(|state| {
        let found = state.mappings.range(address..address + len);
        let found = found.filter(|(start, phys)| *start + phys.len() <= address + len);
        state
            .unflushed
            .extend(found.clone().map(|(start, _)| start));
        found.map(|(_, phys)| phys.len()).sum()
    })
}

#[export_name = "kernel_ext_iommu_iotlb_sync"]
extern "C" fn iotlb_sync() {
    STATE.with_borrow_mut(|state| {
        for address in state.unflushed.drain(..) {
            state.mappings.remove(&address).expect("unmapped twice");
        }
    });
}

#[no_mangle]
extern "C" fn dma_iova_free(_: usize, iova: &Iova) {
    STATE.with_borrow_mut(|state| {
        let start = iova.addr as usize;
        let len = state.iovas.remove(&start).expect("there is no such range");
        let linked = state.mappings.range(start..start + len).count();
        assert_eq!(linked, 0, "a range is freed while the drive can reach it");
    });
}

#[no_mangle]
extern "C" fn blk_rq_dma_map_iter_start(
    request: Request,
    dev: usize,
    _: &mut Iova,
    iter: &mut bindings::blk_dma_iter,
) -> bool {
    blk_rq_dma_map_iter_next(request, dev, iter)
}

#[no_mangle]
extern "C" fn blk_rq_dma_map_iter_next(
    request: Request,
    dev: usize,
    iter: &mut bindings::blk_dma_iter,
) -> bool {
    let Some(range) = request
        .io()
        .data()
        .get(iter.iter.iter.bi_idx as usize)
        .map(phys)
    else {
        return false;
    };
    iter.iter.iter.bi_idx += 1;
    let address = dma_map_phys(dev, range.start, range.len(), Direction::DMA_FROM_DEVICE);
    (iter.addr, iter.len) = (address as u64, range.len() as u32);
    if address == usize::MAX {
        iter.status = bindings::BLK_STS_RESOURCE;
    }
    address != usize::MAX
}
