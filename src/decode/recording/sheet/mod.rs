//! Recordings as CSV, as spreadsheets, loggers and building systems save it.
//!
//! ```text
//! header ─→ wide: a series for each column ─┐
//!        └→ long: a series for each name  ──┴→ each row's time, sensor and values
//! ```

mod formatted_number;
mod formula;
mod header;
mod input;
mod long;
mod notation;
mod radio;
mod rows;
mod series;
mod time_zone;
mod wide;

use std::borrow::Cow;
use std::io::Read;

use csv::ByteRecord;

use super::packed::{PackedValue, PlaceId};
use super::{BadRecording, Reader, advice};
use crate::decode::field::Raw;
use crate::decode::keys::Rules;
use crate::decode::refusal::Fault;
use crate::decode::timestamp::{self, WrittenTime};
use crate::decode::{Cause, number};
use crate::event::{Attr, AttrSet, Kind, RetainedVersion, Value, printable};
use formula::cell_text;
pub use formula::text_cell;
use header::Header;
pub(super) use header::SAMPLE_BYTES;
use input::{Remembering, Reopen};
use long::LongSheet;
use notation::Notation;
use radio::RadioColumns;
use rows::{Row, Rows, is_blank};
use series::{Interpreter, Series};
use wide::SensorColumns;

/// Words with which building systems mark a value as not measured, as in Niagara's `{down,stale}`.
const INVALID_FLAGS: [&str; 7] = ["null", "fault", "down", "stale", "disabled", "hidden", "bad"];

#[expect(clippy::large_enum_variant, reason = "a file has only one")]
enum Shape<'a> {
    Wide(Vec<SensorColumns>),
    Long(LongSheet<'a>),
}

/// What is kept from one row to the next.
struct Sheet<'s> {
    header: &'s Header,
    notation: Notation<'s>,
    radio: Option<RadioColumns>,
    values: Vec<PackedValue>,
    sensor_name: String,
}

/// A row, with its line and its text for a refusal.
#[derive(Clone, Copy)]
struct LocatedRow<'r> {
    row: Row<'r>,
    line: u64,
    written: &'r [u8],
    /// Whether its flags say that none of its values was measured.
    is_invalid: bool,
}

/// Why a row is not taken.
enum Stop {
    Row(Fault),
    /// The whole file is refused.
    File(String),
}

impl<F: Into<Fault>> From<F> for Stop {
    fn from(fault: F) -> Stop {
        Stop::Row(fault.into())
    }
}

fn not_text() -> Fault {
    Fault::new(Cause::NotText, "the row is not UTF-8; save the file as CSV UTF-8")
}

fn marks_invalid(flags: &str) -> bool {
    let mut words = flags.split(|c: char| !c.is_alphabetic());
    words.any(|word| INVALID_FLAGS.iter().any(|flag| flag.eq_ignore_ascii_case(word)))
}

impl<'a> Reader<'a> {
    /// Reads the sheet that begins with `start`, which has more than [`SAMPLE_BYTES`] or all of it.
    pub(super) fn read_sheet<'r>(
        &mut self,
        start: &[u8],
        rest: &mut dyn Read,
        reopen: Reopen<'r>,
    ) -> Result<(), BadRecording> {
        let mut header =
            Header::find(start, self.schema, self.options).map_err(|why| self.error(why))?;
        let (radio, format_keys) =
            RadioColumns::recognize(&mut header, self.schema, self.options).unzip();
        let mut shape =
            self.interpret(&header, format_keys.as_ref()).map_err(|why| self.error(why))?;
        let value_columns = match &shape {
            Shape::Wide(sensors) => {
                sensors.iter().flat_map(|it| &it.columns).map(|it| it.at).collect()
            }
            Shape::Long(long) => vec![long.columns.value],
        };
        let reopen = || -> Box<dyn Read> { reopen() };
        let notation = Notation::new(&reopen, &header, value_columns, self.options);
        let mut sheet = Sheet {
            header: &header,
            notation,
            radio,
            values: Vec::new(),
            sensor_name: String::new(),
        };

        let text = Remembering::new(start.chain(rest));
        let (mut rows, mut record) = (Rows::new(text, header.separator), ByteRecord::new());
        rows.by_ref().take(header.skipped).for_each(drop);
        while rows.read(&mut record) {
            let (line, start) = record.position().map_or((0, 0), |at| (at.line(), at.byte()));
            let end = rows.offset();
            let written = rows.bytes().recall(start..end);
            let blank = written.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
            let line = line + blank.filter(|byte| **byte == b'\n').count() as u64;
            let (row, written) = (Row::new(&record), written.trim_ascii());
            // Otherwise all the rows up to the next quote would vanish into one cell.
            let spans_lines = memchr::memchr(b'\n', written).is_some();
            if spans_lines && memchr::memchr_iter(b'"', written).count() % 2 == 1 {
                return Err(self.error(format!("line {line}: a quote is opened and never closed")));
            }
            let is_invalid = header.flags.iter().any(|at| row.cell(*at).is_some_and(marks_invalid));
            match self.read_row(
                &mut sheet,
                &mut shape,
                LocatedRow { row, line, written, is_invalid },
            ) {
                Ok(()) => {}
                Err(Stop::Row(_)) if header.is_no_data(row) => {}
                Err(Stop::Row(_)) if self.is_header(row) => {
                    let fix = "keep the parts in files of their own, and name them all";
                    return Err(self.error(format!("line {line} is a different header; {fix}")));
                }
                Err(Stop::Row(fault)) => self.refuse(line, fault, written),
                Err(Stop::File(problem)) => {
                    return Err(self.error(format!("line {line}: {problem}")));
                }
            }
        }
        rows.bytes().error.take().map_or(Ok(()), |error| Err(self.failed(error)))
    }

    /// Works out the sheet's time zone and series, and checks that it has all that a reading needs.
    fn interpret(
        &mut self,
        header: &Header,
        format_keys: Option<&Rules>,
    ) -> Result<Shape<'a>, String> {
        for name in [header.date, header.time].into_iter().flatten().map(|at| &header.names[at]) {
            let unknown = |_| {
                format!(
                    "the time zone in \"{}\" is unknown; {}",
                    printable(name),
                    time_zone::ADVICE
                )
            };
            if let Some(zone) = time_zone::stated_in(name, &self.zone).map_err(unknown)? {
                self.zone = zone;
            }
        }
        let interpreter = Interpreter { schema: self.schema, options: self.options };
        let long =
            format_keys.is_none().then(|| LongSheet::recognize(header, interpreter)).flatten();
        if let Some(long) = long {
            return Ok(Shape::Long(long));
        }
        let sensors = wide::interpret(header, interpreter, format_keys, &mut self.advice)?;
        let among = format!("among {}", header.listed());
        if sensors.is_empty() {
            let holds_numbers = |at: &usize| {
                !header.is_label(*at) && header.sampled(*at).any(|it| number::leading(it).is_some())
            };
            let likeliest =
                header.column(header::VALUE).or((0..header.names.len()).rfind(holds_numbers));
            let column = likeliest.map_or("COLUMN", |at| &header.names[at]);
            let example = advice::field_option(self.schema, Attr::TEMPERATURE, column, column);
            return Err(format!("there is no attribute {among}; map one, as in {example}"));
        }
        let is_named =
            header.sensor.is_some() || self.options.sensor.is_some() || format_keys.is_some();
        if !is_named && sensors.iter().any(|sensor| sensor.part.is_empty()) {
            let fix = "name it with --sensor-column, or give all rows one sensor with --sensor";
            return Err(format!("there is no `sensor` {among}; {fix}"));
        }
        // A mapping that serves several files need not apply to each.
        let is_used = |field: &&_| {
            header
                .names
                .iter()
                .any(|name| interpreter.mapped(name).any(|it| std::ptr::eq(it, *field)))
        };
        for missing in self
            .options
            .fields
            .iter()
            .filter(|field| !is_used(field))
            .filter_map(|field| field.from.as_ref())
        {
            tracing::warn!(
                "{}: there is no \"{}\" {among}",
                printable(self.name),
                printable(missing)
            );
        }
        Ok(Shape::Wide(sensors))
    }

    /// Whether a row in the middle of a file is the header of some other file.
    fn is_header(&self, row: Row) -> bool {
        let names = row.names();
        self.options.columns.is_empty()
            && header::time_column(&names, self.options).is_some()
            && header::known_names(&names, self.schema, self.options) > 1
    }

    #[inline]
    fn read_row(
        &mut self,
        sheet: &mut Sheet,
        shape: &mut Shape,
        located: LocatedRow,
    ) -> Result<(), Stop> {
        let (header, row) = (sheet.header, located.row);
        let text = |at| row.optional_cell(at).ok_or_else(not_text);
        if (header.names.len()..row.record.len()).any(|at| !row.record[at].trim_ascii().is_empty())
        {
            return Err(Fault::malformed("the row has more cells than the header").into());
        }
        match shape {
            Shape::Wide(sensors) => {
                let sensor = match &sheet.radio {
                    Some(radio) if radio.is_tyre(row) => return Ok(()),
                    Some(radio) if header.sensor.is_none() => {
                        Cow::Owned(radio.device(row, self.options))
                    }
                    _ => cell_text(text(header.sensor)?),
                };
                let (is_only_sensor, mut time) = (sensors.len() == 1, None);
                for SensorColumns { part, columns } in &*sensors {
                    let has_name = !sensor.is_empty() || self.options.sensor.is_some();
                    let part = if is_only_sensor && has_name { "" } else { part };
                    let place = self.place_of_part(sheet, row, &sensor, part)?;
                    let time = match time {
                        Some(time) => time,
                        None => *time.insert(self.row_time(sheet, row, place)?),
                    };
                    let columns =
                        columns.iter().map(|column| (column.at, column.flags, &column.series));
                    self.read_values(sheet, located, columns)?;
                    // A row without values is a sign of life, but not of each of several sensors.
                    if is_only_sensor || !sheet.values.is_empty() {
                        if text(header.retained)?.eq_ignore_ascii_case("true") {
                            sheet.values.push(PackedValue::retained(RetainedVersion::BARE));
                        }
                        self.recording.push(time, place, &sheet.values)?;
                    }
                }
            }
            Shape::Long(long) => {
                let columns = long.columns;
                let cells =
                    [text(Some(columns.name))?, text(columns.unit)?, text(Some(columns.value))?];
                if cells[0].is_empty() || cells[0] == header.names[columns.name] {
                    return Err(
                        Fault::new(Cause::NoValues, "the row does not name its value").into()
                    );
                }
                let Some(series) = long.series(cells, &mut self.advice).map_err(Stop::File)? else {
                    return Ok(());
                };
                let place = match columns.names_points {
                    true => self.place_of_part(sheet, row, &series.part, "")?,
                    false => self.place_of_part(sheet, row, text(columns.sensor)?, &series.part)?,
                };
                let time = self.row_time(sheet, row, place)?;
                self.read_values(sheet, located, [(columns.value, None, series)].into_iter())?;
                self.recording.push(time, place, &sheet.values)?;
            }
        }
        Ok(())
    }

    /// The place of one of the row's sensors, which is called `sensor-part`, or by whichever of the
    /// two there is.
    #[inline]
    fn place_of_part(
        &mut self,
        sheet: &mut Sheet,
        row: Row,
        sensor: &str,
        part: &str,
    ) -> Result<PlaceId, Fault> {
        let zone = row.optional_cell(sheet.header.zone).ok_or_else(not_text)?;
        let zone = &*if is_blank(zone) { "".into() } else { cell_text(zone) };
        if part.is_empty() {
            return self.place(sensor, zone);
        }
        let sensor = self.sensor_or_default(sensor);
        sheet.sensor_name.clear();
        sheet.sensor_name.extend([sensor, if sensor.is_empty() { "" } else { "-" }, part]);
        self.place(&sheet.sensor_name, zone)
    }

    #[inline]
    fn row_time(&mut self, sheet: &mut Sheet, row: Row, place: PlaceId) -> Result<i64, Stop> {
        let time = sheet.header.time_of(row).ok_or_else(not_text)?;
        if let Some(days) = sheet.notation.spreadsheet_days(&time.text) {
            return Ok(self.resolve(timestamp::spreadsheet_days(days), place)?);
        }
        let order = sheet.notation.date_order(&time.text).map_err(Stop::File)?;
        let Some(abbreviation) = time.abbreviation else {
            return Ok(self.time(&time.text, order, place)?);
        };
        let Some(WrittenTime::Local(local)) = timestamp::parse(&time.text, order) else {
            return Err(Cause::BadTime.into());
        };
        let offset =
            time_zone::offset_called(abbreviation, &self.zone, local).ok_or_else(|| {
                Stop::File(format!(
                    "the time zone {abbreviation} is unknown; {}",
                    time_zone::ADVICE
                ))
            })?;
        Ok(self.resolve(offset.to_timestamp(local).ok().map(WrittenTime::Exact), place)?)
    }

    /// Replaces `sheet.values` with the values of these columns, each of which may have a column
    /// of flags.
    #[inline]
    fn read_values<'c>(
        &mut self,
        sheet: &mut Sheet,
        located: LocatedRow,
        columns: impl Iterator<Item = (usize, Option<usize>, &'c Series)>,
    ) -> Result<(), Stop> {
        let row = located.row;
        let mut filled = AttrSet::EMPTY;
        sheet.values.clear();
        for (at, flags, series) in columns {
            let is_invalid =
                located.is_invalid || flags.and_then(|at| row.cell(at)).is_some_and(marks_invalid);
            let attr = series.field.attr;
            let plain = row.record.get(at).and_then(|cell| sheet.notation.plain_number(cell));
            let plain = plain.and_then(|it| series.field.number(self.schema, it, series.unit).ok());
            let value = match plain {
                _ if filled.contains(attr) => continue,
                Some(number) if !is_invalid && number <= series.certain_up_to => {
                    PackedValue::number(attr, number)
                }
                _ => {
                    match self.read_cell(sheet, row, at, series, is_invalid).map_err(Stop::File)? {
                        None => continue,
                        Some(Ok(value)) => self.recording.pack(attr, &value),
                        Some(Err(fault)) => {
                            self.refuse(located.line, fault, located.written);
                            PackedValue::unknown(attr)
                        }
                    }
                }
            };
            filled.insert(attr);
            sheet.values.push(value);
        }
        Ok(())
    }

    /// Reads a cell that is more than a plain, possible number. `None` if it is blank.
    fn read_cell(
        &self,
        sheet: &mut Sheet,
        row: Row,
        at: usize,
        series: &Series,
        is_invalid: bool,
    ) -> Result<Option<Result<Value, Fault>>, String> {
        let Series { field, unit, .. } = series;
        let attribute = &self.schema[field.attr];
        let lossy = || String::from_utf8_lossy(row.record.get(at).unwrap_or_default());
        let cell = row.cell(at).map_or_else(lossy, Cow::Borrowed);
        // Niagara's charts put the flags into the cell: `71.6 °F {ok}`.
        let flagged = cell.strip_suffix('}').and_then(|it| it.rsplit_once('{'));
        let (text, flags) = flagged.filter(|_| attribute.kind != Kind::Text).unwrap_or((&cell, ""));
        let text = text.trim_end();
        if is_blank(text) || text == "NA" {
            return Ok(None);
        }
        let unmarked = cell_text(text);
        let is_possible = |number, rest: &str| {
            field.number(self.schema, number, number::unit(rest).or(*unit)).is_ok()
        };
        let raw = match attribute.kind {
            _ if is_invalid || marks_invalid(flags) => Raw::Bad(Cause::DeviceFault),
            Kind::Number => match sheet.notation.number(text, is_possible)? {
                Some((number, "")) => Raw::Number(number, *unit),
                Some((number, rest)) if rest == attribute.symbol => {
                    Raw::Number(number, attribute.unit)
                }
                Some((number, rest)) => number::unit(rest)
                    .map_or(Raw::Bad(Cause::WrongUnit), |unit| Raw::Number(number, Some(unit))),
                None => Raw::Text(text),
            },
            _ => Raw::Text(&*unmarked),
        };
        match field.value(self.schema, raw) {
            Ok(Value::Number(value))
                if value > series.certain_up_to && matches!(raw, Raw::Number(_, None)) =>
            {
                Err(series.unit_in_doubt(value))
            }
            value => Ok(Some(value)),
        }
    }
}
