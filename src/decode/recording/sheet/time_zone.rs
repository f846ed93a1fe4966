//! Time zones as sheets state them, in the name of the time's column or after each time.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

/// How to get past an abbreviation that is not known.
pub(super) const ADVICE: &str =
    "abbreviations are ambiguous, so name the place, as in --timezone America/New_York";

/// Whether this looks like `EDT` or `CEST`.
fn is_abbreviation(text: &str) -> bool {
    (3..=4).contains(&text.len())
        && text.ends_with('T')
        && text != "GMT"
        && text.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// Splits `9:00 AM EDT` into the time and the abbreviation, if it has one.
#[inline]
pub(super) fn split_abbreviation(time: &str) -> (&str, Option<&str>) {
    let split = time.ends_with('T').then(|| time.rsplit_once(' ')).flatten();
    split.filter(|it| is_abbreviation(it.1)).map_or((time, None), |it| (it.0, Some(it.1)))
}

/// The offset that `zone` calls `abbreviation` in the year around `time`. Several places share each
/// abbreviation, so only those of the sheet's own zone are known.
pub(super) fn offset_called(abbreviation: &str, zone: &TimeZone, time: DateTime) -> Option<Offset> {
    let time = Offset::UTC.to_timestamp(time).ok()?;
    [0, -120, 120, -240, 240].into_iter().find_map(|days| {
        let info =
            zone.to_offset_info(time.checked_add(SignedDuration::from_hours(24 * days)).ok()?);
        (info.abbreviation() == abbreviation).then(|| info.offset())
    })
}

/// A time zone in a column's name that cannot be used.
pub(super) struct UnknownTimeZone;

/// The time zone in a name such as `Time (UTC+2)`, if it has one that is not `own`.
pub(super) fn stated_in(name: &str, own: &TimeZone) -> Result<Option<TimeZone>, UnknownTimeZone> {
    let name = name.trim_end_matches([')', ']']);
    let lower = name.to_ascii_lowercase().replace('−', "-").replace(' ', "");
    if let Some((_, offset)) = lower.split_once("utc").or(lower.split_once("gmt")) {
        let signed = Some(offset).filter(|offset| offset.starts_with(['+', '-']));
        let offset = signed.map_or(Some(Offset::UTC), parse_offset).ok_or(UnknownTimeZone)?;
        return Ok(Some(offset.to_time_zone()));
    }
    let Some((_, stated)) = name.rsplit_once(['(', '[', ',']) else { return Ok(None) };
    let stated = stated.trim();
    // A file that spans a change of the clocks says `EST/EDT`.
    if !stated.split('/').all(is_abbreviation) {
        return Ok(stated.contains('/').then(|| TimeZone::get(stated).ok()).flatten());
    }
    let recently = Offset::UTC.to_datetime(Timestamp::constant(1_750_000_000, 0));
    let is_own = stated.split('/').all(|it| offset_called(it, own, recently).is_some());
    is_own.then_some(None).ok_or(UnknownTimeZone)
}

/// `+2`, `-05:30` or `+0530`.
fn parse_offset(text: &str) -> Option<Offset> {
    let digits = text[1..].replace(':', "");
    let number = i32::from(digits.parse::<u16>().ok()?);
    let minutes = if digits.len() > 2 { number / 100 * 60 + number % 100 } else { number * 60 };
    Offset::from_seconds(minutes * if text.starts_with('-') { -60 } else { 60 }).ok()
}
