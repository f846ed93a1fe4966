//! The datagrams that we send and those that we understand.

use std::fmt;
use std::net::SocketAddrV4;
use std::ops::RangeInclusive;

use bacnet_bip_codec::Bvll;
use bacnet_encoding::apdu::{
    Apdu, ConfirmedRequest, SimpleAck, UnconfirmedRequest, decode_apdu, encode_apdu,
};
use bacnet_encoding::npdu::{Npdu, NpduAddress, decode_npdu, encode_npdu};
use bacnet_encoding::primitives::{encode_ctx_boolean, encode_ctx_object_id, encode_ctx_unsigned};
use bacnet_encoding::tags::{encode_closing_tag, encode_opening_tag};
use bacnet_services::cov::COVNotificationRequest;
use bacnet_services::read_property::ReadPropertyACK;
use bacnet_services::rpm::ReadPropertyMultipleACK;
use bacnet_services::who_is::IAmRequest;
use bacnet_types::MacAddr;
use bacnet_types::enums::{
    ConfirmedServiceChoice as Service, ErrorCode, ObjectType, PropertyIdentifier as Property,
    RejectReason, UnconfirmedServiceChoice as Unconfirmed,
};
use bacnet_types::primitives::ObjectIdentifier;
use bytes::{Bytes, BytesMut};

/// The longest APDU on BACnet/IP.
pub(super) const MAX_APDU: u16 = 1476;
/// The number by which a device tells our subscriptions from others at the same address.
const PROCESS: u64 = 1;
const ALL_NETWORKS: u16 = 0xffff;

/// Where a device is: on BACnet/IP itself, or behind the router at `host`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub host: SocketAddrV4,
    pub route: Option<Route>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub network: u16,
    pub mac: MacAddr,
}

/// One property to read, or one element of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Ask {
    pub object: ObjectIdentifier,
    pub property: Property,
    pub index: Option<u32>,
}

/// A property's encoded value, or why there is none.
pub(super) type Answer = Result<Vec<u8>, Lack>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lack {
    NoObject,
    NoProperty,
    Refused,
    Unanswered,
}

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    /// One ask goes as ReadProperty, which every device has, and several as ReadPropertyMultiple.
    Read(&'a [Ask]),
    Subscribe {
        object: ObjectIdentifier,
        seconds: u32,
    },
}

#[derive(Debug)]
pub(super) enum Reply {
    /// With its contents, if it has any.
    Done(Bytes),
    Error(Lack),
    UnknownService,
    /// Mostly because the request or its reply is too long.
    Aborted,
}

/// How a datagram travels.
#[derive(Clone, Copy)]
pub(super) enum Delivery {
    Unicast,
    Broadcast,
    /// To a BBMD, which broadcasts it for us.
    Distribute,
}

pub(super) enum Incoming {
    Reply(u8, Reply),
    IAm {
        device: u32,
        max_apdu: u16,
    },
    /// With the invoke id to acknowledge, if it is confirmed.
    Change(COVNotificationRequest, Option<u8>),
    Registration {
        is_accepted: bool,
    },
}

impl Ask {
    pub fn of(object: ObjectIdentifier, property: Property) -> Ask {
        Ask { object, property, index: None }
    }
}

impl From<ErrorCode> for Lack {
    fn from(code: ErrorCode) -> Lack {
        match code {
            ErrorCode::UNKNOWN_OBJECT | ErrorCode::UNSUPPORTED_OBJECT_TYPE => Lack::NoObject,
            ErrorCode::UNKNOWN_PROPERTY => Lack::NoProperty,
            _ => Lack::Refused,
        }
    }
}

impl Request<'_> {
    pub fn encode(self, to: &Address, invoke_id: u8) -> Vec<u8> {
        let mut body = BytesMut::new();
        let property = |body: &mut BytesMut, tag, ask: &Ask| {
            encode_ctx_unsigned(body, tag, ask.property.to_raw().into());
            ask.index.into_iter().for_each(|at| encode_ctx_unsigned(body, tag + 1, at.into()));
        };
        let service_choice = match self {
            Request::Read([ask]) => {
                encode_ctx_object_id(&mut body, 0, &ask.object);
                property(&mut body, 1, ask);
                Service::READ_PROPERTY
            }
            Request::Read(asks) => {
                for of_object in asks.chunk_by(|a, b| a.object == b.object) {
                    encode_ctx_object_id(&mut body, 0, &of_object[0].object);
                    encode_opening_tag(&mut body, 1);
                    of_object.iter().for_each(|ask| property(&mut body, 0, ask));
                    encode_closing_tag(&mut body, 1);
                }
                Service::READ_PROPERTY_MULTIPLE
            }
            Request::Subscribe { object, seconds } => {
                encode_ctx_unsigned(&mut body, 0, PROCESS);
                encode_ctx_object_id(&mut body, 1, &object);
                // Confirmed, so that the device repeats a notification that is lost.
                encode_ctx_boolean(&mut body, 2, true);
                encode_ctx_unsigned(&mut body, 3, seconds.into());
                Service::SUBSCRIBE_COV
            }
        };
        let request = Apdu::ConfirmedRequest(ConfirmedRequest {
            segmented: false,
            more_follows: false,
            // Small devices cannot segment, and some only claim to. Smaller batches suit them all.
            segmented_response_accepted: false,
            max_segments: None,
            max_apdu_length: MAX_APDU,
            invoke_id,
            sequence_number: None,
            proposed_window_size: None,
            service_choice,
            service_request: body.freeze(),
        });
        datagram(&request, to.route.clone(), Delivery::Unicast)
    }
}

/// The answers in the contents of a reply, unless it is damaged or is about something else.
pub(super) fn answers(asks: &[Ask], contents: &[u8]) -> Option<Vec<Answer>> {
    if let [ask] = asks {
        let ack = ReadPropertyACK::decode(contents).ok()?;
        let about = (ack.object_identifier, ack.property_identifier);
        return (about == (ask.object, ask.property) && ack.property_array_index == ask.index)
            .then(|| vec![Ok(ack.property_value)]);
    }
    let mut answers = Vec::with_capacity(asks.len());
    for of_object in ReadPropertyMultipleACK::decode(contents).ok()?.list_of_read_access_results {
        for result in of_object.list_of_results {
            let (property, index) = (result.property_identifier, result.property_array_index);
            if *asks.get(answers.len())?
                != (Ask { object: of_object.object_identifier, property, index })
            {
                return None;
            }
            let lack = result.error.map_or(Lack::Refused, |(_, code)| code.into());
            answers.push(result.property_value.ok_or(lack));
        }
    }
    (answers.len() == asks.len()).then_some(answers)
}

/// Asks the devices with these numbers, on every network, to announce themselves.
pub(super) fn who_is(devices: &RangeInclusive<u32>, delivery: Delivery) -> Vec<u8> {
    let mut body = BytesMut::new();
    encode_ctx_unsigned(&mut body, 0, (*devices.start()).into());
    encode_ctx_unsigned(&mut body, 1, (*devices.end()).into());
    let request =
        UnconfirmedRequest { service_choice: Unconfirmed::WHO_IS, service_request: body.freeze() };
    let everywhere = Route { network: ALL_NETWORKS, mac: MacAddr::new() };
    datagram(&Apdu::UnconfirmedRequest(request), Some(everywhere), delivery)
}

pub(super) fn acknowledgement(to: &Address, invoke_id: u8) -> Vec<u8> {
    let ack = SimpleAck { invoke_id, service_choice: Service::CONFIRMED_COV_NOTIFICATION };
    datagram(&Apdu::SimpleAck(ack), to.route.clone(), Delivery::Unicast)
}

pub(super) fn registration(seconds: u16) -> Vec<u8> {
    framed(Bvll::RegisterForeignDevice { ttl: seconds })
}

fn datagram(apdu: &Apdu, route: Option<Route>, delivery: Delivery) -> Vec<u8> {
    let (mut payload, mut npdu) = (BytesMut::new(), BytesMut::new());
    let encoded = encode_apdu(&mut payload, apdu).and_then(|()| {
        let header = Npdu {
            expecting_reply: matches!(apdu, Apdu::ConfirmedRequest(_)),
            destination: route.map(|it| NpduAddress { network: it.network, mac_address: it.mac }),
            hop_count: u8::MAX,
            payload: payload.freeze(),
            ..Npdu::default()
        };
        encode_npdu(&mut npdu, &header)
    });
    match (encoded, delivery) {
        // Only an address from a damaged announcement fails, and no answer is then right.
        (Err(_), _) => Vec::new(),
        (_, Delivery::Unicast) => framed(Bvll::OriginalUnicastNpdu(&npdu)),
        (_, Delivery::Broadcast) => framed(Bvll::OriginalBroadcastNpdu(&npdu)),
        (_, Delivery::Distribute) => framed(Bvll::DistributeBroadcastToNetwork(&npdu)),
    }
}

fn framed(message: Bvll) -> Vec<u8> {
    let mut bytes = vec![0; message.encoded_len().unwrap_or_default()];
    message.encode_into(&mut bytes).map(|_| bytes).unwrap_or_default()
}

/// What a datagram says and who says it. `None` if it is damaged or is none of our business.
pub(super) fn decode(datagram: &[u8], sender: SocketAddrV4) -> Option<(Address, Incoming)> {
    let message = bacnet_bip_codec::decode(datagram).ok()?;
    let host = message.origin().unwrap_or(sender);
    if let Bvll::BvlcResult(code) = message {
        let registration = Incoming::Registration { is_accepted: code.to_raw() == 0 };
        return Some((Address { host, route: None }, registration));
    }
    let npdu = decode_npdu(Bytes::copy_from_slice(message.npdu()?)).ok()?;
    if npdu.is_network_message() {
        return None;
    }
    let route = npdu.source.map(|it| Route { network: it.network, mac: it.mac_address });
    let change = |contents: &[u8]| COVNotificationRequest::decode(contents).ok();
    let incoming = match decode_apdu(npdu.payload).ok()? {
        Apdu::SimpleAck(ack) => Incoming::Reply(ack.invoke_id, Reply::Done(Bytes::new())),
        Apdu::ComplexAck(ack) if ack.segmented => Incoming::Reply(ack.invoke_id, Reply::Aborted),
        Apdu::ComplexAck(ack) => Incoming::Reply(ack.invoke_id, Reply::Done(ack.service_ack)),
        Apdu::Error(it) => Incoming::Reply(it.invoke_id, Reply::Error(it.error_code.into())),
        Apdu::Reject(it) if it.reject_reason == RejectReason::UNRECOGNIZED_SERVICE => {
            Incoming::Reply(it.invoke_id, Reply::UnknownService)
        }
        Apdu::Reject(it) => Incoming::Reply(it.invoke_id, Reply::Aborted),
        Apdu::Abort(it) => Incoming::Reply(it.invoke_id, Reply::Aborted),
        Apdu::ConfirmedRequest(it)
            if it.service_choice == Service::CONFIRMED_COV_NOTIFICATION && !it.segmented =>
        {
            Incoming::Change(change(&it.service_request)?, Some(it.invoke_id))
        }
        Apdu::UnconfirmedRequest(it)
            if it.service_choice == Unconfirmed::UNCONFIRMED_COV_NOTIFICATION =>
        {
            Incoming::Change(change(&it.service_request)?, None)
        }
        Apdu::UnconfirmedRequest(it) if it.service_choice == Unconfirmed::I_AM => {
            let IAmRequest { object_identifier: id, max_apdu_length, .. } =
                IAmRequest::decode(&it.service_request).ok()?;
            let device = (id.object_type() == ObjectType::DEVICE).then(|| id.instance_number())?;
            Incoming::IAm { device, max_apdu: max_apdu_length.min(MAX_APDU.into()) as u16 }
        }
        _ => return None,
    };
    Some((Address { host, route }, incoming))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.route {
            Some(route) => write!(f, "network {} behind {}", route.network, self.host),
            None => self.host.fmt(f),
        }
    }
}
