// SPDX-License-Identifier: GPL-2.0

//! Parsing and building a ComPacket that holds one Packet with one SubPacket of tokens.

use super::COM_ID;
use crate::command::{CommandResult, Failure};

/// Where the ComPacket, Packet and SubPacket headers end. The last dword of each is the length of
/// what follows it.
const HEADER_ENDS: [usize; 3] = [20, 44, 56];
const PAYLOAD: usize = HEADER_ENDS[2];

/// The drive's number (TSN) and the host's number (HSN) for a session.
type SessionNumbers = (u64, u64);

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Number(u64),
    Bytes(&'a [u8]),
    Control(u8),
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |sum, &byte| (sum << 8) | u64::from(byte))
}

/// Returns the first token and the rest of the stream. Signed and long atoms are not supported.
fn token(stream: &[u8]) -> Option<(Token<'_>, &[u8])> {
    let (&first, rest) = stream.split_first()?;
    let (is_bytes, len, rest) = match first {
        // In order: a tiny atom, a control token, a short atom and a medium atom.
        0x00..=0x3f => return Some((Token::Number(first.into()), rest)),
        0xf0..=0xff => return Some((Token::Control(first), rest)),
        0x80..=0xbf => (first & 0x20 != 0, u64::from(first & 0xf), rest),
        0xc0..=0xdf => (
            first & 0x10 != 0,
            big_endian(stream.get(..2)?) & 0x7ff,
            &rest[1..],
        ),
        _ => return None,
    };
    let (atom, rest) = rest.split_at_checked(len as usize)?;
    let token = if is_bytes {
        Token::Bytes(atom)
    } else {
        Token::Number(big_endian(atom))
    };
    Some((token, rest))
}

pub fn parse(bytes: &[u8]) -> CommandResult<(SessionNumbers, Vec<Token<'_>>)> {
    let dword = |at: usize| bytes.get(at..at + 4).map(big_endian);
    let contents = || {
        if dword(4)? != u64::from(COM_ID) << 16 {
            return None;
        }
        let mut stream = bytes.get(PAYLOAD..)?.get(..dword(PAYLOAD - 4)? as usize)?;
        let mut tokens = Vec::new();
        while !stream.is_empty() {
            let (first, rest) = token(stream)?;
            tokens.push(first);
            stream = rest;
        }
        Some(((dword(20)?, dword(24)?), tokens))
    };
    contents().ok_or_else(|| Failure::Violation(63, "a malformed ComPacket".into()))
}

/// Returns the ComPacket that says that no response is waiting.
pub fn empty() -> Vec<u8> {
    let mut bytes = vec![0; HEADER_ENDS[0]];
    bytes[4..6].copy_from_slice(&COM_ID.to_be_bytes());
    bytes
}

pub fn build((drive, host): SessionNumbers, tokens: &[Token]) -> Vec<u8> {
    let mut bytes = empty();
    bytes.extend(
        [drive as u32, host as u32]
            .map(u32::to_be_bytes)
            .as_flattened(),
    );
    bytes.resize(PAYLOAD, 0);
    for &token in tokens {
        match token {
            Token::Control(byte) => bytes.push(byte),
            Token::Number(tiny @ 0..=0x3f) => bytes.push(tiny as u8),
            Token::Number(number) => {
                bytes.extend([0x84].iter().chain(&(number as u32).to_be_bytes()))
            }
            Token::Bytes(short) => bytes.extend([0xa0 | short.len() as u8].iter().chain(short)),
        }
    }
    // The SubPacket's length excludes the padding, and the two outer lengths include it.
    let unpadded = bytes.len();
    let padded = bytes.len().next_multiple_of(4);
    bytes.resize(padded, 0);
    for (start, end) in HEADER_ENDS.into_iter().zip([padded, padded, unpadded]) {
        bytes[start - 4..start].copy_from_slice(&((end - start) as u32).to_be_bytes());
    }
    bytes
}
