// SPDX-License-Identifier: GPL-2.0

//! The NVM command set.

use std::io;

use crate::{
    command::{
        bits, fail, little_endian, nvm, status, Command, CommandResult, Failure, Outcome, PAGE,
        SUCCESS,
    },
    controller::Controller,
    fields::{ctrl, ctrl_nvm, flag, ns, Field},
    namespace::Namespace,
    reservations::THIS_HOST,
};

/// Force Unit Access, in dword 12.
const FUA: u32 = 1 << 30;
/// The Deallocate bit in dword 12 of Write Zeroes.
const DEAC: u32 = 1 << 25;
/// The Deallocate attribute in dword 11 of Dataset Management.
const DEALLOCATE: u32 = 1 << 2;

/// Turns an error of a namespace's file into the status Internal Error.
pub fn or_internal_error<T>(result: io::Result<T>) -> CommandResult<T> {
    result.or(fail(status::INTERNAL_ERROR))
}

impl Controller {
    /// Returns an attached namespace.
    ///
    /// An inactive NSID is an error but no violation, because a namespace can be detached at any
    /// time.
    pub fn active_namespace(&mut self, nsid: u32) -> CommandResult<&mut Namespace> {
        let cntlid = self.cntlid();
        match self.namespaces.get_mut(&nsid) {
            Some(namespace) if namespace.is_attached(cntlid) => Ok(namespace),
            _ => fail(status::INVALID_NAMESPACE),
        }
    }

    /// Returns a limit from Identify CNS 6, if it is set and the host was able to read it.
    fn limit(&self, field: Field) -> Option<u64> {
        if self.refused_cns6 {
            return None;
        }
        match self.id_ctrl_nvm.as_ref()?.get(field) {
            0 => None,
            limit => Some(limit),
        }
    }

    /// Executes an I/O command.
    pub fn io(&mut self, command: &Command) -> Outcome {
        require!(command.nsid() != 0, rule 34: "an I/O command without an NSID");
        let namespace = self.active_namespace(command.nsid())?;
        if !namespace.config.ready {
            return Err(Failure::Retryable(status::NAMESPACE_NOT_READY));
        }
        let no_write_cache = namespace.config.no_write_cache;
        let cached = self.id_ctrl.has(flag::WRITE_CACHE) && !no_write_cache;
        let fua = command.dw[12] & FUA != 0;
        // Whether a power cut can undo this command's changes until the next Flush.
        let volatile =
            self.drive.track_write_cache && cached && !self.runtime.features.cache_off && !fua;
        self.check_access(command)?;
        match command.opcode() {
            nvm::FLUSH => {
                require!(cached, rule 49: "a flush without a volatile write cache");
                self.active_namespace(command.nsid())?.flush();
            }
            nvm::READ => {
                let (offset, len) = self.transfer_range(command)?;
                let data =
                    or_internal_error(self.active_namespace(command.nsid())?.read(offset, len))?;
                self.copy_to_host(command, data, len)?;
                self.counts.reads += 1;
            }
            nvm::WRITE => {
                require!(cached || !fua, rule 49: "FUA without a volatile write cache");
                let (offset, len) = self.transfer_range(command)?;
                let data = self.copy_from_host(command, len)?;
                or_internal_error(
                    self.active_namespace(command.nsid())?
                        .write(offset, &data, volatile),
                )?;
                self.counts.writes += 1;
            }
            nvm::WRITE_ZEROES => self.write_zeroes(command, volatile)?,
            nvm::DATASET_MANAGEMENT => self.dataset_management(command, volatile)?,
            nvm::RESERVATION_REGISTER
            | nvm::RESERVATION_REPORT
            | nvm::RESERVATION_ACQUIRE
            | nvm::RESERVATION_RELEASE => self.reservation_command(command)?,
            nvm::ZONE_MANAGEMENT_RECEIVE => self.report_zones(command)?,
            nvm::FIRST_VENDOR.. => return self.vendor_io(command),
            _ => return fail(status::INVALID_OPCODE),
        }
        SUCCESS
    }

    /// Fails a command that a reservation, write protection or an Opal lock forbids.
    fn check_access(&mut self, command: &Command) -> CommandResult {
        let namespace = self.active_namespace(command.nsid())?;
        let writes = match command.opcode() {
            nvm::READ => false,
            nvm::WRITE | nvm::WRITE_ZEROES | nvm::DATASET_MANAGEMENT => true,
            nvm::FLUSH => return namespace.reservations.check_access(THIS_HOST, true),
            _ => return Ok(()),
        };
        namespace.reservations.check_access(THIS_HOST, writes)?;
        if writes && namespace.id.has(flag::WRITE_PROTECTED) {
            return fail(status::WRITE_PROTECTED);
        }
        self.opal.check_access(writes)
    }

    /// Checks a range of blocks, and returns its offset and its length in bytes.
    fn range(&mut self, nsid: u32, first: u64, count: u64) -> CommandResult<(u64, u64)> {
        let namespace = self.active_namespace(nsid)?;
        let block = namespace.block_size().unwrap_or(0);
        require!(block > 0, rule 57: "I/O in a format that the host cannot use");
        let end = first.saturating_add(count);
        let inside = end <= namespace.id.get(ns::NSZE) && end.checked_mul(block).is_some();
        require!(inside, rule 10: "{count} blocks at {first} pass the end of the namespace");
        Ok((first * block, count * block))
    }

    /// Does the same for the range in a command's SLBA and NLB.
    fn command_range(&mut self, command: &Command) -> CommandResult<(u64, u64)> {
        let count = bits(command.dw[12], 0, 16) + 1;
        self.range(command.nsid(), command.qword(10), count.into())
    }

    /// Does the same for a Read or a Write, which must also stay within one stripe.
    fn transfer_range(&mut self, command: &Command) -> CommandResult<(u64, u64)> {
        let (offset, len) = self.command_range(command)?;
        let stripe = self.drive.quirks.stripe_size;
        let within = stripe == 0 || offset % stripe + len <= stripe;
        require!(within, rule 60: "the transfer crosses a stripe of {stripe} bytes");
        Ok((offset, len))
    }

    fn write_zeroes(&mut self, command: &Command, volatile: bool) -> CommandResult {
        let quirks = &self.drive.quirks;
        require!(self.id_ctrl.has(flag::WRITE_ZEROES),
            rule 51: "Write Zeroes without its bit in ONCS");
        let wanted = !quirks.no_write_zeroes && !quirks.deallocate_zeroes;
        require!(wanted, rule 60: "this drive must not be sent Write Zeroes");
        let (offset, len) = self.command_range(command)?;
        let limit = self.size_limit(
            self.limit(ctrl_nvm::WZSL)
                .unwrap_or(self.id_ctrl.get(ctrl::MDTS)),
        );
        require!(len <= limit.unwrap_or(len), rule 51: "Write Zeroes for {len} bytes");
        let namespace = self.active_namespace(command.nsid())?;
        // DLFEAT must say both that DEAC is supported and that deallocated blocks read as zeroes.
        let promised = namespace.id.get(ns::DLFEAT) & 0xf == 0b1001;
        let deallocates = command.dw[12] & DEAC != 0;
        require!(promised || !deallocates, rule 51: "DEAC, although DLFEAT promises no zeroes");
        or_internal_error(namespace.zero(offset, len, volatile))
    }

    fn dataset_management(&mut self, command: &Command, volatile: bool) -> CommandResult {
        let max_ranges = self.limit(ctrl_nvm::DMRL);
        let max_blocks = self.limit(ctrl_nvm::DMRSL);
        let offered = self.id_ctrl.has(flag::DATASET_MANAGEMENT) || max_blocks.is_some();
        require!(offered, rule 50: "Dataset Management without ONCS or DMRSL");
        let count = bits(command.dw[10], 0, 8) as usize + 1;
        require!(count as u64 <= max_ranges.unwrap_or(256), rule 50: "{count} ranges exceed DMRL");

        // Some real drives read all 256 ranges whatever the count says, so the model does too.
        let table = self
            .copy_from_host(command, PAGE)
            .map_err(|refusal| match refusal {
                Failure::Violation(_, text) => {
                    Failure::Violation(33, format!("reading 256 ranges: {text}"))
                }
                status => status,
            })?;
        let (used, unused) = table.split_at(16 * count);
        require!(unused.iter().all(|&byte| byte == 0), rule 33: "the unused ranges are not zero");

        let promised = self.active_namespace(command.nsid())?.id.get(ns::DLFEAT) & 7 == 1;
        let zeroes = promised || self.drive.quirks.deallocate_zeroes;
        for range in used.chunks(16) {
            let blocks = little_endian(&range[4..8]);
            let first = little_endian(&range[8..]);
            require!(blocks > 0, rule 10: "a range of no blocks");
            require!(blocks <= max_blocks.unwrap_or(blocks),
                rule 50: "{blocks} blocks exceed DMRSL");
            let (offset, len) = self.range(command.nsid(), first, blocks)?;
            // The old data stays unless the drive promises zeroes, so that a host which relies on
            // them is caught.
            if zeroes && command.dw[11] & DEALLOCATE != 0 {
                or_internal_error(
                    self.active_namespace(command.nsid())?
                        .zero(offset, len, volatile),
                )?;
            }
        }
        Ok(())
    }
}
