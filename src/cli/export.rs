//! `eaves export`

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::archived::{self, Period};
use super::print::{self, Out, json_line};
use super::{ConfigFile, Usage};
use crate::archive::{Archive, Holding, Periods, Selection, Summary};
use crate::decode::{text_cell, write_reading};
use crate::event::{Attr, AttrSet, Event, Kind, Milli, Name, Origin, Schema, Value, Zone};
use crate::time::Span;

/// Without it, Excel takes UTF-8 for the machine's old code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const FIGURES: [&str; 3] = ["lowest", "mean", "highest"];

#[derive(clap::Args)]
pub struct Args {
    /// Only this sensor's readings; may be given several times
    #[arg(long, value_name = "NAME")]
    sensor: Vec<Name>,
    /// Only the readings made in this zone or within it; may be given several times
    #[arg(long)]
    zone: Vec<Zone>,
    /// Only this attribute; may be given several times
    #[arg(long, value_name = "NAME")]
    attribute: Vec<String>,
    #[command(flatten)]
    period: Period,
    /// Print each sensor's lowest, mean and highest for periods of this length, such as 1h or 1d
    #[arg(long, value_name = "DURATION")]
    every: Option<Span>,
    /// Print JSON lines instead of CSV
    #[arg(long)]
    json: bool,
}

struct Export<'a> {
    archive: &'a Archive,
    selection: Selection,
    schema: Arc<Schema>,
    timezone: TimeZone,
    holdings: Vec<Holding>,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    if args.every.is_some_and(|every| every < Span::seconds(1)) {
        return Err(Usage("--every is at least 1s".into()).into());
    }
    let config = file.load()?.config;
    let archive = archived::open(&config)?;
    let mut selection = archived::select(&archive, &config, args.sensor, args.zone, &args.period)?;
    let schema = Arc::new(archive.extended_schema(&selection, &config.gateway.schema)?);
    if !args.attribute.is_empty() {
        let attrs = args.attribute.iter().map(|name| schema.require(name).map_err(Usage));
        selection.attrs = Some(attrs.collect::<Result<_, _>>()?);
    }
    let (holdings, timezone) = (archive.holdings(&selection, &schema)?, config.gateway.timezone);
    let export = Export { archive: &archive, selection, schema, timezone, holdings };
    let mut out = print::stdout();
    match (args.every, args.json) {
        (None, false) => export.readings_as_csv(&mut out),
        (None, true) => export.readings_as_json(&mut out),
        (Some(every), false) => export.summaries_as_csv(every, &mut out),
        (Some(every), true) => export.summaries_as_json(every, &mut out),
    }?;
    out.flush()?;
    archived::check_whole(&archive)
}

/// Writes rows that begin with their time and place, and end with the time on the local clock,
/// which is in a form that a spreadsheet can calculate with.
struct Sheet<'o> {
    csv: csv::Writer<&'o mut Out>,
    timezone: TimeZone,
    cell: String,
}

impl Sheet<'_> {
    fn cell(&mut self, text: impl AsRef<[u8]>) -> io::Result<()> {
        self.csv.write_field(text).map_err(io_error)
    }

    fn number(&mut self, number: Milli) -> io::Result<()> {
        self.cell(number.digits(&mut [0; 24]))
    }

    fn time(
        &mut self,
        print: impl FnOnce(&mut String) -> Result<(), jiff::Error>,
    ) -> io::Result<()> {
        let mut cell = std::mem::take(&mut self.cell);
        cell.clear();
        print(&mut cell).map_err(io::Error::other)?;
        self.cell(&cell)?;
        self.cell = cell;
        Ok(())
    }

    fn begin_row(&mut self, time: Timestamp, sensor: &str, zone: Option<&Zone>) -> io::Result<()> {
        let printer = jiff::fmt::temporal::DateTimePrinter::new();
        self.time(|cell| printer.print_timestamp(&time, cell))?;
        self.cell(&*text_cell(sensor))?;
        self.cell(&*zone.map(|zone| text_cell(zone)).unwrap_or_default())
    }

    fn end_row(&mut self, time: Timestamp) -> io::Result<()> {
        let printer =
            jiff::fmt::temporal::DateTimePrinter::new().separator(b' ').precision(Some(0));
        let local = self.timezone.to_datetime(time);
        self.time(|cell| printer.print_datetime(&local, cell))?;
        self.end_line()
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.csv.write_record(None::<&[u8]>).map_err(io_error)
    }
}

/// The csv crate's own conversion would hide that a reader has closed the pipe.
fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

impl Export<'_> {
    /// The attributes that the selected sensors have measured.
    fn attrs(&self) -> Vec<Attr> {
        let measured = self.holdings.iter().map(|it| it.attrs.without(it.derived));
        self.selection
            .attrs
            .unwrap_or(measured.fold(AttrSet::EMPTY, AttrSet::union))
            .iter()
            .collect()
    }

    fn sheet<'o>(
        &self,
        out: &'o mut Out,
        columns: &[String],
        has_text: bool,
    ) -> io::Result<Sheet<'o>> {
        let is_plain = |it: &Holding| {
            it.place.sensor.is_ascii() && it.place.zone.as_ref().is_none_or(|zone| zone.is_ascii())
        };
        if has_text || !self.holdings.iter().all(is_plain) {
            out.write_all(BYTE_ORDER_MARK.as_bytes())?;
        }
        let (csv, timezone) = (csv::Writer::from_writer(out), self.timezone.clone());
        let mut sheet = Sheet { csv, timezone, cell: String::new() };
        let names =
            ["time", "sensor", "zone"].into_iter().chain(columns.iter().map(String::as_str));
        names.chain(["local_time"]).try_for_each(|name| sheet.cell(name))?;
        sheet.end_line().map(|()| sheet)
    }

    fn for_each_reading(
        &self,
        mut each: impl FnMut(Timestamp, &Event) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let (readings, wanted) =
            (self.archive.read(&self.selection, &self.schema)?, self.selection.attrs);
        archived::for_each(
            readings,
            &self.schema,
            print::progress_beside_output("Exporting")?,
            |reading| {
                let time = reading.time;
                // What the gateway worked out is shown only to those who ask for it by name.
                let event = match wanted {
                    Some(_) => Some(&reading.event)
                        .filter(|it| !(it.values.is_empty() && it.unknown.is_empty())),
                    None => reading.measured().map(|event| &*event),
                };
                Ok(event.map_or(Ok(()), |event| each(time, event))?)
            },
        )
    }

    fn readings_as_json(&self, out: &mut Out) -> anyhow::Result<()> {
        self.for_each_reading(|time, event| write_reading(out, time, event, &self.schema))
    }

    fn readings_as_csv(&self, out: &mut Out) -> anyhow::Result<()> {
        let (attrs, schema) = (self.attrs(), &self.schema);
        let names = attrs.iter().map(|attr| schema.name(*attr)).chain(["retained"]);
        let has_text = attrs.iter().any(|attr| schema[*attr].kind == Kind::Text);
        let mut sheet = self.sheet(out, &names.map(str::to_owned).collect::<Vec<_>>(), has_text)?;
        self.for_each_reading(|time, event| {
            sheet.begin_row(time, &event.sensor, event.zone.as_ref())?;
            for attr in &attrs {
                match event.values.get(*attr) {
                    Some(Value::Number(number)) => sheet.number(*number),
                    Some(Value::Bool(flag)) => sheet.cell(if *flag { "true" } else { "false" }),
                    Some(Value::Text(text)) => sheet.cell(&*text_cell(text)),
                    None if event.unknown.contains(*attr) && schema[*attr].kind != Kind::Text => {
                        sheet.cell("fault")
                    }
                    None => sheet.cell(""),
                }?;
            }
            sheet.cell(if event.origin == Origin::LastKnown { "true" } else { "" })?;
            sheet.end_row(time)
        })?;
        Ok(sheet.csv.flush()?)
    }

    fn for_each_summary(
        &self,
        length: Span,
        attrs: &[Attr],
        mut each: impl FnMut(Summary) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let periods = Periods { length, timezone: self.timezone.clone() };
        let selection =
            Selection { attrs: Some(attrs.iter().copied().collect()), ..self.selection.clone() };
        let (bar, mut shown) = (print::progress_beside_output("Exporting")?, 0.0);
        self.archive.summarize(&selection, &self.schema, &periods, |summary| {
            if std::mem::replace(&mut shown, summary.progress) != summary.progress {
                print::set_share(&bar, shown);
            }
            Ok(each(summary)?)
        })
    }

    fn summaries_as_csv(&self, every: Span, out: &mut Out) -> anyhow::Result<()> {
        let mut attrs = self.attrs();
        attrs.retain(|attr| self.schema[*attr].kind != Kind::Text);
        let names = attrs.iter().map(|attr| self.schema.name(*attr));
        let names = names.flat_map(|name| FIGURES.map(|figure| format!("{name}_{figure}")));
        let mut sheet = self.sheet(out, &names.collect::<Vec<_>>(), false)?;
        self.for_each_summary(every, &attrs, |Summary { start, place, figures, .. }| {
            sheet.begin_row(start, &place.sensor, place.zone.as_ref())?;
            for attr in &attrs {
                match figures.iter().find(|(known, _)| known == attr) {
                    Some((_, figures)) => {
                        figures.values().into_iter().try_for_each(|it| sheet.number(it))
                    }
                    None => FIGURES.iter().try_for_each(|_| sheet.cell("")),
                }?;
            }
            sheet.end_row(start)
        })?;
        Ok(sheet.csv.flush()?)
    }

    fn summaries_as_json(&self, every: Span, out: &mut Out) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Figures {
            lowest: Milli,
            mean: Milli,
            highest: Milli,
        }
        #[derive(Serialize)]
        struct Line<'a> {
            time: Timestamp,
            sensor: &'a Name,
            #[serde(skip_serializing_if = "Option::is_none")]
            zone: Option<&'a Zone>,
            #[serde(flatten)]
            figures: BTreeMap<&'a str, Figures>,
        }
        self.for_each_summary(every, &self.attrs(), |Summary { start, place, figures, .. }| {
            let named = figures.iter().map(|(attr, figures)| {
                let [lowest, mean, highest] = figures.values();
                (self.schema.name(*attr), Figures { lowest, mean, highest })
            });
            let (sensor, zone) = (&place.sensor, place.zone.as_ref());
            json_line(out, &Line { time: start, sensor, zone, figures: named.collect() })
        })
    }
}
