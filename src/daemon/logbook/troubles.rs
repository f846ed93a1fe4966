//! When each trouble began and ended.

use std::collections::BTreeMap;

use crate::allowance::{Allowance, Rate};
use crate::log::{Entry, What};
use crate::time::{Now, Span};

/// A shorter trouble is not logged, so that a start's first dialling passes.
const LASTS: Span = Span(900);
/// A trouble that returns within this time is still the same one.
const GONE_FOR: Span = Span::seconds(30);
/// A trouble whose words keep changing must not wear the card. Past this, new ones wait their turn.
const BEGINNINGS: Rate = Rate { per_day: 500, burst: 200 };

#[derive(Default)]
pub(super) struct Troubles {
    known: BTreeMap<String, State>,
    allowance: Allowance,
}

enum State {
    Seen(Now),
    Logged,
    Gone(Now),
}

fn ending(trouble: &str, at: Now) -> Entry {
    Entry::new(at.wall, What::Trouble, &format!("No longer: {trouble}")).with("action", "ended")
}

impl Troubles {
    pub fn update(&mut self, now: Now, present: &[String]) -> Vec<Entry> {
        let mut entries = Vec::new();
        self.known.retain(|trouble, state| {
            match (&*state, present.contains(trouble)) {
                (State::Seen(_), false) => return false,
                (State::Seen(since), true) => {
                    if since.tick + LASTS <= now.tick
                        && self.allowance.try_spend(now.tick, BEGINNINGS, 1)
                    {
                        let entry = Entry::new(since.wall, What::Trouble, trouble);
                        entries.push(entry.with("action", "began"));
                        *state = State::Logged;
                    }
                }
                (_, true) => *state = State::Logged,
                (State::Logged, false) => *state = State::Gone(now),
                (State::Gone(at), false) if now.tick < at.tick + GONE_FOR => {}
                (State::Gone(at), false) => {
                    entries.push(ending(trouble, *at));
                    return false;
                }
            }
            true
        });
        for trouble in present {
            self.known.entry(trouble.clone()).or_insert(State::Seen(now));
        }
        entries
    }

    /// The endings that have not been logged yet.
    pub fn finish(&self) -> impl Iterator<Item = Entry> {
        self.known.iter().filter_map(|(trouble, state)| match state {
            State::Gone(at) => Some(ending(trouble, *at)),
            State::Seen(_) | State::Logged => None,
        })
    }
}
