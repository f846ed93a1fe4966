//! State on its way to and from the disk, as records that the logic can make without any I/O.
//!
//! A record is a JSON value under a key on a shelf. Each part of the gateway names its own shelf
//! and owns the shape of what lies on it.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The name of one kind of record. It is part of the stored format.
pub type Shelf = &'static str;

/// How much to write down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// What must not be lost: it goes into the very next commit.
    Essential,
    /// Also the exact values, which are worth a write only now and then.
    Exact,
}

/// Records to write or delete, in order, all or none.
#[derive(Debug, Default)]
pub struct Changes {
    keys: String,
    values: Vec<u8>,
    entries: Vec<(Shelf, Range<usize>, Option<Range<usize>>)>,
}

impl Changes {
    pub fn put(&mut self, shelf: Shelf, key: &str, value: &impl Serialize) {
        let start = self.values.len();
        match serde_json::to_writer(&mut self.values, value) {
            Ok(()) => self.push(shelf, key, Some(start..self.values.len())),
            Err(error) => tracing::error!("cannot save {shelf} {key:?}: {error}"),
        }
    }

    pub fn delete(&mut self, shelf: Shelf, key: &str) {
        self.push(shelf, key, None);
    }

    fn push(&mut self, shelf: Shelf, key: &str, value: Option<Range<usize>>) {
        let start = self.keys.len();
        self.keys.push_str(key);
        self.entries.push((shelf, start..self.keys.len(), value));
    }

    /// Moves all of `other` to the end of these.
    pub fn append(&mut self, other: &mut Changes) {
        for (shelf, key, value) in other.iter() {
            let start = self.values.len();
            self.values.extend_from_slice(value.unwrap_or_default());
            self.push(shelf, key, value.map(|_| start..self.values.len()));
        }
        other.clear();
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn clear(&mut self) {
        self.keys.clear();
        self.values.clear();
        self.entries.clear();
        // The room that a storm needed is not kept.
        self.keys.shrink_to(32 << 10);
        self.values.shrink_to(64 << 10);
        self.entries.shrink_to(1024);
    }

    /// Shelf, key and JSON of each change; no JSON means a deletion.
    pub fn iter(&self) -> impl Iterator<Item = (Shelf, &str, Option<&[u8]>)> {
        self.entries.iter().map(|(shelf, key, value)| {
            (*shelf, &self.keys[key.clone()], value.clone().map(|value| &self.values[value]))
        })
    }
}

/// Every record that an earlier run left.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Saved {
    shelves: BTreeMap<String, BTreeMap<Box<str>, Box<[u8]>>>,
}

impl Saved {
    /// Writes one record, or with no value deletes it.
    pub fn set(&mut self, shelf: &str, key: &str, value: Option<&[u8]>) {
        let records = match self.shelves.get_mut(shelf) {
            Some(records) => records,
            None => self.shelves.entry(shelf.to_owned()).or_default(),
        };
        match value {
            Some(value) => records.insert(key.into(), value.into()),
            None => records.remove(key),
        };
    }

    pub fn apply(&mut self, changes: &Changes) {
        changes.iter().for_each(|(shelf, key, value)| self.set(shelf, key, value));
    }

    /// One record, if it is there and parses.
    pub fn get<T: DeserializeOwned>(&self, shelf: Shelf, key: &str) -> Option<T> {
        serde_json::from_slice(self.shelves.get(shelf)?.get(key)?).ok()
    }

    /// The records of a shelf in order of key. One that does not parse is logged and passed over.
    pub fn read<T: DeserializeOwned>(&self, shelf: Shelf) -> impl Iterator<Item = (&str, T)> {
        self.shelves.get(shelf).into_iter().flatten().filter_map(move |(key, json)| {
            serde_json::from_slice(json)
                .inspect_err(|error| tracing::error!("saved {shelf} {key:?} is damaged: {error}"))
                .ok()
                .map(|value| (&**key, value))
        })
    }
}
