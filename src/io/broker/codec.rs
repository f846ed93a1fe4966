//! Packets of MQTT 3.1, 3.1.1 and 5, to and from bytes.
//!
//! The rest of the broker knows only version 5's packets, of which the older ones are a subset.

use bytes::{BufMut, Bytes, BytesMut};
use rumqttc::mqttbytes::{self as old, v4};
use rumqttc::v5::mqttbytes::v5::{
    self, ConnectReturnCode, DisconnectReasonCode as Reason, FixedHeader, Packet, PacketType,
    SubscribeReasonCode,
};
use rumqttc::v5::mqttbytes::{Error, QoS};

/// How a CONNECT packet begins in each version: the protocol's name, and its level.
const PREAMBLE_3_1: &[u8] = b"\0\x06MQIsdp\x03";
const PREAMBLE_3_1_1: &[u8] = b"\0\x04MQTT\x04";
const PREAMBLE_5: &[u8] = b"\0\x04MQTT\x05";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// 3.1 and 3.1.1, which differ only in the preamble.
    V3,
    V5,
}

/// Why the broker ends a connection: a code for an MQTT 5 client, and words for the log.
#[derive(Debug)]
pub struct Violation(pub Reason, pub &'static str);

const MALFORMED: Violation = Violation(Reason::MalformedPacket, "it sent a malformed packet");

/// One whole packet that has not been decoded.
pub struct Frame {
    header: FixedHeader,
    bytes: BytesMut,
}

impl Frame {
    /// Takes the first packet out of `input`, if all of it has arrived.
    pub fn take(input: &mut BytesMut, max_bytes: usize) -> Result<Option<Frame>, Violation> {
        match v5::check(input.iter(), u32::try_from(max_bytes).ok()) {
            Ok(header) => Ok(Some(Frame { header, bytes: input.split_to(header.frame_length()) })),
            Err(Error::InsufficientBytes(_)) => Ok(None),
            Err(Error::PayloadSizeLimitExceeded { .. }) => {
                Err(Violation(Reason::PacketTooLarge, "it sent a packet that is too large"))
            }
            Err(_) => Err(MALFORMED),
        }
    }

    pub fn is_connect(&self) -> bool {
        matches!(self.header.packet_type(), Ok(PacketType::Connect))
    }

    /// The version that a CONNECT packet asks for, if the broker speaks it.
    pub fn version(&self) -> Option<Version> {
        [(PREAMBLE_3_1, Version::V3), (PREAMBLE_3_1_1, Version::V3), (PREAMBLE_5, Version::V5)]
            .into_iter()
            .find_map(|(preamble, version)| self.body().starts_with(preamble).then_some(version))
    }

    pub fn decode(self, version: Version) -> Result<Packet, Violation> {
        match version {
            Version::V3 => self.decode_v3().ok().and_then(upgrade),
            Version::V5 => self.decode_v5().ok(),
        }
        .ok_or(MALFORMED)
    }

    /// What follows the type and the length.
    fn body(&self) -> &[u8] {
        let length_bytes = 1 + self.bytes[1..].iter().take_while(|byte| **byte >= 0x80).count();
        &self.bytes[1 + length_bytes..]
    }

    fn decode_v3(mut self) -> Result<v4::Packet, old::Error> {
        if self.is_connect()
            && let Some(rest) = self.body().strip_prefix(PREAMBLE_3_1)
        {
            // rumqttc knows only the preamble of 3.1.1.
            let packet = Bytes::from([&self.bytes[..1], PREAMBLE_3_1_1, rest].concat());
            let header = old::FixedHeader::new(packet[0], 0, packet.len() - 1);
            return v4::Connect::read(header, packet).map(v4::Packet::Connect);
        }
        v4::Packet::read(&mut self.bytes, usize::MAX)
    }

    fn decode_v5(mut self) -> Result<Packet, Error> {
        // A DISCONNECT may leave out its properties, and its reason too. rumqttc expects both.
        match (self.header.packet_type()?, self.body()) {
            (PacketType::Disconnect, []) => Ok(Reason::NormalDisconnection),
            (PacketType::Disconnect, [reason]) => Reason::try_from(*reason),
            _ => return Packet::read(&mut self.bytes, None),
        }
        .map(|reason| Packet::Disconnect(v5::Disconnect::new(reason)))
    }
}

/// Appends a packet to `output`, unless the version has no such packet.
pub fn encode(packet: Packet, version: Version, output: &mut BytesMut) {
    let is_written = match (version, packet) {
        (Version::V5, Packet::Disconnect(disconnect)) => {
            // rumqttc writes a wrong length for one that has a reason and no properties.
            output.put_slice(&[0xE0, 2, disconnect.reason_code as u8, 0]);
            true
        }
        (Version::V5, packet) => packet.write(output, None).is_ok(),
        (Version::V3, packet) => {
            downgrade(packet).is_none_or(|packet| packet.write(output, usize::MAX).is_ok())
        }
    };
    if !is_written {
        tracing::error!("cannot encode an MQTT packet");
    }
}

/// The version 5 form of a packet that a client may send.
fn upgrade(packet: v4::Packet) -> Option<Packet> {
    Some(match packet {
        v4::Packet::Connect(connect) => Packet::Connect(
            v5::Connect {
                keep_alive: connect.keep_alive,
                client_id: connect.client_id,
                clean_start: connect.clean_session,
                // Before version 5, a session that is not clean has no end of its own.
                properties: (!connect.clean_session).then(|| v5::ConnectProperties {
                    session_expiry_interval: Some(u32::MAX),
                    ..Default::default()
                }),
            },
            (connect.last_will).map(|will| {
                v5::LastWill::new(will.topic, will.message, new_qos(will.qos), will.retain, None)
            }),
            connect.login.map(|login| v5::Login::new(login.username, login.password)),
        ),
        v4::Packet::Publish(v4::Publish { dup, qos, retain, topic, pkid, payload }) => {
            let (qos, topic, properties) = (new_qos(qos), topic.into(), None);
            Packet::Publish(v5::Publish { dup, qos, retain, topic, pkid, payload, properties })
        }
        v4::Packet::PubAck(ack) => Packet::PubAck(v5::PubAck::new(ack.pkid, None)),
        v4::Packet::PubRec(ack) => Packet::PubRec(v5::PubRec::new(ack.pkid, None)),
        v4::Packet::PubRel(ack) => Packet::PubRel(v5::PubRel::new(ack.pkid, None)),
        v4::Packet::PubComp(ack) => Packet::PubComp(v5::PubComp::new(ack.pkid, None)),
        v4::Packet::Subscribe(v4::Subscribe { pkid, filters }) => {
            let filters = filters.into_iter().map(|it| v5::Filter::new(it.path, new_qos(it.qos)));
            Packet::Subscribe(v5::Subscribe { pkid, filters: filters.collect(), properties: None })
        }
        v4::Packet::Unsubscribe(v4::Unsubscribe { pkid, topics }) => {
            Packet::Unsubscribe(v5::Unsubscribe { pkid, filters: topics, properties: None })
        }
        v4::Packet::PingReq => Packet::PingReq(v5::PingReq),
        v4::Packet::Disconnect => {
            Packet::Disconnect(v5::Disconnect::new(Reason::NormalDisconnection))
        }
        _ => return None,
    })
}

/// The version 3 form of a packet that the broker may send.
fn downgrade(packet: Packet) -> Option<v4::Packet> {
    Some(match packet {
        Packet::ConnAck(ack) => {
            let code = match ack.code {
                ConnectReturnCode::Success => v4::ConnectReturnCode::Success,
                ConnectReturnCode::UnsupportedProtocolVersion => {
                    v4::ConnectReturnCode::RefusedProtocolVersion
                }
                ConnectReturnCode::ClientIdentifierNotValid => v4::ConnectReturnCode::BadClientId,
                ConnectReturnCode::NotAuthorized => v4::ConnectReturnCode::NotAuthorized,
                _ => v4::ConnectReturnCode::ServiceUnavailable,
            };
            v4::Packet::ConnAck(v4::ConnAck::new(code, ack.session_present))
        }
        Packet::Publish(v5::Publish { dup, qos, retain, topic, pkid, payload, .. }) => {
            let (qos, topic) = (old_qos(qos), String::from_utf8(topic.into()).ok()?);
            v4::Packet::Publish(v4::Publish { dup, qos, retain, topic, pkid, payload })
        }
        Packet::PubAck(ack) => v4::Packet::PubAck(v4::PubAck::new(ack.pkid)),
        Packet::PubRec(ack) => v4::Packet::PubRec(v4::PubRec::new(ack.pkid)),
        Packet::PubRel(ack) => v4::Packet::PubRel(v4::PubRel::new(ack.pkid)),
        Packet::PubComp(ack) => v4::Packet::PubComp(v4::PubComp::new(ack.pkid)),
        Packet::SubAck(ack) => {
            let codes = ack.return_codes.into_iter().map(|code| match code {
                SubscribeReasonCode::Success(qos) => v4::SubscribeReasonCode::Success(old_qos(qos)),
                _ => v4::SubscribeReasonCode::Failure,
            });
            v4::Packet::SubAck(v4::SubAck::new(ack.pkid, codes.collect()))
        }
        Packet::UnsubAck(ack) => v4::Packet::UnsubAck(v4::UnsubAck::new(ack.pkid)),
        Packet::PingResp(_) => v4::Packet::PingResp,
        _ => return None,
    })
}

fn new_qos(qos: old::QoS) -> QoS {
    match qos {
        old::QoS::AtMostOnce => QoS::AtMostOnce,
        old::QoS::AtLeastOnce => QoS::AtLeastOnce,
        old::QoS::ExactlyOnce => QoS::ExactlyOnce,
    }
}

fn old_qos(qos: QoS) -> old::QoS {
    match qos {
        QoS::AtMostOnce => old::QoS::AtMostOnce,
        QoS::AtLeastOnce => old::QoS::AtLeastOnce,
        QoS::ExactlyOnce => old::QoS::ExactlyOnce,
    }
}
