//! Windows of any length over readings at any time: each value must be the exact one of a window
//! that is out by at most a sixtieth.

use std::sync::Arc;

use eaves::config::ProfileReader;
use eaves::event::{Event, Milli, Name, Value};
use eaves::gateway::Gateway;
use eaves::profile::Occupants;
use eaves::time::{Span, Tick};
use fastrand::Rng;

use super::{at, settings};

/// Each value in thousandths, with the millisecond from which it held.
struct Readings(Vec<(i64, i64)>);

impl Readings {
    /// The values between two times, each with the milliseconds for which it held there.
    fn within(&self, from: i64, to: i64) -> impl Iterator<Item = (i64, i64)> {
        let ends = self.0.iter().skip(1).map(|next| next.0).chain([i64::MAX]);
        let stretches = self.0.iter().zip(ends).filter(move |(it, end)| it.0 <= to && *end > from);
        stretches.map(move |(&(start, value), end)| (value, end.min(to) - start.max(from)))
    }

    fn exact(&self, function: &str, from: i64, to: i64) -> i64 {
        let (values, times): (Vec<_>, Vec<_>) = self.within(from, to).unzip();
        let weighted = |weight: fn(i64) -> i64| -> i64 {
            values.iter().zip(&times).map(|(value, time)| weight(*value) * time).sum()
        };
        match function {
            "change" => values[values.len() - 1] - values[0],
            "mean" => (weighted(|it| it) as f64 / weighted(|_| 1) as f64).round() as i64,
            "duration" => weighted(|value| i64::from(value > 2000)),
            "lowest" => *values.iter().min().unwrap(),
            "highest" => *values.iter().max().unwrap(),
            _ => values.windows(2).filter(|pair| pair[0] != pair[1]).count() as i64 * 1000,
        }
    }

    /// Whether `value` is right at `now`. Between the times at which an end of the window passes a
    /// reading, the exact value stays or moves steadily.
    fn allow(&self, function: &str, length: i64, now: i64, value: i64) -> bool {
        let (slack, is_weighted) = (length / 60 + 1, matches!(function, "mean" | "duration"));
        let passings = self.0.iter().flat_map(|it| [now - it.0, now - length - it.0]);
        let lags = passings.chain([0, slack]).filter(|lag| (0..=slack).contains(lag));
        let exact =
            |lag| self.exact(function, now - length - lag, now - if is_weighted { lag } else { 0 });
        let exact = Vec::from_iter(lags.map(exact));
        match is_weighted {
            true => exact.iter().any(|it| *it <= value) && exact.iter().any(|it| *it >= value),
            false => exact.contains(&value),
        }
    }
}

#[test]
fn a_window_is_out_by_at_most_a_sixtieth_of_its_length() {
    let (settings, occupants) = (settings(Span::hours(24 * 3000)), Occupants::default());
    let x = settings.schema.find("x").unwrap();
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let function =
            ["change", "mean", "duration", "lowest", "highest", "changes"][seed as usize % 6];
        let length = [1, 7, 90, 600, 86_400, 7 * 86_400][rng.usize(..6)] * 1000;
        let input = if function == "duration" { "x > 2" } else { "x" };
        let text = format!(
            "when = 'y > 0'\nnotify = 'every'\nmessage = '{{{function}({input}, {}s)}}'",
            length / 1000
        );
        let mut reader = ProfileReader::new(&settings.schema, &settings.id, &occupants);
        let profile = reader.read_text(&"o/p".parse().unwrap(), &text).unwrap();
        let mut gateway = Gateway::new(settings.clone(), 0, at(0));
        gateway.edit_profiles(at(0), &[], [Arc::new(profile)]);

        let (mut readings, mut time) = (Readings(Vec::new()), rng.i64(0..length));
        for _ in 0..250 {
            let longest =
                [length / 200, length / 20, length / 20, length / 8, length * 3][rng.usize(..5)];
            let longest = if rng.u8(..8) == 0 { longest } else { longest.min(length / 8) };
            time += rng.i64(1..=longest);
            let mut event = Event::new(Name::new("s").unwrap());
            event.values.set(settings.schema.find("y").unwrap(), Value::Number(Milli(1000)));
            if readings.0.is_empty() || rng.bool() {
                readings.0.push((time, rng.i64(-2..6) * 1000));
                event.values.set(x, Value::Number(Milli(readings.0.last().unwrap().1)));
            }
            gateway.apply(at(0).at(Tick(time)), &event);
            let value = gateway.notifications().next().unwrap().computed.first().map(|it| it.1);
            let is_full = time >= readings.0[0].0 + length;
            assert!(
                value.map_or(!is_full, |it| is_full && readings.allow(function, length, time, it)),
                "seed {seed}: {function} over {length} ms is {value:?} at {time}"
            );
        }
    }
}
