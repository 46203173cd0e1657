// SPDX-License-Identifier: GPL-2.0

//! As much of TCG Opal as it takes to find a drive, and to lock and unlock all of it.

mod packet;

use packet::{Token, Token::*};

use crate::command::{refuse, status, Checked};

pub const DISCOVERY: u16 = 1;
pub const COM_ID: u16 = 0x1004;
const SESSION_NUMBER: u64 = 0x1001;

const CALL: Token = Control(0xf8);
const START_LIST: Token = Control(0xf0);
const END_LIST: Token = Control(0xf1);
const START_NAME: Token = Control(0xf2);
const END_OF_DATA: Token = Control(0xf9);
const END_OF_SESSION: Token = Control(0xfa);

const SESSION_MANAGER: &[u8] = &0xff_u64.to_be_bytes();
const START_SESSION: &[u8] = &0xff02_u64.to_be_bytes();
const SYNC_SESSION: &[u8] = &0xff03_u64.to_be_bytes();
const GLOBAL_RANGE: &[u8] = &0x0802_0000_0001_u64.to_be_bytes();
const SET: &[u8] = &0x0006_0000_0017_u64.to_be_bytes();

/// The names of a parameter and of two columns.
const HOST_CHALLENGE: u64 = 0;
const READ_LOCKED: u64 = 7;
const WRITE_LOCKED: u64 = 8;

const SUCCESS: u64 = 0;
const NOT_AUTHORIZED: u64 = 1;

#[derive(Default)]
pub struct Opal {
    read_locked: bool,
    write_locked: bool,
    /// The host's number for the session that is open.
    session: Option<u64>,
    /// The ComPacket that waits for Security Receive.
    response: Option<Vec<u8>>,
}

fn named<'a>(tokens: &[Token<'a>], name: u64) -> Option<Token<'a>> {
    let mut triples = tokens.windows(3);
    triples.find_map(|it| (it[..2] == [START_NAME, Number(name)]).then_some(it[2]))
}

fn with_status<'a>(tokens: &[Token<'a>], status: u64) -> Vec<Token<'a>> {
    let codes = [status, 0, 0].map(Number);
    [tokens, &[END_OF_DATA, START_LIST], &codes, &[END_LIST]].concat()
}

impl Opal {
    pub fn admit(&self, writes: bool) -> Checked {
        match writes && self.write_locked || !writes && self.read_locked {
            true => refuse(status::ACCESS_DENIED),
            false => Ok(()),
        }
    }

    pub fn lose_power(&mut self, password: &Option<String>) {
        *self = Self::default();
        (self.read_locked, self.write_locked) = (password.is_some(), password.is_some());
    }

    /// Level 0 Discovery.
    pub fn discovery(&self, password: &Option<String>) -> Vec<u8> {
        let locked = self.read_locked || self.write_locked;
        // Locking and encryption are always supported.
        let locking = 0b1001 | (u8::from(password.is_some()) << 1) | (u8::from(locked) << 2);
        let [high, low] = COM_ID.to_be_bytes();
        let features: [(u16, u8, &[u8]); 3] = [
            // The TPer: synchronous, and streaming.
            (0x0001, 12, &[0x11]),
            (0x0002, 12, &[locking]),
            // Opal 2: one ComID, four admins and eight users.
            (0x0203, 16, &[high, low, 0, 1, 0, 0, 4, 0, 8]),
        ];
        let mut data = vec![0; 48];
        for (code, len, start) in features {
            data.extend(code.to_be_bytes());
            data.extend([0x10, len]);
            data.extend(start.iter().chain(&[0; 16]).take(len.into()));
        }
        // The length of all that follows it, and the revision.
        let header = [data.len() as u32 - 4, 1].map(u32::to_be_bytes);
        data[..8].copy_from_slice(header.as_flattened());
        data
    }

    /// Acts on a ComPacket, and returns what to call that in the record.
    pub fn accept(&mut self, bytes: &[u8], password: &Option<String>) -> Checked<&'static str> {
        require!(
            self.response.is_none(),
            63,
            "the last response was not received"
        );
        let (numbers, tokens) = packet::parse(bytes)?;
        let in_session = self
            .session
            .is_some_and(|host| numbers == (SESSION_NUMBER, host));
        let nothing = [START_LIST, END_LIST];
        // Linux closes the end of a session as if it were a call.
        let ends_session =
            tokens == [END_OF_SESSION] || tokens == with_status(&[END_OF_SESSION, END_LIST], 0);
        let (step, response) = match tokens[..] {
            [CALL, Bytes(SESSION_MANAGER), Bytes(START_SESSION), START_LIST, Number(host), ..] => {
                let challenge = named(&tokens, HOST_CHALLENGE);
                let known = password
                    .as_ref()
                    .is_some_and(|it| challenge == Some(Bytes(it.as_bytes())));
                self.session = known.then_some(host);
                let method = [CALL, Bytes(SESSION_MANAGER), Bytes(SYNC_SESSION)];
                let parameters = [START_LIST, Number(host), Number(SESSION_NUMBER), END_LIST];
                let status = if known { SUCCESS } else { NOT_AUTHORIZED };
                (
                    "start session",
                    with_status(&[&method[..], &parameters].concat(), status),
                )
            }
            [CALL, Bytes(GLOBAL_RANGE), Bytes(SET), ..] if in_session => {
                (self.set_locks(&tokens), with_status(&nothing, SUCCESS))
            }
            _ if in_session && ends_session => {
                self.session = None;
                ("end session", vec![END_OF_SESSION])
            }
            _ => ("refused", with_status(&nothing, NOT_AUTHORIZED)),
        };
        self.response = Some(packet::build(numbers, &response));
        Ok(step)
    }

    fn set_locks(&mut self, tokens: &[Token]) -> &'static str {
        let column = |name, old| named(tokens, name).map_or(old, |it| it != Number(0));
        self.read_locked = column(READ_LOCKED, self.read_locked);
        self.write_locked = column(WRITE_LOCKED, self.write_locked);
        match self.read_locked || self.write_locked {
            true => "lock",
            false => "unlock",
        }
    }

    pub fn take_response(&mut self) -> Vec<u8> {
        self.response.take().unwrap_or_else(packet::empty)
    }
}
