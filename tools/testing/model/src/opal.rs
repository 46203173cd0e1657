// SPDX-License-Identifier: GPL-2.0

//! A minimal TCG Opal drive: Level 0 Discovery, and locking and unlocking of the global range.

mod packet;

use packet::{Token, Token::*};

use crate::command::{fail, status, CommandResult};

/// The ComID of Level 0 Discovery.
pub const DISCOVERY: u16 = 1;
/// The one ComID for sessions.
pub const COM_ID: u16 = 0x1004;
/// The drive's number (TSN) for every session.
const SESSION_NUMBER: u64 = 0x1001;

const CALL: Token = Control(0xf8);
const START_LIST: Token = Control(0xf0);
const END_LIST: Token = Control(0xf1);
const START_NAME: Token = Control(0xf2);
const END_OF_DATA: Token = Control(0xf9);
const END_OF_SESSION: Token = Control(0xfa);

// The UIDs of objects and methods.
const SESSION_MANAGER: &[u8] = &0xff_u64.to_be_bytes();
const START_SESSION: &[u8] = &0xff02_u64.to_be_bytes();
const SYNC_SESSION: &[u8] = &0xff03_u64.to_be_bytes();
const GLOBAL_RANGE: &[u8] = &0x0802_0000_0001_u64.to_be_bytes();
const SET: &[u8] = &0x0006_0000_0017_u64.to_be_bytes();

// The numeric names of StartSession's password, and of two columns of the Locking table.
const HOST_CHALLENGE: u64 = 0;
const READ_LOCKED: u64 = 7;
const WRITE_LOCKED: u64 = 8;

// Method status codes.
const SUCCESS: u64 = 0;
const NOT_AUTHORIZED: u64 = 1;

#[derive(Default)]
pub struct Opal {
    read_locked: bool,
    write_locked: bool,
    /// The host's number (HSN) for the open session.
    session: Option<u64>,
    /// The ComPacket that waits for Security Receive.
    response: Option<Vec<u8>>,
}

/// Returns the value of the name-value pair with this name.
fn named_value<'a>(tokens: &[Token<'a>], name: u64) -> Option<Token<'a>> {
    let mut triples = tokens.windows(3);
    triples.find_map(|it| (it[..2] == [START_NAME, Number(name)]).then_some(it[2]))
}

/// Appends the End of Data token and the status list that end a method call or its response.
fn with_status<'a>(tokens: &[Token<'a>], status: u64) -> Vec<Token<'a>> {
    let codes = [status, 0, 0].map(Number);
    [tokens, &[END_OF_DATA, START_LIST], &codes, &[END_LIST]].concat()
}

impl Opal {
    /// Fails a read or a write with Access Denied if the drive is locked against it.
    pub fn check_access(&self, writes: bool) -> CommandResult {
        let locked = if writes {
            self.write_locked
        } else {
            self.read_locked
        };
        if locked {
            return fail(status::ACCESS_DENIED);
        }
        Ok(())
    }

    /// Ends any session, and locks the drive if it has a password.
    pub fn lose_power(&mut self, password: &Option<String>) {
        *self = Self::default();
        self.read_locked = password.is_some();
        self.write_locked = password.is_some();
    }

    /// Returns the Level 0 Discovery data.
    pub fn discovery(&self, password: &Option<String>) -> Vec<u8> {
        let locked = self.read_locked || self.write_locked;
        // Locking Supported and Media Encryption are always set. Bit 1 is Locking Enabled, and bit
        // 2 is Locked.
        let locking = 0b1001 | (u8::from(password.is_some()) << 1) | (u8::from(locked) << 2);
        let [high, low] = COM_ID.to_be_bytes();
        // Each feature has its code, its length, and its leading bytes. The rest is zero.
        let features: [(u16, u8, &[u8]); 3] = [
            // TPer: the synchronous and streaming protocols.
            (0x0001, 12, &[0x11]),
            // Locking.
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
        // The header starts with the length of the rest of the data, and the revision.
        let header = [data.len() as u32 - 4, 1].map(u32::to_be_bytes);
        data[..8].copy_from_slice(header.as_flattened());
        data
    }

    /// Executes a ComPacket and prepares the response. Returns the step's name for the record.
    pub fn handle_packet(
        &mut self,
        bytes: &[u8],
        password: &Option<String>,
    ) -> CommandResult<&'static str> {
        require!(self.response.is_none(), rule 63: "the last response was not received");
        let (numbers, tokens) = packet::parse(bytes)?;
        let in_session = self
            .session
            .is_some_and(|host| numbers == (SESSION_NUMBER, host));
        let nothing = [START_LIST, END_LIST];
        // Linux appends the trailer of a method call to the End of Session token.
        let ends_session =
            tokens == [END_OF_SESSION] || tokens == with_status(&[END_OF_SESSION, END_LIST], 0);
        let (step, response) = match tokens[..] {
            [CALL, Bytes(SESSION_MANAGER), Bytes(START_SESSION), START_LIST, Number(host), ..] => {
                let challenge = named_value(&tokens, HOST_CHALLENGE);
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

    /// Applies a Set on the global range, and returns the step's name for the record.
    fn set_locks(&mut self, tokens: &[Token]) -> &'static str {
        let column = |name, old| named_value(tokens, name).map_or(old, |it| it != Number(0));
        self.read_locked = column(READ_LOCKED, self.read_locked);
        self.write_locked = column(WRITE_LOCKED, self.write_locked);
        if self.read_locked || self.write_locked {
            "lock"
        } else {
            "unlock"
        }
    }

    pub fn take_response(&mut self) -> Vec<u8> {
        self.response.take().unwrap_or_else(packet::empty)
    }
}
