//! What an occupant wants to hear about: conditions, places, schedules and messages.

mod area;
mod arithmetic;
mod calls;
mod clause;
mod definitions;
mod escalation;
mod exceptions;
mod grant;
mod linear;
mod measure;
mod number;
mod operand;
mod parse;
mod pattern;
mod preferences;
mod print;
mod redundancy;
mod scanner;
mod schedule;
mod stay;
mod syntax;
mod template;
mod term;

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub use area::{Area, Part, Place, Reach};
pub use calls::functions;
pub use clause::{Clause, MAX_COMPARED_TERMS};
pub use definitions::Definitions;
pub use escalation::{Priority, Step};
pub use exceptions::Exceptions;
pub use grant::{Grant, Occupant, Occupants};
pub use measure::Measure;
pub use parse::{MAX_CONDITION_BYTES, MAX_NESTING};
pub use pattern::ZonePattern;
pub use preferences::{ChannelKind, EmailAddress, Preferences, QuietHours};
pub use redundancy::redundant;
pub use schedule::{BadWindow, Schedule};
pub use stay::{Standing, Stay};
pub use syntax::{Comparison, Syntax, SyntaxError};
pub use template::{Piece, Placeholder, Template};
pub use term::{Aggregate, Formula, Term, Window};

use crate::event::{Attr, AttrSet, Name, Zone};
use crate::time::Span;

/// A profile, ready for the gateway. Its parts are shared, since thousands of profiles have equal ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub key: ProfileKey,
    pub area: Arc<Area>,
    /// With this, it is about each zone of this shape, and `area` has the sensors in those.
    pub per: Option<Arc<ZonePattern>>,
    pub when: Arc<Clause>,
    pub until: Option<Arc<Clause>>,
    pub whiles: Box<[Arc<While>]>,
    pub during: Option<Arc<Schedule>>,
    /// How long `when` must hold before the alert is raised: the key `for`.
    pub hold: Span,
    pub repeat: Option<Span>,
    pub notify: Notify,
    pub message: Option<Arc<Template>>,
    pub pausable: bool,
    pub priority: Priority,
    /// In the order in which they fall due, and never empty.
    pub escalate: Option<Arc<[Step]>>,
}

/// A condition that some sensor in `area` must meet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct While {
    pub area: Arc<Area>,
    pub when: Arc<Clause>,
    /// `{zone}`: the sensor must also be in the zone that the profile's `when` is about.
    pub same_zone: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Notify {
    /// An alert is raised when the profile starts to hold, and ends when it stops.
    #[default]
    Changes,
    /// A `match` notification is sent for every event after which the profile holds.
    Every,
}

/// `occupant/id`: a profile's name among all profiles, and the end of its topics.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ProfileKey(Arc<str>);

impl Profile {
    /// Whether it is about the gateway's own troubles.
    pub fn watches_troubles(&self) -> bool {
        self.when.named().contains(Attr::GATEWAY_TROUBLE)
    }

    /// The steps of `escalate`.
    pub fn steps(&self) -> &[Step] {
        self.escalate.as_deref().unwrap_or_default()
    }

    /// The attributes whose values its notifications carry.
    pub fn shown_attrs(&self) -> AttrSet {
        let in_message = self.message.as_ref().map_or(AttrSet::EMPTY, |message| message.attrs());
        self.deciding_attrs().union(in_message)
    }

    /// The attributes named in `when` and `until`.
    pub fn deciding_attrs(&self) -> AttrSet {
        self.when.named().union(self.until.as_ref().map_or(AttrSet::EMPTY, |until| until.named()))
    }

    /// Its own area, then those of its `while` entries.
    pub fn areas(&self) -> impl Iterator<Item = &Area> {
        std::iter::once(&*self.area).chain(self.whiles.iter().map(|entry| &*entry.area))
    }

    /// `when`, `until` and the conditions of its `while` entries, each with its area.
    pub fn clauses(&self) -> impl Iterator<Item = (&Area, &Clause)> {
        let own = [&self.when].into_iter().chain(&self.until).map(|it| (&*self.area, &**it));
        own.chain(self.whiles.iter().map(|entry| (&*entry.area, &*entry.when)))
    }

    /// The terms of its conditions and of its message, each with the area that it is worked out for.
    pub fn terms(&self) -> impl Iterator<Item = (&Area, &Arc<Term>)> {
        let shown = self.message.iter().flat_map(|message| message.terms());
        let compared =
            self.clauses().flat_map(|(area, it)| it.terms().iter().map(move |term| (area, term)));
        compared.chain(shown.map(|term| (&*self.area, term)))
    }

    /// The sensors of this gateway that it names with `of`, some perhaps more than once.
    pub fn other_sensors(&self) -> impl Iterator<Item = &Name> {
        self.terms().flat_map(|(_, term)| term.other_sensors())
    }

    /// The zones of this gateway that it names, and those of the sensors that it names.
    pub fn local_zones(
        &self,
        zone_of: &impl Fn(&Name) -> Option<Zone>,
    ) -> impl Iterator<Item = Zone> {
        let local = self.areas().filter(|area| area.reach().contains(&Reach::Here));
        let of_parts = local.flat_map(Area::parts).filter_map(|part| match part {
            Part::Everywhere => None,
            Part::Zone(zone) => Some(Zone::clone(zone)),
            Part::Sensor(sensor) => zone_of(sensor),
            Part::Pattern(pattern) => pattern.stem(),
        });
        of_parts.chain(self.other_sensors().filter_map(zone_of))
    }

    /// A hash of the profile's rules, which tells whether a stored alert was raised under the same
    /// ones. Stores hold it, so it must depend only on what the rules mean and never on their layout
    /// in memory.
    pub fn fingerprint(&self) -> u32 {
        let entry = |entry: &While| digest(&entry.scope(), [entry.when.digest.cast_signed()]);
        let parts = [
            self.when.digest,
            self.until.as_ref().map_or(0, |until| until.digest),
            self.whiles.iter().map(|it| entry(it)).fold(0, u64::wrapping_add),
            self.during.as_ref().map_or(0, |during| during.digest()),
            self.hold.0.cast_unsigned(),
        ];
        digest("", parts.map(u64::cast_signed)) as u32
    }
}

impl While {
    /// Its scope in words.
    pub fn scope(&self) -> String {
        if self.same_zone { "the same zone".to_owned() } else { self.area.to_string() }
    }
}

/// A hash that is the same in every release and on every board.
fn digest(label: &str, numbers: impl IntoIterator<Item = i64>) -> u64 {
    let hash = |seed, number: i64| xxh3_64_with_seed(&number.to_le_bytes(), seed);
    numbers.into_iter().fold(xxh3_64(label.as_bytes()), hash)
}

impl ProfileKey {
    pub fn new(occupant: &Name, id: &Name) -> ProfileKey {
        ProfileKey([occupant.as_str(), id.as_str()].join("/").into())
    }

    /// The key under which another occupant hears of this profile.
    pub fn for_occupant(&self, occupant: &Name) -> ProfileKey {
        ProfileKey([occupant.as_str(), self.id()].join("/").into())
    }

    /// Its occupant and its id.
    #[inline]
    pub fn parts(&self) -> (&str, &str) {
        // For so few bytes, this is quicker than `split_once`.
        let slash = self.0.bytes().position(|byte| byte == b'/');
        slash.map_or(("", ""), |slash| (&self.0[..slash], &self.0[slash + 1..]))
    }

    pub fn occupant(&self) -> &str {
        self.parts().0
    }

    pub fn id(&self) -> &str {
        self.parts().1
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The bounds between which all keys of one occupant sort.
    pub fn range_of(occupant: &str) -> std::ops::Range<ProfileKey> {
        // `0` is the character after `/`.
        ProfileKey(format!("{occupant}/").into())..ProfileKey(format!("{occupant}0").into())
    }
}

impl FromStr for ProfileKey {
    type Err = String;

    fn from_str(text: &str) -> Result<ProfileKey, String> {
        let (occupant, id) =
            text.split_once('/').ok_or("write OCCUPANT/PROFILE, such as ada/too-warm")?;
        let name = |text| Name::new(text).map_err(|error| error.to_string());
        Ok(ProfileKey::new(&name(occupant)?, &name(id)?))
    }
}

impl TryFrom<String> for ProfileKey {
    type Error = String;
    fn try_from(text: String) -> Result<ProfileKey, String> {
        text.parse()
    }
}

impl Borrow<str> for ProfileKey {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ProfileKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
