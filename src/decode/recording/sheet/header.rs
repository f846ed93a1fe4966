//! Finding a sheet's separator and header, and the columns that say when and where a row is from.

use std::borrow::Cow;

use csv::ByteRecord;

use super::rows::{Row, Rows, is_blank, trimmed_cell};
use super::time_zone::split_abbreviation;
use crate::decode::recording::ReadOptions;
use crate::decode::vocabulary::{self, squeezed};
use crate::decode::{DateOrder, number, timestamp};
use crate::event::{Schema, printable};

/// How many rows of titles and notes may stand above the header.
const MAX_PREAMBLE: usize = 100;
/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;
/// The header, and what each column holds, are judged from at most this much of the file.
const SAMPLE_ROWS: usize = 1000;
pub(in crate::decode::recording) const SAMPLE_BYTES: usize = 4 << 20;

// Names of columns, squeezed. Where a sheet has several of one kind, the earlier here is used.
#[rustfmt::skip]
const TIME: &[&str] = &["time", "timeutc", "timestamp", "datetime", "dateandtime", "timestamputc",
    "datetimeutc", "lastchanged", "zeitstempel", "uhrzeit", "zeit"];
const DATE: &[&str] = &["date", "datum"];
const SENSOR: &[&str] = &["sensor", "sensorname", "sensorid", "devicename", "device", "deviceid"];
const ZONE: &[&str] = &["zone"];
pub(super) const FLAGS: &[&str] = &["status", "quality", "flags", "trendflags"];
/// In a long sheet, the column of values.
pub(super) const VALUE: &[&str] = &["value", "state", "presentvalue", "reading"];
/// In a long sheet, a column that names the attribute of each row.
pub(super) const ATTRIBUTE: &[&str] =
    &["attribute", "field", "metric", "parameter", "variable", "quantity", "measurement", "type"];
/// In a long sheet, a column that names both the sensor and the attribute of each row.
pub(super) const POINT: &[&str] =
    &["entityid", "entity", "point", "pointname", "objectname", "tag", "tagname", "name"];

#[derive(Default)]
pub(super) struct Header {
    pub separator: u8,
    /// How many rows come before the first row of data.
    pub skipped: usize,
    pub names: Vec<String>,
    /// The row of units under the header, if there is one.
    pub units: Vec<String>,
    /// The first rows of data.
    pub sample: Vec<ByteRecord>,
    pub time: Option<usize>,
    /// The column with the day, where that stands apart from the time or is all there is.
    pub date: Option<usize>,
    pub sensor: Option<usize>,
    pub zone: Option<usize>,
    /// The column that marks last known values, as `export` writes it.
    pub retained: Option<usize>,
    /// Columns that may mark all of a row's values as invalid.
    pub flags: Vec<usize>,
}

/// A row's date and time of day, as one text.
pub(super) struct RowTime<'t> {
    pub text: Cow<'t, str>,
    /// A time zone such as `EDT` that followed it.
    pub abbreviation: Option<&'t str>,
}

/// A name without its unit, time zone or remarks, squeezed.
fn bare(name: &str) -> String {
    squeezed(name.split([',', '(', '[']).next().unwrap_or_default())
}

/// Whether a column is the one that the user calls `asked`. They may leave out its unit and remarks.
pub(super) fn is_called(name: &str, asked: &str) -> bool {
    let asked_bare = squeezed(asked);
    name.trim_start_matches(['#', ' ']).eq_ignore_ascii_case(asked.trim())
        || name == asked
        || !asked_bare.is_empty()
            && (asked_bare == squeezed(vocabulary::split(name).stem)
                || asked_bare == squeezed(name))
}

fn is_time(cell: &str) -> bool {
    let text = split_abbreviation(cell).0;
    [DateOrder::Dmy, DateOrder::Mdy].iter().any(|order| timestamp::parse(text, *order).is_some())
}

/// Whether a cell has both a date and a time of day, and so cannot be a value.
fn is_date_and_time(cell: &str) -> bool {
    cell.len() <= 64 && cell.contains(':') && is_time(cell)
}

/// How many cells of a row are known names of columns. The header is the row that has the most.
pub(super) fn known_names(names: &[String], schema: &Schema, options: &ReadOptions) -> usize {
    let labels = [&options.time_column, &options.sensor_column, &options.zone_column];
    let asked = || options.fields.iter().map(|field| &field.from).chain(labels).flatten();
    let is_known = |name: &&String| {
        let (bare, is_only_unit) = (bare(name), number::unit(name).is_some());
        [TIME, DATE, SENSOR, ZONE, VALUE, POINT].iter().any(|known| known.contains(&bare.as_str()))
            || !is_only_unit && vocabulary::meaning(schema, name).is_some()
            || asked().any(|asked| is_called(name, asked))
    };
    match names.iter().any(|name| is_date_and_time(name)) {
        true => 0,
        false => names.iter().filter(is_known).count(),
    }
}

impl Header {
    pub fn find(bytes: &[u8], schema: &Schema, options: &ReadOptions) -> Result<Header, String> {
        let is_too_wide = std::cell::Cell::new(false);
        let is_cut = bytes.len() > SAMPLE_BYTES;
        let candidate = |separator| {
            let rows = Rows::new(&bytes[..bytes.len().min(SAMPLE_BYTES)], separator);
            let mut rows: Vec<_> = rows.take(MAX_PREAMBLE + SAMPLE_ROWS).collect();
            rows.truncate(rows.len().saturating_sub(usize::from(is_cut)));
            is_too_wide.set(is_too_wide.get() || rows.iter().any(|row| row.len() > MAX_COLUMNS));
            let (score, skipped, names) = match options.columns.is_empty() {
                true => best_header_row(&rows, schema, options)?,
                false => (0, first_data_row(&rows, options)?, options.columns.clone()),
            };
            let sample = rows.split_off(skipped);
            Some((
                (score, names.len()),
                Header { separator, skipped, names, sample, ..Header::default() },
            ))
        };
        // Of equally good separators, the last in this list wins.
        let usual = b"|,\t;".iter().copied().filter_map(candidate).max_by_key(|it| it.0);
        let Some((_, mut header)) = usual.or_else(|| candidate(b' ')) else {
            if is_too_wide.get() {
                return Err(format!("a sheet has at most {MAX_COLUMNS} columns"));
            }
            return Err(match options.columns.is_empty() {
                true => "this is neither JSON lines nor CSV with a header such as \
                    `time,sensor,temperature`; for CSV without a header, name the columns with --columns",
                false => "no row has the columns that were named, with a time that can be read, \
                    apart by commas, semicolons, tabs, `|` or spaces",
            }.to_owned());
        };
        header.allow_for_row_names(options);
        header.find_labels(schema, options)?;
        header.take_row_of_units();
        Ok(header)
    }

    /// The first column with one of these squeezed names.
    pub fn column(&self, known: &[&str]) -> Option<usize> {
        column(&self.names, known)
    }

    pub fn is_label(&self, at: usize) -> bool {
        [self.time, self.date, self.sensor, self.zone, self.retained].contains(&Some(at))
            || self.flags.contains(&at)
    }

    /// The cells of a column in the sample that are not blank.
    pub fn sampled(&self, at: usize) -> impl Iterator<Item = &str> {
        let cells = self.sample.iter().filter_map(move |record| trimmed_cell(record, at));
        cells.filter(|cell| !is_blank(cell) && *cell != "NA")
    }

    /// The columns' names, for a message.
    pub fn listed(&self) -> String {
        let names = self.names.iter().filter(|name| !name.is_empty()).take(30);
        let names: Vec<_> = names
            .map(|name| format!("\"{}\"", printable(&name[..name.floor_char_boundary(100)])))
            .collect();
        format!("the columns {}", names.join(", "))
    }

    /// `None` if a cell of the time is not UTF-8.
    #[inline(always)]
    pub fn time_of<'t>(&self, row: Row<'t>) -> Option<RowTime<'t>> {
        let date = row.optional_cell(self.date)?;
        let last = if self.time.is_some() { row.optional_cell(self.time)? } else { date };
        let (time, abbreviation) = split_abbreviation(last);
        // Beside a date, `0930` is no count of seconds since 1970.
        let is_clock = time.bytes().take(3).any(|byte| byte == b':')
            || !date.is_empty() && (1..=6).contains(&time.len());
        let text = match self.time.is_some() && is_clock {
            true => [date, " ", time].concat().into(),
            false => time.into(),
        };
        Some(RowTime { text, abbreviation })
    }

    /// The order in a name such as `Time(DD/MM/YYYY H:mm)`.
    pub fn stated_date_order(&self) -> Option<DateOrder> {
        let name = squeezed(&self.names[self.date.or(self.time)?]);
        [("ddmmyy", DateOrder::Dmy), ("mmddyy", DateOrder::Mdy), ("yymmdd", DateOrder::Ymd)]
            .into_iter()
            .find_map(|(pattern, order)| name.contains(pattern).then_some(order))
    }

    /// R writes a number before each row, and no name above those.
    fn allow_for_row_names(&mut self, options: &ReadOptions) {
        let Some(at) = time_column(&self.names, options) else { return };
        let is_shifted = |record: &ByteRecord| {
            let is_dated = |at| {
                Row::new(record)
                    .cell(at)
                    .is_some_and(|it| number::whole(it).is_none() && is_time(it))
            };
            record.len() == self.names.len() + 1 && is_dated(at + 1) && !is_dated(at)
        };
        if !self.sample.is_empty() && self.sample.iter().take(10).all(is_shifted) {
            self.names.insert(0, String::new());
        }
    }

    fn find_labels(&mut self, schema: &Schema, options: &ReadOptions) -> Result<(), String> {
        // A column is no label if it is mapped, or is a declared attribute such as `status`.
        let is_value = |name: &str| {
            let mut mapped = options.fields.iter().filter_map(|field| field.from.as_ref());
            schema.find(name).is_some() || mapped.any(|from| is_called(name, from))
        };
        let free: Vec<_> = (self.names.iter())
            .map(|name| if is_value(name) { String::new() } else { name.clone() })
            .collect();
        let label = |asked: &Option<String>, known| match asked {
            None => Ok(column(&free, known)),
            Some(asked) => match self.names.iter().position(|name| is_called(name, asked)) {
                None => {
                    Err(format!("there is no \"{}\" among {}", printable(asked), self.listed()))
                }
                found => Ok(found),
            },
        };
        let time = label(&options.time_column, TIME)?;
        let (sensor, zone) =
            (label(&options.sensor_column, SENSOR)?, label(&options.zone_column, ZONE)?);
        (self.time, self.sensor, self.zone) = (time, sensor, zone);
        self.retained = column(&free, &["retained"]);
        self.date = column(&free, DATE).filter(|at| Some(*at) != time);
        // Where each value has a `Status` of its own, none is about the whole row.
        let only = |known: &&str| {
            let mut found = (0..free.len()).filter(|at| bare(&free[*at]) == *known);
            found.next().filter(|_| found.next().is_none())
        };
        self.flags = FLAGS.iter().filter_map(only).collect();
        if self.time.or(self.date).is_none() {
            let holds_times = |at: &usize| self.sampled(*at).take(3).any(is_date_and_time);
            let [only] = (0..free.len()).filter(holds_times).collect::<Vec<_>>()[..] else {
                return Err(format!(
                    "there is no `time` among {}; name it with --time-column",
                    self.listed()
                ));
            };
            self.time = Some(only);
        }
        Ok(())
    }

    /// Takes the row under the header for a row of units, if it is one.
    fn take_row_of_units(&mut self) {
        let Some(row) = self.sample.first().map(Row::new) else { return };
        let time = self.time_of(row).map(|time| time.text).unwrap_or_default();
        let mut cells = row.names();
        for (at, cell) in cells.iter_mut().enumerate() {
            let unit = cell.trim_matches(['(', ')', '[', ']', ' ']);
            *cell = if self.is_label(at) || is_blank(unit) { "" } else { unit }.to_owned();
        }
        let is_unit = |cell: &String| {
            number::unit(cell).is_some() || is_blank(&time) && cell.starts_with(char::is_alphabetic)
        };
        if cells.iter().any(is_unit) && !time.contains(char::is_numeric) && !self.is_no_data(row) {
            (self.units, self.skipped) = (cells, self.skipped + 1);
            self.sample.remove(0);
        }
    }

    /// A blank row, a comment, or the header again, as in files that were joined.
    pub fn is_no_data(&self, row: Row) -> bool {
        let cells = row.names();
        let names = self
            .names
            .iter()
            .skip_while(|name| name.is_empty() && !cells.first().is_some_and(String::is_empty));
        cells.iter().zip(names).all(|(cell, name)| cell.eq_ignore_ascii_case(name))
            || cells.iter().all(String::is_empty)
            || cells[0].starts_with('#')
    }
}

fn column(names: &[String], known: &[&str]) -> Option<usize> {
    let bare: Vec<_> = names.iter().map(|name| bare(name)).collect();
    known.iter().find_map(|known| bare.iter().position(|name| name == known))
}

/// The column that has the day, going by the names alone.
pub(super) fn time_column(names: &[String], options: &ReadOptions) -> Option<usize> {
    let asked = options.time_column.as_ref();
    let asked = asked.and_then(|asked| names.iter().position(|name| is_called(name, asked)));
    column(names, DATE).or(asked).or_else(|| column(names, TIME))
}

/// The score and the names of the likeliest header, and how many rows there are up to the data.
fn best_header_row(
    rows: &[ByteRecord],
    schema: &Schema,
    options: &ReadOptions,
) -> Option<(usize, usize, Vec<String>)> {
    let has_time =
        |record: &ByteRecord| Row::new(record).names().iter().any(|it| is_date_and_time(it));
    let mut best: Option<(usize, usize, Vec<String>)> = None;
    for (index, record) in rows
        .iter()
        .enumerate()
        .take(MAX_PREAMBLE)
        .filter(|it| (2..=MAX_COLUMNS).contains(&it.1.len()))
    {
        let names = Row::new(record).names();
        let is_text = names.iter().all(|name| number::whole(name).is_none());
        let is_above_data =
            is_text && !has_time(record) && rows.get(index + 1).is_some_and(has_time);
        let score = known_names(&names, schema, options).max(usize::from(is_above_data));
        if (score, names.len()) > best.as_ref().map_or((0, usize::MAX), |it| (it.0, it.2.len())) {
            best = Some((score, index + 1, names));
        }
    }
    best
}

/// In a file without a header, the first row that has the columns which the user named.
fn first_data_row(rows: &[ByteRecord], options: &ReadOptions) -> Option<usize> {
    let time = time_column(&options.columns, options);
    rows.iter().take(MAX_PREAMBLE).position(|record| {
        record.len() >= options.columns.len()
            && time.is_none_or(|at| Row::new(record).cell(at).is_some_and(is_time))
    })
}
