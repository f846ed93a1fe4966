//! When to send: at once for news, and ever more rarely for a profile that keeps on.

use std::collections::{BTreeMap, VecDeque};

use crate::time::{Span, Tick};

/// How long news waits for whatever else the same cause sets off.
const GATHER: Span = Span::seconds(1);
/// The most messages within one `quiet`, from all profiles together.
const BURST: usize = 3;
/// A profile's hold doubles up to this many times `quiet`.
const LONGEST_HOLD: i64 = 16;
/// After this many times `quiet` without a notification, a profile's next one is news again.
const CALM: i64 = 10;

/// The pace of one webhook. Each message takes along all that waits.
#[derive(Default)]
pub struct Pace {
    spells: BTreeMap<Box<str>, Spell>,
    /// When the latest messages went.
    recent: VecDeque<Tick>,
    due: Option<Tick>,
}

/// A profile that has been heard from lately.
#[derive(Default)]
struct Spell {
    heard: Tick,
    held_until: Option<Tick>,
    /// The last hold, in times `quiet`.
    hold: i64,
    waits: bool,
    /// Whether more than reminders wait. Those come as often as someone chose.
    has_changed: bool,
}

impl Pace {
    pub fn heard(&mut self, now: Tick, quiet: Span, profile: &str, is_reminder: bool) {
        let spell = self.spells.entry(profile.into()).or_default();
        if spell.is_over(now, quiet) {
            *spell = Spell::default();
        }
        (spell.heard, spell.waits) = (now, true);
        spell.has_changed |= !is_reminder;
        let burst_ends = self.recent.front().filter(|_| self.recent.len() == BURST);
        let limits = spell.held_until.into_iter().chain(burst_ends.map(|first| *first + quiet));
        let due = limits.fold(now + GATHER.min(quiet), Tick::max);
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }

    /// When what waits is to be sent.
    pub fn due(&self) -> Option<Tick> {
        self.due
    }

    /// All that was heard has gone out.
    pub fn sent(&mut self, now: Tick, quiet: Span) {
        self.due = None;
        self.recent.push_back(now);
        self.recent.drain(..self.recent.len().saturating_sub(BURST));
        self.spells.retain(|_, spell| {
            if std::mem::take(&mut spell.waits) {
                spell.hold = match std::mem::take(&mut spell.has_changed) {
                    true => (spell.hold * 2).clamp(1, LONGEST_HOLD),
                    false => 1,
                };
                spell.held_until = Some(now + Span(quiet.0 * spell.hold));
            }
            !spell.is_over(now, quiet)
        });
    }
}

impl Spell {
    fn is_over(&self, now: Tick, quiet: Span) -> bool {
        !self.waits && now >= self.heard + Span(quiet.0 * CALM)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which messages go, for notifications at these seconds.
    fn messages<S: AsRef<str>>(notifications: impl IntoIterator<Item = (i64, S)>) -> Vec<i64> {
        let (mut pace, mut sent, quiet) = (Pace::default(), Vec::new(), Span::minutes(1));
        for (second, profile) in notifications {
            let (now, profile) = (Tick(second * 1000), profile.as_ref());
            if let Some(due) = pace.due().filter(|due| *due <= now) {
                pace.sent(due, quiet);
                sent.push(due);
            }
            pace.heard(now, quiet, profile, profile == "reminder");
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
    fn a_storm_across_profiles_ends_in_one_summary() {
        assert_eq!(messages((0..29).map(|n| (n * 2, format!("p{n}")))), [1, 3, 5, 61]);
    }

    #[test]
    fn reminders_keep_their_own_rhythm() {
        let sent = messages((0..12).map(|n| (n * 120, "reminder")));
        assert_eq!(sent, (0..12).map(|n| n * 120 + 1).collect::<Vec<_>>());
    }
}
