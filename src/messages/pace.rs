//! The pace of normal messages: at once for news, and ever more rarely for a profile that keeps on.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;

use crate::gateway::Kind;
use crate::time::{Span, Tick};

/// How long news waits for whatever else the same cause sets off.
pub const GATHER: Span = Span::seconds(1);
/// The most messages within one `quiet`, from all profiles together.
const BURST: usize = 3;
/// A profile's hold doubles up to this many times `quiet`.
const LONGEST_HOLD: i64 = 16;
/// After this many times `quiet` without a notification, a profile or sensor is calm again.
const CALM: i64 = 10;

/// The pace of one occupant's channel. Each message takes along all that waits.
#[derive(Default)]
pub struct Pace {
    /// By the hash of each one's id.
    profiles: HashMap<u64, Activity>,
    /// When each pair of profile and sensor was last heard of, by its hash.
    sensors: HashMap<u64, Tick>,
    messages: Burst,
    /// The messages with a sensor's first raising. They have an allowance of their own, which
    /// other sensors' chatter cannot use up.
    first_raisings: Burst,
    has_first_raising: bool,
    due: Option<Tick>,
}

/// A profile that has been heard from lately.
#[derive(Default)]
struct Activity {
    heard: Tick,
    held_until: Option<Tick>,
    /// The last hold, in times `quiet`.
    hold: i64,
    waits: bool,
    /// Whether more than reminders wait. Reminders come as often as someone chose, so they do not
    /// lengthen the hold.
    has_changed: bool,
}

/// When the latest messages went.
#[derive(Default)]
struct Burst(VecDeque<Tick>);

impl Pace {
    pub fn heard(&mut self, now: Tick, quiet: Span, profile: &str, sensor: impl Hash, kind: Kind) {
        let activity = self.profiles.entry(self.profiles.hasher().hash_one(profile)).or_default();
        if activity.is_over(now, quiet) {
            *activity = Activity::default();
        }
        (activity.heard, activity.waits) = (now, true);
        activity.has_changed |= kind != Kind::Reminder;
        let last_heard =
            self.sensors.insert(self.sensors.hasher().hash_one((profile, sensor)), now);
        let is_first_raising = matches!(kind, Kind::Raised | Kind::Match)
            && last_heard.is_none_or(|heard| is_calm(heard, now, quiet));
        self.has_first_raising |= is_first_raising;
        let held_until = match is_first_raising {
            true => self.first_raisings.held_until(quiet),
            false => self.messages.held_until(quiet).max(activity.held_until),
        };
        let due = held_until.into_iter().fold(now + GATHER.min(quiet), Tick::max);
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }

    /// When what waits is to be sent.
    pub fn due(&self) -> Option<Tick> {
        self.due
    }

    /// All that was heard is going out.
    pub fn sent(&mut self, now: Tick, quiet: Span) {
        self.due = None;
        self.messages.add(now);
        if std::mem::take(&mut self.has_first_raising) {
            self.first_raisings.add(now);
        }
        self.sensors.retain(|_, heard| !is_calm(*heard, now, quiet));
        self.profiles.retain(|_, activity| {
            if std::mem::take(&mut activity.waits) {
                activity.hold = match std::mem::take(&mut activity.has_changed) {
                    true => (activity.hold * 2).clamp(1, LONGEST_HOLD),
                    false => 1,
                };
                activity.held_until = Some(now + Span(quiet.0 * activity.hold));
            }
            !activity.is_over(now, quiet)
        });
    }
}

impl Activity {
    fn is_over(&self, now: Tick, quiet: Span) -> bool {
        !self.waits && is_calm(self.heard, now, quiet)
    }
}

impl Burst {
    fn add(&mut self, now: Tick) {
        self.0.push_back(now);
        self.0.drain(..self.0.len().saturating_sub(BURST));
    }

    fn held_until(&self, quiet: Span) -> Option<Tick> {
        self.0.front().filter(|_| self.0.len() == BURST).map(|first| *first + quiet)
    }
}

pub fn is_calm(heard: Tick, now: Tick, quiet: Span) -> bool {
    now >= heard + Span(quiet.0 * CALM)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which messages go, for notifications of `PROFILE[/SENSOR]` at these seconds.
    fn messages<S: AsRef<str>>(notifications: impl IntoIterator<Item = (i64, S)>) -> Vec<i64> {
        let (mut pace, mut sent, quiet) = (Pace::default(), Vec::new(), Span::minutes(1));
        for (second, profile) in notifications {
            let (now, profile) = (Tick(second * 1000), profile.as_ref());
            if let Some(due) = pace.due().filter(|due| *due <= now) {
                pace.sent(due, quiet);
                sent.push(due);
            }
            let (profile, sensor) = profile.split_once('/').unwrap_or((profile, ""));
            let kind = if profile == "reminder" { Kind::Reminder } else { Kind::Raised };
            pace.heard(now, quiet, profile, sensor, kind);
        }
        sent.into_iter().chain(pace.due()).map(|tick| tick.0 / 1000).collect()
    }

    #[test]
    fn lone_notifications_wait_a_second() {
        assert_eq!(messages([(0, "a"), (300, "a"), (4000, "a")]), [1, 301, 4001]);
    }

    #[test]
    fn a_short_flap_is_its_first_notification_and_one_summary() {
        assert_eq!(messages((0..25).map(|n| (n * 2, "a"))), [1, 61]);
    }

    #[test]
    fn an_hour_of_flapping_is_a_handful_of_messages_at_any_rate() {
        for every in [1, 20, 90, 240] {
            let sent = messages((0..3600).step_by(every).map(|second| (second, "a")));
            assert!(sent.len() <= 9, "{every}: {sent:?}");
            assert!(sent.windows(2).all(|pair| pair[1] - pair[0] <= 16 * 60), "{sent:?}");
        }
    }

    #[test]
    fn a_flapping_profile_does_not_delay_another() {
        let flaps = (0..2000).map(|second| (second, "a"));
        assert_eq!(messages(flaps.chain([(2000, "frost")])).last(), Some(&2001));
    }

    #[test]
    fn a_first_raising_waits_for_no_other_sensors_chatter() {
        for quiet_second in 1000..1100 {
            let chatterer = |second| ["flood/sump", "a", "b", "c", "d"][second as usize / 7 % 5];
            let chatter = (0..quiet_second).map(|second| (second, chatterer(second)));
            let sent = messages(chatter.chain([(quiet_second, "flood/cellar")]));
            assert!(sent.last() <= Some(&(quiet_second + 1)), "{sent:?}");
        }
    }

    #[test]
    fn a_storm_across_profiles_ends_in_one_summary() {
        assert_eq!(messages((0..29).map(|n| (n * 2, format!("p{n}")))), [1, 3, 5, 61]);
    }

    #[test]
    fn reminders_keep_their_own_rhythm() {
        let sent = messages((0..12).map(|n| (n * 120, "reminder")));
        assert_eq!(sent, (0..12).map(|n| n * 120 + 1).collect::<Vec<_>>());
    }
}
