//! The protocol's state on one connection, with the bytes that it has read and is to write.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use rumqttc::v5::mqttbytes::v5::{
    ConnAck, ConnAckProperties, Connect, ConnectReturnCode, DisconnectReasonCode as Reason,
    LastWill, Login, Packet, Publish, PublishProperties,
};

use super::SessionKey;
use super::codec::{self, Frame, Version, Violation};
use super::publication::is_topic;
use super::session::{MAX_EXPIRY_SECONDS, MAX_UNRELEASED, Will};
use super::session_queue::MAX_IN_FLIGHT;
use crate::io::mqtt::MAX_MESSAGE_BYTES;
use crate::time::{Span, Tick};

/// A message of the greatest size, with the rest of its packet.
const MAX_PACKET_BYTES: usize = MAX_MESSAGE_BYTES + 16;
/// For a client that has not logged in.
const MAX_CONNECT_BYTES: usize = 128 << 10;
const MAX_CLIENT_ID_BYTES: usize = 1024;
const MAX_TOPIC_ALIAS: u16 = 64;
/// How long a new connection has for its TLS handshake and its CONNECT packet.
const LOGIN_TIME: Span = Span::seconds(30);

pub struct Connection {
    pub peer: SocketAddr,
    pub phase: Phase,
    pub input: BytesMut,
    pub output: BytesMut,
    /// How many commits must end before the output may be written.
    pub awaited_commits: u32,
    /// The connection ends at this time, unless a packet comes first.
    pub deadline: Tick,
    pub max_in_flight: usize,
    pub max_packet_bytes: usize,
    version: Version,
    keep_alive: Option<Span>,
    /// By alias, from 1.
    topic_aliases: Vec<Option<Bytes>>,
    topic_alias_bytes: usize,
}

pub enum Phase {
    AwaitingConnect,
    AwaitingPasswordCheck(Box<LoginRequest>),
    /// The password was wrong, and the answer waits for the deadline.
    Refused,
    Open(OpenSession),
}

#[derive(Clone, Copy)]
pub struct OpenSession {
    pub key: SessionKey,
    /// Whether this is the session's first connection since the gateway started.
    pub follows_restart: bool,
}

/// What a CONNECT packet asks for.
pub struct LoginRequest {
    pub client_id: Arc<str>,
    pub is_id_assigned: bool,
    pub account: String,
    pub password: String,
    pub clean_start: bool,
    pub expiry_seconds: u32,
    pub will: Option<Box<Will>>,
}

/// Why a client is not let in: a code for the client, and words for the log.
pub struct Refusal(pub ConnectReturnCode, pub &'static str);

impl Connection {
    pub fn new(peer: SocketAddr, now: Tick) -> Connection {
        Connection {
            peer,
            phase: Phase::AwaitingConnect,
            input: BytesMut::new(),
            output: BytesMut::new(),
            awaited_commits: 0,
            deadline: now + LOGIN_TIME,
            max_in_flight: MAX_IN_FLIGHT,
            max_packet_bytes: usize::MAX,
            version: Version::V3,
            keep_alive: None,
            topic_aliases: Vec::new(),
            topic_alias_bytes: 0,
        }
    }

    pub fn session(&self) -> Option<OpenSession> {
        match self.phase {
            Phase::Open(session) => Some(session),
            _ => None,
        }
    }

    /// The login whose password is still to be checked.
    pub fn unchecked(&self) -> Option<&LoginRequest> {
        match &self.phase {
            Phase::AwaitingPasswordCheck(login) => Some(login),
            _ => None,
        }
    }

    /// The memory that its buffers take.
    pub fn weight(&self) -> usize {
        self.input.len() + self.output.len() + self.topic_alias_bytes
    }

    pub fn send(&mut self, packet: Packet) {
        codec::encode(packet, self.version, &mut self.output);
    }

    /// Reads the CONNECT packet, once all of it has arrived.
    pub fn read_login(&mut self) -> Result<Option<LoginRequest>, Refusal> {
        let unreadable = |Violation(_, why)| Refusal(ConnectReturnCode::MalformedPacket, why);
        let Some(frame) = Frame::take(&mut self.input, MAX_CONNECT_BYTES).map_err(unreadable)?
        else {
            return Ok(None);
        };
        self.version = frame.version().filter(|_| frame.is_connect()).ok_or(Refusal(
            ConnectReturnCode::UnsupportedProtocolVersion,
            "it speaks none of MQTT 3.1, 3.1.1 and 5",
        ))?;
        match frame.decode(self.version).map_err(unreadable)? {
            Packet::Connect(connect, will, login) => self.login(connect, will, login).map(Some),
            _ => Ok(None),
        }
    }

    /// Reads the next packet of an open connection, once all of it has arrived.
    pub fn read_packet(&mut self, now: Tick) -> Result<Option<Packet>, Violation> {
        let Some(frame) = Frame::take(&mut self.input, MAX_PACKET_BYTES)? else {
            if self.input.is_empty() {
                // Most connections are idle most of the time, and then hold no buffer.
                self.input = BytesMut::new();
            }
            return Ok(None);
        };
        self.renew_deadline(now);
        let mut packet = frame.decode(self.version)?;
        if let Packet::Publish(publish) = &mut packet {
            self.resolve_alias(publish)?;
        }
        Ok(Some(packet))
    }

    pub fn accept(&mut self, session: OpenSession, resumed: bool, login: &LoginRequest, now: Tick) {
        self.phase = Phase::Open(session);
        self.renew_deadline(now);
        let properties = ConnAckProperties {
            session_expiry_interval: Some(login.expiry_seconds)
                .filter(|seconds| *seconds == MAX_EXPIRY_SECONDS),
            receive_max: Some(MAX_UNRELEASED),
            max_packet_size: Some(MAX_MESSAGE_BYTES as u32),
            assigned_client_identifier: login.is_id_assigned.then(|| login.client_id.to_string()),
            topic_alias_max: Some(MAX_TOPIC_ALIAS),
            max_qos: None,
            retain_available: None,
            reason_string: None,
            user_properties: Vec::new(),
            wildcard_subscription_available: None,
            subscription_identifiers_available: None,
            shared_subscription_available: None,
            server_keep_alive: None,
            response_information: None,
            server_reference: None,
            authentication_method: None,
            authentication_data: None,
        };
        let (code, properties) = (ConnectReturnCode::Success, Some(properties));
        self.send(Packet::ConnAck(ConnAck { session_present: resumed, code, properties }));
    }

    pub fn refuse(&mut self, code: ConnectReturnCode) {
        self.send(Packet::ConnAck(ConnAck { session_present: false, code, properties: None }));
    }

    fn renew_deadline(&mut self, now: Tick) {
        self.deadline = self.keep_alive.map_or(Tick(i64::MAX), |keep_alive| now + keep_alive);
    }

    fn login(
        &mut self,
        connect: Connect,
        will: Option<LastWill>,
        login: Option<Login>,
    ) -> Result<LoginRequest, Refusal> {
        let Connect { keep_alive, client_id, clean_start, properties } = connect;
        let properties = properties.unwrap_or_default();
        if properties.authentication_method.is_some() {
            let why = "it asks for a way to log in other than a password";
            return Err(Refusal(ConnectReturnCode::BadAuthenticationMethod, why));
        }
        let is_id_assigned = client_id.is_empty();
        let bad_id = |why| Err(Refusal(ConnectReturnCode::ClientIdentifierNotValid, why));
        if is_id_assigned && !clean_start && self.version == Version::V3 {
            return bad_id("it wants its session kept, but has no client id");
        }
        if client_id.len() > MAX_CLIENT_ID_BYTES || client_id.contains(char::is_control) {
            return bad_id("its client id is over 1,024 bytes long, or has a control character");
        }
        // MQTT gives a client half as long again as it asks for.
        self.keep_alive = (keep_alive > 0).then(|| Span(i64::from(keep_alive) * 1500));
        if let Some(limit) = properties.receive_maximum {
            self.max_in_flight = usize::from(limit).clamp(1, MAX_IN_FLIGHT);
        }
        self.max_packet_bytes = properties.max_packet_size.map_or(usize::MAX, |it| it as usize);
        let Login { username, password } = login.unwrap_or_else(|| Login::new("", ""));
        Ok(LoginRequest {
            client_id: match is_id_assigned {
                true => format!("auto-{:032x}", fastrand::u128(..)).into(),
                false => client_id.into(),
            },
            is_id_assigned,
            account: crate::text::canonical(&username).into_owned(),
            password,
            clean_start,
            expiry_seconds: properties.session_expiry_interval.unwrap_or(0).min(MAX_EXPIRY_SECONDS),
            will: will.map(read_will).transpose()?,
        })
    }

    fn resolve_alias(&mut self, publish: &mut Publish) -> Result<(), Violation> {
        let Some(alias) = publish.properties.as_ref().and_then(|it| it.topic_alias) else {
            return Ok(());
        };
        let invalid = Violation(Reason::TopicAliasInvalid, "it used a topic alias that is not set");
        if !(1..=MAX_TOPIC_ALIAS).contains(&alias) {
            return Err(invalid);
        }
        let index = usize::from(alias - 1);
        if publish.topic.is_empty() {
            publish.topic = self.topic_aliases.get(index).cloned().flatten().ok_or(invalid)?;
        } else {
            self.topic_aliases.resize(self.topic_aliases.len().max(index + 1), None);
            self.topic_aliases[index] = Some(Bytes::copy_from_slice(&publish.topic));
            self.topic_alias_bytes = self.topic_aliases.iter().flatten().map(Bytes::len).sum();
        }
        Ok(())
    }
}

fn read_will(will: LastWill) -> Result<Box<Will>, Refusal> {
    let LastWill { topic, message, qos, retain, properties } = will;
    let Some(topic) = str::from_utf8(&topic).ok().filter(|topic| is_topic(topic)) else {
        return Err(Refusal(ConnectReturnCode::TopicNameInvalid, "its will has no valid topic"));
    };
    let delay = properties.as_ref().and_then(|it| it.delay_interval).unwrap_or(0);
    let properties = properties.map(|it| PublishProperties {
        payload_format_indicator: it.payload_format_indicator,
        message_expiry_interval: it.message_expiry_interval,
        response_topic: it.response_topic,
        correlation_data: it.correlation_data.as_deref().map(Bytes::copy_from_slice),
        user_properties: it.user_properties,
        content_type: it.content_type,
        ..PublishProperties::default()
    });
    // Copied, since a slice would keep all that was read with it in memory.
    let publish = Publish::new(topic, qos, Bytes::copy_from_slice(&message), properties);
    Ok(Box::new(Will {
        publish: Publish { retain, ..publish },
        delay: Span::seconds(delay.into()),
    }))
}
