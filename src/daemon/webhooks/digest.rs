//! Many notifications folded into the latest for each profile and sensor.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fmt::Write;

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::event::is_printable;

const MAX_LINES: usize = 12;
/// For the notifications' own words. With the rest, it stays under ntfy's 4,096 bytes.
const MAX_TEXT_BYTES: usize = 3000;
/// Past this age, a lone notification says when it was.
const LATE_SECONDS: i64 = 120;

/// A notification as the outbox holds it, which is as it is published.
#[derive(Deserialize)]
pub struct Told<'a> {
    pub id: &'a str,
    kind: &'a str,
    pub time: Timestamp,
    #[serde(borrow)]
    profile: Cow<'a, str>,
    #[serde(borrow)]
    gateway: Cow<'a, str>,
    #[serde(borrow)]
    sensor: Cow<'a, str>,
    #[serde(borrow)]
    message: Cow<'a, str>,
}

/// Where things stand after a notification, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Raised,
    Matched,
    Lapsed,
    Cleared,
}

/// One profile at one sensor.
pub struct Subject<'a> {
    pub latest: Told<'a>,
    pub json: &'a RawValue,
    count: usize,
    /// Its place among the notifications, and later among its profile's subjects.
    position: usize,
}

pub struct Digest<'a> {
    /// In the order in which they deserve room. There is at least one.
    pub subjects: Vec<Subject<'a>>,
    pub count: usize,
    pub first: (&'a str, Timestamp),
    pub last: (&'a str, Timestamp),
}

impl Subject<'_> {
    fn standing(&self) -> Standing {
        match self.latest.kind {
            "raised" | "reminder" => Standing::Raised,
            "cleared" => Standing::Cleared,
            "lapsed" => Standing::Lapsed,
            _ => Standing::Matched,
        }
    }
}

impl<'a> Digest<'a> {
    /// Folds notifications, oldest first. There is none if nothing among them is one.
    pub fn of(notifications: impl IntoIterator<Item = &'a [u8]>) -> Option<Digest<'a>> {
        let read = |bytes| {
            let json: &RawValue = serde_json::from_slice(bytes).ok()?;
            Some((json, serde_json::from_str::<Told>(json.get()).ok()?))
        };
        let (mut subjects, mut first, mut last, mut count) = (HashMap::default(), None, None, 0);
        for (json, latest) in notifications.into_iter().filter_map(read) {
            last = Some((latest.id, latest.time));
            (first, count) = (first.or(last), count + 1);
            let key = [&latest.profile, &latest.gateway, &latest.sensor].map(Cow::clone);
            let earlier = subjects.get(&key).map_or(0, |subject: &Subject| subject.count);
            subjects.insert(key, Subject { latest, json, count: earlier + 1, position: count });
        }
        let subjects = by_merit(subjects.into_values().collect());
        Some(Digest { subjects, count, first: first?, last: last? })
    }

    /// The most pressing among its subjects.
    pub fn standing(&self) -> Standing {
        self.subjects.iter().map(Subject::standing).min().unwrap_or(Standing::Cleared)
    }

    pub fn raised(&self) -> usize {
        count_raised(&self.subjects)
    }

    /// For people: a lone notification's message, or a line for each subject as it now stands.
    pub fn text(&self, now: Timestamp, timezone: &TimeZone) -> String {
        let (shown, rest) = self.subjects.split_at(self.subjects.len().min(MAX_LINES));
        let (mut text, today) = (String::new(), timezone.to_datetime(now).date());
        let of_several = shown.iter().any(|it| it.latest.gateway != shown[0].latest.gateway);
        // Writing to a string cannot fail.
        for Subject { latest, count, .. } in shown {
            if self.count > 1 || now.as_second() - latest.time.as_second() > LATE_SECONDS {
                let time = timezone.to_datetime(latest.time);
                let format = if time.date() == today { "%H:%M" } else { "%-d %b %H:%M" };
                _ = write!(text, "{} ", time.strftime(format));
            }
            let Told { gateway, sensor, message, .. } = latest;
            let words = if of_several && !message.contains(&**gateway) {
                format!("{gateway}/{sensor}: {message}").into()
            } else if self.count > 1 && !message.contains(&**sensor) {
                format!("{sensor}: {message}").into()
            } else {
                message.clone()
            };
            push_line(&mut text, &words, MAX_TEXT_BYTES / shown.len());
            if *count > 1 {
                _ = write!(text, " (the last of {count})");
            }
            text.push('\n');
        }
        if !rest.is_empty() {
            _ = write!(text, "… and {} more, {} of them raised", rest.len(), count_raised(rest));
        }
        text.trim_end().to_owned()
    }
}

/// Each profile's most pressing subject comes before any profile's second, so that one profile's
/// storm cannot push another's alarm out of the message.
fn by_merit(mut subjects: Vec<Subject>) -> Vec<Subject> {
    subjects.sort_by_key(|subject| (subject.standing(), Reverse(subject.position)));
    let mut seen = HashMap::<_, usize>::default();
    for subject in &mut subjects {
        let rank = seen.entry(subject.latest.profile.clone()).or_default();
        (subject.position, *rank) = (*rank, *rank + 1);
    }
    subjects.sort_by_key(|subject| subject.position);
    subjects
}

fn count_raised(subjects: &[Subject]) -> usize {
    subjects.iter().filter(|subject| subject.standing() == Standing::Raised).count()
}

/// Adds words as one line of bounded length, so that they cannot pass for another.
fn push_line(text: &mut String, words: &str, limit: usize) {
    let kept = &words[..words.floor_char_boundary(limit)];
    text.extend(kept.chars().map(|c| if is_printable(c) { c } else { ' ' }));
    text.extend((kept.len() < words.len()).then_some('…'));
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: &str = "2027-01-04T12:00:00Z";

    fn text(now: &str, told: &[[&str; 4]]) -> String {
        let json = |[kind, profile, sensor, message]: &[&str; 4]| {
            let (gateway, sensor) = sensor.split_once('/').unwrap_or(("north", sensor));
            let told = serde_json::json!({"id": "a-1", "kind": kind, "time": NOON,
                "profile": profile, "gateway": gateway, "sensor": sensor, "message": message});
            told.to_string()
        };
        let told: Vec<_> = told.iter().map(json).collect();
        let digest = Digest::of(told.iter().map(String::as_bytes)).unwrap();
        digest.text(now.parse().unwrap(), &TimeZone::fixed(jiff::tz::offset(1)))
    }

    #[test]
    fn a_lone_notification_is_its_message_and_says_so_if_it_is_late() {
        let told = [["raised", "warm", "desk", "Too \"warm\"."]];
        assert_eq!(text(NOON, &told), "Too \"warm\".");
        assert_eq!(text("2027-01-04T15:00:00Z", &told), "13:00 Too \"warm\".");
        assert_eq!(text("2027-01-05T15:00:00Z", &told), "4 Jan 13:00 Too \"warm\".");
    }

    #[test]
    fn a_flap_ends_on_its_last_notification() {
        let (up, down) = (["raised", "warm", "desk", "Hot."], ["cleared", "warm", "desk", "Fine."]);
        assert_eq!(text(NOON, &[up, down, up, down]), "13:00 desk: Fine. (the last of 4)");
        assert_eq!(text(NOON, &[down, up, down, up]), "13:00 desk: Hot. (the last of 4)");
    }

    #[test]
    fn sensors_of_one_name_are_told_apart_by_their_gateways() {
        let told =
            [["raised", "air", "hall", "Stuffy."], ["raised", "air", "south/hall", "Stuffy."]];
        assert_eq!(text(NOON, &told), "13:00 south/hall: Stuffy.\n13:00 north/hall: Stuffy.");
    }

    #[test]
    fn a_storm_fits_a_phone_and_hides_no_other_profile() {
        let (names, long) =
            ((0..500).map(|n| n.to_string()).collect::<Vec<_>>(), "ü\n".repeat(700));
        let mut told = vec![["raised", "frost", "pipe", "Frost at the pipe."]];
        told.extend(names.iter().map(|name| ["raised", "warm", name, &long]));
        let text = text(NOON, &told);
        assert!(text.len() < 4000 && text.lines().count() == MAX_LINES + 1, "{text}");
        assert!(text.contains("\n13:00 Frost at the pipe.\n"));
        assert!(text.ends_with("… and 489 more, 489 of them raised"));
    }
}
