// SPDX-License-Identifier: GPL-2.0

//! The NVM command set.

use std::io;

use crate::{
    command::{
        bits, little_endian, nvm, refuse, status, Checked, Command, Outcome, Refusal, DONE, PAGE,
    },
    controller::Controller,
    fields::{ctrl, limits, ns, Field},
    media::Namespace,
    reservations::THIS_HOST,
};

const FUA: u32 = 1 << 30;
const DEALLOCATE_ZEROES: u32 = 1 << 25;
const DEALLOCATE: u32 = 1 << 2;

pub fn on_media<T>(result: io::Result<T>) -> Checked<T> {
    result.or(refuse(status::INTERNAL_ERROR))
}

impl Controller {
    /// Returns an attached namespace. One may go at any time, so naming it breaks no rule.
    pub fn active(&mut self, nsid: u32) -> Checked<&mut Namespace> {
        let found = self
            .namespaces
            .get_mut(&nsid)
            .filter(|namespace| namespace.attached);
        found.map_or(refuse(status::INVALID_NAMESPACE), Ok)
    }

    /// Returns a limit from CNS 6, unless the host could not have learnt it.
    fn limit(&self, field: Field) -> Option<u64> {
        let page = self.limits.as_ref().filter(|_| !self.refused_cns6)?;
        Some(page.get(field)).filter(|&limit| limit > 0)
    }

    pub fn io(&mut self, command: &Command) -> Outcome {
        require!(command.nsid() != 0, 34, "an I/O command without an NSID");
        let namespace = self.active(command.nsid())?;
        if !namespace.ready {
            return Err(Refusal::WithoutDnr(status::NAMESPACE_NOT_READY));
        }
        let no_write_cache = namespace.no_write_cache;
        let cached = self.id.has(ctrl::VWC, 0) && !no_write_cache;
        let fua = command.dw[12] & FUA != 0;
        let volatile =
            self.spec.track_write_cache && cached && !self.session.features.cache_off && !fua;
        self.admit(command)?;
        match command.opcode() {
            nvm::FLUSH => {
                require!(cached, 49, "a flush without a volatile write cache");
                self.active(command.nsid())?.flush();
            }
            nvm::READ => {
                let (offset, len) = self.transfer_range(command)?;
                let data = on_media(self.active(command.nsid())?.read(offset, len))?;
                self.send(command, data, len)?;
                self.health.count_read(len);
            }
            nvm::WRITE => {
                require!(cached || !fua, 49, "FUA without a volatile write cache");
                let (offset, len) = self.transfer_range(command)?;
                let data = self.receive(command, len)?;
                on_media(self.active(command.nsid())?.write(offset, &data, volatile))?;
                self.health.count_write(len);
            }
            nvm::WRITE_ZEROES => self.write_zeroes(command, volatile)?,
            nvm::DATASET_MANAGEMENT => self.manage_dataset(command, volatile)?,
            nvm::RESERVATION_REGISTER
            | nvm::RESERVATION_REPORT
            | nvm::RESERVATION_ACQUIRE
            | nvm::RESERVATION_RELEASE => self.reservation_command(command)?,
            nvm::REPORT_ZONES => self.report_zones(command)?,
            nvm::FIRST_VENDOR.. => return self.vendor_io(command),
            _ => return refuse(status::INVALID_OPCODE),
        }
        DONE
    }

    /// Refuses what a reservation, write protection or a lock forbids.
    fn admit(&mut self, command: &Command) -> Checked {
        let namespace = self.active(command.nsid())?;
        let writes = match command.opcode() {
            nvm::READ => false,
            nvm::WRITE | nvm::WRITE_ZEROES | nvm::DATASET_MANAGEMENT => true,
            nvm::FLUSH => return namespace.reservations.admit(THIS_HOST, true),
            _ => return Ok(()),
        };
        namespace.reservations.admit(THIS_HOST, writes)?;
        if writes && namespace.id.has(ns::NSATTR, 0) {
            return refuse(status::WRITE_PROTECTED);
        }
        self.opal.admit(writes)
    }

    /// Turns blocks into an offset and a length in bytes.
    fn range(&mut self, nsid: u32, first: u64, count: u64) -> Checked<(u64, u64)> {
        let namespace = self.active(nsid)?;
        let block = namespace.block_size().unwrap_or(0);
        require!(block > 0, 57, "I/O in a format that the host cannot use");
        let end = first.saturating_add(count);
        let inside = end <= namespace.id.get(ns::NSZE) && end.checked_mul(block).is_some();
        require!(
            inside,
            10,
            "{count} blocks at {first} pass the end of the namespace"
        );
        Ok((first * block, count * block))
    }

    fn command_range(&mut self, command: &Command) -> Checked<(u64, u64)> {
        let count = bits(command.dw[12], 0, 16) + 1;
        self.range(command.nsid(), command.qword(10), count.into())
    }

    fn transfer_range(&mut self, command: &Command) -> Checked<(u64, u64)> {
        let ((offset, len), stripe) = (self.command_range(command)?, self.spec.quirks.stripe_size);
        let within = stripe == 0 || offset % stripe + len <= stripe;
        require!(
            within,
            60,
            "the transfer crosses a stripe of {stripe} bytes"
        );
        Ok((offset, len))
    }

    fn write_zeroes(&mut self, command: &Command, volatile: bool) -> Checked {
        let quirks = &self.spec.quirks;
        require!(
            self.id.has(ctrl::ONCS, 3),
            51,
            "Write Zeroes without its bit in ONCS"
        );
        let wanted = !quirks.no_write_zeroes && !quirks.deallocate_zeroes;
        require!(wanted, 60, "this drive must not be sent Write Zeroes");
        let (offset, len) = self.command_range(command)?;
        let limit = self.size_limit(self.limit(limits::WZSL).unwrap_or(self.id.get(ctrl::MDTS)));
        require!(
            len <= limit.unwrap_or(len),
            51,
            "Write Zeroes for {len} bytes"
        );
        let namespace = self.active(command.nsid())?;
        let promised = namespace.id.get(ns::DLFEAT) & 0xf == 0b1001;
        let deallocates = command.dw[12] & DEALLOCATE_ZEROES != 0;
        require!(
            promised || !deallocates,
            51,
            "DEAC, although DLFEAT promises no zeroes"
        );
        on_media(namespace.zero(offset, len, volatile))
    }

    fn manage_dataset(&mut self, command: &Command, volatile: bool) -> Checked {
        let (most_ranges, most_blocks) = (self.limit(limits::DMRL), self.limit(limits::DMRSL));
        let offered = self.id.has(ctrl::ONCS, 2) || most_blocks.is_some();
        require!(offered, 50, "Dataset Management without ONCS or DMRSL");
        let count = bits(command.dw[10], 0, 8) as usize + 1;
        require!(
            count as u64 <= most_ranges.unwrap_or(256),
            50,
            "{count} ranges exceed DMRL"
        );

        // As some drives do, read all 256 ranges whatever the count says.
        let table = self
            .receive(command, PAGE)
            .map_err(|refusal| match refusal {
                Refusal::Broken(_, text) => {
                    Refusal::Broken(33, format!("reading 256 ranges: {text}"))
                }
                status => status,
            })?;
        let (used, unused) = table.split_at(16 * count);
        require!(
            unused.iter().all(|&byte| byte == 0),
            33,
            "the unused ranges are not zero"
        );

        let promised = self.active(command.nsid())?.id.get(ns::DLFEAT) & 7 == 1;
        let zeroes = promised || self.spec.quirks.deallocate_zeroes;
        for range in used.chunks(16) {
            let (blocks, first) = (little_endian(&range[4..8]), little_endian(&range[8..]));
            require!(blocks > 0, 10, "a range of no blocks");
            require!(
                blocks <= most_blocks.unwrap_or(blocks),
                50,
                "{blocks} blocks exceed DMRSL"
            );
            let (offset, len) = self.range(command.nsid(), first, blocks)?;
            // Where no zeroes are promised, the old data stays.
            if zeroes && command.dw[11] & DEALLOCATE != 0 {
                on_media(self.active(command.nsid())?.zero(offset, len, volatile))?;
            }
        }
        Ok(())
    }
}
