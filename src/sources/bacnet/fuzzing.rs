//! The way in for the fuzzer and the property tests, which have no socket.

use std::net::{Ipv4Addr, SocketAddrV4};

use bacnet_services::read_property::ReadPropertyACK;

use super::object::{self, Description, Object};
use super::peer::elements;
use super::points::Points;
use super::wire::{self, Answer, Incoming, Lack, Reply, Request};
use crate::decode::PointValue;
use crate::event::Kind;

/// What a datagram would mean as a notification about an object with the number 1, as a reply to a
/// poll of `analog-input:1`, and as any one property of any object.
#[doc(hidden)]
pub fn values_in(datagram: &[u8]) -> Vec<PointValue> {
    let objects = ["ai1", "bi1", "msv1", "acc1"].iter().filter_map(|it| it.parse::<Object>().ok());
    let kinds = [Kind::Number, Kind::Boolean, Kind::Text];
    let points = Vec::from_iter(objects.flat_map(|object| kinds.map(|kind| (object, kind))));
    let Some((from, incoming)) = wire::decode(datagram, SocketAddrV4::new(Ipv4Addr::LOCALHOST, 1))
    else {
        return Vec::new();
    };
    let poll = points[0].0.value_asks();
    Request::Read(&poll).encode(&from, 0);
    match incoming {
        Incoming::Change(change, invoke_id) => {
            let mut states = Points::new(&points);
            states.all.iter_mut().for_each(|it| it.description = Ok(Description::default()));
            states.changed(&change, invoke_id).into_iter().map(|sample| sample.value).collect()
        }
        Incoming::Reply(_, Reply::Done(contents)) => {
            let single = || Some(ReadPropertyACK::decode(&contents).ok()?.property_value);
            let answers = wire::answers(&poll, &contents)
                .or_else(|| Some(vec![Ok(single()?), Err(Lack::NoProperty)]));
            let Some([value, flags]) = answers.as_deref() else { return Vec::new() };
            let parts: Vec<Answer> = value.iter().flat_map(|it| elements(it)).map(Ok).collect();
            parts.iter().for_each(|part| _ = object::object_id(part));
            let read = |&(object, kind): &(Object, Kind)| {
                let about = match object.needs_state_text(kind) {
                    true => parts.clone(),
                    false => object.description_asks(kind).map(|_| value.clone()).collect(),
                };
                object.value(kind, &object.describe(&about).unwrap_or_default(), value, flags)
            };
            points.iter().map(read).collect()
        }
        _ => Vec::new(),
    }
}
