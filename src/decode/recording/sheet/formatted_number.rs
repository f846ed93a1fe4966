//! Numbers as spreadsheets format them: `1,013.2`, `1.013,2`, `1 013,2`, `−4,5 °C`, `(4.5)`.

use crate::decode::recording::Decimal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FormattedNumber {
    /// The number, and the decimal mark if the way it is written proves one.
    Certain(f64, Option<Decimal>),
    /// `1,013` or `1.013`, if the decimal mark is a point and if it is a comma.
    Either { point: f64, comma: f64 },
}

/// The number that a cell starts with, and what follows it.
pub(super) fn read(cell: &str) -> Option<(FormattedNumber, &str)> {
    const SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
    let cell = cell.trim_start_matches('\'');
    let bracketed = || cell.strip_prefix('(')?.strip_suffix(')');
    let unsigned = cell.strip_prefix(['-', '−', '–']).or_else(bracketed).or(cell.strip_suffix('-'));
    let sign = if unsigned.is_some() { -1.0 } else { 1.0 };
    let cell = unsigned.unwrap_or(cell.trim_start_matches('+'));
    let end =
        cell.find(|c: char| !c.is_ascii_digit() && !matches!(c, '.' | ',') && !SPACES.contains(&c));
    let written = cell[..end.unwrap_or(cell.len())].trim_end_matches(SPACES);
    let (power, rest) = exponent(&cell[written.len()..]);
    let value = |whole: &str, fraction: &str| {
        let mut groups = whole.split(|c: char| !c.is_ascii_digit());
        let is_grouped = whole.contains(|c: char| !c.is_ascii_digit());
        let first = groups.next().unwrap_or_default();
        let is_first_right = (1..=3).contains(&first.len()) && !first.starts_with('0');
        if is_grouped && !(is_first_right && groups.all(|group| group.len() == 3)) {
            return None;
        }
        let whole: String = whole.chars().filter(char::is_ascii_digit).collect();
        format!("{whole}.{fraction}e{power}").parse::<f64>().ok().map(|number| sign * number)
    };
    let with_mark = |mark: char| {
        let (whole, fraction) = written.split_once(mark).unwrap_or((written, ""));
        value(whole, fraction)
    };
    let digits = match (with_mark('.'), with_mark(',')) {
        (Some(point), Some(comma)) if point == comma => FormattedNumber::Certain(point, None),
        (Some(point), Some(comma)) if power == 0 => FormattedNumber::Either { point, comma },
        (Some(_), Some(comma)) if written.contains(',') => FormattedNumber::Certain(comma, None),
        (Some(point), _) => FormattedNumber::Certain(point, Some(Decimal::Point)),
        (None, comma) => FormattedNumber::Certain(comma?, Some(Decimal::Comma)),
    };
    Some((digits, rest.trim_start()))
}

fn exponent(text: &str) -> (i32, &str) {
    let power = text.strip_prefix(['e', 'E']).and_then(|power| power.parse().ok());
    power.map_or((0, text), |power| (power, ""))
}
