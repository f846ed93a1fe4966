//! Wide sheets, which have a column for each attribute, or for each attribute of each sensor.

use std::collections::{BTreeMap, HashMap};

use super::header::{FLAGS, Header};
use super::rows::Row;
use super::series::{Interpreter, Naming, NotRead, Series, as_sensor, with_unit};
use crate::decode::keys::{Rule, Rules};
use crate::decode::recording::advice::{self, Advice};
use crate::decode::{number, vocabulary};
use crate::event::{Attr, AttrSet, Milli, Unit, printable};

/// In millimetres. More rain than this in every row, and never less than in the row before, is
/// probably a counter.
const SUSPICIOUS_RAIN: f64 = 5.0;

pub(super) struct Column {
    pub at: usize,
    pub series: Series,
    /// The column after it, if that says whether its value is valid.
    pub flags: Option<usize>,
}

/// The columns of one sensor. Two of one attribute are alternatives, of which a row fills one.
pub(super) struct SensorColumns {
    pub part: String,
    pub columns: Vec<Column>,
}

/// Reads the names of the columns that are no labels. With `format_keys`, those are the only names
/// that count besides the user's.
pub(super) fn interpret(
    header: &Header,
    interpreter: Interpreter,
    format_keys: Option<&Rules>,
    advice: &mut Advice,
) -> Result<Vec<SensorColumns>, String> {
    let (mut columns, mut problems) = (Vec::new(), HashMap::new());
    for (at, name) in header.names.iter().enumerate().filter(|(at, _)| !header.is_label(*at)) {
        let unit = header.units.get(at).map_or("", String::as_str);
        let mut found: Vec<_> =
            interpreter.mapped(name).map(|field| interpreter.by_field(name, unit, field)).collect();
        if let Some(rules) = format_keys.filter(|_| found.is_empty()) {
            found.extend(by_format_key(rules, name).map(Ok));
        } else if found.is_empty() {
            found.push(interpreter.by_name(name, unit));
        }
        for series in found {
            match series {
                Ok(series) => columns.push(Column { at, series, flags: None }),
                Err(NotRead::UnknownUnit { problem, is_fatal: true }) => return Err(problem),
                Err(NotRead::UnknownUnit { problem, .. }) => drop(problems.insert(at, problem)),
                Err(NotRead::UnknownName) => {}
            }
        }
    }
    if format_keys.is_none() {
        keep_preferred(&mut columns);
        name_mapped_sensors(&mut columns);
        check_for_duplicates(&columns, interpreter)?;
        columns.iter().try_for_each(|column| check_rain(header, column))?;
    }

    let mut is_read = vec![false; header.names.len()];
    columns.iter().for_each(|column| is_read[column.at] = true);
    columns.retain(|column| column.series.vet(header.sampled(column.at), advice));
    for column in &mut columns {
        let next = column.at + 1;
        if header.names.get(next).is_some_and(|name| is_status_of(&column.series.name, name))
            && !is_read[next]
            && !header.is_label(next)
        {
            (column.flags, is_read[next]) = (Some(next), true);
        }
    }
    for (at, name) in header.names.iter().enumerate() {
        let cells = header.sampled(at);
        match problems.remove(&at) {
            _ if is_read[at] || header.is_label(at) || name.is_empty() => {}
            Some(problem) => advice.explain(name, problem),
            None => {
                let unit = header.units.get(at).map_or("", String::as_str);
                advice.add(name, &with_unit(name, unit), cells);
            }
        }
    }
    Ok(by_sensor(columns))
}

/// Whether a column is about the one before it, as `Room 1 Status` is about `Room 1 Temp`.
fn is_status_of(previous: &str, name: &str) -> bool {
    let (previous, name) = (vocabulary::squeezed(previous), vocabulary::squeezed(name));
    FLAGS
        .iter()
        .filter_map(|ending| name.strip_suffix(ending))
        .any(|rest| previous.starts_with(rest))
}

fn by_format_key(rules: &Rules, name: &str) -> Option<Series> {
    let field = rules.root.get(name)?.rules.iter().find_map(|&rule| match &rules[rule] {
        Rule::Value(mapping) => Some(mapping.field.clone()),
        Rule::Label(_) => None,
    })?;
    let (name, part) = (name.to_owned(), String::new());
    Some(Series {
        name,
        field,
        unit: None,
        part,
        naming: Naming::Own,
        certain_up_to: Milli(i64::MAX),
    })
}

/// Leaves out the columns for which the sheet has a better one. Beside `Temperature`, neither `Temp`
/// nor `Water temperature` is read.
fn keep_preferred(columns: &mut Vec<Column>) {
    let mut best = HashMap::new();
    for Series { field, part, naming, .. } in columns.iter().map(|column| &column.series) {
        let least = best.entry((field.attr, part.clone())).or_insert(*naming);
        *least = (*least).min(*naming);
    }
    columns.retain(|Column { series, .. }| {
        let has_main = best.contains_key(&(series.field.attr, String::new()));
        let is_outdone = has_main && !series.part.is_empty();
        !is_outdone && best[&(series.field.attr, series.part.clone())] == series.naming
    });
}

/// Where the user has mapped several columns to one attribute, each is a sensor of its own.
fn name_mapped_sensors(columns: &mut [Column]) {
    let mapped: Vec<_> = (columns.iter().map(|column| &column.series))
        .filter(|series| series.naming == Naming::Mapped)
        .map(|series| (series.field.clone(), series.name.clone()))
        .collect();
    for Column { series, .. } in columns.iter_mut().filter(|it| it.series.naming == Naming::Mapped)
    {
        let mut rivals = mapped
            .iter()
            .filter(|(field, _)| field.attr == series.field.attr && field.from != series.field.from)
            .peekable();
        if rivals.peek().is_some() {
            let stem = vocabulary::split(&series.name).stem;
            let is_distinct = rivals.all(|(_, name)| vocabulary::split(name).stem != stem);
            series.part = as_sensor(if is_distinct { stem } else { &series.name });
        }
    }
}

/// Two columns of one attribute and sensor must differ in their units, as `temperature_C` and
/// `temperature_F` do.
fn check_for_duplicates(columns: &[Column], interpreter: Interpreter) -> Result<(), String> {
    let mut seen: HashMap<_, Vec<&Series>> = HashMap::new();
    for Column { series, .. } in columns {
        let same = seen.entry((series.field.attr, &series.part)).or_default();
        let is_alternative =
            |other: &&&Series| other.unit.zip(series.unit).is_some_and(|(a, b)| a != b);
        if let Some(other) = same.iter().find(|other| !is_alternative(other)) {
            let attribute = interpreter.schema.name(series.field.attr);
            let [first, second] = [other, series].map(|it| advice::quoted(&it.name));
            return Err(match other.name.eq_ignore_ascii_case(&series.name) {
                true => format!("two columns are `{attribute}`, both called {first}; rename one"),
                false => format!(
                    "two columns are `{attribute}`; choose with --field {attribute}={first} or \
                     --field {attribute}={second}, or give both to make each a sensor"
                ),
            });
        }
        same.push(series);
    }
    Ok(())
}

/// `rain_mm` is the rain since the last row in some exports, and a running total in others.
fn check_rain(header: &Header, Column { at, series, .. }: &Column) -> Result<(), String> {
    if series.field.attr != Attr::RAIN || series.naming == Naming::Mapped || series.name == "rain" {
        return Ok(());
    }
    let mut by_sensor: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    for row in header.sample.iter().map(Row::new) {
        let amount = row.cell(*at).and_then(number::leading_with_comma).map(|it| it.0);
        let unit = series.unit.or(series.field.unit);
        let millimetres =
            amount.and_then(|it| unit.map_or(Some(it), |unit| unit.convert(it, Unit::Millimetres)));
        by_sensor.entry(row.optional_cell(header.sensor)).or_default().extend(millimetres);
    }
    let is_counter = |amounts: &Vec<f64>| {
        amounts.len() >= 3 && amounts.is_sorted() && amounts[amounts.len() - 3] >= SUSPICIOUS_RAIN
    };
    if !by_sensor.values().any(is_counter) {
        return Ok(());
    }
    let (name, quoted) = (printable(&series.name), advice::quoted(&series.name));
    Err(format!(
        "\"{name}\" never falls, so it may be a running total; say so with --field \
         rain_total={quoted}, or with --field rain={quoted} that it is the rain since the row before"
    ))
}

fn by_sensor(mut columns: Vec<Column>) -> Vec<SensorColumns> {
    // A logger numbers its channels: `Ch:1 - Temperature` and `Ch:2 - RH` are of one sensor.
    let is_channel = |part: &str| {
        matches!(
            vocabulary::squeezed(part).trim_end_matches(char::is_numeric),
            "" | "ch" | "channel"
        )
    };
    let attrs: AttrSet = columns.iter().map(|it| it.series.field.attr).collect();
    if attrs.iter().count() == columns.len() && columns.iter().all(|it| is_channel(&it.series.part))
    {
        columns.iter_mut().for_each(|column| column.series.part.clear());
    }
    let (mut sensors, mut indices) = (Vec::<SensorColumns>::new(), HashMap::new());
    for column in columns {
        let part = column.series.part.clone();
        let index = *indices.entry(part.clone()).or_insert(sensors.len());
        if index == sensors.len() {
            sensors.push(SensorColumns { part, columns: Vec::new() });
        }
        sensors[index].columns.push(column);
    }
    sensors
}
