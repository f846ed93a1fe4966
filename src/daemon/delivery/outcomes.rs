//! The log's `delivery` entries: what became of each notification in each queue of the outbox.
//!
//! The loop only notes what has left the outbox. The entries are made on the store's thread, which
//! can also read the messages that were on disk only.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::losses::explain;
use crate::io::outbox::{Departure, Message, Outcome, Reader};
use crate::io::store::{Batch, Store};
use crate::log::{Entry, What};
use crate::messages::Notice;
use crate::topics::Topic;

/// The most messages that one commit reads back from the disk. Further ones are logged by their
/// count, as when a session expires that was owed a great many.
const MAX_FETCHED: usize = 2048;

pub(super) struct Outcomes {
    /// Of the gateway's topics.
    prefix: Arc<str>,
    departures: Vec<(Timestamp, Departure)>,
}

/// Which notification a message is. The values stay JSON, as they are only copied.
#[derive(Deserialize)]
struct Subject<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
    kind: &'a RawValue,
    occupant: &'a RawValue,
    profile: &'a RawValue,
    gateway: &'a RawValue,
    sensor: &'a RawValue,
    zone: &'a RawValue,
}

impl Outcomes {
    pub fn new(prefix: &str) -> Outcomes {
        Outcomes { prefix: prefix.into(), departures: Vec::new() }
    }

    pub fn add(&mut self, time: Timestamp, mut departures: Vec<Departure>) {
        departures.retain(|it| it.message.as_ref().is_none_or(|known| self.concerns(it, known)));
        self.departures.extend(departures.into_iter().map(|departure| (time, departure)));
    }

    pub fn is_empty(&self) -> bool {
        self.departures.is_empty()
    }

    pub fn take(&mut self) -> Outcomes {
        Outcomes { prefix: self.prefix.clone(), departures: std::mem::take(&mut self.departures) }
    }

    /// Adds the entries to the batch that removes their messages from the store.
    pub fn log(self, store: &mut Store, batch: &mut Batch) {
        let on_disk = self.departures.iter().filter(|(_, departure)| departure.message.is_none());
        let on_disk = Vec::from_iter(on_disk.map(|(_, it)| it.number).take(MAX_FETCHED));
        let fetched = if on_disk.is_empty() { Vec::new() } else { store.fetch(&on_disk) };
        let fetched = HashMap::from_iter(fetched.into_iter().map(|it| (it.number, it.message)));
        let mut unread = BTreeMap::new();
        for (time, departure) in &self.departures {
            match departure.message.as_ref().or_else(|| fetched.get(&departure.number)) {
                Some(message) if self.concerns(departure, message) => {
                    let entry =
                        with_subject(Entry::bare(*time, What::Delivery), departure, message);
                    entry.into_iter().for_each(|it| batch.log(&with_outcome(it, departure)));
                }
                Some(_) => {}
                None => {
                    let alike = (*time, &departure.queue, departure.outcome);
                    unread.entry(alike).or_insert((departure, 0)).1 += 1;
                }
            }
        }
        for ((time, ..), (departure, count)) in unread {
            let entry = Entry::bare(time, What::Delivery).occupant(&departure.owner);
            batch.log(&with_outcome(entry.with("count", count), departure));
        }
    }

    /// The queues for MQTT also hold replies, and what clients send each other.
    fn concerns(&self, departure: &Departure, message: &Message) -> bool {
        Reader::of(&departure.queue) == Reader::Channels
            || matches!(Topic::parse(&self.prefix, &message.topic), Some((Topic::Notify, _)))
    }
}

fn with_subject(entry: Entry, departure: &Departure, message: &Message) -> Option<Entry> {
    let of_channel = match Reader::of(&departure.queue) {
        Reader::Channels => Some(Notice::decode(&message.payload)?.json()),
        _ => None,
    };
    let json = of_channel.as_ref().map_or(&*message.payload, |json| json.get().as_bytes());
    let Subject { id, kind, occupant, profile, gateway, sensor, zone } =
        serde_json::from_slice(json).ok()?;
    let entry = entry.with("id", id).with("kind", kind).with("occupant", occupant);
    Some(
        entry
            .with("profile", profile)
            .with("gateway", gateway)
            .with("sensor", sensor)
            .with("zone", zone),
    )
}

fn with_outcome(entry: Entry, departure: &Departure) -> Entry {
    let (channel, rest) = departure.queue.split_once('/').unwrap_or_default();
    let channel = channel.split_once('!').map_or(channel, |(channel, _priority)| channel);
    let entry = match channel.split_once(':') {
        _ if channel == "session" => entry.with("channel", "mqtt").with("client", rest),
        Some((kind, label)) => entry.with("channel", kind).with("label", label),
        None => entry.with("channel", channel),
    };
    match departure.outcome {
        Outcome::Delivered => entry.with("outcome", "delivered"),
        Outcome::Withdrawn => entry.with("outcome", "withdrawn"),
        Outcome::Dropped(cause) => entry.with("outcome", "dropped").with("error", explain(cause)),
    }
}
