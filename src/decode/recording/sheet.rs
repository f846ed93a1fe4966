//! Recordings as CSV. What one cell leaves open, such as the order in `01/02/2024`, the rest of
//! the file settles; where it does not, the file is refused.

use std::borrow::Cow;

use csv::ByteRecord;

use super::formatted_number::{self, FormattedNumber};
use super::header::{Column, Header, Row, records};
use super::packed::PackedValue;
use super::{BadRecording, Decimal, Reader};
use crate::decode::field::Raw;
use crate::decode::keys::{Label, label, own_names};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, DateOrder, number, timestamp};
use crate::event::{Kind, MAX_VALUES, Schema, printable};

struct Sheet<'s> {
    bytes: &'s [u8],
    header: Header<'s>,
    /// Each is worked out when a cell first needs it.
    date_order: Option<DateOrder>,
    decimal: Option<Option<Decimal>>,
    counts_days: Option<bool>,
    /// The decimal mark to try first.
    mark: u8,
}

/// Why a row is not taken.
enum Stop {
    Row(Fault),
    File(String),
}

impl<F: Into<Fault>> From<F> for Stop {
    fn from(fault: F) -> Stop {
        Stop::Row(fault.into())
    }
}

/// How spreadsheets and people write a blank. Statistics programs' `NA` may also be a name.
#[inline(always)]
fn is_blank(cell: &str) -> bool {
    matches!(cell, "" | "N/A" | "n/a" | "#N/A" | "-" | "–" | "—")
}

impl Reader<'_> {
    pub(super) fn read_sheet(&mut self, bytes: &[u8]) -> Result<(), BadRecording> {
        let mut keys = own_names(self.schema, "");
        keys.extend([label("sensor", Label::Sensor), label("zone", Label::Zone)]);
        keys.push(label("date", Label::Date));
        keys.extend(
            ["datetime", "date_time", "date/time", "timestamp", "time_utc", "time"]
                .map(|it| label(it, Label::Time)),
        );
        let rules = self.rules(keys);
        let header = self.header(bytes, &rules)?;
        if let Some(timezone) = &header.timezone {
            self.zone = timezone.clone();
        }
        let unused =
            header.names.iter().enumerate().filter(|(at, it)| !header.uses(*at) && !it.is_empty());
        let unused: Vec<_> = unused.take(30).map(|(_, name)| printable(name).to_string()).collect();
        if !unused.is_empty() {
            tracing::info!(
                "{}: not reading the columns {}",
                printable(self.name),
                unused.join(", ")
            );
        }
        let (date_order, decimal) = (self.options.date_order, self.options.decimal.map(Some));
        let mut sheet = Sheet { bytes, header, date_order, decimal, counts_days: None, mark: b'.' };
        let (mut rows, mut record) = (records(bytes, sheet.header.separator), ByteRecord::new());
        let (mut cells, mut index) = (Vec::new(), 0);
        let has_quotes = memchr::memchr(b'"', bytes).is_some();
        while rows.read_byte_record(&mut record).map_err(|error| self.error(error))? {
            let row = Row::new(&record);
            index += 1;
            if index <= sheet.header.skipped
                || index == sheet.header.skipped + 1
                    && sheet.take_units(row, self.schema).map_err(|why| self.error(why))?
            {
                continue;
            }
            let start = record.position().map_or((0, 0), |at| (at.line(), at.byte() as usize));
            let written = &bytes[start.1..rows.position().byte() as usize];
            let blank = written.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
            let line = start.0 + blank.filter(|byte| **byte == b'\n').count() as u64;
            // Otherwise all the rows up to the next quote would vanish into one cell.
            let spans_lines = has_quotes && memchr::memchr(b'\n', written.trim_ascii()).is_some();
            if spans_lines && memchr::memchr_iter(b'"', written).count() % 2 == 1 {
                return Err(self.error(format!("line {line}: a quote is opened and never closed")));
            }
            match self.read_row(&mut sheet, row, (line, written.trim_ascii()), &mut cells) {
                Ok(()) => {}
                Err(Stop::Row(_)) if sheet.is_no_data(row) => {}
                Err(Stop::Row(_)) if self.is_header(row, &rules) => {
                    let fix = "keep the parts in files of their own, and name them all";
                    return Err(self.error(format!("line {line} is a different header; {fix}")));
                }
                Err(Stop::Row(fault)) => self.refuse(line, fault, written.trim_ascii()),
                Err(Stop::File(problem)) => {
                    return Err(self.error(format!("line {line}: {problem}")));
                }
            }
        }
        Ok(())
    }

    fn read_row(
        &mut self,
        sheet: &mut Sheet,
        row: Row,
        (line, written): (u64, &[u8]),
        cells: &mut Vec<PackedValue>,
    ) -> Result<(), Stop> {
        let not_text =
            Fault::new(Cause::NotText, "the row is not UTF-8; save the file as CSV UTF-8");
        let text = |at: Option<usize>| at.map_or(Some(""), |at| row.cell(at)).ok_or(not_text);
        let header = &sheet.header;
        if (header.names.len()..row.record.len()).any(|at| !row.record[at].trim_ascii().is_empty())
        {
            return Err(Fault::malformed("the row has more cells than the header").into());
        }
        let zone = Some(text(header.zone)?).filter(|zone| !is_blank(zone));
        let place = self.place(text(header.sensor)?, zone.unwrap_or_default())?;
        let time = sheet.time(row).ok_or(not_text)?;
        let time = match sheet.spreadsheet_days(&time) {
            Some(days) => self.resolve(timestamp::spreadsheet_days(days), place)?,
            None => self.time(&time, sheet.date_order(&time)?, place)?,
        };
        cells.clear();
        for index in 0..sheet.header.values.len() {
            let Column { at, field, unit } = sheet.header.values[index];
            let usual = row.record.get(at).and_then(|cell| sheet.plain_number(cell));
            if let Some(number) = usual.and_then(|it| field.number(self.schema, it, unit).ok()) {
                cells.push(PackedValue::number(field.attr, number));
                continue;
            }
            let lossy = || String::from_utf8_lossy(row.record.get(at).unwrap_or_default());
            let text = row.cell(at).map_or_else(lossy, Cow::Borrowed);
            if is_blank(&text) || text == "NA" {
                continue;
            }
            let raw = match self.schema[field.attr].kind {
                Kind::Number => match self.number(sheet, index, &text)? {
                    Some((number, "")) => Raw::Number(number, unit),
                    Some((number, rest)) if rest == self.schema[field.attr].symbol => {
                        Raw::Number(number, None)
                    }
                    Some((number, rest)) => number::unit(rest)
                        .map_or(Raw::Bad(Cause::WrongUnit), |unit| Raw::Number(number, Some(unit))),
                    None => Raw::Text(&*text),
                },
                _ => Raw::Text(&*text),
            };
            cells.push(match field.value(self.schema, raw) {
                Ok(value) => self.recording.pack(field.attr, &value),
                Err(fault) => {
                    self.refuse(line, fault, written);
                    PackedValue::unknown(field.attr)
                }
            });
        }
        match cells.len() {
            ..=MAX_VALUES => Ok(self.recording.push(time, place, cells)?),
            _ => Err(Cause::TooManyValues.into()),
        }
    }

    fn number<'t>(
        &self,
        sheet: &mut Sheet,
        index: usize,
        text: &'t str,
    ) -> Result<Option<(f64, &'t str)>, Stop> {
        let is_plain = sheet.is_decimal_mark(b'.', text.as_bytes());
        if let Some(whole @ (_, "")) = number::leading_with_comma(text).filter(|_| is_plain) {
            return Ok(Some(whole));
        }
        let Some((digits, rest)) = formatted_number::read(text) else { return Ok(None) };
        let (point, comma) = match digits {
            FormattedNumber::Certain(number, _) => return Ok(Some((number, rest))),
            FormattedNumber::Either { point, comma } => (point, comma),
        };
        let Column { field, unit, .. } = sheet.header.values[index];
        let is_possible =
            |number| field.number(self.schema, number, number::unit(rest).or(unit)).is_ok();
        let number = match (sheet.decimal(), is_possible(point), is_possible(comma)) {
            (Some(Decimal::Point), ..) | (None, _, false) => point,
            (Some(Decimal::Comma), ..) | (None, false, true) => comma,
            (None, true, true) if sheet.header.separator != b';' && text.contains('.') => point,
            (None, true, true) => {
                let fix = "say which with --decimal point or --decimal comma";
                return Err(Stop::File(format!(
                    "\"{}\" may be {point} or {comma}; {fix}",
                    printable(text)
                )));
            }
        };
        Ok(Some((number, rest)))
    }
}

impl Sheet<'_> {
    /// Whether `mark`, if the cell has it, cannot be a separator of thousands.
    #[inline(always)]
    fn is_decimal_mark(&self, mark: u8, cell: &[u8]) -> bool {
        let decimal = if mark == b'.' { Decimal::Point } else { Decimal::Comma };
        !matches!(cell, [_, .., third, _, _, _] if *third == mark)
            || self.decimal == Some(Some(decimal))
    }

    /// The number in a cell that has nothing but digits and a decimal mark.
    #[inline(always)]
    fn plain_number(&mut self, cell: &[u8]) -> Option<f64> {
        let (number, length) = number::plain_with(self.mark, cell)?;
        if length < cell.len() {
            self.mark = if cell[length] == b',' { b',' } else { b'.' };
            return None;
        }
        self.is_decimal_mark(self.mark, cell).then_some(number)
    }

    fn rows(&self) -> impl Iterator<Item = ByteRecord> + '_ {
        let rows = records(self.bytes, self.header.separator).into_byte_records();
        rows.map_while(Result::ok).skip(self.header.skipped)
    }

    /// A blank row, a comment, or the header again, as in files that were joined.
    fn is_no_data(&self, row: Row) -> bool {
        let cells = (0..row.record.len())
            .map(|at| row.cell(at).unwrap_or("?").trim_start_matches('\u{feff}'));
        let is_header = cells
            .clone()
            .zip(&self.header.names)
            .all(|(cell, name)| cell.eq_ignore_ascii_case(name));
        is_header || cells.clone().all(str::is_empty) || cells.take(1).any(|it| it.starts_with('#'))
    }

    /// Takes the row under the header for a row of units, if it is one.
    fn take_units(&mut self, row: Row, schema: &Schema) -> Result<bool, String> {
        let said = |at| {
            let text = String::from_utf8_lossy(row.record.get(at).unwrap_or_default());
            text.trim_matches(['(', ')', '[', ']', ' ']).to_owned()
        };
        let time = self.time(row).unwrap_or_default();
        let names_a_unit = |column: &Column| {
            let said = said(column.at);
            number::unit(&said).is_some()
                || is_blank(&time) && said.starts_with(char::is_alphabetic)
        };
        let has_units = self.header.values.iter().any(names_a_unit);
        if !has_units || time.contains(|c: char| c.is_ascii_digit()) || self.is_no_data(row) {
            return Ok(false);
        }
        for Column { at, field, unit } in &mut self.header.values {
            let (said, attribute) = (said(*at), &schema[field.attr]);
            *unit = number::unit(&said).or(*unit);
            let is_settled = unit.or(field.unit).is_some() || attribute.unit.is_none();
            if !is_settled && !is_blank(&said) && said != attribute.symbol {
                let (said, name) = (printable(&said), &attribute.name);
                let fix = format!("correct it, or give it with --field {name}=COLUMN:UNIT");
                return Err(format!("the unit \"{said}\" of `{name}` is unknown; {fix}"));
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn time<'t>(&self, row: Row<'t>) -> Option<Cow<'t, str>> {
        let text = |at: Option<usize>| at.map_or(Some(""), |at| row.cell(at));
        let (date, time) = (text(self.header.date)?, text(self.header.time)?);
        // Beside a date, `0930` is no count of seconds since 1970.
        let is_clock = time.bytes().take(3).any(|byte| byte == b':')
            || !date.is_empty() && (1..=6).contains(&time.len());
        Some(match (self.header.time, is_clock) {
            (None, _) => date.into(),
            (_, true) => [date, " ", time].concat().into(),
            (_, false) => time.into(),
        })
    }

    /// Days since 1900, if every number in the time's column is a day between 1982 and 2091.
    #[inline]
    fn spreadsheet_days(&mut self, time: &str) -> Option<f64> {
        if time.bytes().rev().any(|byte| byte == b':') {
            return None;
        }
        let days = |time: &str| {
            number::leading_with_comma(time).filter(|it| it.1.is_empty()).map(|it| it.0)
        };
        let is_likely = |days: &f64| (30_000.0..70_000.0).contains(days);
        let own = days(time).filter(is_likely)?;
        let all = || {
            self.rows().filter_map(|row| days(&self.time(Row::new(&row))?)).all(|it| is_likely(&it))
        };
        self.counts_days = Some(self.counts_days.unwrap_or_else(all));
        (self.counts_days == Some(true)).then_some(own)
    }

    #[inline]
    fn date_order(&mut self, time: &str) -> Result<DateOrder, Stop> {
        match self.date_order {
            Some(order) => Ok(order),
            None if timestamp::starts_with_year(time) => Ok(DateOrder::Ymd),
            None => self.find_date_order(time),
        }
    }

    #[cold]
    fn find_date_order(&mut self, time: &str) -> Result<DateOrder, Stop> {
        const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
        // How many days each order can read, and a row on which each pair disagrees.
        let (mut readable, mut disputed) = ([0; 3], [const { None }; 3]);
        let (mut last_day, mut sole_reader, mut telling_rows) = (String::new(), None, [0; 3]);
        for row in self.rows() {
            sole_reader.into_iter().for_each(|order: usize| telling_rows[order] += 1);
            // A thousand rows that only one order can read, and none for another, leave no doubt.
            if matches!(telling_rows, [1000, 0, 0] | [0, 1000, 0] | [0, 0, 1000]) {
                break;
            }
            let Some(time) = self.time(Row::new(&row)) else { continue };
            let day = timestamp::split_clock(&time).0;
            if day == last_day {
                continue;
            }
            day.clone_into(&mut last_day);
            let read = ORDERS.map(|order| timestamp::parse(&time, order));
            let is_telling = read.iter().flatten().count() == 1;
            sole_reader = read.iter().position(Option::is_some).filter(|_| is_telling);
            for at in 0..3 {
                readable[at] += usize::from(read[at].is_some());
                if read[at].zip(read[(at + 1) % 3]).is_some_and(|(a, b)| a != b) {
                    disputed[at].get_or_insert_with(|| time.to_string());
                }
            }
        }
        let most = readable.into_iter().max().unwrap_or_default();
        let [dmy, mdy, ymd] = readable.map(|count| count == most);
        let separator = time.chars().find(|c| !c.is_ascii_digit());
        let doubt = match (dmy, mdy, ymd && separator == Some('-')) {
            // Nobody puts the month first between dots.
            (true, ..) if separator == Some('.') => None,
            (true, true, _) if disputed[0].is_some() => disputed[0].take(),
            (true, _, true) => disputed[2].take(),
            (_, true, true) => disputed[1].take(),
            _ => None,
        };
        if let Some(time) = doubt {
            let fix = "say which with --date-order dmy, mdy or ymd";
            return Err(Stop::File(format!(
                "the date in \"{}\" can be read in two ways; {fix}",
                printable(&time)
            )));
        }
        Ok(*self.date_order.insert(
            ORDERS[if dmy {
                0
            } else if mdy {
                1
            } else {
                2
            }],
        ))
    }

    /// The decimal mark, if the first thousand numbers that show one all show the same.
    fn decimal(&mut self) -> Option<Decimal> {
        if self.decimal.is_none() {
            let (mut points, mut commas) = (0, 0);
            for row in self.rows() {
                if points + commas > 1000 {
                    break;
                }
                for column in &self.header.values {
                    if let Some((FormattedNumber::Certain(_, mark), _)) =
                        Row::new(&row).cell(column.at).and_then(formatted_number::read)
                    {
                        points += usize::from(mark == Some(Decimal::Point));
                        commas += usize::from(mark == Some(Decimal::Comma));
                    }
                }
            }
            let mark = if points > 0 { Decimal::Point } else { Decimal::Comma };
            self.decimal = Some(((points > 0) != (commas > 0)).then_some(mark));
        }
        self.decimal.flatten()
    }
}
