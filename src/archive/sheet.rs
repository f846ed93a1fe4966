//! CSV whose rows begin with a time and a place, and end with that time on the local clock, in a
//! form that a spreadsheet can calculate with.
//!
//! Rows are put together here, as the csv crate and jiff's printer took half of an export's time.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::decode::{Decimal, text_cell};
use crate::event::{Milli, Zone};
use crate::time::{LocalClock, Span};

const DAY: i64 = Span::hours(24).0;

pub struct TimedSheet<'o> {
    out: &'o mut dyn Write,
    cells: Cells,
    clock: LocalClock,
    utc_date: LastDate,
    local_date: LastDate,
}

/// A count of days since 1970, and that date as text.
#[derive(Default)]
struct LastDate(Option<(i64, String)>);

impl LastDate {
    /// Writes the date and the time of day of so many milliseconds since 1970, to the second.
    #[inline]
    fn write(&mut self, time: i64, separator: u8, line: &mut Vec<u8>) {
        let (day, second) = (time.div_euclid(DAY), (time.rem_euclid(DAY) / 1000) as u32);
        self.0.take_if(|(known, _)| *known != day);
        let (_, date) = self.0.get_or_insert_with(|| {
            let midnight = Timestamp::from_millisecond(day * DAY).unwrap_or_default();
            (day, Offset::UTC.to_datetime(midnight).date().to_string())
        });
        line.extend_from_slice(date.as_bytes());
        for (before, part) in
            [(separator, second / 3600), (b':', second / 60 % 60), (b':', second % 60)]
        {
            line.extend_from_slice(&[before, digit(part / 10), digit(part)]);
        }
    }
}

fn digit(number: u32) -> u8 {
    b'0' + (number % 10) as u8
}

impl<'o> TimedSheet<'o> {
    /// Writes the header, with `columns` between the place and the local time.
    pub fn begin(
        out: &'o mut dyn Write,
        columns: &[String],
        clock: LocalClock,
        decimal: Decimal,
    ) -> io::Result<TimedSheet<'o>> {
        let separator = if decimal == Decimal::Comma { b';' } else { b',' };
        let columns: String = columns.iter().flat_map(|name| [name, ","]).collect();
        let header = format!("time,sensor,zone,{columns}local_time\n");
        out.write_all(header.replace(',', &char::from(separator).to_string()).as_bytes())?;
        let (line, utc_date, local_date) = Default::default();
        Ok(TimedSheet {
            out,
            cells: Cells { line, separator, decimal },
            clock,
            utc_date,
            local_date,
        })
    }

    /// Writes a row, to which `fill` adds a cell for each of the columns.
    #[inline]
    pub fn row(
        &mut self,
        time: Timestamp,
        sensor: &str,
        zone: Option<&Zone>,
        fill: impl FnOnce(&mut Cells),
    ) -> io::Result<()> {
        let (time, cells) = (time.as_millisecond(), &mut self.cells);
        let line = &mut cells.line;
        line.clear();
        self.utc_date.write(time, b'T', line);
        if let fraction @ 1.. = time.rem_euclid(1000) as u32 {
            line.extend_from_slice(&[
                b'.',
                digit(fraction / 100),
                digit(fraction / 10),
                digit(fraction),
            ]);
        }
        line.push(b'Z');
        cells.text(sensor);
        match zone {
            Some(zone) => cells.text(zone),
            None => cells.word(""),
        }
        fill(cells);
        let Cells { line, separator, .. } = cells;
        line.push(*separator);
        self.local_date.write(self.clock.local(time), b' ', line);
        line.push(b'\n');
        self.out.write_all(line)
    }
}

/// A row that is being written.
pub struct Cells {
    line: Vec<u8>,
    separator: u8,
    decimal: Decimal,
}

impl Cells {
    #[inline]
    pub fn number(&mut self, number: Milli) {
        self.line.push(self.separator);
        let start = self.line.len();
        self.line.extend_from_slice(number.digits(&mut [0; 24]));
        if self.decimal == Decimal::Comma {
            self.line[start..].iter_mut().filter(|it| **it == b'.').for_each(|it| *it = b',');
        }
    }

    /// For the program's own words, which need no care.
    #[inline]
    pub fn word(&mut self, word: &'static str) {
        self.line.push(self.separator);
        self.line.extend_from_slice(word.as_bytes());
    }

    /// For text from outside.
    #[inline]
    pub fn text(&mut self, text: &str) {
        self.line.push(self.separator);
        let text = text_cell(text);
        match text
            .bytes()
            .any(|byte| byte == self.separator || matches!(byte, b'"' | b'\n' | b'\r'))
        {
            true => self.line.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes()),
            false => self.line.extend_from_slice(text.as_bytes()),
        }
    }
}
