# SPDX-License-Identifier: GPL-2.0
"""The mistakes."""

from dataclasses import dataclass

from lab import paths


@dataclass(frozen=True)
class Mistake:
    """A text that a file has once, what takes its place, and the test that notices."""

    file: str
    right: str
    wrong: str
    #: pytest's name for it, without the folder.
    test: str

    @property
    def test_id(self) -> str:
        """pytest's name for the test, from the top of the checkout."""
        file, name = self.test.split("::", 1)
        (path,) = paths.CHECKOUT.glob(f"tools/testing/tests/*/{file}")
        return f"{path.relative_to(paths.CHECKOUT)}::{name}"


_DRIVER, _EXT, _PROTO = "drivers/block/rnvme", "rust/kernel_ext", "rust/nvme_proto"

ALL = {
    "swapped_doorbell": Mistake(
        f"{_DRIVER}/queue/memory.rs",
        "|pair| pair.completion",
        "|pair| pair.submission",
        "test_model_bringup.py::test_doorbell_stride",
    ),
    "stale_phase": Mistake(
        f"{_EXT}/block/mq/cq_ring.rs",
        "word.set(0)",
        "word.set(word.get())",
        "test_model_bringup.py::test_each_reset_asks_again_and_may_get_another_number_of_queues",
    ),
    "doorbell_after_delete": Mistake(
        f"{_DRIVER}/hardware/disable.rs",
        "hardware.tag_sets.io() {\n        disable_doorbells(set);",
        "hardware.tag_sets.io() {\n        let _ = set;",
        "test_model_bringup.py::test_a_late_interrupt_rings_no_doorbell_of_a_deleted_queue",
    ),
    "no_shutdown": Mistake(
        f"{_DRIVER}/controller/bound.rs",
        "StopMode::Shutdown",
        "StopMode::Reset",
        "test_model_bringup.py::test_a_slow_shutdown_is_awaited_after_the_queues_are_deleted",
    ),
    "crto_ignored": Mistake(
        f"{_DRIVER}/hardware/registers.rs",
        "cap.ready_timeout_ms(crto)",
        "cap.ready_timeout_ms(crto.and(None))",
        "test_model_bringup.py::test_the_wait_for_ready_is_the_longer_of_the_two",
    ),
    "lost_disable": Mistake(
        f"{_DRIVER}/hardware/registers.rs",
        " && self.read(regs::CC) & Cc::EN == 0",
        "",
        "test_model_bringup.py::test_a_controller_that_hangs_in_enabling_is_reset",
    ),
    "small_bar_ignored": Mistake(
        f"{_DRIVER}/hardware/io_queues.rs",
        "self.doorbells.max_io_queues()",
        "u16::MAX",
        "test_model_bringup.py::test_a_small_bar_gets_the_queues_whose_doorbells_fit",
    ),
    "one_tag_too_many": Mistake(
        f"{_DRIVER}/hardware/io_queues.rs",
        "tags: self.depth.capacity(),",
        "tags: self.depth.slots() as u32,",
        "test_model_completions.py::test_a_short_ring_is_filled_and_never_overfilled",
    ),
    "dropped_fua": Mistake(
        f"{_DRIVER}/io/prepare.rs",
        "fua: request.is_fua(),",
        "fua: false,",
        "test_model_data.py::test_flush_and_fua_are_sent_only_to_a_cache",
    ),
    "no_flush": Mistake(
        f"{_DRIVER}/format/limits.rs",
        "write_cache: limits.write_cache,",
        "write_cache: false,",
        "test_model_power_cuts.py::test_what_was_fsynced_survives",
    ),
    "zeroes_deallocate": Mistake(
        f"{_DRIVER}/io/prepare.rs",
        "format.deallocates_to_zeroes && !request",
        "format.deallocates_to_zeroes || !request",
        "test_model_data.py::test_write_zeroes_deallocates_only_where_that_gives_zeroes",
    ),
    "discard_in_sectors": Mistake(
        f"{_DRIVER}/io/prepare.rs",
        "DsmRange::new(size.lba(extent.sector),",
        "DsmRange::new(extent.sector,",
        "test_model_data.py::test_discards_obey_dmrl_and_dmrsl_and_need_no_oncs",
    ),
    "gap_ignored": Mistake(
        f"{_DRIVER}/io/data.rs",
        "has_gap || self.wants_sgl",
        "has_gap && self.wants_sgl",
        "test_model_data.py::test_a_buffer_with_gaps",
    ),
    "error_of_another_kind": Mistake(
        f"{_DRIVER}/io/complete.rs",
        "ErrorKind::Medium => block::Status::Medium,",
        "ErrorKind::Medium => block::Status::IoError,",
        "test_model_completions.py::test_a_status_decides_the_retries_and_the_error",
    ),
    "retry_at_once": Mistake(
        f"{_DRIVER}/io/complete.rs",
        "done.requeue(delay_ms);",
        "done.requeue(delay_ms / 100);",
        "test_model_completions.py::test_a_retry_waits_for_the_delay_that_the_drive_names",
    ),
    "abort_on_queue_0": Mistake(
        f"{_DRIVER}/controller/timeout.rs",
        "submit_abort(sq, id, limit)",
        "submit_abort(sq & 0, id, limit)",
        "test_model_completions.py::test_an_abort_that_works_spares_the_reset",
    ),
    "no_poll_on_timeout": Mistake(
        f"{_DRIVER}/controller/timeout.rs",
        "= io::process_cq(hw);",
        "= queue == 0 && io::process_cq(hw);",
        "test_model_completions.py::test_a_lost_interrupt_costs_a_timeout_and_nothing_else",
    ),
    "other_media_kept": Mistake(
        f"{_DRIVER}/scan/verify.rs",
        "if !is_unchanged(admin, identity, namespace)? {",
        "if !is_unchanged(admin, identity, namespace)? && false {",
        "test_rescan.py::test_waiting_writes_stay_off_other_media",
    ),
    "vendor_keeps_priority": Mistake(
        f"{_DRIVER}/io/priority.rs",
        "_ if is_vendor_specific => SqPriority::Low,",
        "_ if is_vendor_specific => SqPriority::Medium,",
        "test_model_priorities.py::test_a_vendor_command_is_low_whoever_sends_it",
    ),
    "guard_unchecked": Mistake(
        f"{_DRIVER}/io/metadata.rs",
        "guard: checks.guard,",
        "guard: false,",
        "test_protection.py::test_corruption_is_a_protection_error",
    ),
    "close_finishes": Mistake(
        f"{_DRIVER}/io/zone.rs",
        "Op::Close => ZoneAction::Close,",
        "Op::Close => ZoneAction::Finish,",
        "test_zones.py::test_each_action_moves_a_zone_as_the_drive_sees_it",
    ),
    "one_stream": Mistake(
        f"{_DRIVER}/format/streams.rs",
        ".get(usize::from(index))",
        ".get(usize::from(index & 0))",
        "test_streams.py::test_each_stream_fills_its_own_reclaim_unit",
    ),
    "skipped_unmap": Mistake(
        f"{_EXT}/block/mq/completed.rs",
        "        self.0.owned.unmap();\n        // SAFETY: The request was unmapped",
        "        // SAFETY: The request was unmapped",
        "test_model_data.py::test_bounce_buffers_keep_the_offset_within_a_page",
    ),
    "neighbours_linked_apart": Mistake(
        f"{_EXT}/block/mq/mapping/iova.rs",
        "if range.merge(next)",
        "if next.len() == 0 && range.merge(next)",
        "test_walk.py::test_an_iommu_links_merged_requests_that_meet_inside_a_page",
    ),
    "no_generations": Mistake(
        f"{_EXT}/block/mq/hw_queue.rs",
        "config.uses_generations.into()",
        "0",
        "test_model_completions.py::test_a_wrong_id_is_logged_and_ends_nothing",
    ),
    "one_based_blocks": Mistake(
        f"{_PROTO}/block.rs",
        "u16::try_from(blocks.wrapping_sub(1))",
        "u16::try_from(blocks)",
        "test_commands.py::test_the_last_blocks_are_where_they_belong",
    ),
    "one_based_grant": Mistake(
        f"{_PROTO}/arbitration.rs",
        "|n| n.saturating_add(1)",
        "|n| n",
        "test_model_bringup.py::test_fewer_queues_than_were_asked_for",
    ),
    "needless_prp_link": Mistake(
        f"{_PROTO}/data/prp.rs",
        "self.entries <= LINK_SLOT + 1",
        "self.entries <= LINK_SLOT",
        "test_model_data.py::test_prp_lists_are_chained",
    ),
    "flush_on_one_path": Mistake(
        f"{_DRIVER}/head/data.rs",
        "bio.flush(first, used)",
        "bio.flush(first, used.take(0))",
        "test_model_failover.py::test_a_flush_goes_to_every_controller_that_has_written",
    ),
    "endless_failover": Mistake(
        f"{_DRIVER}/io/failover.rs",
        "if has_lasted {",
        "if has_lasted && false {",
        "test_model_failover.py::test_a_path_that_keeps_failing_is_avoided_and_two_end_in_an_error",
    ),
    "path_to_other_media": Mistake(
        f"{_DRIVER}/registry/entry.rs",
        "if !head.config().has_format_of(config) {",
        "if false {",
        "test_model_failover.py::test_a_new_path_with_other_media_does_not_join_the_head",
    ),
    "old_format_passthrough": Mistake(
        f"{_DRIVER}/io/prepare.rs",
        "Condition::NEEDS_SCAN | Condition::OTHER_FORMAT",
        "Condition::DEAD",
        "test_model_failover.py::test_passthrough_stays_off_a_path_that_has_not_seen_a_format",
    ),
    "invalid_write_for_md": Mistake(
        f"{_EXT}/block/mq/mapping/request.rs",
        "REQ_OP_WRITE) => Status::IoError",
        "REQ_OP_WRITE) => status",
        "test_peer_to_peer.py::test_drives_copy_through_the_memory_of_one",
    ),
    "direct_without_timeout": Mistake(
        f"{_EXT}/block/mq/direct/watchdog.rs",
        "if age < period {",
        "if age < period || period > 0 {",
        "test_model_direct.py::test_a_timeout_sends_an_abort_and_then_resets",
    ),
    "direct_without_polling": Mistake(
        f"{_EXT}/block/mq/direct/watchdog.rs",
        "timer.age >= PERIOD",
        "timer.age >= timer.period",
        "test_model_direct.py::test_it_completes_when_the_cpu_of_its_queue_goes_offline",
    ),
    "all_tags_borrowed": Mistake(
        f"{_EXT}/shims/direct.c",
        "sb.depth) / 2",
        "sb.depth)",
        "test_model_direct.py::test_only_half_of_the_tags_are_borrowed",
    ),
    "direct_without_depth": Mistake(
        f"{_DRIVER}/io/direct.rs",
        "failover::add_to_depth(self.namespace)",
        "false",
        "test_model_failover.py::test_passthrough_without_a_request_counts_in_the_depth_of_its_path",
    ),
    "stuck_retried": Mistake(
        f"{_DRIVER}/io/complete.rs",
        "was_stuck = was_stuck || is_stuck",
        "was_stuck = was_stuck && is_stuck",
        "test_model_completions.py::test_a_command_that_is_stuck_again_after_a_reset_fails",
    ),
    "batch_left_mapped": Mistake(
        f"{_EXT}/block/mq/mapping/gather.rs",
        "address & !mask, bytes, gather",
        "address & !mask, 0 * bytes, gather",
        "test_model_data.py::test_behind_an_iommu_a_batch_is_unreachable_once_it_has_ended",
    ),
    "third_page_dropped": Mistake(
        f"{_PROTO}/data/prp.rs",
        "(end <= 2 * PAGE)",
        "(end <= 2 * PAGE + 1)",
        "test_exhaustive.py::test_buffers[one_segment_at_every_offset_and_of_every_length]",
    ),
    "gap_before_a_page": Mistake(
        f"{_PROTO}/data/prp.rs",
        "page_offset(self.end | segment.address)",
        "page_offset(segment.address)",
        "test_exhaustive.py::test_buffers[every_short_sequence_of_segments]",
    ),
    "prp_link_counted": Mistake(
        f"{_PROTO}/data/prp.rs",
        "self.entries.saturating_sub(LINK_SLOT)",
        "self.entries.saturating_sub(LINK_SLOT + 1)",
        "test_exhaustive.py::test_buffers[prp_lists_of_every_length]",
    ),
    "sgl_list_too_small": Mistake(
        f"{_PROTO}/data/sgl.rs",
        "usize::from(max_segments).saturating_mul(SLOTS)",
        "usize::from(max_segments)",
        "test_exhaustive.py::test_buffers[sgls_of_every_length]",
    ),
    "metadata_sgl_of_one": Mistake(
        f"{_PROTO}/data/sgl.rs",
        "segments.len() > 1",
        "segments.len() > 2",
        "test_exhaustive.py::test_buffers[metadata_sgls_of_every_length]",
    ),
    "phase_kept_at_wrap": Mistake(
        f"{_EXT}/block/mq/cq_ring/head.rs",
        "(0, !self.phase)",
        "(0, self.phase)",
        "test_exhaustive.py::test_rings[heads_and_tails_pass_through_every_slot_in_order]",
    ),
    "event_one_early": Mistake(
        f"{_PROTO}/doorbell.rs",
        "event.wrapping_sub(old) < new",
        "event.wrapping_sub(old) <= new",
        "test_exhaustive.py::test_rings[a_doorbell_is_needed_exactly_if_the_event_index_was_passed]",
    ),
    "doorbell_beyond_bar": Mistake(
        f"{_PROTO}/doorbell.rs",
        "(count / 2).checked_sub(1)",
        "count.div_ceil(2).checked_sub(1)",
        "test_exhaustive.py::test_rings[a_queue_has_doorbells_exactly_if_they_are_within_the_bar]",
    ),
    "overflow_inline": Mistake(
        f"{_PROTO}/data/prp.rs",
        "len.wrapping_sub(1).into()",
        "(len - 1).into()",
        "test_no_panic.py::test_nothing_that_panics_is_reachable",
    ),
    "overflow_in_iterator": Mistake(
        f"{_PROTO}/zone.rs",
        "offset.checked_add(start)",
        "Some(offset + start)",
        "test_no_panic.py::test_nothing_that_panics_is_reachable",
    ),
    "overflow_in_parser": Mistake(
        f"{_PROTO}/identify/controller.rs",
        "pages.saturating_mul(PAGE_SIZE >> SECTOR_SHIFT)",
        "pages * (PAGE_SIZE >> SECTOR_SHIFT)",
        "test_no_panic.py::test_nothing_that_panics_is_reachable",
    ),
    "no_read_barrier": Mistake(
        f"{_EXT}/block/mq/cq_ring.rs",
        "dma::read_barrier();",
        "let _ = dma::read_barrier;",
        "test_litmus.py::test_a_new_phase_tag_implies_the_result_and_the_data[portable]",
    ),
    "wrong_read_barrier": Mistake(
        f"{_EXT}/dma/word.rs",
        "dma_mb(barrier::Read)",
        "dma_mb(barrier::Write)",
        "test_litmus.py::test_a_new_phase_tag_implies_the_result_and_the_data[portable]",
    ),
    "no_compiler_barrier": Mistake(
        f"{_EXT}/dma/word.rs",
        "atomic::compiler_barrier();",
        "let _ = atomic::compiler_barrier;",
        "test_litmus.py::test_a_new_phase_tag_implies_the_result_and_the_data[x86]",
    ),
    "plain_load": Mistake(
        f"{_EXT}/dma/word.rs",
        ".read_volatile()",
        ".read()",
        "test_litmus.py::test_a_new_phase_tag_implies_the_result_and_the_data[portable]",
    ),
    "relaxed_doorbell": Mistake(
        f"{_EXT}/pci/register.rs",
        "bindings::writel(",
        "bindings::writel_relaxed(",
        "test_litmus.py::test_a_new_tail_implies_the_command_and_its_list[submit-doorbell]",
    ),
    "shadow_before_command": Mistake(
        f"{_DRIVER}/queue/doorbell.rs",
        "dma_mb(barrier::Write);",
        "dma_mb(barrier::Read);",
        "test_litmus.py::test_a_new_tail_implies_the_command_and_its_list[submit_with_shadows-shadow]",
    ),
    "event_before_shadow": Mistake(
        f"{_DRIVER}/queue/doorbell.rs",
        "dma_mb(barrier::Full);",
        "dma_mb(barrier::Write);",
        "test_litmus.py::test_a_device_that_goes_to_sleep_sees_the_shadow_or_gets_the_doorbell",
    ),
    "weak_barrier_for_7_2": Mistake(
        f"{_EXT}/compat/barrier.rs",
        "Full => bindings::dma_mb,",
        "Full => bindings::dma_rmb,",
        "test_litmus.py::test_a_device_that_goes_to_sleep_sees_the_shadow_or_gets_the_doorbell",
    ),
    "doorbell_before_shadow": Mistake(
        f"{_DRIVER}/queue/doorbell.rs",
        "shadows.update(*index, old, value)",
        "{ register.write(value.into()); shadows.update(*index, old, value) }",
        "test_litmus.py::test_a_doorbell_implies_its_shadow",
    ),
    "word_inverted": Mistake(
        f"{_EXT}/dma/word.rs",
        "write_volatile(value)",
        "write_volatile(!value)",
        "test_examples.py::test_every_example_runs_and_passes",
    ),
    "bio_held_after_kick": Mistake(
        f"{_DRIVER}/head/data.rs",
        "if paths.choose().is_some() || !paths.is_worth_waiting() {",
        "if !paths.is_worth_waiting() {",
        "test_paths.py::test_bios_end_once[the_only_path_returns-1]",
    ),
    "path_deleted_under_bio": Mistake(
        f"{_DRIVER}/registry/head_devices.rs",
        "self.head.paths.synchronize();",
        "",
        "test_paths.py::test_bios_end_once[a_path_is_removed-1]",
    ),
    "path_freed_under_reader": Mistake(
        f"{_EXT}/srcu.rs",
        "self.synchronize();",
        "",
        "test_paths.py::test_bios_end_once[a_path_is_removed-2]",
    ),
    "zone_write_left_waiting": Mistake(
        f"{_DRIVER}/head/zoned.rs",
        "state.is_plugged && state.in_flight == 0",
        "false",
        "test_paths.py::test_bios_end_once[a_path_fails_under_zone_writes-1]",
    ),
    "relaxed_start": Mistake(
        f"{_EXT}/block/mq/hw_queue.rs",
        "slot.store_release(",
        "slot.write_once(",
        "test_kernel_ext.py::test_interleavings[early_id-1]",
    ),
    "relaxed_lookup": Mistake(
        f"{_EXT}/block/mq/hw_queue.rs",
        "slot.load_acquire()",
        "slot.read_once()",
        "test_kernel_ext.py::test_interleavings[early_id-1]",
    ),
    "relaxed_direct_start": Mistake(
        f"{_EXT}/block/mq/direct/submit.rs",
        "slot.store_release(",
        "slot.write_once(",
        "test_kernel_ext.py::test_interleavings[early_direct_id-1]",
    ),
    "relaxed_tag_release": Mistake(
        f"{_EXT}/block/mq/direct/tags.rs",
        "tail.store_release(",
        "tail.write_once(",
        "test_kernel_ext.py::test_interleavings[borrowed_tag_against_watchdog-1]",
    ),
    "relaxed_tag_reuse": Mistake(
        f"{_EXT}/block/mq/direct/tags.rs",
        "tail.load_acquire()",
        "tail.read_once()",
        "test_kernel_ext.py::test_interleavings[borrowed_tag_against_watchdog-1]",
    ),
    "entry_read_early": Mistake(
        f"{_EXT}/block/mq/cq_ring.rs",
        "dma::read_barrier();",
        "",
        "test_kernel_ext.py::test_interleavings[interrupt_against_poll-1]",
    ),
    "generation_stays": Mistake(
        f"{_EXT}/block/mq/hw_queue.rs",
        ".wrapping_add(self.generation_step)",
        ".max(self.generation_step)",
        "test_kernel_ext.py::test_interleavings[repeated_id-1]",
    ),
    "slot_not_emptied": Mistake(
        f"{_EXT}/block/mq/cq_guard.rs",
        "found.slot.write_once(found.generation);\n        // SAFETY: We hold",
        "// SAFETY: We hold",
        "test_kernel_ext.py::test_interleavings[completion_against_timeout-1]",
    ),
    "only_one_cancelled": Mistake(
        f"{_EXT}/block/mq/hw_queue.rs",
        "for id in self.in_flight() {",
        "for id in self.in_flight().take(1) {",
        "test_kernel_ext.py::test_interleavings[completion_against_cancellation-1]",
    ),
    "old_entries_kept": Mistake(
        f"{_EXT}/block/mq/hw_queue.rs",
        "reader.clear();",
        "",
        "test_kernel_ext.py::test_interleavings[completion_against_reset-1]",
    ),
    "freed_during_dispatch": Mistake(
        f"{_EXT}/block/mq/tag_set.rs",
        "uses a hardware queue.\n        self.wait_for_dispatches();",
        "uses a hardware queue.",
        "test_kernel_ext.py::test_interleavings[completion_against_removal-1]",
    ),
    "watchdog_not_rearmed": Mistake(
        f"{_EXT}/block/mq/direct/watchdog.rs",
        "if table.tags.is_any_held() {",
        "if false {",
        "test_kernel_ext.py::test_interleavings[first_direct_commands-1]",
    ),
    "watchdog_without_lock": Mistake(
        f"{_EXT}/block/mq/hw_queue.rs",
        "let _sq = self.sq.lock();",
        "",
        "test_kernel_ext.py::test_interleavings[borrowed_tag_against_watchdog-1]",
    ),
    "direct_timer_late": Mistake(
        f"{_EXT}/block/mq/direct/watchdog.rs",
        "if age < period {",
        "if age <= period {",
        "test_kernel_ext.py::test_interleavings[direct_completion_against_timeout-1]",
    ),
    "direct_not_cancelled": Mistake(
        f"{_EXT}/block/mq/hw_queue.rs",
        "cancel_direct(done);",
        "core::mem::forget(done);",
        "test_kernel_ext.py::test_interleavings[direct_completion_against_reset-1]",
    ),
    "freed_under_watchdog": Mistake(
        f"{_EXT}/block/mq/tag_set.rs",
        "self.watchdogs().for_each(Watchdog::stop);",
        "",
        "test_kernel_ext.py::test_interleavings[idle_watchdog_against_removal-1]",
    ),
    "array_too_long": Mistake(
        f"{_EXT}/dma/array.rs",
        "slice_from_raw_parts(first, len)",
        "slice_from_raw_parts(first, len + 1)",
        "test_kernel_ext.py::test_memory[small_completion_rings]",
    ),
    "idle_in_wrong_phase": Mistake(
        f"{_EXT}/block/mq/cq_ring/head.rs",
        "(self.phase & 1)",
        "1",
        "test_kernel_ext.py::test_memory[largest_completion_rings]",
    ),
    "stale_id_accepted": Mistake(
        f"{_EXT}/block/mq/hw_queue.rs",
        "if address & Self::LOW_BITS != 0 ||",
        "if address & Self::DIRECT != 0 ||",
        "test_kernel_ext.py::test_memory[only_ids_in_flight_end_commands]",
    ),
    "descriptor_leaked": Mistake(
        f"{_EXT}/dma/pool.rs",
        "state.first_free = header.as_ptr();",
        "",
        "test_kernel_ext.py::test_memory[tags_and_descriptors_are_reused]",
    ),
    "descriptor_too_long": Mistake(
        f"{_EXT}/block/mq/mapping/descriptors.rs",
        "bytes / 8",
        "bytes / 4",
        "test_kernel_ext.py::test_memory[requests_are_unmapped_once]",
    ),
    "first_not_unmapped": Mistake(
        f"{_EXT}/block/mq/mapping/state.rs",
        "for index in 0..list.count",
        "for index in 1..list.count",
        "test_kernel_ext.py::test_memory[requests_are_unmapped_once]",
    ),
    "one_record_too_many": Mistake(
        f"{_EXT}/block/mq/mapping/state.rs",
        "if index >= arrays.len",
        "if index > arrays.len",
        "test_kernel_ext.py::test_memory[too_many_segments_are_unmapped]",
    ),
    "direct_not_unmapped": Mistake(
        f"{_EXT}/block/mq/direct.rs",
        "mapping.release();",
        "",
        "test_kernel_ext.py::test_memory[direct_commands_are_unmapped_once]",
    ),
    "foreign_ring": Mistake(
        f"{_EXT}/block/mq/cq_ring.rs",
        "core::ptr::eq(&*self.ring.binding, binding)",
        "self.ring.binding.bar_len() == binding.bar_len()",
        "test_kernel_ext.py::test_memory[another_device_neither_stops_nor_feeds_a_queue]",
    ),
    "foreign_dma_off": Mistake(
        f"{_EXT}/pci/bus_master.rs",
        "ptr::eq(self.binding, binding)",
        "!ptr::from_ref(binding).is_null()",
        "test_kernel_ext.py::test_memory[another_device_neither_stops_nor_feeds_a_queue]",
    ),
    "saved_as_master": Mistake(
        f"{_EXT}/pci/setup.rs",
        "& !bindings::PCI_COMMAND_MASTER",
        "| bindings::PCI_COMMAND_MASTER",
        "test_kernel_ext.py::test_memory[resuming_does_not_undo_dma_off]",
    ),
    "clear_master_unlocked": Mistake(
        f"{_EXT}/pci/bus_master.rs",
        "Setup::lock(binding).clear_master();",
        "unsafe { bindings::pci_clear_master(binding.as_raw()) };",
        "test_kernel_ext.py::test_interleavings[dma_off_against_new_vectors-1]",
    ),
    "set_master_unlocked": Mistake(
        f"{_EXT}/pci/bus_master.rs",
        "let _setup = Setup::lock(self.binding);",
        "",
        "test_kernel_ext.py::test_interleavings[dma_on_against_new_vectors-1]",
    ),
    "read_taken_for_flush": Mistake(
        f"{_EXT}/block/multipath/forward.rs",
        " || !self.is_flush() {",
        " {",
        "test_examples.py::test_every_example_runs_and_passes",
    ),
    "link_in_a_file": Mistake(
        f"{_EXT}/block/disk_owner.rs",
        "self.is_added() && self.groups.has(group)",
        "self.is_added() || self.groups.has(group)",
        "test_examples.py::test_every_example_runs_and_passes",
    ),
}
