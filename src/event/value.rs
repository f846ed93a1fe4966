//! The three kinds of value.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A number in thousandths, so that equal readings compare equal whatever unit they came in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Milli(pub i64);

/// A text value: a mode or a state, not prose.
pub type Text = heapless::String<46, u8>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Bool(bool),
    Number(Milli),
    Text(Text),
}

impl Milli {
    /// The largest magnitude, chosen so that every thousandth is still exact in an `f64`.
    pub const LIMIT: f64 = 1e12;

    /// Rounds to a thousandth; `None` for a number that is not finite or is past [`Milli::LIMIT`].
    pub fn from_f64(number: f64) -> Option<Milli> {
        // Adding a half and truncating rounds without the library call that `round` is on x86-64.
        let rounded = (number * 1000.0 + 0.5_f64.copysign(number)) as i64;
        (number.abs() <= Milli::LIMIT).then_some(Milli(rounded))
    }

    /// Writes the number into `buffer` as ASCII, without zeros at the end of its fraction.
    #[inline]
    pub fn digits(self, buffer: &mut [u8; 24]) -> &[u8] {
        let (mut whole, part) = (self.0.unsigned_abs() / 1000, self.0.unsigned_abs() % 1000);
        let digit = |number: u64| b'0' + (number % 10) as u8;
        buffer[20..].copy_from_slice(&[b'.', digit(part / 100), digit(part / 10), digit(part)]);
        let end = match part {
            0 => 20,
            _ => 24 - usize::from(part % 10 == 0) - usize::from(part % 100 == 0),
        };
        let mut start = 20;
        while start == 20 || whole > 0 {
            start -= 1;
            (buffer[start], whole) = (digit(whole), whole / 10);
        }
        buffer[start - 1] = b'-';
        &buffer[start - usize::from(self.0 < 0)..end]
    }

    pub fn to_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Value {
    /// The integer that the engine compares. Text is hashed, so all gateways agree on its key
    /// without sharing a table.
    pub fn key(&self) -> i64 {
        match self {
            Value::Number(number) => number.0,
            Value::Bool(flag) => i64::from(*flag),
            Value::Text(text) => xxhash_rust::xxh3::xxh3_64(text.as_bytes()).cast_signed(),
        }
    }
}

impl fmt::Display for Milli {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::str::from_utf8(self.digits(&mut [0; 24])).unwrap_or_default())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Number(number) => number.fmt(f),
            Value::Bool(flag) => flag.fmt(f),
            Value::Text(text) => super::printable(text).fmt(f),
        }
    }
}

impl Serialize for Milli {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % 1000 {
            0 => serializer.serialize_i64(self.0 / 1000),
            _ => serializer.serialize_f64(self.to_f64()),
        }
    }
}

impl<'de> Deserialize<'de> for Milli {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Milli, D::Error> {
        Milli::from_f64(f64::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("expected a number between -1e12 and 1e12"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_print_without_trailing_zeros_and_read_back() {
        for (milli, text) in [(26_000, "26"), (-500, "-0.5"), (1_020, "1.02"), (7, "0.007")] {
            assert_eq!(Milli(milli).to_string(), text);
            assert_eq!(serde_json::to_string(&Milli(milli)).unwrap(), text);
            assert_eq!(serde_json::from_str::<Value>(text).unwrap(), Value::Number(Milli(milli)));
        }
    }

    #[test]
    fn a_number_has_the_same_digits_in_a_message_as_in_json() {
        let mut rng = fastrand::Rng::with_seed(1);
        for limit in (0..=15).map(|power| 10_i64.pow(power)).cycle().take(20_000) {
            let number = Milli(rng.i64(-limit..=limit));
            assert_eq!(number.to_string(), serde_json::to_string(&number).unwrap());
        }
        assert_eq!(Milli(i64::MIN).to_string(), "-9223372036854775.808");
    }

    #[test]
    fn only_finite_numbers_within_the_limit_are_values() {
        for number in [f64::NAN, f64::INFINITY, -1e13] {
            assert_eq!(Milli::from_f64(number), None);
        }
        assert_eq!(Milli::from_f64(-5.1876), Some(Milli(-5188)));
    }
}
