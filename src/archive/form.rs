//! All that a reading says apart from its time and its numbers.
//!
//! A sensor's readings nearly all have the same form, so it is stored once for many. A form names
//! its attributes and their units, which keeps it true whatever becomes of the configuration.
//! These types are part of the stored format.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::event::{Kind, Name, Zone};

/// A sensor in a zone. A sensor that moves has readings in several places.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub sensor: Name,
    pub zone: Option<Zone>,
}

/// Orders the readings that a gateway took by when they reached it. It counts milliseconds like
/// the wall clock, but never goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Arrival(pub i64);

impl Arrival {
    /// Earlier than that of any reading.
    pub const START: Arrival = Arrival(0);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Form {
    pub cause: Cause,
    /// In milliseconds, if the sensor or its source sets it.
    pub stale_after: Option<i64>,
    /// By how much the [`Arrival`] is ahead of the time. An imported reading has none.
    pub arrival_lead: Option<i64>,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Cause {
    Live,
    /// A retained message, with its hash unless nothing can be newer.
    LastKnown(Option<u32>),
    Derived,
    /// No reading: the sensor's port has gone away.
    Unplugged,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Field {
    pub name: Box<str>,
    pub content: Content,
    /// Whether the gateway worked it out, as it does the sums of rain.
    pub is_derived: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Content {
    /// The row has a number, in thousandths of this unit.
    Number(Box<str>),
    /// The row has a number, which is 0 or 1.
    Flag,
    Text(Box<str>),
    /// The sensor sent an impossible value.
    Unknown,
}

/// An attribute of which a place has had values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Reported {
    pub name: Box<str>,
    pub kind: Kind,
    pub unit: Box<str>,
    pub is_derived: bool,
}

impl Field {
    pub fn has_number(&self) -> bool {
        matches!(self.content, Content::Number(_) | Content::Flag)
    }

    pub fn tells_presence(&self) -> bool {
        matches!(&*self.name, "open" | "occupied")
    }

    /// Adds it to `reported` unless it is there.
    pub fn note_in(&self, reported: &mut Vec<Reported>) {
        let (kind, unit) = match &self.content {
            Content::Number(unit) => (Kind::Number, &**unit),
            Content::Flag => (Kind::Boolean, ""),
            Content::Text(_) => (Kind::Text, ""),
            Content::Unknown => return,
        };
        let is_same =
            |it: &&mut Reported| (&it.name, it.kind, &*it.unit) == (&self.name, kind, unit);
        match reported.iter_mut().find(is_same) {
            Some(known) => known.is_derived &= self.is_derived,
            None => {
                let Field { name, is_derived, .. } = self.clone();
                reported.push(Reported { name, kind, unit: unit.into(), is_derived });
            }
        }
    }
}

impl Form {
    /// The fields for which a row has a number, in the order of those numbers.
    pub fn numbered(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.has_number())
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Form>() + self.fields.len() * (size_of::<Field>() + 64)
    }
}

/// Something worked out once for each form. Forms are told apart by their addresses, so it must
/// not outlive the rows that it is used for.
pub(super) struct PerForm<T>(HashMap<usize, T>);

impl<T> Default for PerForm<T> {
    fn default() -> PerForm<T> {
        PerForm(HashMap::default())
    }
}

impl<T> PerForm<T> {
    pub fn get_or(&mut self, form: &Arc<Form>, make: impl FnOnce() -> T) -> &T {
        self.0.entry(Arc::as_ptr(form).addr()).or_insert_with(make)
    }
}

/// Gives equal forms one address.
#[derive(Default)]
pub(super) struct SharedForms {
    forms: foldhash::HashSet<Arc<Form>>,
    size: usize,
}

impl SharedForms {
    pub fn share(&mut self, form: Form) -> Arc<Form> {
        if let Some(known) = self.forms.get(&form) {
            return known.clone();
        }
        self.size += form.size();
        let form = Arc::new(form);
        self.forms.insert(form.clone());
        form
    }

    pub fn size(&self) -> usize {
        self.size
    }
}
