//! A person's language and system of units.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use unic_langid::LanguageIdentifier;

use crate::event::Unit;

/// What people and spreadsheets call the built-in languages.
const NAMES: [(&str, &[&str]); 4] = [
    ("en", &["english", "englisch", "anglais", "inglés", "ingles"]),
    ("de", &["german", "deutsch", "allemand", "alemán", "aleman"]),
    ("fr", &["french", "französisch", "français", "francais", "francés", "frances"]),
    ("es", &["spanish", "spanisch", "espagnol", "español", "espanol"]),
];

/// A tag such as `de` or `en-US`. The default is English.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Language(pub(super) LanguageIdentifier);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", rename_all = "lowercase")]
pub enum Units {
    Metric,
    Imperial,
}

impl Language {
    /// The language without its region or script: `de` for `de-CH`.
    pub fn base(&self) -> Language {
        Language(LanguageIdentifier::from_parts(self.0.language, None, None, &[]))
    }
}

impl Default for Language {
    fn default() -> Language {
        Language("en".parse().unwrap_or_default())
    }
}

impl FromStr for Language {
    type Err = String;

    fn from_str(text: &str) -> Result<Language, String> {
        let plain = crate::text::canonical(text).trim().to_lowercase();
        let named = NAMES.iter().find(|(_, names)| names.contains(&plain.as_str()));
        let tag = named.map_or(plain.as_str(), |(tag, _)| tag).parse::<LanguageIdentifier>();
        // The standard allows longer codes, but none is in use: such a word is a language's name.
        let tag =
            tag.ok().filter(|tag| tag.language.as_str().len() <= 3 && tag.variants().len() == 0);
        tag.map(Language).ok_or_else(|| {
            format!("{text:?} is not a language's code; write one like \"de\" or \"en-US\"")
        })
    }
}

impl TryFrom<String> for Language {
    type Error = String;
    fn try_from(text: String) -> Result<Language, String> {
        text.parse()
    }
}

impl From<Language> for String {
    fn from(language: Language) -> String {
        language.to_string()
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Units {
    /// The unit in which people of this system read a value of `unit`.
    pub fn counterpart(self, unit: Unit) -> Unit {
        // Kelvin is left alone, because in a building it measures a difference.
        const PAIRS: [(Unit, Unit); 13] = [
            (Unit::Celsius, Unit::Fahrenheit),
            (Unit::Hectopascal, Unit::InchOfMercury),
            (Unit::Pascal, Unit::InchOfWater),
            (Unit::Kilopascal, Unit::Psi),
            (Unit::Bar, Unit::Psi),
            (Unit::Litres, Unit::UsGallons),
            (Unit::LitresPerMinute, Unit::UsGallonsPerMinute),
            (Unit::KilometresPerHour, Unit::MilesPerHour),
            (Unit::MetresPerSecond, Unit::MilesPerHour),
            (Unit::Millimetres, Unit::Inches),
            (Unit::Centimetres, Unit::Inches),
            (Unit::MillimetresPerHour, Unit::InchesPerHour),
            (Unit::CentimetresPerHour, Unit::InchesPerHour),
        ];
        let converted = PAIRS.iter().find_map(|&(metric, imperial)| match self {
            Units::Metric => (unit == imperial).then_some(metric),
            Units::Imperial => (unit == metric).then_some(imperial),
        });
        converted.unwrap_or(unit)
    }
}

impl FromStr for Units {
    type Err = String;

    fn from_str(text: &str) -> Result<Units, String> {
        match text.trim().to_lowercase().as_str() {
            "metric" => Ok(Units::Metric),
            "imperial" => Ok(Units::Imperial),
            _ => Err(format!("{text:?} is neither \"metric\" nor \"imperial\"")),
        }
    }
}

impl TryFrom<String> for Units {
    type Error = String;
    fn try_from(text: String) -> Result<Units, String> {
        text.parse()
    }
}
