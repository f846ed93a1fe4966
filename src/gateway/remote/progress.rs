//! How far the steps of each gateway have been applied, so that none is applied twice.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::saved::{Changes, Namespace, Saved};

/// Under the name of a gateway.
const MARKS: Namespace = "mark";

/// A place in the sequence of one gateway's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub run: u32,
    pub serial: u64,
}

#[derive(Default)]
pub(in crate::gateway) struct Progress {
    marks: BTreeMap<Box<str>, Mark>,
    unsaved: BTreeSet<Box<str>>,
    /// A gateway's first mark is saved at once.
    has_new_gateway: bool,
}

impl Progress {
    pub fn get(&self, gateway: &str) -> Option<Mark> {
        self.marks.get(gateway).copied()
    }

    pub fn set(&mut self, gateway: &str, mark: Mark) {
        match self.marks.get_mut(gateway) {
            Some(known) => *known = mark,
            None => self.has_new_gateway |= self.marks.insert(gateway.into(), mark).is_none(),
        }
        if !self.unsaved.contains(gateway) {
            self.unsaved.insert(gateway.into());
        }
    }

    pub fn restore(&mut self, saved: &Saved) {
        self.marks = saved.read(MARKS).map(|(gateway, mark)| (gateway.into(), mark)).collect();
    }

    /// Whether a mark is waiting that is worth a write of its own. The others go to disk with
    /// whatever their steps caused.
    pub fn needs_commit(&self) -> bool {
        self.has_new_gateway
    }

    pub fn save(&mut self, changes: &mut Changes) {
        self.has_new_gateway = false;
        while let Some(gateway) = self.unsaved.pop_first() {
            changes.put(MARKS, &gateway, &self.marks[&gateway]);
        }
    }
}
