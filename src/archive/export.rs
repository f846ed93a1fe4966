//! Readings and their summaries as CSV or JSON lines, for `eaves export` and the page.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::form::Place;
use super::sheet::TimedSheet;
use super::summary::Summary;
use super::survey::{Selection, Survey};
use crate::decode::{Decimal, write_reading};
use crate::event::{Attr, AttrSet, Event, Kind, Milli, Name, Origin, Schema, Value, Zone};
use crate::time::{LocalClock, Span};

/// Without it, Excel takes UTF-8 for the machine's old code page.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";
const FIGURES: [&str; 3] = ["lowest", "mean", "highest"];
/// Readings between two reports of progress.
const READINGS_PER_UPDATE: u64 = 4096;

pub struct Export {
    survey: Survey,
    selection: Selection,
    schema: Arc<Schema>,
    clock: LocalClock,
    decimal: Decimal,
    /// Those that were asked for, or else those that the selected sensors have measured.
    attrs: Vec<Attr>,
    progress: Box<dyn Fn(f64)>,
}

pub struct Exported {
    pub rows: u64,
    /// The attributes of which values were left out, as they had another type or unit.
    pub misfits: AttrSet,
}

impl Export {
    pub fn new(
        survey: Survey,
        selection: Selection,
        schema: Arc<Schema>,
        timezone: TimeZone,
    ) -> anyhow::Result<Export> {
        let measured = survey.holdings(&schema)?.into_iter().map(|it| it.attrs.without(it.derived));
        let attrs = selection.attrs.unwrap_or(measured.fold(AttrSet::EMPTY, AttrSet::union));
        let (clock, attrs) = (LocalClock::new(timezone), attrs.iter().collect());
        let (decimal, progress) = (Decimal::Point, Box::new(|_| ()));
        Ok(Export { survey, selection, schema, clock, decimal, attrs, progress })
    }

    pub fn with_decimal(self, decimal: Decimal) -> Export {
        Export { decimal, ..self }
    }

    /// `progress` is told now and then how much has been read, from 0 to 1.
    pub fn with_progress(self, progress: impl Fn(f64) + 'static) -> Export {
        Export { progress: Box::new(progress), ..self }
    }

    fn is_text(&self, attr: Attr) -> bool {
        self.schema[attr].kind == Kind::Text
    }

    fn sheet<'o>(&self, out: &'o mut dyn Write, columns: &[String]) -> io::Result<TimedSheet<'o>> {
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
    ) -> anyhow::Result<Exported> {
        let Export { survey, selection, schema, progress, .. } = self;
        let (mut readings, mut rows) = (survey.read(&selection, &schema)?, 0);
        for count in 1_u64.. {
            let Some(reading) = readings.read_next()? else { break };
            let time = reading.time;
            // What the gateway worked out is shown only to those who ask for it by name.
            let event = match selection.attrs {
                Some(_) => Some(&reading.event)
                    .filter(|it| !(it.values.is_empty() && it.unknown.is_empty())),
                None => reading.measured().map(|event| &*event),
            };
            rows += u64::from(event.is_some());
            event.map_or(Ok(()), |event| each(time, event, &schema))?;
            if count % READINGS_PER_UPDATE == 0 {
                progress(readings.progress());
            }
        }
        Ok(Exported { rows, misfits: readings.misfits() })
    }

    pub fn readings_as_json(self, out: &mut impl Write) -> anyhow::Result<Exported> {
        self.for_each_reading(|time, event, schema| write_reading(out, time, event, schema))
    }

    pub fn readings_as_csv(self, out: &mut impl Write) -> anyhow::Result<Exported> {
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
    ) -> anyhow::Result<Exported> {
        let attrs = Some(self.attrs.iter().copied().collect());
        let selection = Selection { attrs, ..self.selection.clone() };
        let (mut shown, mut rows) = (0.0, 0);
        self.survey.summarize(&selection, &self.schema, length, self.clock.clone(), |summary| {
            if std::mem::replace(&mut shown, summary.progress) != summary.progress {
                (self.progress)(shown);
            }
            rows += 1;
            anyhow::Ok(each(summary)?)
        })?;
        Ok(Exported { rows, misfits: AttrSet::EMPTY })
    }

    pub fn summaries_as_csv(
        mut self,
        every: Span,
        out: &mut impl Write,
    ) -> anyhow::Result<Exported> {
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

    pub fn summaries_as_json(&self, every: Span, out: &mut impl Write) -> anyhow::Result<Exported> {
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
            serde_json::to_writer(
                &mut *out,
                &Line { time: start, sensor, zone, figures: named.collect() },
            )?;
            out.write_all(b"\n")
        })
    }
}
