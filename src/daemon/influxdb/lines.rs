//! Readings in InfluxDB's line protocol.
//!
//! ```text
//! eaves,gateway=north,sensor=desk\ 7,zone=north/2 temperature=21.5,open=1 1799055000000000000
//! ```

use std::fmt::{self, Write};

use foldhash::HashMap;
use jiff::Timestamp;

use crate::archive::Archived;
use crate::event::{Name, Schema, Value};

/// The body of one request.
pub(super) struct Lines<'a> {
    measurement: &'a str,
    gateway: &'a str,
    schema: &'a Schema,
    text: String,
    time: Timestamp,
    /// How many readings each sensor has had at that time.
    counts: HashMap<Name, i128>,
}

/// Text with a backslash before each of these characters.
struct Escaped<'a>(&'a str, &'static str);

/// Names have no backslash, which a tag could not hold.
fn name(text: &str) -> Escaped<'_> {
    Escaped(text, ",= ")
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            // A line's end cannot be escaped.
            '\n' | '\r' => f.write_char(' '),
            _ if self.1.contains(c) => write!(f, "\\{c}"),
            _ => f.write_char(c),
        })
    }
}

impl<'a> Lines<'a> {
    pub fn new(measurement: &'a str, gateway: &'a str, schema: &'a Schema) -> Lines<'a> {
        let (text, time, counts) = Default::default();
        Lines { measurement, gateway, schema, text, time, counts }
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub fn add(&mut self, reading: &Archived) {
        if !reading.event.values.attrs().is_empty() {
            // Writing to memory cannot fail.
            _ = self.write(reading);
        }
    }

    fn write(&mut self, Archived { time, event, .. }: &Archived) -> fmt::Result {
        let Lines { measurement, gateway, schema, text, counts, .. } = self;
        write!(text, "{measurement},gateway={},sensor={}", name(gateway), name(&event.sensor))?;
        event.zone.iter().try_for_each(|zone| write!(text, ",zone={}", name(zone)))?;
        for (index, (attr, value)) in event.values.iter().enumerate() {
            write!(text, "{}{}=", if index == 0 { ' ' } else { ',' }, name(schema.name(attr)))?;
            match value {
                Value::Number(number) => write!(text, "{}", number.to_f64()),
                // InfluxDB can neither average nor draw a boolean.
                Value::Bool(flag) => write!(text, "{}", u8::from(*flag)),
                Value::Text(words) => write!(text, "\"{}\"", Escaped(words, "\"\\")),
            }?;
        }
        if std::mem::replace(&mut self.time, *time) != *time {
            counts.clear();
        }
        // InfluxDB keeps one point for each time, so those of one millisecond go a nanosecond apart.
        let earlier = counts.entry(event.sensor.clone()).and_modify(|it| *it += 1).or_default();
        writeln!(text, " {}", time.as_nanosecond() + *earlier)
    }
}
