//! Picking lines out of the log.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;

use super::entry::What;
use crate::event::Zone;

/// An entry must meet every part that is set. Of a list, it must meet one item.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub what: Vec<What>,
    /// Entries that are for these occupants, or that they made.
    pub occupants: Vec<String>,
    /// Each is `PROFILE` or `OCCUPANT/PROFILE`.
    pub profiles: Vec<String>,
    /// Each is `SENSOR` or `GATEWAY/SENSOR`.
    pub sensors: Vec<String>,
    pub zones: Vec<Zone>,
    /// In lower case. Unlike the other lists, each must be in the entry, in any letter case.
    pub words: Vec<String>,
    pub since: Option<Timestamp>,
    /// The first moment that is left out.
    pub until: Option<Timestamp>,
}

/// The keys of an entry by which it can be selected.
#[derive(Debug, Deserialize)]
pub struct Fields<'a> {
    pub time: Timestamp,
    pub what: What,
    #[serde(borrow)]
    occupant: Option<Text<'a>>,
    /// The occupant whose alert was escalated.
    owner: Option<Text<'a>>,
    by: Option<Text<'a>>,
    profile: Option<Text<'a>>,
    gateway: Option<Text<'a>>,
    sensor: Option<Text<'a>>,
    zone: Option<Text<'a>>,
}

/// serde borrows a `Cow` only where it is a field by itself.
#[derive(Debug, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn is(field: &Option<Text>, wanted: &str) -> bool {
    field.as_ref().is_some_and(|text| text.0 == wanted)
}

fn meets<T>(wanted: &[T], test: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(test)
}

impl Query {
    /// A quick test that spares most lines their parsing. It alone looks at [`Query::words`].
    pub fn may_select(&self, line: &str) -> bool {
        let has_last_level = |key: &String| line.contains(key.rsplit('/').next().unwrap_or(key));
        // A pause of all of an occupant's profiles names none of them.
        let has_profile = |key: &String| line.contains(key.split('/').next().unwrap_or(key));
        let has_names = meets(&self.occupants, has_last_level)
            && meets(&self.sensors, has_last_level)
            && meets(&self.profiles, has_profile);
        // A name with a quote or a backslash is spelt otherwise in JSON.
        (has_names || line.contains('\\')) && self.has_words(line)
    }

    fn has_words(&self, line: &str) -> bool {
        self.words.is_empty() || {
            let line = line.to_lowercase();
            self.words.iter().all(|word| line.contains(word))
        }
    }

    pub fn selects(&self, entry: &Fields) -> bool {
        let Fields { time, what, occupant, owner, by, profile, gateway, sensor, zone } = entry;
        let is_profile = |key: &String| match key.split_once('/') {
            // A pause of all of an occupant's profiles concerns each of them.
            Some((name, _)) if *what == What::Pause && profile.is_none() => is(occupant, name),
            Some((name, id)) => is(profile, id) && (is(occupant, name) || is(owner, name)),
            None => is(profile, key),
        };
        let is_sensor = |key: &String| match key.split_once('/') {
            Some((place, name)) => is(sensor, name) && is(gateway, place),
            None => is(sensor, key),
        };
        let is_in_zone = |wanted: &Zone| {
            zone.as_ref().and_then(|zone| Zone::new(&zone.0).ok()).is_some_and(|zone| {
                // The silence of a floor concerns each of its rooms.
                wanted.covers(&zone) || sensor.is_none() && zone.covers(wanted)
            })
        };
        self.since.is_none_or(|since| since <= *time)
            && self.until.is_none_or(|until| *time < until)
            && meets(&self.what, |wanted| wanted == what)
            && meets(&self.occupants, |name| [occupant, owner, by].iter().any(|it| is(it, name)))
            && meets(&self.profiles, is_profile)
            && meets(&self.sensors, is_sensor)
            && meets(&self.zones, is_in_zone)
    }
}
