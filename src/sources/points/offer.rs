//! What a scan or an export says of a point, and the sensor and attribute that follow from it.

use std::collections::HashSet;
use std::fmt::Display;

use crate::decode::{BusUnit, PointValue, attribute_name};
use crate::event::{Attr, AttrSet, Milli, Name, Quantity, Schema, Unit};

/// A point that a bus has, whether or not the gateway reads it.
#[derive(Clone, Debug)]
pub struct Offer<P> {
    pub place: P,
    /// The number and the name of its device, where points have one.
    pub device: Option<(u32, String)>,
    pub name: String,
    pub unit: BusUnit,
    /// The attribute that its type stands for, where that says more than its unit.
    pub meaning: Option<&'static str>,
    pub value: String,
    pub note: String,
    /// Its place among the rows of an export.
    pub row: usize,
}

pub struct Proposal {
    pub sensor: Name,
    pub attr: Option<Attr>,
    /// The attribute that its unit suggests, where that has yet to be declared.
    pub undeclared: Option<&'static str>,
}

/// Proposes sensors and attributes, and never the same pair twice.
pub struct Proposer<'a> {
    schema: &'a Schema,
    taken: HashSet<(Name, Attr)>,
}

impl<P> Offer<P> {
    pub fn new(place: P, name: &str) -> Offer<P> {
        let (device, unit, meaning, value, note, row) = Default::default();
        Offer { place, device, name: name.trim().to_owned(), unit, meaning, value, note, row }
    }

    /// Notes its present value, or why it has none.
    pub fn show(&mut self, value: &PointValue) {
        match value {
            PointValue::Number(number, _) => {
                self.value = Milli::from_f64(*number).map(|it| it.to_string()).unwrap_or_default();
            }
            PointValue::Bool(state) => self.value = state.to_string(),
            PointValue::Text(text) => self.value = text.to_string(),
            PointValue::Failed(_, why) => {
                (self.value, self.note) = (String::new(), (*why).to_owned())
            }
        }
    }

    /// The attribute that its unit suggests, unless its name says that it is something else.
    fn suggestion(&self) -> Option<&'static str> {
        let name = self.name.to_lowercase();
        let words = attribute_name(&self.name.replace(['(', '[', ','], " "));
        let contains = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let has_word = |known: &[&str]| {
            let mut all = words.split('_').chain(name.split(|c: char| !c.is_alphanumeric()));
            all.any(|word| known.contains(&word))
        };
        let is_setpoint = contains(&["setp", "set point", "soll", "consigne"])
            || has_word(&["sp", "spt", "stpt", "set"]);
        let is_parameter = contains(&["limit", "grenz", "band", "offset", "delta", "differen"])
            || contains(&["minimum", "maximum", "tenden"])
            || has_word(&["min", "max"]);
        let BusUnit::Known(unit) = self.unit else { return self.meaning };
        Some(match unit.quantity() {
            _ if is_parameter => return None,
            Quantity::Temperature if is_setpoint => "setpoint",
            _ if is_setpoint => return None,
            _ if self.meaning.is_some() => return self.meaning,
            Quantity::Temperature if contains(&["dew", "taupunkt"]) => "dew_point",
            Quantity::Temperature => "temperature",
            Quantity::Share if contains(&["humidity", "feuchte"]) => "humidity",
            Quantity::Concentration if !contains(&["voc"]) && !has_word(&["no2", "nox"]) => {
                return (contains(&["co2", "co₂"]) || !has_word(&["co"])).then_some("co2");
            }
            Quantity::Illuminance => "illuminance",
            Quantity::Speed if contains(&["wind"]) => "wind_speed",
            Quantity::Pressure if contains(&["baro", "atmos", "luftdruck"]) => "pressure",
            Quantity::Pressure if matches!(unit, Unit::Pascal | Unit::InchOfWater) => {
                "duct_pressure"
            }
            Quantity::Power => "power",
            Quantity::Energy => "energy",
            Quantity::Volume => "volume",
            Quantity::Flow => "flow",
            _ => return None,
        })
    }
}

impl<'a> Proposer<'a> {
    pub fn new(schema: &'a Schema) -> Proposer<'a> {
        Proposer { schema, taken: HashSet::new() }
    }

    /// For the points of one device. Those whose attribute it has only once go to the sensor
    /// `owner`. Each of the others is a sensor of its own, since nothing says which belong together.
    pub fn propose<P: Display>(
        &mut self,
        offers: &[&Offer<P>],
        owner: Option<&str>,
    ) -> Vec<Proposal> {
        let attrs = Vec::from_iter(offers.iter().map(|offer| self.attribute(offer)));
        let (mut seen, mut repeated) = (AttrSet::EMPTY, AttrSet::EMPTY);
        for &attr in attrs.iter().flatten() {
            if seen.contains(attr) { &mut repeated } else { &mut seen }.insert(attr);
        }
        let propose = |(offer, attr): (&&Offer<P>, Option<Attr>)| {
            let own =
                if offer.name.is_empty() { offer.place.to_string() } else { offer.name.clone() };
            let name = match owner {
                Some(owner) if attr.is_none_or(|attr| !repeated.contains(attr)) => owner.to_owned(),
                Some(owner) if !own.starts_with(owner) => format!("{owner} {own}"),
                _ => own,
            };
            // A spreadsheet would take a cell that begins so for a formula.
            let name = name.trim_start_matches(|c: char| "=+-@".contains(c) || c.is_whitespace());
            let mut sensor = Name::lossy(name);
            if attr.is_some_and(|attr| !self.taken.insert((sensor.clone(), attr))) {
                let device =
                    offer.device.as_ref().map(|it| format!("{} ", it.0)).unwrap_or_default();
                let stem = &name[..name.floor_char_boundary(50)];
                sensor = Name::lossy(&format!("{stem} {device}{}", offer.place));
            }
            let undeclared = offer
                .suggestion()
                .filter(|name| attr.is_none() && self.schema.find(name).is_none());
            Proposal { sensor, attr, undeclared }
        };
        offers.iter().zip(attrs).map(propose).collect()
    }

    /// The attribute that is named like the point, or else the one that its unit suggests.
    fn attribute<P>(&self, offer: &Offer<P>) -> Option<Attr> {
        let letters = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let name = letters(&offer.name);
        let is_named = |known: &str| known.chars().filter(|c| *c != '_').eq(name.chars());
        let named = self.schema.iter().find(|(_, known)| is_named(&known.name)).map(|it| it.0);
        let suggested = offer.suggestion().and_then(|name| self.schema.find(name));
        let suits =
            |attr: &Attr| !AttrSet::HEALTH.contains(*attr) && offer.unit.suits(&self.schema[*attr]);
        named.filter(suits).or(suggested.filter(suits))
    }
}
