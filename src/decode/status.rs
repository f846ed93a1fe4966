//! Counting what each source brings, for `status` and the log.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::refusal::Fault;
use super::{Cause, Reach, Refusal, Source};
use crate::event::{Name, Schema, Value};
use crate::time::{Now, Span, Tick};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IntakeStatus {
    pub sources: Vec<SourceReport>,
    /// Radio devices and probes that no `[sensor]` names, the most recently heard first.
    pub unnamed: Vec<UnnamedDevice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceReport {
    pub source: String,
    pub format: String,
    pub state: SourceState,
    /// Why it is disconnected.
    pub error: Option<String>,
    /// Messages, lines and replies.
    pub received: u64,
    pub readings: u64,
    /// Copies of a radio reading that were dropped.
    pub repeats: u64,
    pub last_received: Option<Timestamp>,
    pub refused: Vec<RefusalSummary>,
    /// Whether all that it has brought lately was refused: everything since the start, or else
    /// several messages in a row.
    #[serde(default)]
    pub all_refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceState {
    /// An MQTT source, which is as connected as the broker is.
    Listening,
    Connecting,
    Connected,
    Disconnected,
}

/// The refusals of one cause, and the last of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusalSummary {
    pub cause: Cause,
    pub count: u64,
    pub time: Timestamp,
    pub reason: String,
    pub input: String,
}

/// A radio device or a probe that has been heard, and that no `[sensor]` names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnnamedDevice {
    /// What to write after `device =`.
    pub device: String,
    pub source: String,
    /// The name under which it is matched meanwhile. A radio device has none.
    pub sensor: Option<Name>,
    pub readings: u64,
    pub last_heard: Timestamp,
    pub values: BTreeMap<String, Value>,
}

impl std::fmt::Display for SourceState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            SourceState::Listening => "listening",
            SourceState::Connecting => "connecting",
            SourceState::Connected => "connected",
            SourceState::Disconnected => "disconnected",
        })
    }
}

/// What one source has brought since the start.
#[derive(Debug)]
pub(super) struct SourceCounters {
    pub label: String,
    pub state: SourceState,
    pub reach: Reach,
    pub received: u64,
    pub readings: u64,
    pub repeats: u64,
    pub last_received: Option<Timestamp>,
    refused: Vec<CauseCounter>,
    streak: Option<Streak>,
}

/// Refusals with no reading between them.
#[derive(Debug)]
struct Streak {
    /// The source's count of readings throughout.
    readings: u64,
    /// Its count of messages at the first refusal and at the last.
    received: RangeInclusive<u64>,
}

#[derive(Debug)]
struct CauseCounter {
    last: Fault,
    count: u64,
    time: Timestamp,
    topic: String,
    input: Vec<u8>,
    /// The log says nothing more about this cause until then.
    quiet_until: Tick,
    quiet_for: Span,
}

impl SourceCounters {
    /// How many refused messages in a row show that a source which worked no longer does.
    const STREAK: u64 = 3;
    const FIRST_QUIET: Span = Span::minutes(1);
    const LONGEST_QUIET: Span = Span::hours(6);

    pub fn new(source: &Source) -> SourceCounters {
        SourceCounters {
            label: source.label(),
            state: if source.is_wired() { SourceState::Connecting } else { SourceState::Listening },
            reach: Reach::default(),
            received: 0,
            readings: 0,
            repeats: 0,
            last_received: None,
            refused: Vec::new(),
            streak: None,
        }
    }

    /// Counts a refusal, and returns the count if it is time for a line in the log. A cause that
    /// persists is logged less and less often.
    pub fn refuse(&mut self, now: Now, fault: Fault, topic: &str, input: &[u8]) -> Option<u64> {
        let first = self.current_streak().map_or(self.received, |it| *it.received.start());
        self.streak = Some(Streak { readings: self.readings, received: first..=self.received });
        let known = self.refused.iter().position(|count| count.last.cause == fault.cause);
        let at = known.unwrap_or_else(|| {
            let (topic, input, quiet_for) = Default::default();
            let (time, quiet_until) = (now.wall, now.tick);
            self.refused.push(CauseCounter {
                last: fault,
                count: 0,
                time,
                topic,
                input,
                quiet_until,
                quiet_for,
            });
            self.refused.len() - 1
        });
        let count = &mut self.refused[at];
        (count.last, count.time, count.count) = (fault, now.wall, count.count + 1);
        topic[..topic.floor_char_boundary(Refusal::EXCERPT_BYTES)].clone_into(&mut count.topic);
        input[..input.len().min(Refusal::EXCERPT_BYTES + 1)].clone_into(&mut count.input);
        if now.tick < count.quiet_until {
            return None;
        }
        count.quiet_for = match now.tick - count.quiet_until > SourceCounters::LONGEST_QUIET {
            true => SourceCounters::FIRST_QUIET,
            false => Span(count.quiet_for.0 * 4)
                .clamp(SourceCounters::FIRST_QUIET, SourceCounters::LONGEST_QUIET),
        };
        count.quiet_until = now.tick + count.quiet_for;
        Some(count.count)
    }

    pub fn report(&self, source: &Source, schema: &Schema) -> SourceReport {
        let refused = self.refused.iter().map(|count| {
            let last = count.last.refusal(schema, &self.label, &count.input);
            let last = Refusal { topic: &count.topic, ..last };
            let (reason, input) = (last.reason(), last.excerpt());
            RefusalSummary {
                cause: last.cause,
                count: count.count,
                time: count.time,
                reason,
                input,
            }
        });
        SourceReport {
            source: self.label.clone(),
            format: source.format.to_string(),
            state: self.state,
            error: self.reach.error.clone(),
            received: self.received,
            readings: self.readings,
            repeats: self.repeats,
            last_received: self.last_received,
            refused: refused.collect(),
            all_refused: self.current_streak().is_some_and(|Streak { readings, received }| {
                *readings == 0 || received.end() - received.start() + 1 >= SourceCounters::STREAK
            }),
        }
    }

    fn current_streak(&self) -> Option<&Streak> {
        self.streak.as_ref().filter(|streak| streak.readings == self.readings)
    }
}
