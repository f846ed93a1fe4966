//! Recorded readings: JSON lines, and CSV as spreadsheets save it.

mod lines;
mod rows;

use std::io::{self, Read, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;

pub use rows::Recording;

use super::refusal::Fault;
use super::when::{DateOrder, When};
use super::{Cause, Field, Refusal};
use crate::event::{Event, Name, Origin, Schema, Unit, Zone};

/// How to read files that are not in the gateway's own shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadOptions {
    /// Other columns, keys or units for attributes.
    pub fields: Vec<Field>,
    /// The units of values that come without one, at most one for each quantity.
    pub units: Vec<Unit>,
    pub time_column: Option<String>,
    pub sensor_column: Option<String>,
    pub zone_column: Option<String>,
    /// The names of the columns of a file without a header.
    pub columns: Vec<String>,
    /// The sensor of every row.
    pub sensor: Option<Name>,
    /// The zone of every row.
    pub zone: Option<Zone>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<Decimal>,
}

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Decimal {
    #[serde(alias = ".")]
    #[value(alias = ".")]
    Point,
    #[serde(alias = ",")]
    #[value(alias = ",")]
    Comma,
}

/// Why a file as a whole cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum BadRecording {
    #[error("cannot read {0}: {1}")]
    Io(String, io::Error),
    #[error("{0}")]
    Content(String),
}

/// One file being read.
struct Reader<'a> {
    name: &'a str,
    schema: &'a Schema,
    zone: &'a TimeZone,
    options: &'a ReadOptions,
    recording: &'a mut Recording,
    on_refusal: &'a mut dyn FnMut(&Refusal),
    /// The first row that was refused whole.
    first_refusal: Option<String>,
    /// The last time without an offset of each place, to tell the repeated hour of autumn apart.
    last_local: foldhash::HashMap<u32, Timestamp>,
}

impl Recording {
    /// Adds a file's rows. A row or value that cannot be used goes to `on_refusal`; a file of which
    /// nothing can be used, or which could be read in two ways, is an error.
    pub fn read(
        &mut self,
        name: &str,
        bytes: impl Read,
        schema: &Schema,
        zone: &TimeZone,
        options: &ReadOptions,
        mut on_refusal: impl FnMut(&Refusal),
    ) -> Result<(), BadRecording> {
        let rows_before = self.len();
        let mut reader = Reader {
            name,
            schema,
            zone,
            options,
            recording: self,
            on_refusal: &mut on_refusal,
            first_refusal: None,
            last_local: Default::default(),
        };
        reader.read(&mut crate::text::decoded(bytes))?;
        match reader.first_refusal.filter(|_| self.len() == rows_before) {
            Some(first) => Err(BadRecording::Content(format!("no row can be used; {first}"))),
            None => Ok(()),
        }
    }
}

impl Reader<'_> {
    fn read(&mut self, text: &mut dyn Read) -> Result<(), BadRecording> {
        self.read_lines(text).map_err(|error| BadRecording::Io(self.name.to_owned(), error))
    }

    #[cold]
    fn refuse(&mut self, line: u64, fault: Fault, input: &[u8]) {
        let refusal = Refusal { line: Some(line), ..fault.refusal(self.schema, self.name, input) };
        if fault.attr.is_none() && self.first_refusal.is_none() {
            self.first_refusal = Some(refusal.to_string());
        }
        (self.on_refusal)(&refusal);
    }

    /// In the hour that the clocks repeat, a time belongs to the second round once a sensor's times
    /// have stepped back.
    fn resolve(&mut self, when: Option<When>, place: u32) -> Result<i64, Fault> {
        let time = match when.ok_or(Cause::BadTime)? {
            When::Exact(time) => time,
            When::Local(local) => {
                let candidates = self.zone.to_ambiguous_timestamp(local);
                let first = candidates.compatible().map_err(|_| Cause::BadTime)?;
                let second = candidates.later().map_err(|_| Cause::BadTime)?;
                let last = self.last_local.entry(place).or_insert(Timestamp::MIN);
                *last = if first < *last && *last <= second { second } else { first };
                *last
            }
        };
        Ok(time.as_microsecond())
    }
}

/// Writes a reading as a line of a recording, such that a replay sees what the gateway saw.
pub fn write_reading(
    out: &mut impl Write,
    time: Timestamp,
    event: &Event,
    schema: &Schema,
) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Line<'a, E> {
        #[serde(flatten)]
        event: E,
        #[serde(flatten)]
        unknown: std::collections::BTreeMap<&'a str, ()>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        retained: bool,
    }
    let unknown = event.unknown.iter().map(|attr| (schema.name(attr), ())).collect();
    let retained = event.origin == Origin::LastKnown;
    serde_json::to_writer(&mut *out, &Line { event: event.json(time, schema), unknown, retained })?;
    out.write_all(b"\n")
}
