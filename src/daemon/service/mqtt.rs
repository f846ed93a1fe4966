//! Occupants' requests over MQTT.

use super::access::occupant_in;
use super::{Asker, Parts, Service};
use crate::decode::MAX_PAYLOAD_BYTES;
use crate::event::Name;
use crate::io::mqtt::Message;
use crate::site::Request;
use crate::time::Now;

/// Carries out a message on `verb/subject`, and returns the reply if one is due. The asker is the
/// occupant in the topic, because the broker lets nobody else publish there.
pub(in crate::daemon) fn answer(
    now: Now,
    parts: Parts,
    verb: &str,
    subject: &str,
    message: &Message,
) -> Option<Result<(), String>> {
    if message.payload.len() > MAX_PAYLOAD_BYTES {
        return Some(Err("the request is too large".to_owned()));
    }
    let request = Request::from_message(verb, subject, &message.payload);
    if message.retained {
        // The broker repeats what is retained at every connection. Obeying it would undo a later
        // removal, or start a fortnight's pause over.
        let Ok(Request::Put { profile, text }) = request else { return None };
        let why = "a retained request is not carried out; publish it without the retain flag";
        return (parts.site.own_text(profile.as_str()) != Some(&text)).then(|| Err(why.to_owned()));
    }
    Some(request.and_then(|request| {
        let occupant = Name::new(occupant_in(subject)).map_err(|error| error.to_string())?;
        let mut service = Service { asker: Asker::Occupant(occupant), now, parts };
        service.request(&request).map_err(|error| error.to_string())
    }))
}
