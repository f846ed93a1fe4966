//! KNXnet/IP frames.
//!
//! ```text
//! 06 10  service  length  body
//! a telegram (cEMI):  29  0 bytes to skip  bc d0  source  group  length  00 80  value
//! ```

use std::net::{Ipv4Addr, SocketAddrV4};

use super::dpt::Data;
use super::group::GroupAddress;

pub(super) const MULTICAST: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(224, 0, 23, 12), 3671);
/// As an endpoint, it means "answer to the sender", which also works through NAT.
pub(super) const SENDER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0);

const SEARCH: u16 = 0x0201;
const SEARCH_REPLY: u16 = 0x0202;
const CONNECT: u16 = 0x0205;
const CONNECT_REPLY: u16 = 0x0206;
const HEARTBEAT: u16 = 0x0207;
const HEARTBEAT_REPLY: u16 = 0x0208;
const DISCONNECT: u16 = 0x0209;
const DISCONNECT_REPLY: u16 = 0x020a;
const EXTENDED_SEARCH: u16 = 0x020b;
const EXTENDED_SEARCH_REPLY: u16 = 0x020c;
const TUNNELLED: u16 = 0x0420;
const TUNNELLED_ACK: u16 = 0x0421;
const ROUTED: u16 = 0x0530;
const SECURE: std::ops::RangeInclusive<u16> = 0x0950..=0x0955;

const DATA_REQUEST: u8 = 0x11;
const DATA_INDICATION: u8 = 0x29;
/// The block of a search's reply that lists the services which need KNX Secure.
const SECURED_FAMILIES: u8 = 6;
const TUNNELLING_FAMILY: u8 = 4;
/// 15.15.250. A router needs some source address, and installers leave this one free.
const ROUTING_SOURCE: [u8; 2] = [0xff, 0xfa];

/// A value that is written to a group, or given in answer to a read.
#[derive(Debug, PartialEq)]
pub(super) struct Telegram {
    pub group: GroupAddress,
    pub data: Data,
}

#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    Connected { channel: u8, data_endpoint: SocketAddrV4 },
    Refused { status: u8 },
    HeartbeatReply { channel: u8, status: u8 },
    Disconnect { channel: u8 },
    Tunnelled { channel: u8, sequence: u8, telegram: Option<Telegram> },
    Ack { channel: u8, sequence: u8 },
    Routed(Telegram),
    Interface { address: SocketAddrV4, needs_secure_tunnel: bool },
    Secure,
}

fn frame(service: u16, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[6, 0x10], &service.to_be_bytes()[..], &(body.len() as u16 + 6).to_be_bytes(), &body].concat()
}

fn endpoint(address: SocketAddrV4) -> Vec<u8> {
    [&[8, 1], &address.ip().octets()[..], &address.port().to_be_bytes()].concat()
}

fn group_read(code: u8, source: [u8; 2], group: GroupAddress) -> Vec<u8> {
    [&[code, 0, 0xbc, 0xe0], &source[..], &group.0.to_be_bytes(), &[1, 0, 0]].concat()
}

pub(super) fn search(own: SocketAddrV4) -> Vec<u8> {
    frame(SEARCH, &[&endpoint(own)])
}

pub(super) fn search_for_security(own: SocketAddrV4) -> Vec<u8> {
    frame(EXTENDED_SEARCH, &[&endpoint(own), &[6, 4, 1, 2, SECURED_FAMILIES, 0]])
}

pub(super) fn connect(own: SocketAddrV4) -> Vec<u8> {
    frame(CONNECT, &[&endpoint(own), &endpoint(own), &[4, 4, 2, 0]])
}

pub(super) fn heartbeat(channel: u8, own: SocketAddrV4) -> Vec<u8> {
    frame(HEARTBEAT, &[&[channel, 0], &endpoint(own)])
}

pub(super) fn disconnect(channel: u8, own: SocketAddrV4) -> Vec<u8> {
    frame(DISCONNECT, &[&[channel, 0], &endpoint(own)])
}

pub(super) fn disconnect_reply(channel: u8) -> Vec<u8> {
    frame(DISCONNECT_REPLY, &[&[channel, 0]])
}

pub(super) fn ack(channel: u8, sequence: u8) -> Vec<u8> {
    frame(TUNNELLED_ACK, &[&[4, channel, sequence, 0]])
}

pub(super) fn tunnelled_read(channel: u8, sequence: u8, group: GroupAddress) -> Vec<u8> {
    frame(TUNNELLED, &[&[4, channel, sequence, 0], &group_read(DATA_REQUEST, [0, 0], group)])
}

pub(super) fn routed_read(group: GroupAddress) -> Vec<u8> {
    frame(ROUTED, &[&group_read(DATA_INDICATION, ROUTING_SOURCE, group)])
}

/// `None` for a datagram that is damaged, or is none of our business.
pub(super) fn decode(datagram: &[u8]) -> Option<Frame> {
    let &[6, 0x10, high, low, long, short, ref body @ ..] = datagram else { return None };
    let body = body.get(..usize::from(u16::from_be_bytes([long, short])).checked_sub(6)?)?;
    Some(match (u16::from_be_bytes([high, low]), body) {
        (CONNECT_REPLY, &[channel, 0, ref rest @ ..]) => {
            Frame::Connected { channel, data_endpoint: read_endpoint(rest)? }
        }
        (CONNECT_REPLY, &[_, status, ..]) => Frame::Refused { status },
        (HEARTBEAT_REPLY, &[channel, status, ..]) => Frame::HeartbeatReply { channel, status },
        (DISCONNECT, &[channel, ..]) => Frame::Disconnect { channel },
        (TUNNELLED, &[4, channel, sequence, _, ref cemi @ ..]) => {
            Frame::Tunnelled { channel, sequence, telegram: telegram(cemi) }
        }
        (TUNNELLED_ACK, &[4, channel, sequence, ..]) => Frame::Ack { channel, sequence },
        (ROUTED, cemi) => Frame::Routed(telegram(cemi)?),
        (SEARCH_REPLY | EXTENDED_SEARCH_REPLY, _) => Frame::Interface {
            address: read_endpoint(body)?,
            needs_secure_tunnel: needs_secure_tunnel(body),
        },
        (service, _) if SECURE.contains(&service) => Frame::Secure,
        _ => return None,
    })
}

fn read_endpoint(bytes: &[u8]) -> Option<SocketAddrV4> {
    let &[8, _, a, b, c, d, high, low, ..] = bytes else { return None };
    Some(SocketAddrV4::new(Ipv4Addr::new(a, b, c, d), u16::from_be_bytes([high, low])))
}

/// The body is a run of blocks, each of which begins with its length and its type.
fn needs_secure_tunnel(mut body: &[u8]) -> bool {
    while let Some((block, rest)) =
        body.first().and_then(|length| body.split_at_checked(usize::from(*length).max(1)))
    {
        if let [_, SECURED_FAMILIES, families @ ..] = block {
            return families.iter().step_by(2).any(|family| *family == TUNNELLING_FAMILY);
        }
        body = rest;
    }
    false
}

/// Someone else's read of a group is no telegram of the sensor's, and gives `None`.
fn telegram(cemi: &[u8]) -> Option<Telegram> {
    let &[DATA_INDICATION, skipped, ref rest @ ..] = cemi else { return None };
    let &[_, control, _, _, high, low, length, first, second, ref bytes @ ..] =
        rest.get(skipped.into()..)?
    else {
        return None;
    };
    let is_to_group = control & 0x80 != 0 && first & 0xfc == 0;
    if !is_to_group || usize::from(length) != bytes.len() + 1 {
        return None;
    }
    let data = match (u16::from_be_bytes([first, second]), bytes) {
        (0x03f1, _) => Data::Encrypted,
        (0x40..0xc0, []) => Data::Bits(second & 0x3f),
        (0x40..0xc0, _) => Data::Bytes(bytes.to_vec()),
        _ => return None,
    };
    Some(Telegram { group: GroupAddress(u16::from_be_bytes([high, low])), data })
}
