//! An alert as an occupant puts it together from choices.
//!
//! Only the profile that it makes is stored, as the JSON that could have come over MQTT. The
//! choices are read back out of that.

use serde::{Deserialize, Serialize};

use crate::event::{Attribute, Kind, Milli, Schema, Unit, Zone};
use crate::locale::Locale;
use crate::time::Span;

const HOME: &str = "{home}";
const DAY: &str = "07:00-22:00";
const NIGHT: &str = "22:00-07:00";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub attribute: String,
    test: Test,
    /// With none, the occupant's home, wherever they move.
    #[serde(default)]
    zone: Option<Zone>,
    /// How long it must last.
    #[serde(default)]
    minutes: u16,
    #[serde(default)]
    hours: Hours,
    #[serde(default)]
    pub in_rain: bool,
}

/// A number is in the unit in which the occupant reads the attribute.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Test {
    Above(f64),
    Below(f64),
    Is(bool),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Hours {
    #[default]
    Always,
    Day,
    Night,
}

/// An alert that needs only to be switched on. Its number is in the attribute's own unit.
pub struct Ready {
    /// Its profile's. The prefix keeps it apart from the operator's profiles.
    pub id: &'static str,
    attribute: &'static str,
    test: Test,
    minutes: u16,
    in_rain: bool,
}

pub const READY: [Ready; 5] = [
    Ready::new("my-too-warm", "temperature", Test::Above(26.0), 10),
    Ready::new("my-too-cold", "temperature", Test::Below(17.0), 10),
    Ready::new("my-stuffy", "co2", Test::Above(1400.0), 10),
    Ready::new("my-damp", "humidity", Test::Above(70.0), 60),
    Ready { in_rain: true, ..Ready::new("my-window-in-rain", "open", Test::Is(true), 0) },
];

/// The keys of a profile that a recipe uses.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    zone: String,
    when: String,
    until: Option<String>,
    #[serde(rename = "for")]
    hold: Option<String>,
    during: Option<String>,
    #[serde(rename = "while")]
    rain: Option<[RainEntry; 1]>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RainEntry {
    zone: Zone,
    when: String,
}

impl Test {
    fn map(self, convert: impl FnOnce(f64) -> Option<f64>) -> Option<Test> {
        match self {
            Test::Above(number) => convert(number).map(Test::Above),
            Test::Below(number) => convert(number).map(Test::Below),
            Test::Is(_) => Some(self),
        }
    }
}

impl Ready {
    const fn new(id: &'static str, attribute: &'static str, test: Test, minutes: u16) -> Ready {
        Ready { id, attribute, test, minutes, in_rain: false }
    }

    pub fn recipe(&self, schema: &Schema, locale: &Locale) -> Option<Recipe> {
        let attribute = &schema[schema.find(self.attribute)?];
        let test =
            self.test.map(|number| in_unit_of(locale, attribute, number, None).map(f64::round));
        Some(Recipe {
            attribute: self.attribute.to_owned(),
            test: test?,
            zone: None,
            minutes: self.minutes,
            hours: Hours::Always,
            in_rain: self.in_rain,
        })
    }
}

impl Recipe {
    /// The profile's text. `None` if the choices do not fit together, or the number is impossible.
    pub fn text(
        &self,
        schema: &Schema,
        locale: &Locale,
        rain_zone: Option<Zone>,
    ) -> Option<String> {
        let attribute = &schema[schema.find(&self.attribute)?];
        let (name, unit) = (&attribute.name, locale.unit(attribute));
        let compare = |sign: &str, number: f64| {
            attribute.measure(number, unit).ok()?;
            let (number, symbol) = (Milli::from_f64(number)?, unit.map_or("", Unit::symbol));
            Some(format!("{name} {sign} {number} {symbol}").trim_end().to_owned())
        };
        let until = |sign, number, toward: f64| compare(sign, number + toward * margin(unit?)?);
        let (when, until) = match (self.test, attribute.kind) {
            (Test::Above(it), Kind::Number) => (compare(">", it)?, until("<", it, -1.0)),
            (Test::Below(it), Kind::Number) => (compare("<", it)?, until(">", it, 1.0)),
            (Test::Is(true), Kind::Boolean) => (name.clone(), None),
            (Test::Is(false), Kind::Boolean) => (format!("not {name}"), None),
            _ => return None,
        };
        let rain = match self.in_rain {
            true => Some([RainEntry { zone: rain_zone?, when: "raining".into() }]),
            false => None,
        };
        let during = match self.hours {
            Hours::Always => None,
            Hours::Day => Some(DAY.into()),
            Hours::Night => Some(NIGHT.into()),
        };
        let zone = self.zone.as_deref().unwrap_or(HOME).to_owned();
        let hold = (self.minutes > 0).then(|| format!("{}m", self.minutes));
        serde_json::to_string(&Keys { zone, when, until, hold, during, rain }).ok()
    }

    /// The choices behind a profile's text. `None` for one that was written in another way.
    pub fn read(text: &str, schema: &Schema, locale: &Locale) -> Option<Recipe> {
        let Keys { zone, when, hold, during, rain, .. } = serde_json::from_str(text).ok()?;
        let words = Vec::from_iter(when.split(' '));
        let (name, test, unit) = match words[..] {
            [name] => (name, Test::Is(true), &[][..]),
            ["not", name] => (name, Test::Is(false), &[][..]),
            [name, ">", number, ref unit @ ..] => (name, Test::Above(number.parse().ok()?), unit),
            [name, "<", number, ref unit @ ..] => (name, Test::Below(number.parse().ok()?), unit),
            _ => return None,
        };
        let unit = if unit.is_empty() { None } else { Some(Unit::parse(&unit.join(" "))?) };
        let attribute = &schema[schema.find(name)?];
        let hold = hold.map_or(Some(Span::ZERO), |hold| hold.parse().ok())?;
        let recipe = Recipe {
            attribute: name.to_owned(),
            test: test.map(|number| in_unit_of(locale, attribute, number, unit))?,
            zone: if zone == HOME { None } else { Some(Zone::new(&zone).ok()?) },
            minutes: (hold.0 / Span::minutes(1).0).try_into().ok()?,
            hours: match during.as_deref() {
                None => Hours::Always,
                Some(DAY) => Hours::Day,
                Some(NIGHT) => Hours::Night,
                Some(_) => return None,
            },
            in_rain: rain.is_some(),
        };
        rain.iter().flatten().all(|entry| entry.when == "raining").then_some(recipe)
    }
}

/// A number in `unit`, or else in the attribute's own, as the occupant reads it.
fn in_unit_of(
    locale: &Locale,
    attribute: &Attribute,
    number: f64,
    unit: Option<Unit>,
) -> Option<f64> {
    match unit.or(attribute.unit).zip(locale.unit(attribute)) {
        Some((from, to)) if from != to => Some((from.convert(number, to)? * 10.0).round() / 10.0),
        _ => Some(number),
    }
}

/// How far a value must come back before its alert ends, so that hovering does not raise it anew.
fn margin(unit: Unit) -> Option<f64> {
    match unit {
        Unit::Celsius => Some(0.5),
        Unit::Fahrenheit => Some(1.0),
        Unit::Percent => Some(3.0),
        Unit::Ppm => Some(100.0),
        _ => None,
    }
}
