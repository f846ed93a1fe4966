//! Numbers, units and states as devices and people write them.

use crate::event::Unit;

/// The number that `bytes` start with and its length, if it is a short plain decimal. Up to 15
/// digits and their power of ten are exact in an `f64`, so one division rounds correctly.
#[inline(always)]
pub(super) fn plain(bytes: &[u8]) -> Option<(f64, usize)> {
    plain_with(b'.', bytes)
}

/// Like [`plain`], with any decimal mark.
#[inline(always)]
pub(super) fn plain_with(mark: u8, bytes: &[u8]) -> Option<(f64, usize)> {
    const TENS: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let sign = usize::from(bytes.first() == Some(&b'-'));
    let (mut at, mut digits) = (sign, 0_i64);
    let mut run = |at: &mut usize| {
        let start = *at;
        while let Some(digit @ 0..=9) = bytes.get(*at).map(|byte| byte.wrapping_sub(b'0')) {
            digits = digits.wrapping_mul(10).wrapping_add(i64::from(digit));
            *at += 1;
        }
        *at - start
    };
    let whole = run(&mut at);
    let has_mark = bytes.get(at) == Some(&mark);
    let mut decimals = 0;
    if has_mark {
        at += 1;
        decimals = run(&mut at);
        if decimals == 0 {
            return None;
        }
    }
    if whole == 0 || whole + decimals > 15 || matches!(bytes.get(at), Some(b'e' | b'E')) {
        return None;
    }
    let digits = if sign == 1 { -(digits as f64) } else { digits as f64 };
    Some((if has_mark { digits / TENS.get(decimals)? } else { digits }, at))
}

/// The number that `text` starts with, in any notation with a decimal point, and what follows.
#[inline]
pub(super) fn leading(text: &str) -> Option<(f64, &str)> {
    if let Some((number, length)) = plain(text.as_bytes()) {
        return Some((number, &text[length..]));
    }
    if let Some(unsigned) =
        text.strip_prefix('−').filter(|it| it.starts_with(|c: char| c.is_ascii_digit()))
    {
        return leading(unsigned).map(|(number, rest)| (-number, rest));
    }
    let numeric = |c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.' | 'e' | 'E');
    let run = &text[..text.find(|c| !numeric(c)).unwrap_or(text.len())];
    let run = run.trim_end_matches(['e', 'E', '.']);
    Some((run.parse().ok()?, &text[run.len()..]))
}

/// The number that is all of `text`.
pub(super) fn whole(text: &str) -> Option<f64> {
    leading(text).filter(|(_, rest)| matches!(*rest, "" | ".")).map(|(number, _)| number)
}

/// Like [`leading`], but a comma between digits is a decimal mark too, unless it could just as
/// well separate thousands.
pub(super) fn leading_with_comma(text: &str) -> Option<(f64, &str)> {
    let (number, rest) = leading(text)?;
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let decimals = rest.strip_prefix(',').map_or(0, digits);
    let integer = &text[..text.len() - rest.len()];
    let could_be_thousands = decimals == 3 && (1.0..1000.0).contains(&number.abs());
    if decimals == 0 || could_be_thousands || integer.contains('.') {
        return Some((number, rest));
    }
    let (fraction, rest) = rest[1..].split_at(decimals);
    let fraction = fraction.parse::<f64>().ok()? / 10_f64.powf(decimals as f64);
    Some((number + fraction.copysign(number), rest))
}

/// A unit in any usual spelling. A degree sign that was sent in some other encoding than UTF-8
/// arrives as a replacement character.
pub(super) fn unit(text: &str) -> Option<Unit> {
    let bare = text.trim().trim_start_matches(['\u{fffd}', '°', 'º', 'Â', ' ']);
    Unit::parse(bare).or_else(|| {
        let is_degrees = |word: &&str| is_one_of(word.trim_end_matches('.'), &["deg", "degrees"]);
        let last = bare.split_once(' ').filter(|words| is_degrees(&words.0)).map(|words| words.1);
        Unit::parse(last.or(bare.strip_suffix('.'))?)
    })
}

pub(super) fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether `text` is a device's way to say that it has no value.
pub(super) fn is_unknown(text: &str) -> bool {
    let words = [
        "",
        "nan",
        "inf",
        "infinity",
        "ovf",
        "null",
        "none",
        "nil",
        "unknown",
        "unavailable",
        "na",
        "n/a",
        "err",
        "error",
    ];
    is_one_of(text.trim_start_matches(['-', '+']), &words)
}

pub(super) fn state(text: &str) -> Option<bool> {
    let yes = [
        "true", "on", "1", "yes", "open", "opened", "wet", "raining", "occupied", "detected",
        "wahr", "vrai",
    ];
    let no = [
        "false",
        "off",
        "0",
        "no",
        "closed",
        "close",
        "dry",
        "unoccupied",
        "vacant",
        "clear",
        "falsch",
        "faux",
    ];
    match (is_one_of(text, &yes), is_one_of(text, &no)) {
        (false, false) => None,
        (yes, _) => Some(yes),
    }
}
