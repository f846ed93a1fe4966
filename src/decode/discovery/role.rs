//! What an announced entity measures: its attribute and unit, and which part of its device it is about.
//!
//! The device class says what kind of value it is, and the name whether it is the one that the
//! attribute means: a dew point has the class `temperature` too.

use super::announcement::Entity;
use crate::decode::refusal::Fault;
use crate::decode::vocabulary::{self, Meaning, squeezed};
use crate::decode::{Cause, Field, Source, number, units};
use crate::event::{Attr, AttrSet, Kind, Quantity, Schema, Unit};

const INDOOR: &str = "indoor-unit";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Role {
    pub field: Field,
    /// What its name says beyond the attribute: `fridge` for "Fridge temperature". Often empty.
    pub qualifier: String,
    /// Of two entities with the same attribute and qualifier, the lower rank is read.
    pub rank: usize,
    /// What its id says beyond the attribute. That tells apart entities which have the same name.
    pub id_qualifier: String,
}

impl Role {
    /// There is none for an entity that is no attribute of this gateway's.
    pub fn of(
        entity: &Entity,
        label: &str,
        source: &Source,
        schema: &Schema,
    ) -> Result<Option<Role>, Fault> {
        let is_called = |from: &str| [label, &entity.id].map(squeezed).contains(&squeezed(from));
        let chosen = source.fields.iter().find(|it| it.from.as_deref().is_some_and(is_called));
        let (field, qualifier, rank) = match chosen {
            Some(field) => (field.clone(), String::new(), 0),
            None => {
                let Some((attr, qualifier, rank)) = recognize(entity, label, schema) else {
                    return Ok(None);
                };
                let adjusts = |field: &&Field| field.attr == attr && field.from.is_none();
                let field = source.fields.iter().find(adjusts).cloned();
                (field.unwrap_or(Field::new(attr)), qualifier, rank.saturating_add(1))
            }
        };
        let unit = unit_of(entity, &field, source, schema)?;
        let by_id = vocabulary::meaning(schema, &entity.id).filter(|it| it.rank <= 1);
        let id_qualifier = hyphenated(by_id.as_ref().map_or(&*entity.id, |it| &it.part));
        let (field, qualifier) = (Field { unit, ..field }, hyphenated(&qualifier));
        Ok(Some(Role { field, qualifier, rank, id_qualifier }))
    }

    /// Whether it is a weather station's indoor unit or one of its channels. Those stand elsewhere,
    /// so they are not the device's own even where it has no other.
    pub fn is_remote_unit(&self) -> bool {
        let channel = self.qualifier.rsplit('-').next().and_then(|last| last.strip_prefix("ch"));
        self.qualifier == INDOOR || channel.is_some_and(|number| number.parse::<u8>().is_ok())
    }
}

fn hyphenated(text: &str) -> String {
    let words: Vec<_> = text.split([' ', '_']).filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase()
}

/// An entity's name without its device's, which older firmware puts in front.
pub(super) fn label<'a>(entity: &'a Entity, device_name: &str) -> &'a str {
    let is_device = |(start, _): &(&str, &str)| start.eq_ignore_ascii_case(device_name);
    match entity.name.split_at_checked(device_name.len()).filter(is_device) {
        Some((_, rest)) if !rest.starts_with(char::is_alphanumeric) => {
            rest.trim_start_matches([' ', '_', '-'])
        }
        _ => &entity.name,
    }
}

/// The attribute, the qualifier and the rank.
fn recognize(entity: &Entity, label: &str, schema: &Schema) -> Option<(Attr, String, usize)> {
    let is_boolean = entity.state.on_off.is_some();
    let suits = |attr: &Attr| {
        is_boolean == (schema[*attr].kind == Kind::Boolean)
            && !AttrSet::SET_BY_GATEWAY.contains(*attr)
    };
    let by_class = schema.find(attribute_of_class(entity, label)).filter(suits);
    // Weather stations call their indoor values `tempin` and `humidityin`.
    let indoor = || {
        let meaning = vocabulary::meaning(schema, label.strip_suffix("in")?)?;
        meaning.part.is_empty().then(|| Meaning { part: INDOOR.to_owned(), ..meaning })
    };
    let named = vocabulary::meaning(schema, label).or_else(indoor);
    if !is_boolean && named.as_ref().is_some_and(|it| vocabulary::is_other_measure(&it.part)) {
        return None;
    }
    let by_name = |Meaning { attribute, part, rank, .. }: Meaning| {
        let attr = match schema.find(attribute).filter(suits)? {
            Attr::RAIN if entity.is_total => Attr::RAIN_TOTAL,
            // Whether that is a tip, a rate or a day's sum, only the user can say.
            Attr::RAIN => return None,
            attr => attr,
        };
        Some((attr, part, rank))
    };
    let quantity = |attr: Attr| schema[attr].unit.map(Unit::quantity);
    let recognized = match (by_class, named) {
        (None, named) => by_name(named.filter(|it| it.is_certain && !has_other_class(entity))?),
        (Some(class), Some(named)) => match schema.find(named.attribute) {
            Some(attr) if attr == class || !is_boolean && quantity(attr) == quantity(class) => {
                by_name(named)
            }
            None if !is_boolean => None,
            _ => Some((class, label.to_owned(), 0)),
        },
        (Some(class), None) => {
            let can_be_derived = !is_boolean && class != Attr::BATTERY;
            let is_derived = can_be_derived && vocabulary::is_other_measure(label);
            (!is_derived).then(|| (class, label.to_owned(), 0))
        }
    };
    // A chip's temperature is not the room's.
    let is_built_in = |attr: Attr| attr.is_built_in() && attr != Attr::BATTERY;
    recognized.filter(|(attr, ..)| !(entity.is_diagnostic && is_built_in(*attr)))
}

/// Any other class counts where an `[attribute]` table has its name.
fn attribute_of_class<'a>(entity: &'a Entity, label: &str) -> &'a str {
    match (&*entity.class, entity.state.on_off.is_some()) {
        ("atmospheric_pressure", false) => "pressure",
        ("carbon_dioxide", false) => "co2",
        ("precipitation", false) if entity.is_total => "rain_total",
        ("precipitation_intensity", false) => "rain_rate",
        ("door" | "window" | "opening" | "garage_door", true) => "open",
        ("motion" | "occupancy" | "presence", true) => "occupied",
        ("moisture", true) => {
            let mut words =
                [label, &entity.id].into_iter().flat_map(|it| it.split([' ', '_', '-']));
            let is_rain = words.any(|word| squeezed(word).starts_with("rain"));
            if is_rain { "raining" } else { "flood" }
        }
        (class, _) => class,
    }
}

/// Whether its class rules out the attribute that its name suggests, as "Battery" in volts does.
fn has_other_class(entity: &Entity) -> bool {
    !["", "precipitation", "speed", "enum"].contains(&&*entity.class)
}

/// The announced unit, or else the one that the configuration gives.
fn unit_of(
    entity: &Entity,
    field: &Field,
    source: &Source,
    schema: &Schema,
) -> Result<Option<Unit>, Fault> {
    use Quantity::{Concentration, Illuminance, Share};
    let attribute = &schema[field.attr];
    let quantity = attribute.unit.map(Unit::quantity);
    let fits = |unit: &Unit| Some(unit.quantity()) == quantity;
    // A `scale` makes another number of it, whose unit only the field knows.
    if field.scale != 1.0 {
        return Ok(field.unit);
    }
    let wrong = Fault::from(Cause::WrongUnit).of(field.attr, None);
    if quantity.is_none() {
        let is_other = units::differ_by_prefix(&entity.unit, &attribute.symbol);
        return if is_other { Err(wrong) } else { Ok(field.unit) };
    }
    if !entity.unit.is_empty() {
        return number::unit(&entity.unit).filter(fits).or(field.unit).ok_or(wrong).map(Some);
    }
    match field.unit.or(units::fitting(schema, field.attr, &source.units)) {
        None if quantity.is_some_and(Quantity::is_metered) => Ok(None),
        None if !matches!(quantity, Some(Share | Concentration | Illuminance)) => {
            let cure = "no unit is announced; set `unit` in the source";
            Err(Fault::new(Cause::NoUnit, cure).of(field.attr, None))
        }
        unit => Ok(unit),
    }
}
