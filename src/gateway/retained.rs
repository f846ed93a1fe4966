//! Telling news from old news in retained messages. A broker repeats one at every connection,
//! however many live messages have followed it.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::sensor::Sensor;
use crate::event::{Attr, Edition, Event, Schema, Value};

/// A mark of what last came retained or cached: for each attribute, and under `None` for the zone.
#[derive(Default)]
pub(super) struct Retained(Vec<(Option<Attr>, i64)>);

impl Retained {
    /// The key of the zone's mark, which no attribute may have as its name.
    const ZONE: &str = "zone";

    pub fn restored(marks: &BTreeMap<String, i64>, schema: &Schema) -> Retained {
        let known = marks.iter().filter_map(|(name, mark)| match name.as_str() {
            Retained::ZONE => Some((None, *mark)),
            name => Some((Some(schema.find(name)?), *mark)),
        });
        Retained(known.collect())
    }

    pub fn record<'s>(&self, schema: &'s Schema) -> BTreeMap<&'s str, i64> {
        let name = |attr: Option<Attr>| attr.map_or(Retained::ZONE, |attr| schema.name(attr));
        self.0.iter().map(|(attr, mark)| (name(*attr), *mark)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes a mark, and returns whether it is the same as the last time.
    fn repeats(&mut self, subject: Option<Attr>, mark: i64) -> bool {
        let Some(known) = self.0.iter_mut().find(|known| known.0 == subject) else {
            self.0.push((subject, mark));
            return false;
        };
        std::mem::replace(&mut known.1, mark) == mark
    }
}

impl Sensor {
    /// Notes a retained or cached event, and returns it without what has come that way before.
    #[cold]
    pub fn news_in(&mut self, event: &Event) -> Event {
        let mut news = event.clone();
        // A number that is new is nearly always different. States are few, and come round again.
        let of_state = |key: i64| match event.edition {
            Edition::Of(hash) => Some(key ^ i64::from(hash) << 1),
            Edition::Latest => None,
        };
        for attr in event.values.attrs().union(event.unknown).iter() {
            let mark = match event.values.get(attr) {
                Some(Value::Number(number)) => Some(number.0),
                state => of_state(state.map_or(i64::MIN, Value::key)),
            };
            let has_newer = self.state.attrs().union(self.faulted).contains(attr);
            if mark.is_some_and(|mark| self.retained.repeats(Some(attr), mark)) && has_newer {
                news.values.remove(attr);
                news.unknown.remove(attr);
            }
        }
        let zone = event.zone.as_ref().map(|zone| xxh3_64(zone.as_bytes()).cast_signed());
        if zone.and_then(of_state).is_some_and(|mark| self.retained.repeats(None, mark)) {
            news.zone.take_if(|_| self.identity.zone.is_some());
        }
        news
    }
}
