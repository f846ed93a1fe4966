//! `eaves export`

mod sheet;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::archived::{self, Period};
use super::print::{self, Out, json_line};
use super::{ConfigFile, Usage};
use crate::archive::{Place, Selection, Summary, Survey};
use crate::decode::{Decimal, write_reading};
use crate::event::{Attr, AttrSet, Event, Kind, Milli, Name, Origin, Schema, Value, Zone};
use crate::time::{LocalClock, Span};
use sheet::TimedSheet;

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
    /// The decimal mark in CSV. With comma, semicolons separate the cells, as spreadsheets in much
    /// of Europe expect
    #[arg(long, value_name = "MARK", default_value = "point", conflicts_with = "json")]
    decimal: Decimal,
    /// Print JSON lines instead of CSV
    #[arg(long)]
    json: bool,
}

struct Export {
    survey: Survey,
    selection: Selection,
    schema: Arc<Schema>,
    clock: LocalClock,
    decimal: Decimal,
    /// Those that were asked for, or else those that the selected sensors have measured.
    attrs: Vec<Attr>,
}

pub fn run(file: &ConfigFile, args: Args) -> anyhow::Result<()> {
    if args.every.is_some_and(|every| every < Span::seconds(1)) {
        return Err(Usage("--every is at least 1s".into()).into());
    }
    let config = file.load()?.config;
    let archive = archived::open(&config)?;
    let (mut selection, survey) =
        archived::select(&archive, &config, args.sensor, args.zone, &args.period)?;
    let schema = Arc::new(survey.extended_schema(&config.gateway.schema)?);
    if !args.attribute.is_empty() {
        let attrs = args.attribute.iter().map(|name| schema.require(name).map_err(Usage));
        selection.attrs = Some(attrs.collect::<Result<_, _>>()?);
    }
    let measured = survey.holdings(&schema)?.into_iter().map(|it| it.attrs.without(it.derived));
    let attrs = selection.attrs.unwrap_or(measured.fold(AttrSet::EMPTY, AttrSet::union));
    let (clock, mut out) = (LocalClock::new(config.gateway.timezone), print::stdout());
    let (decimal, attrs) = (args.decimal, attrs.iter().collect());
    let export = Export { survey, selection, schema, clock, decimal, attrs };
    let rows = match (args.every, args.json) {
        (None, false) => export.readings_as_csv(&mut out),
        (None, true) => export.readings_as_json(&mut out),
        (Some(every), false) => export.summaries_as_csv(every, &mut out),
        (Some(every), true) => export.summaries_as_json(every, &mut out),
    }?;
    out.flush()?;
    if rows == 0 {
        let keep = archived::keeping_time(config.archive.keep);
        eprintln!("The archive has no such readings. It keeps them for {keep}.");
    }
    archived::check_whole(&archive)
}

/// The methods that print return their count of rows.
impl Export {
    fn is_text(&self, attr: Attr) -> bool {
        self.schema[attr].kind == Kind::Text
    }

    fn sheet<'o>(&self, out: &'o mut Out, columns: &[String]) -> io::Result<TimedSheet<'o>> {
        let is_ascii =
            |it: &Arc<Place>| it.sensor.is_ascii() && it.zone.iter().all(|it| it.is_ascii());
        if self.attrs.iter().any(|attr| self.is_text(*attr)) || !self.survey.places().all(is_ascii)
        {
            out.write_all(BYTE_ORDER_MARK.as_bytes())?;
        }
        TimedSheet::begin(out, columns, self.clock.clone(), self.decimal)
    }

    fn for_each_reading(
        self,
        mut each: impl FnMut(Timestamp, &Event, &Schema) -> io::Result<()>,
    ) -> anyhow::Result<u64> {
        let Export { survey, selection, schema, .. } = self;
        let (bar, mut rows) = (print::progress_beside_output("Exporting")?, 0);
        archived::for_each(survey.read(&selection, &schema)?, &schema, bar, |reading| {
            let time = reading.time;
            // What the gateway worked out is shown only to those who ask for it by name.
            let event = match selection.attrs {
                Some(_) => Some(&reading.event)
                    .filter(|it| !(it.values.is_empty() && it.unknown.is_empty())),
                None => reading.measured().map(|event| &*event),
            };
            rows += u64::from(event.is_some());
            Ok(event.map_or(Ok(()), |event| each(time, event, &schema))?)
        })?;
        Ok(rows)
    }

    fn readings_as_json(self, out: &mut Out) -> anyhow::Result<u64> {
        self.for_each_reading(|time, event, schema| write_reading(out, time, event, schema))
    }

    fn readings_as_csv(self, out: &mut Out) -> anyhow::Result<u64> {
        let names = self.attrs.iter().map(|attr| self.schema.name(*attr)).chain(["retained"]);
        let mut sheet = self.sheet(out, &names.map(str::to_owned).collect::<Vec<_>>())?;
        let attrs = self.attrs.clone();
        self.for_each_reading(|time, event, schema| {
            sheet.row(time, &event.sensor, event.zone.as_ref(), |cells| {
                for &attr in &attrs {
                    match event.values.get(attr) {
                        Some(Value::Number(number)) => cells.number(*number),
                        Some(Value::Bool(flag)) => cells.word(if *flag { "true" } else { "false" }),
                        Some(Value::Text(text)) => cells.text(text),
                        None if event.unknown.contains(attr) && schema[attr].kind != Kind::Text => {
                            cells.word("fault")
                        }
                        None => cells.word(""),
                    }
                }
                cells.word(if event.origin == Origin::LastKnown { "true" } else { "" });
            })
        })
    }

    fn for_each_summary(
        &self,
        length: Span,
        mut each: impl FnMut(Summary) -> io::Result<()>,
    ) -> anyhow::Result<u64> {
        let attrs = Some(self.attrs.iter().copied().collect());
        let selection = Selection { attrs, ..self.selection.clone() };
        let (bar, mut shown, mut rows) = (print::progress_beside_output("Exporting")?, 0.0, 0);
        self.survey.summarize(&selection, &self.schema, length, self.clock.clone(), |summary| {
            if std::mem::replace(&mut shown, summary.progress) != summary.progress {
                print::set_share(&bar, shown);
            }
            rows += 1;
            anyhow::Ok(each(summary)?)
        })?;
        Ok(rows)
    }

    fn summaries_as_csv(mut self, every: Span, out: &mut Out) -> anyhow::Result<u64> {
        self.attrs = self.attrs.iter().copied().filter(|attr| !self.is_text(*attr)).collect();
        let names = self.attrs.iter().map(|attr| self.schema.name(*attr));
        let names = names.flat_map(|name| FIGURES.map(|figure| format!("{name}_{figure}")));
        let mut sheet = self.sheet(out, &names.collect::<Vec<_>>())?;
        self.for_each_summary(every, |Summary { start, place, figures, .. }| {
            sheet.row(start, &place.sensor, place.zone.as_ref(), |cells| {
                for attr in &self.attrs {
                    match figures.iter().find(|(known, _)| known == attr) {
                        Some((_, figures)) => {
                            figures.values().into_iter().for_each(|it| cells.number(it))
                        }
                        None => FIGURES.iter().for_each(|_| cells.word("")),
                    }
                }
            })
        })
    }

    fn summaries_as_json(&self, every: Span, out: &mut Out) -> anyhow::Result<u64> {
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
        self.for_each_summary(every, |Summary { start, place, figures, .. }| {
            let named = figures.iter().map(|(attr, figures)| {
                let [lowest, mean, highest] = figures.values();
                (self.schema.name(*attr), Figures { lowest, mean, highest })
            });
            let (sensor, zone) = (&place.sensor, place.zone.as_ref());
            json_line(out, &Line { time: start, sensor, zone, figures: named.collect() })
        })
    }
}
