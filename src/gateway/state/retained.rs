//! Telling news from old news in retained messages. A broker repeats one at every connection,
//! however many live messages have followed it.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use crate::event::{Attr, AttrSet, Event, RetainedVersion, Schema, Value};

/// A number that stands for what last came retained or cached: for each attribute, and under `None`
/// for the zone.
#[derive(Default)]
pub(super) struct RetainedVersions(Vec<(Option<Attr>, i64)>);

impl RetainedVersions {
    /// The key of the zone's version, which no attribute may have as its name.
    const ZONE: &str = "zone";

    pub fn restored(versions: &BTreeMap<String, i64>, schema: &Schema) -> RetainedVersions {
        let known = versions.iter().filter_map(|(name, version)| match name.as_str() {
            RetainedVersions::ZONE => Some((None, *version)),
            name => Some((Some(schema.find(name)?), *version)),
        });
        RetainedVersions(known.collect())
    }

    pub fn record<'s>(&self, schema: &'s Schema) -> BTreeMap<&'s str, i64> {
        let name =
            |attr: Option<Attr>| attr.map_or(RetainedVersions::ZONE, |attr| schema.name(attr));
        self.0.iter().map(|(attr, version)| (name(*attr), *version)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes a version, and returns whether it is the same as the last time.
    fn repeats(&mut self, subject: Option<Attr>, version: i64) -> bool {
        let Some(known) = self.0.iter_mut().find(|known| known.0 == subject) else {
            self.0.push((subject, version));
            return false;
        };
        std::mem::replace(&mut known.1, version) == version
    }

    /// Notes an event, and returns it without the repeats. A repeat still fills a gap: an attribute
    /// that is not `known`, or a missing zone.
    pub fn news_in(&mut self, event: &Event, known: AttrSet, has_zone: bool) -> Event {
        let mut news = event.clone();
        // A new number nearly always differs from the last. A state such as `open` comes round
        // again, so there the rest of the message has to tell.
        let of_state = |key: i64| match event.retained_version {
            RetainedVersion::Of(hash) => Some(key ^ i64::from(hash) << 1),
            RetainedVersion::Latest => None,
        };
        for attr in event.values.attrs().union(event.unknown).iter() {
            let version = match event.values.get(attr) {
                Some(Value::Number(number)) => Some(number.0),
                state => of_state(state.map_or(i64::MIN, Value::key)),
            };
            if version.is_some_and(|version| self.repeats(Some(attr), version))
                && known.contains(attr)
            {
                news.values.remove(attr);
                news.unknown.remove(attr);
            }
        }
        let zone = event.zone.as_ref().map(|zone| xxh3_64(zone.as_bytes()).cast_signed());
        if zone.and_then(of_state).is_some_and(|version| self.repeats(None, version)) {
            news.zone.take_if(|_| has_zone);
        }
        news
    }
}
