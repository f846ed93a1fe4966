//! The recent past of one value, as much of it as one window function needs.
//!
//! Time is cut at *edges*, a sixtieth of the window's length apart, and a window keeps at most one
//! entry for each. So its memory is bounded whatever the rate of readings, and it begins at most a
//! sixtieth of its length too early. The edges depend only on the length, so the windows of all
//! sensors move together, and a replay cuts time where the next replay does.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::engine::Key;
use crate::profile::Window as Function;
use crate::time::{Span, Tick};

const PARTS: i64 = 60;
/// What `duration` counts for a truth, so that the stored mean of a part keeps enough digits.
const TRUE: f64 = 1e9;

#[derive(Clone)]
pub(super) struct Window {
    function: Function,
    length: Span,
    /// When its input first had a value.
    known_since: Option<Tick>,
    current: Option<Key>,
    /// The latest value that there was, which a gap does not forget.
    latest: Option<Key>,
    changed_at: Tick,
    /// The time that it has been moved to, and the number of the last edge up to then.
    at: Tick,
    edge: i64,
    next_edge_at: Tick,
    entries: VecDeque<Entry>,
    /// The sums over the entries, where they are added up.
    amount: f64,
    weight: f64,
}

/// What is kept of the part that ends at one edge.
///
/// | Function | `amount` | `weight` |
/// |---|---|---|
/// | `mean`, `duration` | value times milliseconds | the milliseconds that had a value |
/// | `changes` | how many there were | 0 |
/// | `lowest`, `highest` | the extreme of the values that ended, unless a later one outdoes it | 1 |
/// | `change` | the value held at the edge, if the part changed it | 0 for no value, else 1 |
#[derive(Clone, Copy)]
struct Entry {
    edge: i64,
    amount: f64,
    weight: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WindowRecord {
    since: Tick,
    at: Tick,
    changed: Tick,
    current: Option<Key>,
    latest: Option<Key>,
    /// For each entry: how many edges it lies after the one before, its amount for each unit of
    /// weight, and its weight less that of the one before.
    parts: Vec<(i64, i64, i64)>,
}

impl WindowRecord {
    /// About how many bytes it takes in the store, with its term's text.
    pub fn size(&self) -> u32 {
        150 + 12 * self.parts.len() as u32
    }
}

impl Window {
    pub fn new(function: Function, length: Span, now: Tick) -> Window {
        let mut window = Window {
            function,
            length: length.max(Span(PARTS)),
            known_since: None,
            current: None,
            latest: None,
            changed_at: now,
            at: now,
            edge: 0,
            next_edge_at: now,
            entries: VecDeque::new(),
            amount: 0.0,
            weight: 0.0,
        };
        window.pass_edge(window.edge_before(now));
        window
    }

    pub fn clear(&mut self, now: Tick) {
        *self = Window::new(self.function, self.length, now);
    }

    /// The time from one edge to the next.
    pub fn part(&self) -> Span {
        Span(self.length.0 / PARTS)
    }

    pub fn at(&self) -> Tick {
        self.at
    }

    pub fn known_since(&self) -> Option<Tick> {
        self.known_since
    }

    /// When its input will have been known for its whole length, unless it has been already.
    pub fn fills_at(&self) -> Option<Tick> {
        self.known_since.map(|since| since + self.length).filter(|full| *full > self.at)
    }

    pub fn is_full(&self) -> bool {
        self.known_since.is_some() && self.fills_at().is_none()
    }

    fn is_weighted(&self) -> bool {
        matches!(self.function, Function::Mean | Function::Duration)
    }

    fn time_of(&self, edge: i64) -> Tick {
        Tick((edge * self.length.0).div_euclid(PARTS))
    }

    /// The last edge at or before `time`.
    fn edge_before(&self, time: Tick) -> i64 {
        ((time.0 + 1) * PARTS - 1).div_euclid(self.length.0)
    }

    /// Lets time pass. A time that has passed already changes nothing.
    #[inline]
    pub fn move_to(&mut self, now: Tick) {
        if now >= self.next_edge_at {
            let reached = self.edge_before(now);
            for edge in (self.edge + 1).max(reached - PARTS + 1)..=reached {
                self.at = self.at.max(self.time_of(edge - 1));
                self.hold_until(self.time_of(edge), edge);
            }
            self.pass_edge(reached);
        }
        self.hold_until(now, self.edge + 1);
    }

    /// The present value holds until `time`, within the part that ends at `edge`.
    #[inline]
    fn hold_until(&mut self, time: Tick, edge: i64) {
        if time <= self.at {
            return;
        }
        let weight = (time - std::mem::replace(&mut self.at, time)).0 as f64;
        if let Some(value) = self.current.filter(|_| self.is_weighted()) {
            let scale = if self.function == Function::Duration { TRUE } else { 1.0 };
            self.add(Entry { edge, amount: value as f64 * scale * weight, weight });
        }
    }

    #[inline]
    fn add(&mut self, entry: Entry) {
        (self.amount, self.weight) = (self.amount + entry.amount, self.weight + entry.weight);
        match self.entries.back_mut().filter(|last| last.edge == entry.edge) {
            Some(last) => {
                (last.amount, last.weight) =
                    (last.amount + entry.amount, last.weight + entry.weight)
            }
            None => self.entries.push_back(entry),
        }
    }

    fn pass_edge(&mut self, edge: i64) {
        (self.edge, self.next_edge_at) = (edge, self.time_of(edge + 1));
        while self.next_to_leave().is_some_and(|leaving| leaving + PARTS <= edge) {
            let Some(left) = self.entries.pop_front() else { break };
            (self.amount, self.weight) = (self.amount - left.amount, self.weight - left.weight);
        }
        if self.entries.is_empty() {
            (self.amount, self.weight) = (0.0, 0.0);
        }
    }

    /// The first entry goes when the window begins at this edge. `change` needs it until the next
    /// one can take its place.
    fn next_to_leave(&self) -> Option<i64> {
        self.entries.get(usize::from(self.function == Function::Change)).map(|entry| entry.edge)
    }

    /// From `now` on the input has this value, or none.
    #[inline]
    pub fn set(&mut self, now: Tick, value: Option<Key>) {
        self.move_to(now);
        if value == self.current {
            return;
        }
        let ended = std::mem::replace(&mut self.current, value);
        self.changed_at = self.at;
        self.known_since.get_or_insert(self.at);
        let edge = || self.edge + i64::from(self.time_of(self.edge) < self.at);
        match (self.function, ended) {
            (Function::Change, _) => {
                let (edge, weight) = (edge(), f64::from(value.is_some()));
                self.entries.pop_back_if(|last| last.edge == edge);
                self.entries.push_back(Entry { edge, amount: value.unwrap_or(0) as f64, weight });
            }
            (Function::Lowest | Function::Highest, Some(ended)) => {
                let (edge, amount) = (edge(), ended as f64);
                let sign = if self.function == Function::Lowest { 1.0 } else { -1.0 };
                while self.entries.pop_back_if(|last| sign * amount <= sign * last.amount).is_some()
                {
                }
                if self.entries.back().is_none_or(|last| last.edge < edge) {
                    self.entries.push_back(Entry { edge, amount, weight: 1.0 });
                }
            }
            (Function::Changes, _) if value.zip(self.latest).is_some_and(|(a, b)| a != b) => {
                self.add(Entry { edge: edge(), amount: 1.0, weight: 0.0 });
            }
            _ => (),
        }
        self.latest = value.or(self.latest);
    }

    /// It has no value while its input has none, nor before that has been known for its length.
    #[inline]
    pub fn value(&self) -> Option<Key> {
        let current = self.current.filter(|_| self.fills_at().is_none())?;
        let first = self.entries.front().map(|entry| entry.amount as Key);
        // Means and durations change only at edges, which spares most readings a search.
        let open = self.entries.back().filter(|last| last.edge > self.edge);
        let (amount, weight) = open.map_or((self.amount, self.weight), |open| {
            (self.amount - open.amount, self.weight - open.weight)
        });
        match self.function {
            Function::Change => self
                .entries
                .front()
                .filter(|held| held.weight > 0.0)
                .map(|it| current - it.amount as Key),
            Function::Mean => (weight > 0.0).then(|| (amount / weight).round() as Key),
            Function::Duration => Some((amount / TRUE).round() as Key),
            Function::Lowest => Some(current.min(first.unwrap_or(current))),
            Function::Highest => Some(current.max(first.unwrap_or(current))),
            Function::Changes => Some(self.amount as Key * 1000),
        }
    }

    /// When its value can next change while its input does not.
    #[inline]
    pub fn due(&self) -> Option<Tick> {
        self.current?;
        self.fills_at().or_else(|| match self.is_weighted() {
            true => (self.changed_at + self.length > self.time_of(self.edge))
                .then_some(self.next_edge_at),
            false => self.next_to_leave().map(|edge| self.time_of(edge + PARTS)),
        })
    }

    /// `None` if its input has never had a value. The mean of each part is rounded.
    pub fn record(&self) -> Option<WindowRecord> {
        let mut before = (self.edge, 0);
        let parts = self.entries.iter().map(|entry| {
            let (edge, weight) = std::mem::replace(&mut before, (entry.edge, entry.weight as i64));
            let amount = (entry.amount / entry.weight.max(1.0)).round() as i64;
            (before.0 - edge, amount, before.1 - weight)
        });
        Some(WindowRecord {
            since: self.known_since?,
            at: self.at,
            changed: self.changed_at,
            current: self.current,
            latest: self.latest,
            parts: parts.collect(),
        })
    }

    pub fn restored(function: Function, length: Span, record: &WindowRecord) -> Window {
        let mut window = Window::new(function, length, record.at);
        (window.known_since, window.changed_at) = (Some(record.since), record.changed);
        (window.current, window.latest) = (record.current, record.latest);
        let (mut edge, mut weight) = (window.edge, 0.0);
        for (later, amount, heavier) in &record.parts {
            (edge, weight) = (edge.saturating_add(*later), weight + *heavier as f64);
            window.add(Entry { edge, amount: *amount as f64 * f64::max(weight, 1.0), weight });
        }
        window
    }
}
