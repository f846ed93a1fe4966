//! Long sheets, which have one value in each row and a column that names it.
//!
//! ```text
//! entity_id,state,last_changed                   time,sensor,attribute,value,unit
//! sensor.hall_temperature,21.5,2027-01-01…       2027-01-01…,hall,temperature,70.7,°F
//! ```

use foldhash::HashMap;

use super::header::{ATTRIBUTE, Header, POINT, VALUE};
use super::series::{Interpreter, Naming, NotRead, Series, as_sensor, with_unit};
use crate::decode::Field;
use crate::decode::recording::advice::Advice;
use crate::event::{Attr, Kind, printable};

#[derive(Clone, Copy)]
pub(super) struct LongColumns {
    pub name: usize,
    pub value: usize,
    pub unit: Option<usize>,
    /// The column with the sensor, unless `name` says that too.
    pub sensor: Option<usize>,
    /// Whether each name is that of a point: a sensor and an attribute in one.
    pub names_points: bool,
}

/// The series of a long sheet, which come to light row by row.
pub(super) struct LongSheet<'a> {
    pub columns: LongColumns,
    interpreter: Interpreter<'a>,
    /// What the user has mapped the column of values to. It serves names that say no attribute.
    fallback: Option<Field>,
    /// Whether the user has said that the names are those of sensors, which then stay whole.
    keeps_names: bool,
    /// By name and unit. `None` for a series that is not read.
    series: HashMap<String, Option<Series>>,
    /// The point that gives each attribute of each sensor.
    points: HashMap<(String, Attr), String>,
    key: String,
}

/// Home Assistant puts the kind of entity before its name.
fn without_domain(name: &str) -> &str {
    name.strip_prefix("sensor.").or(name.strip_prefix("binary_sensor.")).unwrap_or(name)
}

impl<'a> LongSheet<'a> {
    /// `None` if the sheet is wide.
    pub fn recognize(header: &Header, interpreter: Interpreter<'a>) -> Option<LongSheet<'a>> {
        let is_declared = |at: &usize| interpreter.schema.find(&header.names[*at]).is_some();
        let value = header.column(VALUE).filter(|at| !is_declared(at))?;
        let fallback = interpreter.mapped(&header.names[value]).next().cloned();
        let unit = header.column(&["unit", "units", "unitofmeasurement"]);
        let mut others = header.names.iter().enumerate().filter(|(at, _)| *at != value);
        // Home Assistant adds a thermostat's settings as further columns, `temperature` among them.
        let is_home_assistant = header.column(&["entityid"]).is_some();
        let is_wide = others.any(|(at, name)| {
            interpreter.mapped(name).next().is_some()
                || !is_home_assistant
                    && !header.is_label(at)
                    && interpreter.by_name(name, "").is_ok()
        });
        let names_attributes = |at: &usize| {
            let is_known = |name| {
                interpreter.mapped(name).next().is_some() || interpreter.by_name(name, "").is_ok()
            };
            header.sampled(*at).any(is_known)
        };
        let mut candidates = ATTRIBUTE.iter().filter_map(|known| header.column(&[known]));
        let attribute = candidates.find(names_attributes);
        let point = header.column(POINT);
        let columns = match (attribute, point, header.sensor) {
            _ if is_wide => return None,
            (Some(name), ..) => LongColumns {
                name,
                value,
                unit,
                sensor: header.sensor.or(point),
                names_points: false,
            },
            (None, Some(name), Some(sensor)) if name != sensor && fallback.is_none() => {
                LongColumns { name, value, unit, sensor: Some(sensor), names_points: false }
            }
            (None, Some(name), sensor) if sensor.is_none_or(|sensor| sensor == name) => {
                LongColumns { name, value, unit, sensor: None, names_points: true }
            }
            (None, None, Some(name)) if fallback.is_none() && names_attributes(&name) => {
                LongColumns { name, value, unit, sensor: None, names_points: true }
            }
            _ => return None,
        };
        let keeps_names = columns.names_points && interpreter.options.sensor_column.is_some();
        let (series, points, key) = Default::default();
        Some(LongSheet { columns, interpreter, fallback, keeps_names, series, points, key })
    }

    /// The series of a row with this name, unit and value; `None` if it is not read.
    #[inline]
    pub fn series(
        &mut self,
        [name, unit, value]: [&str; 3],
        advice: &mut Advice,
    ) -> Result<Option<&Series>, String> {
        self.key.clear();
        self.key.extend([name, "\n", unit]);
        if !self.series.contains_key(&self.key) {
            let series = match self.interpret(name, unit) {
                Ok(series) => Some(self.claim_point(series)?),
                Err(NotRead::UnknownUnit { problem, .. }) => {
                    advice.explain(name, problem);
                    None
                }
                Err(NotRead::UnknownName) => {
                    advice.add(name, &with_unit(without_domain(name), unit), [value].into_iter());
                    None
                }
            };
            let series = series.filter(|series| series.vet([value].into_iter(), advice));
            self.series.insert(self.key.clone(), series);
        }
        Ok(self.series[&self.key].as_ref())
    }

    fn interpret(&self, name: &str, unit: &str) -> Result<Series, NotRead> {
        let (interpreter, short) = (self.interpreter, without_domain(name));
        let by_name = || interpreter.by_name(short, unit);
        let mut series = match (interpreter.mapped(name).next(), &self.fallback) {
            (Some(field), _) => interpreter.by_field(name, unit, field)?,
            (None, None) => by_name()?,
            (None, Some(field)) => match by_name() {
                // A sensor called `door` may well measure the temperature there.
                Ok(other)
                    if other.field.attr != field.attr
                        && (interpreter.schema[other.field.attr].kind == Kind::Number
                            || name.starts_with("binary_sensor.")) =>
                {
                    other
                }
                _ => interpreter.by_field(name, unit, field)?,
            },
        };
        series.name = name.to_owned();
        let is_mapped = series.naming == Naming::Mapped;
        if self.keeps_names {
            series.part = as_sensor(name);
        } else if self.columns.names_points
            && series.part.is_empty()
            && (is_mapped || interpreter.options.sensor.is_none())
        {
            // Mapping `hall_temperature` leaves it with `hall_humidity`.
            let own = by_name().ok().map(|it| it.part).filter(|part| !part.is_empty());
            series.part = own.unwrap_or_else(|| as_sensor(short));
        }
        Ok(series)
    }

    /// Refuses a second point for one attribute of one sensor, as their values would be mixed.
    fn claim_point(&mut self, series: Series) -> Result<Series, String> {
        let first = self
            .points
            .entry((series.part.clone(), series.field.attr))
            .or_insert_with(|| series.name.clone());
        if !self.columns.names_points || *first == series.name {
            return Ok(series);
        }
        Err(format!(
            "\"{}\" and \"{}\" would be one sensor; to keep their whole names, give the column that has them as --sensor-column",
            printable(first),
            printable(&series.name),
        ))
    }
}
