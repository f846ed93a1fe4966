//! Keys that look like measurements and that no rule reads, with the lines that would map them.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::{BuildHasher, Hash};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::field::Raw;
use super::keys::Rules;
use super::{number, vocabulary};
use crate::event::{Attr, AttrSet, Kind, Schema, printable};

/// A key that a source has sent and that nothing reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnreadKey {
    pub source: String,
    /// The key or path, as `fields` takes it.
    pub key: String,
    /// The first value that came under it.
    pub example: String,
    /// The sensors that sent it. A device that has sent nothing readable goes by its own name.
    pub sensors: Vec<String>,
    /// The attribute that it could be.
    pub attribute: String,
    /// The line under `[attribute]` that declares that, unless it exists.
    pub declaration: Option<String>,
    /// The line in the `[[source]]` that maps it, unless the format reads it once it is declared.
    pub field: Option<String>,
}

/// One source's unread keys. A key is judged once, and a message with no new key costs one look-up.
#[derive(Debug, Default)]
pub(super) struct UnreadKeys {
    /// By the hash of each key that has been judged, its place in `listed` if it has one.
    judged: HashMap<u64, Option<usize>>,
    listed: Vec<Listed>,
    sensors_listed: usize,
    /// The hash of each set of keys that has been noted for a sensor.
    noted: HashSet<u64>,
    /// The attributes that the source does deliver.
    pub delivered: AttrSet,
}

#[derive(Debug)]
struct Listed {
    key: String,
    example: String,
    /// The unit that came with the example, if any.
    symbol: String,
    sensors: BTreeSet<Box<str>>,
}

/// Parts of the names of measurements for which the gateway has no attribute of its own. They are
/// looked for anywhere in a key, since some makers run their words together.
#[rustfmt::skip]
const MEASUREMENTS: &[&str] = &[
    "temp", "humi", "moist", "rain", "wind", "gust", "solar", "leak", "water", "wet", "smoke", "gas",
    "monoxide", "voc", "pm1", "pm2", "co2", "radon", "formald", "hcho", "noise", "power", "energy",
    "flow", "depth", "distance", "lightning", "vibration", "open", "value", "uv", "aqi", "press",
];

/// Parts of the names of settings and of a device's news about itself.
#[rustfmt::skip]
const NO_MEASUREMENTS: &[&str] = &[
    "calibr", "precision", "sensitiv", "threshold", "timeout", "delay", "interval", "duration",
    "limit", "unit", "mode", "color", "offset", "behavior", "outage", "memory", "source", "startup",
    "version", "update", "template", "attempt", "button", "volt", "brightness", "enabled", "control", "raw", "key", "pass", "token", "secret",
];

/// The units of the attributes that formats offer to those who declare them.
const OFFERED_UNITS: [(&str, &str); 5] = [
    ("dew_point", "°C"),
    ("water_temperature", "°C"),
    ("wind_gust", "m/s"),
    ("wind_direction", "°"),
    ("rain_event", "mm"),
];

impl UnreadKeys {
    const MAX_JUDGED: usize = 2000;
    const MAX_LISTED: usize = 200;
    /// For all keys together.
    const MAX_SENSORS: usize = 10_000;
    const MAX_KEY_BYTES: usize = 200;

    /// Whether a sensor's set of keys has yet to be noted. Forgetting one only costs time.
    #[inline]
    pub fn is_new(&mut self, sensor_and_keys: impl Hash) -> bool {
        if self.noted.len() == Self::MAX_SENSORS {
            self.noted.clear();
        }
        self.noted.insert(self.noted.hasher().hash_one(sensor_and_keys))
    }

    pub fn note(
        &mut self,
        key: &str,
        value: Raw<&str>,
        sensor: &str,
        rules: &Rules,
        schema: &Schema,
    ) {
        let hash = self.judged.hasher().hash_one(key);
        let has_room = self.judged.len() < Self::MAX_JUDGED && self.listed.len() < Self::MAX_LISTED;
        let at = match self.judged.entry(hash) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(_) if !has_room || key.len() > Self::MAX_KEY_BYTES => None,
            Entry::Vacant(new) => {
                let listed = Listed::new(key, value);
                *new.insert(listed.is_measurement(rules, schema).then(|| {
                    self.listed.push(listed);
                    self.listed.len() - 1
                }))
            }
        };
        let Some(Listed { sensors, .. }) = at.map(|at| &mut self.listed[at]) else { return };
        let sensor = &sensor[..sensor.floor_char_boundary(Self::MAX_KEY_BYTES)];
        if self.sensors_listed < Self::MAX_SENSORS
            && !sensor.is_empty()
            && !sensors.contains(sensor)
        {
            sensors.insert(sensor.into());
            self.sensors_listed += 1;
        }
    }

    /// How many keys are listed. The list only grows, and keeps its order.
    pub fn len(&self) -> usize {
        self.listed.len()
    }

    /// `values_path` is the start of a path that `fields` may leave out.
    pub fn list(
        &self,
        source: &str,
        values_path: &str,
        rules: &Rules,
        schema: &Schema,
    ) -> Vec<UnreadKey> {
        let describe = |listed: &Listed| {
            let key = listed.key.strip_prefix(values_path).unwrap_or(&listed.key);
            let (kind, offered) = (kind_of(&listed.example), rules.offered(&listed.key));
            let (attribute, symbol) = match offered {
                Some(offered) => (offered.to_owned(), symbol_of(offered, schema)),
                None => self.attribute_for(key, kind, schema),
            };
            let symbol = if listed.symbol.is_empty() { symbol } else { &listed.symbol };
            let sensors = listed.sensors.iter().map(|name| &**name);
            let unread = UnreadKey::new(source, key, &listed.example, sensors);
            let unread = unread.mapped_to(attribute, (kind, symbol), schema);
            UnreadKey { field: unread.field.filter(|_| offered.is_none()), ..unread }
        };
        self.listed.iter().map(describe).collect()
    }

    /// The attribute to suggest for a key, and its unit. A field replaces the format's own keys, so
    /// an attribute that the source already delivers is never suggested.
    fn attribute_for<'s>(&self, key: &str, kind: Kind, schema: &'s Schema) -> (String, &'s str) {
        let meaning =
            vocabulary::meaning(schema, key).or(vocabulary::meaning(schema, last_step(key)));
        let meaning = meaning.filter(|meaning| meaning.is_certain || meaning.part.is_empty());
        let meant = meaning.map_or("", |meaning| meaning.attribute);
        // A number can stand for true and false, but nothing else for a number. A key called `rain`
        // is more often a total than an increment.
        let is_free = |attr: &Attr| {
            *attr != Attr::RAIN
                && !self.delivered.contains(*attr)
                && (kind == Kind::Number || schema[*attr].kind == kind)
        };
        let mut name = match schema.find(meant).filter(is_free) {
            Some(_) => return (meant.to_owned(), ""),
            None => vocabulary::attribute_name(key),
        };
        if schema.find(&name).is_some() {
            name = other_name(&name);
        }
        (name, symbol_of(meant, schema))
    }
}

fn symbol_of<'s>(attribute: &str, schema: &'s Schema) -> &'s str {
    let offered = || OFFERED_UNITS.iter().find(|it| it.0 == attribute).map_or("", |it| it.1);
    schema.find(attribute).map_or_else(offered, |attr| &schema[attr].symbol)
}

fn last_step(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

impl Listed {
    fn new(key: &str, value: Raw<&str>) -> Listed {
        let example = example_of(value);
        let written = number::leading_with_comma(&example).map_or("", |(_, rest)| rest.trim());
        let is_symbol =
            written.len() <= 8 && written.chars().all(|c| c.is_alphabetic() || "/%°²³".contains(c));
        let symbol = if is_symbol { written } else { "" }.to_owned();
        Listed { key: key.to_owned(), example, symbol, sensors: BTreeSet::new() }
    }

    fn is_measurement(&self, rules: &Rules, schema: &Schema) -> bool {
        let squeezed = vocabulary::squeezed(&self.key);
        let has_any = |parts: &[&str]| parts.iter().any(|part| squeezed.contains(part));
        // Ecowitt has a `batt` key for each part, which may be a flag, a level or a voltage.
        let is_other = has_any(NO_MEASUREMENTS) || has_any(&["batt"]) && !has_any(&["battery"]);
        let is_known = || vocabulary::suggested_attribute(schema, last_step(&self.key)).is_some();
        let has_unit = self.example.contains(' ') && number::unit(&self.symbol).is_some();
        rules.offered(&self.key).is_some()
            || !is_other && (has_unit || has_any(MEASUREMENTS) || is_known())
    }
}

/// A value as the user is shown it.
pub(super) fn example_of(value: Raw<&str>) -> String {
    const MAX_BYTES: usize = 32;
    match value {
        Raw::Text(text) => text[..text.floor_char_boundary(MAX_BYTES)].to_owned(),
        Raw::Number(number, Some(unit)) => format!("{number:?} {unit}"),
        Raw::Number(number, None) => format!("{number:?}"),
        Raw::Bool(state) => state.to_string(),
        Raw::Bad(cause) => cause.to_string(),
    }
}

/// The name to suggest for a new attribute, where this one is taken.
pub(super) fn other_name(attribute: &str) -> String {
    format!("{attribute:.26}_other")
}

pub(super) fn kind_of(example: &str) -> Kind {
    match (number::leading(example), number::state(example)) {
        (Some(_), _) => Kind::Number,
        (None, Some(_)) => Kind::Boolean,
        (None, None) => Kind::Text,
    }
}

impl UnreadKey {
    pub(super) fn new<'a>(
        source: &str,
        key: &str,
        example: &str,
        sensors: impl Iterator<Item = &'a str>,
    ) -> UnreadKey {
        let shown = |text| printable(text).to_string();
        UnreadKey {
            source: source.to_owned(),
            key: shown(key),
            example: shown(example),
            sensors: sensors.map(|name| printable(name).to_string()).collect(),
            attribute: String::new(),
            declaration: None,
            field: None,
        }
    }

    /// Adds the lines that read it as an attribute of this kind and unit.
    pub(super) fn mapped_to(
        self,
        attribute: String,
        (kind, unit): (Kind, &str),
        schema: &Schema,
    ) -> UnreadKey {
        let quoted = |text: &str| serde_json::Value::from(printable(text).to_string());
        let declaration = schema.find(&attribute).is_none().then(|| match (kind, unit) {
            (Kind::Boolean, _) => format!("{attribute} = {{ type = \"boolean\" }}"),
            (Kind::Text, _) => format!("{attribute} = {{ type = \"text\" }}"),
            (Kind::Number, "") => format!("{attribute} = {{}}"),
            (Kind::Number, unit) => format!("{attribute} = {{ unit = {} }}", quoted(unit)),
        });
        let field = Some(format!("fields.{attribute} = {}", quoted(&self.key)));
        UnreadKey { attribute, declaration, field, ..self }
    }

    /// What to add to the configuration, in words.
    pub fn fix(&self) -> String {
        let declare = self.declaration.iter().map(|line| format!("`{line}` under [attribute]"));
        let map = self.field.iter().map(|line| format!("`{line}` to the [[source]]"));
        format!("add {}", declare.chain(map).collect::<Vec<_>>().join(" and "))
    }
}

impl fmt::Display for UnreadKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        write!(f, "`{}` ({})", self.key, self.example)?;
        if !self.sensors.is_empty() {
            write!(f, " from {}", self.sensors[..self.sensors.len().min(SHOWN)].join(", "))?;
        }
        if self.sensors.len() > SHOWN {
            write!(f, " and {} more", self.sensors.len() - SHOWN)?;
        }
        write!(f, " is not read; {}", self.fix())
    }
}
