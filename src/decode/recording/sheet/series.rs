//! From the name of a series of values to its attribute, unit and sensor. In a wide sheet that name
//! heads a column, and in a long one it stands in each row.

use super::header::is_called;
use crate::decode::recording::ReadOptions;
use crate::decode::recording::advice::{self, Advice};
use crate::decode::units::{self, Evidence};
use crate::decode::{Field, number, vocabulary};
use crate::event::{Attr, Milli, Name, Quantity, Schema, Unit, printable};

/// Above this, a temperature from a logger that names no unit may be a fridge or a room in °F.
const FREEZING_IN_FAHRENHEIT: Milli = Milli(32_000);

/// Values of one attribute, from one sensor of the row.
#[derive(Clone, Debug)]
pub(super) struct Series {
    /// As the sheet has it.
    pub name: String,
    pub field: Field,
    /// The unit that the sheet states.
    pub unit: Option<Unit>,
    /// Which of several sensors it is from, fit for a sensor's name. Empty for the row's own.
    pub part: String,
    pub naming: Naming,
    /// Above this value the sheet is refused, because its unit is then in doubt.
    pub certain_up_to: Milli,
}

/// How a series came by its attribute. Of two for one attribute, the lesser is preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Naming {
    /// By `--field`.
    Mapped,
    /// By the attribute's own name.
    Own,
    /// By another name, of this rank in the vocabulary.
    Synonym(usize),
}

/// Why a series is not read.
pub(super) enum NotRead {
    /// Its name says no attribute of the schema, or not for certain.
    UnknownName,
    /// Its attribute is known and its unit is not. The text says how to mend that.
    UnknownUnit { problem: String, is_fatal: bool },
}

#[derive(Clone, Copy)]
pub(super) struct Interpreter<'a> {
    pub schema: &'a Schema,
    pub options: &'a ReadOptions,
}

impl Interpreter<'_> {
    /// The user's fields that take their values from the series of this name.
    pub fn mapped<'f>(&'f self, name: &'f str) -> impl Iterator<Item = &'f Field> {
        self.options.fields.iter().filter(move |field| {
            let Some(from) = &field.from else { return false };
            // `rain` also stands for `rain_mm`.
            let unit = || {
                name.get(from.len()..).filter(|_| {
                    name.get(..from.len()).is_some_and(|it| it.eq_ignore_ascii_case(from))
                })
            };
            let unit = || number::unit(unit()?.strip_prefix(['_', ' '])?);
            let fits = |unit: Unit| {
                self.schema[field.attr].unit.map(Unit::quantity) == Some(unit.quantity())
            };
            is_called(name, from) || unit().is_some_and(fits)
        })
    }

    /// The series that the user has mapped to `field`. `unit` is what the sheet states apart from
    /// the name, and may be empty.
    pub fn by_field(&self, name: &str, unit: &str, field: &Field) -> Result<Series, NotRead> {
        self.series(name, unit, field.clone(), String::new(), Naming::Mapped)
    }

    /// The series that a name stands for by itself.
    pub fn by_name(&self, name: &str, unit: &str) -> Result<Series, NotRead> {
        let meaning = vocabulary::meaning(self.schema, &with_unit(name, unit));
        let meaning = meaning.filter(|meaning| meaning.is_certain).ok_or(NotRead::UnknownName)?;
        let attr = self.schema.find(meaning.attribute).ok_or(NotRead::UnknownName)?;
        let adjusts = |field: &&Field| field.attr == attr && field.from.is_none();
        let field = self.options.fields.iter().find(adjusts).cloned().unwrap_or(Field::new(attr));
        let is_own = meaning.rank == 0 && meaning.part.is_empty();
        let naming = if is_own { Naming::Own } else { Naming::Synonym(meaning.rank) };
        self.series(name, unit, field, meaning.part, naming)
    }

    fn series(
        &self,
        name: &str,
        unit: &str,
        mut field: Field,
        part: String,
        naming: Naming,
    ) -> Result<Series, NotRead> {
        let (attr, full_name) = (field.attr, with_unit(name, unit));
        let quantity = self.schema[attr].unit.map(Unit::quantity);
        let attribute = self.schema.name(attr);
        let cure = || format!("give it with --field {attribute}={}:UNIT", advice::quoted(name));
        // A unit in brackets, or in a row or column of units, is one that comes with the value.
        let is_set_apart = vocabulary::split(&full_name).unit.is_some();
        let unit = match vocabulary::stated_unit(self.schema, attr, &full_name) {
            Ok(unit) => unit.filter(|_| is_set_apart),
            Err(_) if field.unit.is_some() => None,
            // A battery's volts are another measurement than its charge.
            Err(_) if attr == Attr::BATTERY && naming != Naming::Mapped => {
                return Err(NotRead::UnknownName);
            }
            Err(written) => {
                let written = printable(written);
                let problem = format!(
                    "the unit \"{written}\" of `{attribute}` is unknown or does not fit; {}",
                    cure()
                );
                return Err(NotRead::UnknownUnit { problem, is_fatal: naming <= Naming::Own });
            }
        };
        let (own_setting, general_setting) = match naming {
            Naming::Mapped => (field.unit, None),
            _ => (None, field.unit),
        };
        let general_setting =
            general_setting.or(units::fitting(self.schema, attr, &self.options.units));
        let in_name = units::in_name(self.schema, &field, name);
        field.unit =
            Evidence { own_setting, name: in_name, general_setting, convention: None }.unit();
        // Under the gateway's own names, values are in its own units. Others need not be.
        let is_unstated = unit.or(field.unit).is_none() && naming > Naming::Own;
        let certain_up_to = match quantity.filter(|_| is_unstated) {
            Some(Quantity::Temperature) => FREEZING_IN_FAHRENHEIT,
            Some(Quantity::Speed | Quantity::Depth | Quantity::RainRate) => {
                let problem = format!("it has no unit; {}", cure());
                return Err(NotRead::UnknownUnit { problem, is_fatal: false });
            }
            _ => Milli(i64::MAX),
        };
        Ok(Series {
            name: name.to_owned(),
            field,
            unit,
            part: as_sensor(&part),
            naming,
            certain_up_to,
        })
    }
}

impl Series {
    /// Judges a series without a unit by some of its values, and returns whether to read it.
    pub fn vet<'v>(&self, values: impl Iterator<Item = &'v str>, advice: &mut Advice) -> bool {
        if self.unit.or(self.field.unit).is_some() {
            return true;
        }
        let numbers: Vec<_> = values.take(20).filter_map(number::leading_with_comma).collect();
        let has_no_units = numbers.iter().all(|(_, rest)| rest.is_empty());
        if self.field.attr == Attr::TEMPERATURE && self.naming != Naming::Own && has_no_units {
            advice.assume_celsius(&self.name);
        }
        let may_be_volts = self.field.attr == Attr::BATTERY
            && self.naming != Naming::Mapped
            && has_no_units
            && numbers.iter().all(|(number, _)| *number < 5.0)
            && numbers.iter().any(|(number, _)| number.fract() != 0.0);
        if may_be_volts {
            let cure = format!(
                "it looks like volts; if it is a percentage, add --field battery={}",
                advice::quoted(&self.name)
            );
            advice.explain(&self.name, cure);
        }
        !may_be_volts
    }

    /// The error for a value above `certain_up_to`.
    #[cold]
    pub fn unit_in_doubt(&self, value: Milli) -> String {
        let (name, field) = (printable(&self.name), advice::quoted(&self.name));
        format!(
            "\"{name}\" has no unit, and {value} may be °F or °C; say which with --unit F or \
             --unit C, or for this series alone with --field temperature={field}:F"
        )
    }
}

/// Text made fit for a sensor's name, unless it is empty.
pub(super) fn as_sensor(text: &str) -> String {
    if text.is_empty() { String::new() } else { Name::lossy(text).to_string() }
}

pub(super) fn with_unit(name: &str, unit: &str) -> String {
    if unit.is_empty() { name.to_owned() } else { format!("{name} ({unit})") }
}
