//! Occupants' requests over MQTT.

use super::access::occupant_in;
use super::{Asker, Parts, Service};
use crate::decode::MAX_PAYLOAD_BYTES;
use crate::event::Name;
use crate::io::mqtt::Message;
use crate::io::mqtt::topic::is_publishable;
use crate::log::Interface;
use crate::site::{Reply, Request};
use crate::time::Now;
use crate::topics::Topic;

/// Carries out a message on `verb/subject`, and returns the reply if one is due. The asker is the
/// occupant in the topic, because the broker lets nobody else publish there.
pub(in crate::daemon) fn answer(
    now: Now,
    parts: Parts,
    verb: Topic,
    subject: &str,
    message: &Message,
) -> Option<Result<(), String>> {
    let request = match message.payload.len() {
        0..=MAX_PAYLOAD_BYTES => Request::from_message(verb, subject, &message.payload),
        _ => Err("the request is too large".to_owned()),
    };
    let bytes = request.as_ref().map_or(0, |_| message.payload.len());
    if !message.retained
        && !parts.site.admit_request(now, occupant_in(subject), request.as_ref().ok(), bytes)
    {
        refuse_without_a_write(parts, subject);
        return None;
    }
    if message.retained {
        // The broker repeats what is retained at every connection. Obeying it would undo a later
        // removal, or start a fortnight's pause over.
        let Ok(Request::Put { profile, text }) = request else { return None };
        let why = "a retained request is not carried out; publish it without the retain flag";
        return (parts.site.own_text(profile.as_str()) != Some(&text)).then(|| Err(why.to_owned()));
    }
    Some(request.and_then(|request| {
        let occupant = Name::new(occupant_in(subject)).map_err(|error| error.to_string())?;
        let mut service = Service::new(Asker::Occupant(occupant), Interface::Mqtt, now, parts);
        service.request(&request).map_err(|error| error.to_string())
    }))
}

/// The reply has QoS 0 and bypasses the outbox, or refusing would wear the disk as much as obeying.
fn refuse_without_a_write(parts: Parts, subject: &str) {
    let why = "too many requests and notifications of late; try again later";
    let payload = serde_json::to_vec(&Reply::from(Err(why.to_owned()))).unwrap_or_default();
    let topic = parts.publisher.topics().of(Topic::Replies, subject);
    if is_publishable(&topic, &payload) {
        parts.delivery.send_volatile(&topic, &payload);
    }
}
