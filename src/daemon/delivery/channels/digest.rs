//! Many notifications folded into the latest for each profile and sensor.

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
pub struct Published {
    pub id: String,
    #[serde(rename = "kind")]
    standing: Standing,
    pub time: Timestamp,
    profile: String,
    gateway: String,
    sensor: String,
    message: String,
    /// All of it, for a channel that passes it on.
    #[serde(skip)]
    pub json: Box<RawValue>,
}

/// Where things stand after a notification of each kind, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    #[serde(alias = "reminder", alias = "escalated", alias = "acknowledged")]
    Raised,
    Match,
    Lapsed,
    Cleared,
}

/// One profile at one sensor.
pub struct Subject {
    pub latest: Published,
    count: usize,
    /// The place of `latest` among all notifications of the digest.
    position: usize,
}

/// The id and the time of a notification.
#[derive(Clone, Default)]
pub struct Stamp {
    pub id: String,
    pub time: Timestamp,
}

#[derive(Default)]
pub struct Digest {
    /// By profile, gateway and sensor.
    subjects: HashMap<[String; 3], Subject>,
    count: usize,
    first: Stamp,
    last: Stamp,
}

impl Published {
    pub fn read(payload: &[u8]) -> Option<Published> {
        let json: Box<RawValue> = serde_json::from_slice(payload).ok()?;
        let fields = serde_json::from_str(json.get()).ok()?;
        Some(Published { json, ..fields })
    }
}

impl Digest {
    /// Adds a notification that is newer than the others.
    pub fn add(&mut self, latest: Published) {
        self.count += 1;
        self.last = Stamp { id: latest.id.clone(), time: latest.time };
        if self.count == 1 {
            self.first = self.last.clone();
        }
        let key = [&latest.profile, &latest.gateway, &latest.sensor].map(String::clone);
        let earlier = self.subjects.get(&key).map_or(0, |subject| subject.count);
        self.subjects.insert(key, Subject { latest, count: earlier + 1, position: self.count });
    }

    /// How many notifications it stands for.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn subjects(&self) -> usize {
        self.subjects.len()
    }

    pub fn first(&self) -> &Stamp {
        &self.first
    }

    pub fn last(&self) -> &Stamp {
        &self.last
    }

    /// The most pressing among its subjects.
    pub fn standing(&self) -> Standing {
        self.subjects.values().map(|it| it.latest.standing).min().unwrap_or(Standing::Cleared)
    }

    /// How many of its subjects have ended up raised.
    pub fn raised(&self) -> usize {
        count_raised(self.subjects.values())
    }

    /// The subjects in the order in which they deserve room. Each profile's most pressing comes
    /// before any profile's second, so that one profile's storm cannot hide another's alarm.
    pub fn ranked(&self) -> Vec<&Subject> {
        let mut subjects: Vec<_> = self.subjects.values().map(|subject| (0, subject)).collect();
        subjects.sort_by_key(|(_, subject)| (subject.latest.standing, Reverse(subject.position)));
        let mut seen = HashMap::<&str, usize>::default();
        for (rank, subject) in &mut subjects {
            *rank = *seen.entry(&subject.latest.profile).and_modify(|n| *n += 1).or_default();
        }
        subjects.sort_by_key(|(rank, _)| *rank);
        subjects.into_iter().map(|(_, subject)| subject).collect()
    }

    /// For people: a lone notification's message, or a line for each subject as it now stands.
    pub fn text(&self, now: Timestamp, timezone: &TimeZone) -> String {
        let subjects = self.ranked();
        let (shown, rest) = subjects.split_at(subjects.len().min(MAX_LINES));
        let (mut text, today) = (String::new(), timezone.to_datetime(now).date());
        let of_several = shown.iter().any(|it| it.latest.gateway != shown[0].latest.gateway);
        // Writing to a string cannot fail.
        for Subject { latest, count, .. } in shown {
            if self.count > 1 || now.as_second() - latest.time.as_second() > LATE_SECONDS {
                let time = timezone.to_datetime(latest.time);
                let format = if time.date() == today { "%H:%M" } else { "%-d %b %H:%M" };
                _ = write!(text, "{} ", time.strftime(format));
            }
            let Published { gateway, sensor, message, .. } = latest;
            let words = if of_several && !message.contains(&**gateway) {
                format!("{gateway}/{sensor}: {message}")
            } else if self.count > 1 && !message.contains(&**sensor) {
                format!("{sensor}: {message}")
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
            let (more, raised) = (rest.len(), count_raised(rest.iter().copied()));
            _ = write!(text, "… and {more} more, {raised} of them raised");
        }
        text.trim_end().to_owned()
    }
}

fn count_raised<'a>(subjects: impl Iterator<Item = &'a Subject>) -> usize {
    subjects.filter(|subject| subject.latest.standing == Standing::Raised).count()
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
        let mut digest = Digest::default();
        told.iter().for_each(|it| digest.add(Published::read(json(it).as_bytes()).unwrap()));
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
