//! One name's tenancy, as the office's list describes it from one edit and one day to the next.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::profile::{Occupant, Standing};
use crate::time::{Now, Span, Tick};

/// Edits that are at most this far apart count as steps of one handover.
pub(super) const HANDOVER_TAKES: Span = Span::hours(24);
/// How long what was a leaver's is kept, out of force, in case the office extends their stay.
pub(super) const LEAVERS_ARE_KEPT: Span = Span::hours(30 * 24);

/// Who has a name now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tenancy {
    /// Changes when the name passes to another person.
    pub id: u64,
    pub standing: Standing,
    /// Readings of their home from before this are not theirs to see. There is none for someone
    /// without `moves_in` who has been in the same home since the gateway's first list.
    pub since: Option<Timestamp>,
}

/// What tells one person from the next under the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Person {
    name: Option<String>,
    moves_in: Option<Date>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TenancyRecord {
    id: u64,
    standing: Standing,
    /// Whether it came from a list of occupants or had dates, so that it ends with its row.
    is_managed: bool,
    person: Person,
    /// What `person` was before the first of some recent edits, and when that edit came.
    earlier: Option<(Person, Tick)>,
    /// When they got their home or their name, unless `moves_in` was stated at the same time.
    home_since: Option<Timestamp>,
    /// When they left, for as long as their things are kept.
    left: Option<Tick>,
}

/// What a review has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Arrives,
    Leaves,
    /// The name has passed on, or its last holder has been gone for long.
    IsOver,
}

impl Person {
    pub fn of(occupant: &Occupant) -> Person {
        Person { name: occupant.name.clone(), moves_in: occupant.stay.moves_in }
    }

    /// Whether this is someone else than `before`: a new `name` with a new `moves_in`.
    pub fn succeeds(&self, before: &Person) -> bool {
        self.has_new_date(before) && self.likeness(before).is_some_and(|likeness| likeness < 1.0)
    }

    /// Whether the names differ by more than a corrected spelling.
    pub fn is_unlike(&self, before: &Person) -> bool {
        self.likeness(before).is_some_and(|likeness| likeness < 0.6)
    }

    fn has_new_date(&self, before: &Person) -> bool {
        self.moves_in.is_some() && self.moves_in != before.moves_in
    }

    /// From 0 to 1, whatever the case and the order of the words. `None` if a name is not known.
    fn likeness(&self, other: &Person) -> Option<f64> {
        let sorted = |name: &String| {
            let name = name.to_lowercase();
            let mut words = Vec::from_iter(name.split([' ', ',']).filter(|word| !word.is_empty()));
            words.sort_unstable();
            words.join(" ")
        };
        let (own, other) = (self.name.as_ref()?, other.name.as_ref()?);
        Some(match own == other {
            true => 1.0,
            false => strsim::normalized_levenshtein(&sorted(own), &sorted(other)),
        })
    }
}

impl TenancyRecord {
    pub fn tenancy(&self, timezone: &TimeZone) -> Tenancy {
        let first_day = self.person.moves_in.and_then(|day| timezone.to_timestamp(day.into()).ok());
        let since = self.home_since.max(first_day);
        Tenancy { id: self.id, standing: self.standing, since }
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// Whether a later day can change it, with no edit.
    pub fn is_waiting(&self, listed: Option<&Occupant>) -> bool {
        self.left.is_some() || listed.is_some_and(|occupant| occupant.stay.has_dates())
    }

    /// Takes in what the files say of the name today. `has_moved` says that its home is a new one.
    pub fn review(
        &mut self,
        now: Now,
        today: Date,
        listed: Option<&Occupant>,
        has_moved: bool,
    ) -> Option<Turn> {
        let is_another = listed.is_some_and(|occupant| self.take_row(now, occupant, has_moved));
        let standing = match listed {
            Some(occupant) => occupant.stay.standing(today),
            None if self.is_managed => Standing::Left,
            None => Standing::Unlisted,
        };
        let before = std::mem::replace(&mut self.standing, standing);
        let was_forgotten = before == Standing::Left && self.left.is_none();
        if was_forgotten && standing == Standing::Present && !is_another {
            // Whatever dates the row has, others may have lived there meanwhile.
            self.home_since = Some(now.wall);
        }
        match standing {
            Standing::Left if before != standing || is_another => self.left = Some(now.tick),
            Standing::Left => (),
            _ => self.left = None,
        }
        if is_another || self.left.take_if(|left| *left + LEAVERS_ARE_KEPT <= now.tick).is_some() {
            self.id += 1;
            self.person = listed.map(Person::of).unwrap_or_default();
            return Some(Turn::IsOver);
        }
        match (before, standing) {
            (Standing::Coming | Standing::Left, Standing::Present) => Some(Turn::Arrives),
            (Standing::Present, Standing::Coming | Standing::Left) => Some(Turn::Leaves),
            (Standing::Unlisted | Standing::Coming, Standing::Left) => Some(Turn::Leaves),
            _ => None,
        }
    }

    /// Returns whether the row is another person's.
    fn take_row(&mut self, now: Now, occupant: &Occupant, has_moved: bool) -> bool {
        let mut person = Person::of(occupant);
        // A name that is left out for one edit must still be there to compare the next with.
        person.name = person.name.or_else(|| self.person.name.clone());
        self.earlier.take_if(|(_, edited)| *edited + HANDOVER_TAKES <= now.tick);
        let is_second_step = (self.earlier.as_ref())
            .is_some_and(|(before, _)| person.is_unlike(before) && person.has_new_date(before));
        let follows_leaver = self.standing == Standing::Left && person.is_unlike(&self.person);
        let is_another = person.succeeds(&self.person) || is_second_step || follows_leaver;
        if has_moved || is_another {
            let is_dated = person.has_new_date(&self.person) || is_second_step;
            self.home_since = (!is_dated).then_some(now.wall);
        }
        if is_another {
            self.earlier = None;
        } else if person != self.person && self.person.name.is_some() {
            self.earlier.get_or_insert_with(|| (self.person.clone(), now.tick));
        }
        self.person = person;
        self.is_managed = occupant.is_from_list || occupant.stay.has_dates();
        is_another
    }

    /// The name has passed on by other means than an edit of its row.
    pub fn pass_on(&mut self, now: Now, listed: Option<&Occupant>) {
        *self = TenancyRecord {
            id: self.id + 1,
            standing: if listed.is_some() { self.standing } else { Standing::Unlisted },
            is_managed: self.is_managed && listed.is_some(),
            person: listed.map(Person::of).unwrap_or_default(),
            home_since: Some(now.wall),
            ..TenancyRecord::default()
        };
    }
}
