//! A person's day: when they are not to be disturbed, and when their digest goes.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

use crate::profile::{Preferences, Priority, QuietHours};

const USUAL_DIGEST_TIME: civil::Time = civil::time(8, 0, 0, 0);
const DAY: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq)]
pub struct Routine {
    quiet_hours: Option<QuietHours>,
    digest_at: civil::Time,
    timezone: TimeZone,
}

impl Routine {
    pub fn new(preferences: &Preferences, timezone: &TimeZone) -> Routine {
        Routine {
            quiet_hours: preferences.quiet_hours.clone(),
            digest_at: preferences.digest_at.unwrap_or(USUAL_DIGEST_TIME),
            timezone: timezone.clone(),
        }
    }

    pub fn timezone(&self) -> &TimeZone {
        &self.timezone
    }

    /// If `time` lies in quiet hours, when they end.
    pub fn quiet_until(&self, time: Timestamp) -> Option<Timestamp> {
        self.quiet_hours.as_ref()?.end_after(time, &self.timezone)
    }

    /// If no message of this priority may go `now`, when one may.
    pub fn held_until(&self, priority: Priority, now: Timestamp) -> Option<Timestamp> {
        self.quiet_until(now).filter(|_| priority != Priority::Urgent)
    }

    /// If a low notification that was made at `time` is not due `now`, when it is. That rests on
    /// nothing else, so a digest has the same contents before and after a restart.
    pub fn awaits_digest(&self, time: Timestamp, now: Timestamp) -> Option<Timestamp> {
        // One from far in the future was made under a wrong clock, and would hold up all others.
        self.digest_after(time).filter(|due| *due > now && time.duration_since(now) < DAY)
    }

    fn digest_after(&self, time: Timestamp) -> Option<Timestamp> {
        let day = self.timezone.to_datetime(time).date();
        let on =
            |day: civil::Date| self.timezone.to_timestamp(day.to_datetime(self.digest_at)).ok();
        on(day).filter(|due| *due > time).or_else(|| on(day.tomorrow().ok()?))
    }
}
