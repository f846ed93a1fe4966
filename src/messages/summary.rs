//! A digest in words.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::digest::{Digest, Subject};
use super::notice::Notice;
use crate::event::is_printable;
use crate::locale::Locale;
use crate::profile::Priority;

/// For a phone's screen.
const MAX_LINES: usize = 12;
/// Where room is short, there are fewer lines, and not shorter ones than this.
const LINE_BYTES: usize = 200;
/// Past this age, a lone notification says when it was.
const LATE_SECONDS: i64 = 120;

/// For whom a digest is put into words, and when.
#[derive(Clone, Copy)]
pub struct Wording<'a> {
    pub locale: &'a Locale,
    pub timezone: &'a TimeZone,
    pub now: Timestamp,
}

/// A line for each subject as it now stands, and one that counts the subjects without a line.
pub struct Summary<'a> {
    pub lines: Vec<Line<'a>>,
    pub rest: Option<String>,
}

pub struct Line<'a> {
    pub text: String,
    pub notice: &'a Notice,
}

impl Wording<'_> {
    /// The gateway's name, and for a summary its counts.
    pub fn title(&self, digest: &Digest, gateway: &str, priority: Priority) -> String {
        let id = match (priority, digest.count()) {
            (Priority::Low, _) => "digest-title",
            (_, 1) => return gateway.to_owned(),
            _ => "summary-title",
        };
        let variables = [("gateway", gateway.into()), ("count", digest.count().into())];
        match (self.locale.text(id, &variables), digest.raised()) {
            (title, 0) => title,
            (title, raised) => {
                let variables = [("title", title.into()), ("raised", raised.into())];
                self.locale.text("title-with-raised", &variables)
            }
        }
    }

    /// A lone notification's message, or the lines of a summary.
    pub fn text(&self, digest: &Digest, max_bytes: usize) -> String {
        let lines = (max_bytes / LINE_BYTES).clamp(1, MAX_LINES).min(digest.subjects().len());
        // The count of the rest has its share too.
        let shares = lines + usize::from(lines < digest.subjects().len());
        let line_bytes = (max_bytes / shares.max(1)).saturating_sub(1);
        let Summary { lines, rest } = self.summary(digest, lines, line_bytes);
        Vec::from_iter(lines.into_iter().map(|line| line.text).chain(rest)).join("\n")
    }

    pub fn summary<'d>(&self, digest: &'d Digest, lines: usize, line_bytes: usize) -> Summary<'d> {
        let subjects = digest.ranked();
        let (shown, rest) = subjects.split_at(subjects.len().min(lines));
        let of_several = shown.iter().any(|it| it.latest.gateway != shown[0].latest.gateway);
        let line = |Subject { latest, numbers, .. }: &'d Subject| {
            let (Notice { gateway, sensor, message, time, .. }, mut words) =
                (latest, String::new());
            if digest.count() > 1 || self.now.as_second() - time.as_second() > LATE_SECONDS {
                words = self.locale.time(*time, self.now, self.timezone) + " ";
            }
            if of_several && !message.contains(&**gateway) {
                words += &format!("{gateway}/{sensor}: ");
            } else if digest.count() > 1 && !message.contains(&**sensor) {
                words += &format!("{sensor}: ");
            }
            let end = match numbers.len() {
                1 => String::new(),
                count => {
                    format!(" {}", self.locale.text("summary-last-of", &[("count", count.into())]))
                }
            };
            let start = one_line(&(words + message), line_bytes.saturating_sub(end.len()));
            Line { text: one_line(&(start + &end), line_bytes), notice: latest }
        };
        let rest = (!rest.is_empty()).then(|| {
            let raised = rest.iter().filter(|it| it.latest.standing().is_raised()).count();
            let variables = [("count", rest.len().into()), ("raised", raised.into())];
            one_line(&self.locale.text("summary-more", &variables), line_bytes)
        });
        Summary { lines: shown.iter().copied().map(line).collect(), rest }
    }
}

/// Words as one line of bounded length, so that they cannot pass for another.
fn one_line(words: &str, max_bytes: usize) -> String {
    let ellipsis = if words.len() > max_bytes { "…" } else { "" };
    let kept = &words[..words.floor_char_boundary(max_bytes.saturating_sub(ellipsis.len()))];
    kept.replace(|c| !is_printable(c), " ") + ellipsis
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::locale::Catalogue;

    const NOON: &str = "2027-01-04T12:00:00Z";

    fn text(now: &str, told: &[[&str; 4]]) -> String {
        let notice = |[kind, profile, sensor, message]: &[&str; 4]| {
            let (gateway, sensor) = sensor.split_once('/').unwrap_or(("north", sensor));
            let told = serde_json::json!({"id": "a-1", "kind": kind, "time": NOON,
                "profile": profile, "gateway": gateway, "sensor": sensor, "message": message});
            serde_json::from_value(told).unwrap()
        };
        let mut digest = Digest::default();
        (1..).zip(told).for_each(|(number, it)| digest.add(number, notice(it)));
        let (locale, timezone) =
            (&Catalogue::default().locale(None, None), &TimeZone::fixed(jiff::tz::offset(1)));
        Wording { locale, timezone, now: now.parse().unwrap() }.text(&digest, 3300)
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
    fn the_ending_of_one_owners_alert_does_not_hide_that_of_another() {
        let mut digest = Digest::default();
        let told =
            [("escalated", 1), ("escalated", 2), ("cleared", 1), ("raised", 3), ("cleared", 3)];
        for (number, (kind, alert)) in (1..).zip(told) {
            let notice = serde_json::json!({"kind": kind, "profile": "frost", "sensor": "pipe",
                "alert": format!("{alert:016x}")});
            digest.add(number, serde_json::from_value(notice).unwrap());
        }
        assert_eq!((digest.subjects().len(), digest.raised()), (2, 1));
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
        assert!(text.len() <= 3300 && text.lines().count() == MAX_LINES + 1, "{text}");
        assert!(text.contains("\n13:00 Frost at the pipe.\n"));
        assert!(text.ends_with("… and 489 more, 489 of them raised"));
    }
}
