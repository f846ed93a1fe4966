//! The gateway's largest map, laid out to take few bytes and few cache lines.

use super::alert::Alert;
use crate::gateway::ids::Map;
use crate::sensors::SensorId;
use crate::time::{Span, Tick};

/// One profile's alerts, at 16 bytes each with their key.
#[derive(Default)]
pub(super) struct AlertMap(Map<SensorId, Packed>);

/// From the lowest bit: 3 of kind, 43 for the time from raising to reminder (278 years), and 50
/// for a tick, which reach past every date there is.
#[derive(Clone, Copy)]
struct Packed([u8; 12]);

const WAIT_BITS: u32 = 43;
const LONGEST_WAIT: i64 = (1 << WAIT_BITS) - 1;

impl From<Alert> for Packed {
    fn from(alert: Alert) -> Packed {
        let (kind, tick, wait) = match alert {
            Alert::Blocked => (0, Tick(0), Span::ZERO),
            Alert::Pending { due } => (1, due, Span::ZERO),
            Alert::Raised { since, reminder } => (2, since, reminder - since),
            Alert::RaisedWithoutReminder { since, acknowledged } => {
                (3 + i128::from(acknowledged), since, Span::ZERO)
            }
        };
        let times = i128::from(tick.0) << WAIT_BITS | i128::from(wait.0.clamp(0, LONGEST_WAIT));
        let [low @ .., _, _, _, _] = (times << 3 | kind).to_le_bytes();
        Packed(low)
    }
}

impl From<Packed> for Alert {
    fn from(Packed(bytes): Packed) -> Alert {
        // Into the high bytes, so that shifting down brings the tick's sign along.
        let mut wide = [0; 16];
        wide[4..].copy_from_slice(&bytes);
        let bits = i128::from_le_bytes(wide) >> 32;
        let (tick, wait) =
            (Tick((bits >> (WAIT_BITS + 3)) as i64), Span((bits >> 3) as i64 & LONGEST_WAIT));
        match bits & 7 {
            0 => Alert::Blocked,
            1 => Alert::Pending { due: tick },
            2 => Alert::Raised { since: tick, reminder: tick + wait },
            kind => Alert::RaisedWithoutReminder { since: tick, acknowledged: kind == 4 },
        }
    }
}

impl AlertMap {
    pub fn get(&self, sensor: SensorId) -> Option<Alert> {
        self.0.get(&sensor).copied().map(Alert::from)
    }

    /// Sets or removes one, and returns the old one.
    pub fn replace(&mut self, sensor: SensorId, alert: Option<Alert>) -> Option<Alert> {
        let old = match alert {
            Some(alert) => self.0.insert(sensor, alert.into()),
            None => self.0.remove(&sensor),
        };
        old.map(Alert::from)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn sensors(&self) -> impl Iterator<Item = SensorId> + '_ {
        self.0.keys().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (SensorId, Alert)> + '_ {
        self.0.iter().map(|(sensor, packed)| (*sensor, Alert::from(*packed)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alert_of_any_date_comes_out_as_it_went_in() {
        let dates = [jiff::Timestamp::MIN, jiff::Timestamp::UNIX_EPOCH, jiff::Timestamp::MAX];
        for since in dates.map(|date| Tick(date.as_millisecond())) {
            for alert in [
                Alert::Blocked,
                Alert::Pending { due: since },
                Alert::Raised { since, reminder: since + Span::hours(24 * 365 * 200) },
                Alert::RaisedWithoutReminder { since, acknowledged: false },
                Alert::RaisedWithoutReminder { since, acknowledged: true },
            ] {
                assert_eq!(Alert::from(Packed::from(alert)), alert);
            }
        }
    }
}
