//! How a sheet writes its dates and numbers. What one cell leaves open, such as the order in
//! `01/02/2024`, the rest of the file settles; where it does not, the file is refused.

use csv::ByteRecord;

use super::formatted_number::{self, FormattedNumber};
use super::header::Header;
use super::input::Reopen;
use super::rows::{Row, Rows};
use crate::decode::recording::{Decimal, ReadOptions};
use crate::decode::{DateOrder, number, timestamp};
use crate::event::printable;

pub(super) struct Notation<'s> {
    reopen: Reopen<'s>,
    header: &'s Header,
    value_columns: Vec<usize>,
    /// Each of these three is worked out when a cell first needs it.
    date_order: Option<DateOrder>,
    decimal: Option<Option<Decimal>>,
    counts_days: Option<bool>,
    /// The decimal mark to try first.
    mark: u8,
}

impl<'s> Notation<'s> {
    pub fn new(
        reopen: Reopen<'s>,
        header: &'s Header,
        value_columns: Vec<usize>,
        options: &ReadOptions,
    ) -> Notation<'s> {
        let date_order = options.date_order.or_else(|| header.stated_date_order());
        let decimal = options.decimal.map(Some);
        Notation {
            reopen,
            header,
            value_columns,
            date_order,
            decimal,
            counts_days: None,
            mark: b'.',
        }
    }

    fn rows(&self) -> impl Iterator<Item = ByteRecord> + '_ {
        Rows::new((self.reopen)(), self.header.separator).skip(self.header.skipped)
    }

    /// The number that a cell starts with, and what follows it. `is_possible` says whether a number
    /// followed by that could be the column's value, which may settle what `1,013` is.
    pub fn number<'t>(
        &mut self,
        text: &'t str,
        is_possible: impl Fn(f64, &str) -> bool,
    ) -> Result<Option<(f64, &'t str)>, String> {
        let is_plain = self.is_decimal_mark(b'.', text.as_bytes());
        if let Some(whole @ (_, "")) = number::leading_with_comma(text).filter(|_| is_plain) {
            return Ok(Some(whole));
        }
        let Some((number, rest)) = formatted_number::read(text) else { return Ok(None) };
        let (point, comma) = match number {
            FormattedNumber::Certain(number, _) => return Ok(Some((number, rest))),
            FormattedNumber::Either { point, comma } => (point, comma),
        };
        let number = match (self.decimal(), is_possible(point, rest), is_possible(comma, rest)) {
            (Some(Decimal::Point), ..) | (None, _, false) => point,
            (Some(Decimal::Comma), ..) | (None, false, true) => comma,
            (None, true, true) if self.header.separator != b';' && text.contains('.') => point,
            (None, true, true) => {
                let fix = "say which with --decimal point or --decimal comma";
                return Err(format!("\"{}\" may be {point} or {comma}; {fix}", printable(text)));
            }
        };
        Ok(Some((number, rest)))
    }

    /// Whether `mark`, if the cell has it, cannot be a separator of thousands.
    #[inline(always)]
    fn is_decimal_mark(&self, mark: u8, cell: &[u8]) -> bool {
        let decimal = if mark == b'.' { Decimal::Point } else { Decimal::Comma };
        !matches!(cell, [_, .., third, _, _, _] if *third == mark)
            || self.decimal == Some(Some(decimal))
    }

    /// The number in a cell that has nothing but digits and a decimal mark.
    #[inline(always)]
    pub fn plain_number(&mut self, cell: &[u8]) -> Option<f64> {
        let (number, length) = number::plain_with(self.mark, cell)?;
        if length < cell.len() {
            self.mark = if cell[length] == b',' { b',' } else { b'.' };
            return None;
        }
        self.is_decimal_mark(self.mark, cell).then_some(number)
    }

    /// Days since 1900, if every number in the time's column is a day between 1982 and 2091.
    #[inline]
    pub fn spreadsheet_days(&mut self, time: &str) -> Option<f64> {
        if time.bytes().rev().any(|byte| byte == b':') {
            return None;
        }
        let days = |time: &str| {
            number::leading_with_comma(time).filter(|it| it.1.is_empty()).map(|it| it.0)
        };
        let is_likely = |days: &f64| (30_000.0..70_000.0).contains(days);
        let own = days(time).filter(is_likely)?;
        let all = || {
            self.rows()
                .filter_map(|row| days(&self.header.time_of(Row::new(&row)).map(|it| it.text)?))
                .all(|it| is_likely(&it))
        };
        self.counts_days = Some(self.counts_days.unwrap_or_else(all));
        (self.counts_days == Some(true)).then_some(own)
    }

    #[inline]
    pub fn date_order(&mut self, time: &str) -> Result<DateOrder, String> {
        match self.date_order {
            Some(order) => Ok(order),
            None if timestamp::starts_with_year(time) => Ok(DateOrder::Ymd),
            None => self.find_date_order(time),
        }
    }

    #[cold]
    fn find_date_order(&mut self, time: &str) -> Result<DateOrder, String> {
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
            let Some(time) = self.header.time_of(Row::new(&row)).map(|it| it.text) else {
                continue;
            };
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
            return Err(format!(
                "the date in \"{}\" can be read in two ways; {fix}",
                printable(&time)
            ));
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
                for &at in &self.value_columns {
                    if let Some((FormattedNumber::Certain(_, mark), _)) =
                        Row::new(&row).cell(at).and_then(formatted_number::read)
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
