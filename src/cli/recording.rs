//! Reading recordings, with the options for files that are not in the gateway's own shape.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::Context;
use jiff::tz::TimeZone;

use super::Usage;
use super::print::{counted, progress};
use crate::config::{Config, timezone_named};
use crate::decode::{DateOrder, Decimal, Field, ReadOptions, Recording, RecordingFile, Refusal};
use crate::event::{Name, Schema, Unit, Zone};
use crate::sources::{fitting_unit, sent_attribute};

/// After this many refusals, the rest are only counted.
const MAX_REFUSALS_SHOWN: usize = 100;

/// The options that `decode` has too.
#[derive(Debug, Default, clap::Args)]
pub struct Mapping {
    /// Take an attribute from another column or key, in another unit, or both:
    /// temperature=temp:F, rain=precip, temperature=:F
    #[arg(long, value_name = "ATTRIBUTE=KEY[:UNIT]")]
    pub field: Vec<String>,
    /// The units of values that come without one, such as F,in,mph
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| Unit::try_from(text.to_owned()))]
    pub unit: Vec<Unit>,
    /// The names of the columns of CSV that has no header, such as time,temperature
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    pub columns: Vec<String>,
    /// The sensor's name; a recording's rows that name their own keep it
    #[arg(long, value_name = "NAME")]
    pub sensor: Option<Name>,
    /// The zone of every reading
    #[arg(long)]
    pub zone: Option<Zone>,
}

#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Files in another shape", about = None, long_about = None)]
#[group(id = "recording-shape")]
pub struct Args {
    #[command(flatten)]
    pub mapping: Mapping,
    /// The column or key with the time
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,
    /// The column or key with the sensor's name
    #[arg(long, value_name = "NAME")]
    sensor_column: Option<String>,
    /// The column or key with the zone
    #[arg(long, value_name = "NAME")]
    zone_column: Option<String>,
    /// How to read a date such as 01/02/2024, where the file leaves that open
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The decimal mark in a number such as 1,234, where the file leaves that open
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// The time zone of the file's times, where that is not the gateway's, such as America/New_York
    #[arg(long, value_name = "ZONE", value_parser = timezone_named)]
    timezone: Option<TimeZone>,
}

impl Mapping {
    pub fn fields(&self, schema: &Schema) -> Result<Vec<Field>, Usage> {
        let usage = |text, error| Usage(format!("--field {text}: {error}"));
        self.field.iter().map(|text| field(text, schema).map_err(|it| usage(text, it))).collect()
    }
}

fn field(text: &str, schema: &Schema) -> Result<Field, String> {
    let (name, key) = text.split_once('=').ok_or("write it like temperature=temp:F")?;
    let attr = sent_attribute(schema, name.trim())?;
    // A key may have a colon in it too, as `temperature:0.tC` and `Temp (S/N: 1001)` do.
    let is_unit = |(_, unit): &(&str, &str)| {
        !unit.contains(|c: char| c.is_ascii_digit() || matches!(c, ')' | ']'))
            || Unit::parse(unit.trim()).is_some()
    };
    let (key, unit) = match key.rsplit_once(':').filter(is_unit) {
        Some((key, unit)) => (key, Some(fitting_unit(schema, attr, unit.to_owned().try_into()?)?)),
        None => (key, None),
    };
    let from = Some(key.trim().to_owned()).filter(|key| !key.is_empty());
    Ok(Field { from, unit, ..Field::new(attr) })
}

#[derive(Default)]
pub struct Refusals(usize);

impl Refusals {
    pub fn show(&mut self, refusal: &Refusal) {
        self.0 += 1;
        if self.0 <= MAX_REFUSALS_SHOWN {
            eprintln!("refused: {refusal}");
        }
    }

    pub fn show_count_of_rest(&self) {
        if self.0 > MAX_REFUSALS_SHOWN {
            eprintln!("… and {}", counted(self.0 - MAX_REFUSALS_SHOWN, "more refusal"));
        }
    }
}

impl Args {
    /// Reads files, of which `-` is standard input.
    pub fn read(
        &self,
        paths: &[PathBuf],
        config: &Config,
        refusals: &mut Refusals,
    ) -> anyhow::Result<Recording> {
        let (mut recording, settings) = (Recording::default(), &config.gateway);
        let options = self.options(config.recording.clone(), &settings.schema)?;
        let length = paths.iter().flat_map(std::fs::metadata).map(|file| file.len()).sum();
        let bar = progress("Reading", length)?;
        for path in paths {
            let name = &*path.to_string_lossy();
            let bytes: Box<dyn Read> = match name {
                "-" => Box::new(io::stdin()),
                _ => Box::new(File::open(path).with_context(|| format!("cannot read {name}"))?),
            };
            recording.read_file(
                RecordingFile { name, path: (name != "-" && path.is_file()).then_some(path) },
                bar.wrap_read(bytes),
                &settings.schema,
                &settings.timezone,
                &options,
                |refusal| bar.suspend(|| refusals.show(refusal)),
            )?;
        }
        Ok(recording)
    }

    /// The configuration's `[recording]` with these options laid over it.
    pub fn options(&self, configured: ReadOptions, schema: &Schema) -> Result<ReadOptions, Usage> {
        let Mapping { unit, columns, sensor, zone, .. } = &self.mapping;
        let given = self.mapping.fields(schema)?;
        let is_replaced = |field: &Field| given.iter().any(|it| it.attr == field.attr);
        let kept = configured.fields.into_iter().filter(|field| !is_replaced(field));
        Ok(ReadOptions {
            fields: given.iter().cloned().chain(kept).collect(),
            units: [&unit[..], &configured.units].concat(),
            time_column: self.time_column.clone().or(configured.time_column),
            sensor_column: self.sensor_column.clone().or(configured.sensor_column),
            zone_column: self.zone_column.clone().or(configured.zone_column),
            columns: if columns.is_empty() { configured.columns } else { columns.clone() },
            sensor: sensor.clone().or(configured.sensor),
            zone: zone.clone().or(configured.zone),
            date_order: self.date_order.or(configured.date_order),
            decimal: self.decimal.or(configured.decimal),
            timezone: self.timezone.clone().or(configured.timezone),
            devices: configured.devices,
        })
    }
}
