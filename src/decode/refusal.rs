//! Why input was not taken, and showing that input safely.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::event::{Attr, Implausible, Schema, printable};

macro_rules! causes {
    ($($cause:ident $name:literal $meaning:literal;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Cause { $(#[serde(rename = $name)] $cause),+ }

        impl Cause {
            pub const ALL: &[Cause] = &[$(Cause::$cause),+];

            pub fn name(self) -> &'static str {
                match self { $(Cause::$cause => $name),+ }
            }

            pub const fn meaning(self) -> &'static str {
                match self { $(Cause::$cause => $meaning),+ }
            }
        }
    };
}

causes! {
    Malformed "malformed" "the input is not in the source's format";
    NotText "not_text" "the input is not UTF-8 text; on a serial port, check the baud rate";
    Checksum "checksum" "the checksum is wrong or missing";
    TooLong "too_long" "the input is over the size limit";
    TooDeep "too_deep" "the JSON is nested more than 200 levels deep";
    NoValues "no_values" "nothing in it names an attribute; `fields` maps other names";
    UnknownValue "unknown_value" "the device has no value";
    Impossible "impossible" "the value is impossible";
    WrongType "wrong_type" "the value is not of the attribute's type";
    WrongUnit "wrong_unit" "the unit is unknown or measures something else";
    NoUnit "no_unit" "nothing says which unit the value is in; set `unit`";
    Ambiguous "ambiguous" "the value can be read in two ways";
    DeviceFault "device_fault" "the device reports a fault";
    NoReply "no_reply" "the device did not answer";
    NoSensor "no_sensor" "nothing says which sensor this is; set `sensor`";
    BadName "bad_name" "the name of the sensor or zone cannot be used";
    BadTime "bad_time" "the time is missing or cannot be read";
    WrongSource "wrong_source" "the configuration binds this sensor to another source or device";
    TooManySensors "too_many_sensors" "there is no room for another sensor";
    CounterGlitch "counter_glitch" "the rain counter jumped and came back; no rain was counted";
    CounterReset "counter_reset" "the rain counter started over; the step is not counted as rain";
}

impl From<Implausible> for Cause {
    fn from(implausible: Implausible) -> Cause {
        match implausible {
            Implausible::WrongType => Cause::WrongType,
            Implausible::WrongUnit => Cause::WrongUnit,
            Implausible::NotFinite => Cause::UnknownValue,
            Implausible::OutOfRange => Cause::Impossible,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A refusal before it is known where the input came from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Fault {
    pub cause: Cause,
    pub attr: Option<Attr>,
    pub number: Option<f64>,
    pub detail: &'static str,
}

impl Fault {
    pub const fn new(cause: Cause, detail: &'static str) -> Fault {
        Fault { cause, attr: None, number: None, detail }
    }

    pub const fn malformed(detail: &'static str) -> Fault {
        Fault::new(Cause::Malformed, detail)
    }

    pub fn of(self, attr: Attr, number: Option<f64>) -> Fault {
        Fault { attr: Some(attr), number: number.filter(|number| number.is_finite()), ..self }
    }

    pub fn refusal<'a>(self, schema: &'a Schema, source: &'a str, input: &'a [u8]) -> Refusal<'a> {
        let Fault { cause, attr, number, detail } = self;
        let attribute = attr.map(|attr| schema.name(attr));
        Refusal { cause, source, line: None, attribute, number, detail, topic: "", input }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Fault {
        Fault::new(cause, cause.meaning())
    }
}

/// A line, a message or one value in it that was left out.
#[derive(Clone, Copy, Debug)]
pub struct Refusal<'a> {
    pub cause: Cause,
    /// The source's label, or the recording's name.
    pub source: &'a str,
    /// The line of a recording.
    pub line: Option<u64>,
    /// Where only one value was left out, its attribute.
    pub attribute: Option<&'a str>,
    pub(super) number: Option<f64>,
    pub(super) detail: &'a str,
    pub(super) topic: &'a str,
    pub(super) input: &'a [u8],
}

impl Refusal<'_> {
    pub(super) const EXCERPT_BYTES: usize = 200;

    /// What was wrong, in words.
    pub fn reason(&self) -> String {
        match (self.attribute, self.number) {
            (Some(attribute), Some(number)) if number.abs() < 1e15 => {
                format!("{attribute} {number}: {}", self.detail)
            }
            (Some(attribute), _) => format!("{attribute}: {}", self.detail),
            (None, _) => self.detail.to_owned(),
        }
    }

    /// The topic and the start of the input, safe to print and without secrets.
    pub fn excerpt(&self) -> String {
        let shown = &self.input[..self.input.len().min(Refusal::EXCERPT_BYTES)];
        let topic = &self.topic[..self.topic.floor_char_boundary(Refusal::EXCERPT_BYTES)];
        let gap = if topic.is_empty() { "" } else { " " };
        let more = if shown.len() < self.input.len() { "…" } else { "" };
        let input = without_secrets(&String::from_utf8_lossy(shown));
        format!("{}{gap}{}{more}", printable(topic), printable(&input))
    }
}

impl fmt::Display for Refusal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", printable(self.source))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {} ({})", self.cause, self.reason())?;
        match self.excerpt().as_str() {
            "" => Ok(()),
            excerpt => write!(f, ": {excerpt}"),
        }
    }
}

/// Blanks the value after each key that sounds like a credential, such as Ecowitt's `PASSKEY`.
fn without_secrets(text: &str) -> String {
    const SECRET: [&str; 6] = ["key", "pass", "pwd", "token", "secret", "auth"];
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mut shown = String::new();
    let mut rest = text;
    while let Some(at) = rest.find([':', '=']) {
        let (before, after) = rest.split_at(at + 1);
        shown.push_str(before);
        rest = after;
        let key = before[..at].trim_end_matches(['"', '\'', ' ']).rsplit(|c| !is_word(c)).next();
        let key = key.unwrap_or_default().to_ascii_lowercase();
        if SECRET.iter().any(|word| key.contains(word)) {
            let value = after.trim_start();
            rest = match value.strip_prefix('"') {
                Some(quoted) => after_closing_quote(quoted),
                None => &value[value.find(['&', ',', ';', '}']).unwrap_or(value.len())..],
            };
            shown.push_str("***");
        }
    }
    shown + rest
}

fn after_closing_quote(quoted: &str) -> &str {
    let mut escaped = false;
    let end = quoted.find(|c| {
        let closes = c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        closes
    });
    end.map_or("", |end| &quoted[end + 1..])
}
