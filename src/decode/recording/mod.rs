//! Recorded readings: JSON lines, and CSV as spreadsheets save it.

mod advice;
mod json_lines;
mod layouts;
mod packed;
mod repeated_hour;
mod sheet;
mod spill;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, TimeZone};
use serde::Deserialize;

use advice::Advice;
use packed::PlaceId;
pub use packed::Recording;
use repeated_hour::RepeatedHour;
pub use sheet::text_cell;

use super::keys::{Key, Label, Rules, label};
use super::refusal::Fault;
use super::timestamp::{DateOrder, TimeParser, WrittenTime};
use super::{Cause, Field, Refusal, SensorEntry};
use crate::event::{Event, Name, Origin, RetainedVersion, Schema, Unit, Zone, printable};
use crate::sensors::Identity;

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
    /// The sensor of rows that name none.
    pub sensor: Option<Name>,
    /// The zone of every row.
    pub zone: Option<Zone>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<Decimal>,
    /// The time zone of times that state none, if it is not the gateway's.
    pub timezone: Option<TimeZone>,
    pub devices: DeviceNames,
}

/// The sensor that the configuration makes of each device, for rows that name the device.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceNames(HashMap<String, Name>);

impl DeviceNames {
    pub fn new(sensors: &[SensorEntry]) -> DeviceNames {
        let named = sensors
            .iter()
            .filter_map(|it| Some((DeviceNames::key(it.device.as_ref()?), it.name.clone())));
        let mut names: HashMap<_, _> = named.collect();
        // A row that has a sensor's name is from that sensor, whatever some device is called.
        sensors.iter().for_each(|sensor| _ = names.remove(&DeviceNames::key(&sensor.name)));
        DeviceNames(names)
    }

    fn key(device: &str) -> String {
        Name::lossy(device).to_ascii_lowercase()
    }

    fn sensor_of(&self, device: &str) -> Option<&Name> {
        self.0.get(&DeviceNames::key(device))
    }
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

#[derive(Clone, Copy)]
pub struct RecordingFile<'a> {
    /// For messages.
    pub name: &'a str,
    /// Where the same bytes can be read again.
    pub path: Option<&'a Path>,
}

/// One file being read.
struct Reader<'a> {
    name: &'a str,
    /// Where it can be read again, unless it is a pipe.
    path: Option<&'a Path>,
    schema: &'a Schema,
    /// The time zone of times that have no offset.
    zone: TimeZone,
    options: &'a ReadOptions,
    recording: &'a mut Recording,
    on_refusal: &'a mut dyn FnMut(&Refusal),
    /// The first row that was refused whole.
    first_refusal: Option<String>,
    advice: Advice<'a>,
    /// Whether some row has named no sensor, and so taken that of the options.
    used_default_sensor: bool,
    repeated_hour: RepeatedHour,
    times: TimeParser,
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
        on_refusal: impl FnMut(&Refusal),
    ) -> Result<(), BadRecording> {
        self.read_file(RecordingFile { name, path: None }, bytes, schema, zone, options, on_refusal)
    }

    /// The same for a file that may have a path. A sheet is then not held in memory.
    pub fn read_file(
        &mut self,
        RecordingFile { name, path }: RecordingFile,
        bytes: impl Read,
        schema: &Schema,
        zone: &TimeZone,
        options: &ReadOptions,
        mut on_refusal: impl FnMut(&Refusal),
    ) -> Result<(), BadRecording> {
        let rows_before = self.len();
        let mut reader = Reader {
            name,
            path,
            schema,
            zone: options.timezone.as_ref().unwrap_or(zone).clone(),
            options,
            recording: self,
            on_refusal: &mut on_refusal,
            first_refusal: None,
            advice: Advice::new(schema),
            used_default_sensor: false,
            repeated_hour: RepeatedHour::default(),
            times: TimeParser::default(),
        };
        let read = reader.read(&mut crate::text::decoded(bytes));
        if read.is_err() {
            reader.advice.withdraw_assumptions();
        }
        reader.advice.log(name);
        read?;
        if reader.recording.len() == rows_before {
            if let Some(first) = reader.first_refusal {
                return Err(BadRecording::Content(format!("no row can be used; {first}")));
            }
            // One of several files may be empty, as `--record` leaves one when it starts anew.
            tracing::warn!("{}: there are no readings in this file", printable(name));
        } else if let Some(sensor) = options.sensor.as_ref().filter(|_| !reader.used_default_sensor)
        {
            tracing::warn!(
                "{}: every row names its own sensor, so none is `{sensor}`; to rename one, give \
                 its name as the `device` of [sensor.{sensor}]",
                printable(name)
            );
        }
        Ok(())
    }
}

impl<'a> Reader<'a> {
    fn read(&mut self, text: &mut dyn Read) -> Result<(), BadRecording> {
        let name = self.name;
        let failed = |error| BadRecording::Io(printable(name).to_string(), error);
        let mut start = Vec::new();
        text.take(64 * 1024).read_to_end(&mut start).map_err(failed)?;
        if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\xd0\xcf\x11\xe0") {
            return Err(self.error("this is a workbook or an archive; save the sheet as CSV"));
        }
        if start.starts_with(b"\x1f\x8b") {
            return Err(self.error("this is compressed; unpack it with gunzip"));
        }
        if start.trim_ascii_start().starts_with(b"[") {
            text.read_to_end(&mut start).map_err(failed)?;
            if let Ok(items) = serde_json::from_slice(&start) {
                self.read_array(&start, items);
                return Ok(());
            }
        }
        // Several lines are looked at, as the first may have been cut off by log rotation.
        let lines = start.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let mut lines = lines.filter(|line| !line.is_empty() && line[0] != b'#').take(5).peekable();
        if lines.peek().is_none()
            || lines.any(|line| line.starts_with(b"{") || line.starts_with(b"[{"))
        {
            return self.read_lines(start.chain(text)).map_err(failed);
        }
        let Some(path) = self.path else {
            text.read_to_end(&mut start).map_err(failed)?;
            return self.read_sheet(&start, text, &|| Box::new(&start[..]));
        };
        text.take(sheet::SAMPLE_BYTES as u64).read_to_end(&mut start).map_err(failed)?;
        self.read_sheet(&start, text, &|| match File::open(path) {
            Ok(file) => Box::new(crate::text::decoded(file)),
            Err(_) => Box::new(&start[..]),
        })
    }

    fn failed(&self, error: io::Error) -> BadRecording {
        BadRecording::Io(printable(self.name).to_string(), error)
    }

    fn error(&self, problem: impl std::fmt::Display) -> BadRecording {
        BadRecording::Content(format!("{}: {problem}", printable(self.name)))
    }

    fn rules(&self, mut keys: Vec<Key>) -> Rules {
        let ReadOptions { fields, units, time_column, sensor_column, zone_column, .. } =
            self.options;
        for (column, meaning) in
            [(time_column, Label::Time), (sensor_column, Label::Sensor), (zone_column, Label::Zone)]
        {
            if let Some(column) = column {
                keys.retain(|key| !key.is_label(meaning) && !key.is(column));
                keys.push(label(column, meaning));
            }
        }
        Rules::new(keys, fields, units, self.schema)
    }

    #[inline]
    fn sensor_or_default<'s>(&mut self, sensor: &'s str) -> &'s str
    where
        'a: 's,
    {
        self.used_default_sensor |= sensor.is_empty();
        if sensor.is_empty() { self.options.sensor.as_deref().unwrap_or_default() } else { sensor }
    }

    #[inline]
    fn place(&mut self, sensor: &str, zone: &str) -> Result<PlaceId, Fault> {
        let (sensor, options) = (self.sensor_or_default(sensor), self.options);
        let name = || match options.devices.sensor_of(sensor) {
            _ if sensor.is_empty() => {
                Err(Fault::new(Cause::NoSensor, "the row names no sensor; see --sensor"))
            }
            Some(name) => Ok(name.clone()),
            None => Identity::name_from_input(sensor).ok_or(Cause::BadName.into()),
        };
        self.recording.place(sensor, options.zone.as_deref().unwrap_or(zone), name)
    }

    /// Reads a row's time, as microseconds since 1970.
    #[inline]
    fn time(&mut self, text: &str, order: DateOrder, place: PlaceId) -> Result<i64, Fault> {
        let written = self.times.parse(text, order);
        self.resolve(written, place)
    }

    #[cold]
    fn refuse(&mut self, line: u64, fault: Fault, input: &[u8]) {
        let refusal = Refusal { line: Some(line), ..fault.refusal(self.schema, self.name, input) };
        if fault.attr.is_none() && self.first_refusal.is_none() {
            self.first_refusal = Some(refusal.to_string());
        }
        (self.on_refusal)(&refusal);
    }

    /// The moment that a written time stands for, in microseconds since 1970.
    #[inline]
    fn resolve(&mut self, when: Option<WrittenTime>, place: PlaceId) -> Result<i64, Fault> {
        Ok(match when.ok_or(Cause::BadTime)? {
            WrittenTime::Exact(time) => time.as_microsecond(),
            WrittenTime::Local(local) => {
                let (first, second) = match self.zone.to_ambiguous_timestamp(local).offset() {
                    AmbiguousOffset::Unambiguous { offset }
                    | AmbiguousOffset::Gap { before: offset, .. } => (offset, offset),
                    AmbiguousOffset::Fold { before, after } => (before, after),
                };
                let time = first.to_timestamp(local).map_err(|_| Cause::BadTime)?.as_microsecond();
                let repeated_after = i64::from(first.seconds() - second.seconds()) * 1_000_000;
                self.repeated_hour.choose(place, time, time + repeated_after)
            }
        })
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
    struct RecordedEvent<'a, E> {
        #[serde(flatten)]
        event: E,
        #[serde(flatten)]
        unknown: std::collections::BTreeMap<&'a str, ()>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        retained: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        retained_edition: Option<String>,
    }
    let unknown = event.unknown.iter().map(|attr| (schema.name(attr), ())).collect();
    let retained = event.origin == Origin::LastKnown;
    let retained_edition =
        (event.retained_version != RetainedVersion::BARE).then(|| match event.retained_version {
            RetainedVersion::Of(hash) => hash.to_string(),
            RetainedVersion::Latest => "latest".to_owned(),
        });
    let line =
        RecordedEvent { event: event.json(time, schema), unknown, retained, retained_edition };
    serde_json::to_writer(&mut *out, &line)?;
    out.write_all(b"\n")
}
