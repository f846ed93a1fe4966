//! State on its way to and from the disk, as records that the logic can make without any I/O.
//!
//! A record is a JSON value under a key in a namespace. Each part of the gateway names its own namespace
//! and owns the shape of what is in it.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The name of one kind of record. It is part of the stored format, whose tables call it `shelf`.
pub type Namespace = &'static str;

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
    entries: Vec<(Namespace, Range<usize>, Option<Range<usize>>)>,
}

impl Changes {
    pub fn put(&mut self, namespace: Namespace, key: &str, value: &impl Serialize) {
        let start = self.values.len();
        match serde_json::to_writer(&mut self.values, value) {
            Ok(()) => self.push(namespace, key, Some(start..self.values.len())),
            Err(error) => tracing::error!("cannot save {namespace} {key:?}: {error}"),
        }
    }

    /// Puts a record, or with no value deletes it.
    pub fn write(&mut self, namespace: Namespace, key: &str, value: Option<impl Serialize>) {
        match value {
            Some(value) => self.put(namespace, key, &value),
            None => self.delete(namespace, key),
        }
    }

    pub fn delete(&mut self, namespace: Namespace, key: &str) {
        self.push(namespace, key, None);
    }

    fn push(&mut self, namespace: Namespace, key: &str, value: Option<Range<usize>>) {
        let start = self.keys.len();
        self.keys.push_str(key);
        self.entries.push((namespace, start..self.keys.len(), value));
    }

    /// Moves all of `other` to the end of these.
    pub fn append(&mut self, other: &mut Changes) {
        for (namespace, key, value) in other.iter() {
            let start = self.values.len();
            self.values.extend_from_slice(value.unwrap_or_default());
            self.push(namespace, key, value.map(|_| start..self.values.len()));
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

    /// Namespace, key and JSON of each change; no JSON means a deletion.
    pub fn iter(&self) -> impl Iterator<Item = (Namespace, &str, Option<&[u8]>)> {
        self.entries.iter().map(|(namespace, key, value)| {
            (*namespace, &self.keys[key.clone()], value.clone().map(|value| &self.values[value]))
        })
    }
}

/// Every record that an earlier run left.
#[derive(Clone, Debug, Default)]
pub struct Saved {
    namespaces: BTreeMap<String, Log>,
}

/// The writes to one namespace, end to end: a map would take twice the memory for a million alerts,
/// and leave the heap in holes. An empty value is a deletion.
#[derive(Clone, Debug, Default)]
struct Log {
    keys: String,
    values: Vec<u8>,
    /// Where each write's key and value end.
    ends: Vec<(usize, usize)>,
}

impl Log {
    fn write(&self, index: usize) -> (&str, &[u8]) {
        let start = index.checked_sub(1).map_or((0, 0), |before| self.ends[before]);
        let end = self.ends[index];
        (&self.keys[start.0..end.0], &self.values[start.1..end.1])
    }

    /// The last write under each key, in order of key.
    fn records(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let key = |index: &usize| self.write(*index).0;
        let mut order = Vec::from_iter(0..self.ends.len());
        // The store hands them over nearly in order, which a stable sort makes use of.
        order.sort_by_key(key);
        order.reverse();
        order.dedup_by_key(|index| key(index));
        order.into_iter().rev().map(|index| self.write(index)).filter(|(_, json)| !json.is_empty())
    }
}

impl Saved {
    /// Writes one record, or with no value deletes it.
    pub fn set(&mut self, namespace: &str, key: &str, value: Option<&[u8]>) {
        let log = match self.namespaces.get_mut(namespace) {
            Some(log) => log,
            None => self.namespaces.entry(namespace.to_owned()).or_default(),
        };
        log.keys.push_str(key);
        log.values.extend_from_slice(value.unwrap_or_default());
        log.ends.push((log.keys.len(), log.values.len()));
    }

    pub fn apply(&mut self, changes: &Changes) {
        changes.iter().for_each(|(namespace, key, value)| self.set(namespace, key, value));
    }

    /// One record, if it is there and parses. It searches the namespace from end to end.
    pub fn get<T: DeserializeOwned>(&self, namespace: Namespace, key: &str) -> Option<T> {
        let log = self.namespaces.get(namespace)?;
        let mut writes = (0..log.ends.len()).map(|index| log.write(index));
        serde_json::from_slice(writes.rfind(|write| write.0 == key)?.1).ok()
    }

    /// The records of a namespace in order of key. One that does not parse is logged and passed over.
    pub fn read<T: DeserializeOwned>(
        &self,
        namespace: Namespace,
    ) -> impl Iterator<Item = (&str, T)> {
        self.namespaces.get(namespace).into_iter().flat_map(Log::records).filter_map(
            move |(key, json)| {
                serde_json::from_slice(json)
                    .inspect_err(|error| {
                        tracing::error!("saved {namespace} {key:?} is damaged: {error}")
                    })
                    .ok()
                    .map(|value| (key, value))
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_write_under_a_key_counts() {
        let mut saved = Saved::default();
        let writes =
            [("b", "1"), ("c", "2"), ("a", "3"), ("b", "4"), ("c", ""), ("a", ""), ("a", "5")];
        for (key, json) in writes {
            saved.set("namespace", key, (!json.is_empty()).then_some(json.as_bytes()));
        }
        assert_eq!(Vec::from_iter(saved.read("namespace")), [("a", 5), ("b", 4)]);
        assert_eq!(["b", "c"].map(|key| saved.get("namespace", key)), [Some(4), None]);
    }
}
