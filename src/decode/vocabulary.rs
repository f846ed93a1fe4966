//! What the name of a key or a column means: the one table of the names that makers give to
//! measurements, and the ways in which a name states a unit.
//!
//! ```text
//! Temp, °F (LGR S/N: 1001)    temperature in °F
//! Relative_Humidity           humidity
//! temperature_1_F             temperature in °F, of the part `1`
//! Outdoor Temperature(℃)      temperature in °C, of the part `Outdoor`
//! Max Temperature             nothing: it is not the temperature now
//! ```
//!
//! These functions allocate. Call them once for each name, not for each value.

use std::ops::Range;

use super::number;
use crate::event::{Attr, AttrSet, Quantity, Schema, Unit};

/// Other names for each attribute, the most trusted first. Some of these attributes exist only
/// where the configuration declares them; they are listed so that `dew_point_temperature` is not
/// taken for a temperature.
#[rustfmt::skip]
const SYNONYMS: &[(&str, &[&str])] = &[
    ("temperature", &["temp", "air_temperature", "air_temp", "temp_c", "temp_f", "dry_bulb",
        "dry_bulb_temperature", "temperatur", "température", "temperatura"]),
    ("humidity", &["relative_humidity", "rel_humidity", "rh", "hum", "humid", "luftfeuchtigkeit",
        "luftfeuchte", "feuchte", "humidité"]),
    ("pressure", &["air_pressure", "atmospheric_pressure", "barometric_pressure", "barometer",
        "relative_pressure", "rel_pressure", "baro", "press", "pres", "luftdruck"]),
    ("co2", &["co₂", "carbon_dioxide"]),
    ("wind_speed", &["wind_avg"]),
    ("illuminance", &["illumination"]),
    ("battery", &["battery_level", "battery_percent", "battery_percentage"]),
    ("rain_total", &["total_rain", "total_rainfall", "yearly_rain"]),
    ("rain_rate", &["rainfall_rate", "rain_intensity"]),
    ("open", &["window", "door", "window_contact", "door_contact"]),
    ("occupied", &["occupancy", "presence", "motion"]),
    ("flood", &["water_leak", "leak"]),
    ("setpoint", &["setpoint_temperature", "setpoint_temp", "temperature_setpoint", "temp_setpoint",
        "target_temperature", "target_temp"]),
    ("dew_point", &["dew_point_temperature", "dew_pt", "dewp", "taupunkt"]),
    ("wind_gust", &["gust", "wind_max"]),
    ("wind_direction", &["wind_dir"]),
];

/// Names that may just as well mean something else, unless a fitting unit comes with them. `t` may
/// be a time, `light` a raw number, and a `contact` is true when it is closed or when it is open.
const HINTS: &[(&str, &[&str])] = &[
    ("temperature", &["t"]),
    ("humidity", &["h"]),
    ("pressure", &["p"]),
    ("illuminance", &["light", "light_level", "light_intensity", "intensity", "brightness"]),
    ("wind_speed", &["wind"]),
    ("battery", &["batt"]),
    ("rain", &["rainfall", "precip", "precipitation"]),
    ("open", &["contact"]),
];

/// With one of these words beside it, a name is about something other than the present value of
/// the air: a limit, a derived value, or a part of the device.
#[rustfmt::skip]
const OTHER_MEASURES: &[&str] = &[
    "max", "min", "maximum", "minimum", "high", "low", "peak", "limit", "alarm", "threshold",
    "target", "set", "setpoint", "sp", "offset", "calibration", "delta", "diff", "differential",
    "trend", "forecast", "absolute", "abs", "ratio", "feels", "apparent", "index", "chill", "bulb",
    "dew", "vapor", "vapour", "static", "duct", "color", "colour", "cpu", "chip", "core",
    "internal", "device", "battery", "voltage",
];

/// Words that may follow an attribute's name and leave its meaning as it is.
const FILLERS: &[&str] = &["level", "value", "reading", "avg", "average", "mean", "deg", "degrees"];
/// Words after an attribute's name that say where it is measured.
const PLACES: &[&str] = &["in", "out", "indoor", "outdoor", "inside", "outside"];

/// Longer names have no meaning here, which bounds the work on each.
const MAX_NAME_BYTES: usize = 256;
/// The most words in the name of an attribute, where `rain_1h` has three.
const MAX_WORDS: usize = 8;

/// What a name says about its values.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Meaning<'s> {
    /// The attribute, which the schema may lack.
    pub attribute: &'s str,
    /// Which of several sensors it is about: the rest of the name. Often empty.
    pub part: String,
    /// 0 for the attribute's own name. Of two names for one attribute, the lower rank is preferred.
    pub rank: usize,
    /// If false, this is only good enough to suggest to the user.
    pub is_certain: bool,
}

/// A name taken apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct SplitName<'n> {
    /// The name without a unit that is set apart from it, and without remarks in brackets.
    pub stem: &'n str,
    /// What stands where a unit would: in brackets, after a comma, or as a symbol at the end.
    pub unit: Option<&'n str>,
}

pub(super) fn split(name: &str) -> SplitName<'_> {
    let (mut stem, mut unit) = (name.trim(), None);
    let is_known = |text: &str| number::unit(text).is_some();
    while let Some((before, inner)) =
        stem.strip_suffix([')', ']']).and_then(|rest| rest.rsplit_once(['(', '[']))
    {
        let is_remark = inner.len() > 16 || inner.contains(':') || inner.trim().is_empty();
        if is_known(inner) && !unit.is_some_and(is_known) || !is_remark && unit.is_none() {
            unit = Some(inner.trim());
        }
        stem = before.trim_end();
    }
    let is_symbol = |text: &str| {
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | '#');
        text.starts_with(|c: char| !c.is_numeric()) && !text.chars().all(is_plain)
    };
    let after_comma = stem.rsplit_once(',').filter(|(_, tail)| {
        is_known(tail) || !tail.trim().contains(' ') && (tail.len() <= 3 || is_symbol(tail.trim()))
    });
    let degrees = || stem.find(['°', '℃', '℉', '\u{fffd}', '%']).map(|at| stem.split_at(at));
    let last_word = || {
        let is_unit = |tail: &str| tail.len() > 2 && is_known(tail) || is_symbol(tail);
        stem.rsplit_once(' ').filter(|(_, tail)| is_unit(tail))
    };
    let apart = after_comma.or_else(|| degrees().filter(|it| is_known(it.1))).or_else(last_word);
    match apart.filter(|(_, tail)| unit.is_none() || is_known(tail)) {
        Some((head, tail)) => {
            let unit = unit.filter(|unit| is_known(unit)).or(Some(tail.trim()));
            SplitName { stem: head.trim_end_matches([' ', '_', ',', 'Â']), unit }
        }
        None => SplitName { stem, unit },
    }
}

/// The other names for an attribute, the most trusted first.
pub(super) fn synonyms(attribute: &str) -> &'static [&'static str] {
    SYNONYMS.iter().find(|row| row.0 == attribute).map_or(&[], |row| row.1)
}

/// A name with only its letters and digits, in lower case: `Wind speed`, `wind_speed` and
/// `windSpeed` all give `windspeed`.
pub(super) fn squeezed(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The words of a name, which end at punctuation, before a capital, and around digits.
struct Words<'n> {
    text: &'n str,
    spans: Vec<Range<usize>>,
    lower: Vec<String>,
}

impl<'n> Words<'n> {
    fn of(text: &'n str) -> Words<'n> {
        let (mut spans, mut previous) = (Vec::<Range<usize>>::new(), ' ');
        for (at, c) in text.char_indices() {
            let continues = previous.is_alphanumeric()
                && previous.is_numeric() == c.is_numeric()
                && !(previous.is_lowercase() && c.is_uppercase());
            match spans.last_mut() {
                _ if !c.is_alphanumeric() => {}
                Some(span) if continues => span.end = at + c.len_utf8(),
                _ => spans.push(at..at + c.len_utf8()),
            }
            previous = c;
        }
        let lower = spans.iter().map(|span| text[span.clone()].to_lowercase()).collect();
        Words { text, spans, lower }
    }

    /// These words as they are written, with what stands between them.
    fn written(&self, words: Range<usize>) -> &'n str {
        let ends = self.spans[words.clone()].first().zip(self.spans[words].last());
        ends.map_or("", |(first, last)| &self.text[first.start..last.end])
    }

    /// The unit of `quantity` that the last words spell, as in `km_h` or `hPa`, and where it starts.
    fn final_unit(&self, quantity: Quantity) -> Option<(Unit, usize)> {
        let count = self.lower.len();
        // The `L` of `mL` is no litre.
        let follows_milli = |start: usize| {
            start > 0
                && self.lower[start - 1] == "m"
                && self.spans[start - 1].end == self.spans[start].start
        };
        (count.saturating_sub(3)..count).filter(|start| !follows_milli(*start)).find_map(|start| {
            let [joined, divided] = ["", "/"].map(|between| self.lower[start..].join(between));
            // Only as it is written does `MWh` keep its capital.
            let spellings = [joined, divided, self.written(start..count).replace('_', "/")];
            let mut units = spellings.iter().filter_map(|spelling| Unit::parse(spelling));
            Some((units.find(|unit| unit.quantity() == quantity)?, start))
        })
    }
}

/// The unit that a name states for the values of `attr`, whatever else the name says. The error is
/// a unit that is unknown or does not fit.
pub(super) fn stated_unit<'n>(
    schema: &Schema,
    attr: Attr,
    name: &'n str,
) -> Result<Option<Unit>, &'n str> {
    let (SplitName { stem, unit }, attribute) = (split(name), &schema[attr]);
    let quantity = attribute.unit.map(Unit::quantity);
    if let Some(written) = unit {
        return match number::unit(written).filter(|unit| Some(unit.quantity()) == quantity) {
            None if written != attribute.symbol && !attribute.symbol.is_empty() => Err(written),
            unit => Ok(unit),
        };
    }
    let words = Words::of(stem);
    Ok(match (quantity, words.lower.last().map(String::as_str)) {
        (Some(Quantity::Temperature), Some("tempc")) => Some(Unit::Celsius),
        (Some(Quantity::Temperature), Some("tempf")) => Some(Unit::Fahrenheit),
        (Some(quantity), _) => words.final_unit(quantity).and_then(|(unit, start)| {
            // The last word of `Room F` is no unit, unlike those of `room_F` and `Temp F`.
            let is_lone_letter = start > 0 && stem[..words.spans[start].start].ends_with(' ');
            let follows_attribute = || {
                let before = &words.lower[start - 1];
                before.starts_with("temp") || before == "in" || FILLERS.contains(&before.as_str())
            };
            let is_word = words.written(start..words.spans.len()).len() > 1;
            (is_word || !is_lone_letter || follows_attribute()).then_some(unit)
        }),
        (None, _) => None,
    })
}

/// Whether a name in which [`meaning`] finds nothing is about a limit, an average or a derived value.
pub(super) fn is_other_measure(name: &str) -> bool {
    const RUN_TOGETHER: [&str; 7] =
        ["feels", "index", "chill", "point", "humidex", "simmer", "24h"];
    let squeezed = squeezed(name);
    RUN_TOGETHER.iter().any(|part| squeezed.contains(part))
        || Words::of(name).lower.iter().any(|word| OTHER_MEASURES.contains(&word.as_str()))
}

/// What a name means, if it is a measurement that the gateway knows.
pub(super) fn meaning<'s>(schema: &'s Schema, name: &str) -> Option<Meaning<'s>> {
    let is_name = name.len() <= MAX_NAME_BYTES && name.contains(char::is_alphabetic);
    let words = Words::of(is_name.then(|| split(name))?.stem);
    let count = words.lower.len();
    // The last known name decides: `temperature_sensor_battery` is a battery.
    let mut runs = (1..=count)
        .rev()
        .flat_map(|end| (end.saturating_sub(MAX_WORDS)..end).map(move |start| start..end));
    let found = runs.find_map(|run| {
        let spelling = words.lower[run.clone()].concat();
        // One letter counts only as the whole name.
        let entry = look_up(schema, &spelling).filter(|_| spelling.len() > 1 || count == 1)?;
        Some((entry, run))
    });
    let Some(((attribute, rank), run)) = found else { return by_unit(schema, name, &words) };

    let attr = schema.find(attribute);
    let stated = attr.and_then(|attr| stated_unit(schema, attr, name).ok().flatten());
    // A name may spell its unit out, and then give the symbol as well.
    let unit_start = stated.and_then(|stated| {
        words.final_unit(stated.quantity()).filter(|(spelt, _)| *spelt == stated)
    });
    let mut end = unit_start.map_or(count, |(_, start)| start).max(run.end);
    let is_filler = |word: &str| FILLERS.contains(&word) || word == "in" && unit_start.is_some();
    while end > run.end && is_filler(&words.lower[end - 1]) {
        end -= 1;
    }
    let (before, after) = (&words.lower[..run.start], &words.lower[run.end..end]);
    let mut others = before.iter().chain(&words.lower[run.end..]);
    if others.any(|word| OTHER_MEASURES.contains(&word.as_str())) {
        return None;
    }
    let is_number = |word: &String| word.starts_with(char::is_numeric);
    let is_place = |word: &String| is_number(word) || PLACES.contains(&word.as_str());
    let is_certain = match attr {
        // Daily, weekly and event rain are all sums, of which the gateway knows nothing.
        Some(Attr::RAIN) => rank == 0 && before.is_empty() && after.iter().all(is_number),
        _ => stated.is_some() || rank != HINT_RANK && after.iter().all(is_place),
    };
    // `front_door` and `front_window` are two sensors, so the word stays in their names.
    let is_thing = attr == Some(Attr::OPEN) && rank > 0 && run.len() < count;
    // `Supply Air Setpoint` is of the same part as `Supply Air Temperature`.
    let air = usize::from(before.last().is_some_and(|word| word == "air"));
    let head = words.written(0..if is_thing { run.start + 1 } else { run.start - air });
    let tail = words.written(run.end..end);
    let part = [head, tail].join(if head.is_empty() || tail.is_empty() { "" } else { "_" });
    Some(Meaning { attribute, part, rank, is_certain })
}

/// The rank of every name in [`HINTS`], and of a name that only its unit explains.
const HINT_RANK: usize = usize::MAX;

/// The attribute that a [squeezed] name stands for, and the name's rank.
fn look_up<'s>(schema: &'s Schema, spelling: &str) -> Option<(&'s str, usize)> {
    let is_spelt = |name: &&str| name.chars().filter(|c| *c != '_').eq(spelling.chars());
    let sent = schema.iter().filter(|(attr, _)| !AttrSet::SET_BY_GATEWAY.contains(*attr));
    let mut own = sent.map(|(_, it)| it.name.as_str()).chain(SYNONYMS.iter().map(|it| it.0));
    let within = |table: &'static [(&'static str, &'static [&'static str])]| {
        table
            .iter()
            .find_map(|(attribute, names)| Some((*attribute, names.iter().position(is_spelt)?)))
    };
    (own.find(is_spelt).map(|name| (name, 0)))
        .or_else(|| within(SYNONYMS).map(|(attribute, at)| (attribute, at + 1)))
        .or_else(|| within(HINTS).map(|(attribute, _)| (attribute, HINT_RANK)))
}

/// The meaning of a name such as `Kitchen (°C)`, `Value (%RH)` or `lux`, whose unit measures only
/// one thing.
fn by_unit<'s>(schema: &'s Schema, name: &str, words: &Words) -> Option<Meaning<'s>> {
    let last_word = words.lower.last().map(String::as_str).filter(|word| word.len() > 2);
    let written = split(name).unit.or(last_word)?;
    let attr = match number::unit(written)? {
        Unit::Celsius | Unit::Fahrenheit => Attr::TEMPERATURE,
        Unit::Lux => Attr::ILLUMINANCE,
        Unit::Percent if written.to_ascii_lowercase().contains("rh") => Attr::HUMIDITY,
        _ => return None,
    };
    if words.lower.iter().any(|word| OTHER_MEASURES.contains(&word.as_str())) {
        return None;
    }
    let says_nothing = |word: &&String| {
        FILLERS.contains(&word.as_str()) || number::unit(word).is_some() && word.len() > 2
    };
    let end = words.lower.len() - words.lower.iter().rev().take_while(says_nothing).count();
    let part = words.written(0..end).to_owned();
    Some(Meaning { attribute: schema.name(attr), part, rank: HINT_RANK, is_certain: true })
}

/// What to call an attribute for a name that looks like a measurement, whether or not the gateway
/// knows it: `VOC (ppb)` gives `voc`. `None` for names such as `id` and `status`.
pub(super) fn suggested_attribute(schema: &Schema, name: &str) -> Option<String> {
    if let Some(meaning) = meaning(schema, name) {
        return Some(meaning.attribute.to_owned());
    }
    let SplitName { stem, unit } = split(&name[..name.floor_char_boundary(MAX_NAME_BYTES)]);
    let words = Words::of(stem).lower;
    let is_known = |word: &String| word.len() > 1 && look_up(schema, word).is_some();
    (unit.is_some() || words.iter().any(is_known)).then(|| attribute_name(stem))
}

/// A valid name for an attribute, as near to `name` as can be.
pub(crate) fn attribute_name(name: &str) -> String {
    let words = Words::of(split(name).stem).lower.into_iter().filter(|word| word.is_ascii());
    let mut words = words.skip_while(|word| word.starts_with(char::is_numeric));
    let mut joined = words.next().unwrap_or_else(|| "other".to_owned());
    for word in words {
        joined.push_str(if word.starts_with(char::is_numeric) { "" } else { "_" });
        joined.push_str(&word);
    }
    joined.truncate(32);
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `temperature °F of Outdoor`; a meaning that is not certain ends in `?`.
    fn explained(name: &str) -> String {
        let schema = Schema::default();
        let Some(Meaning { attribute, part, is_certain, .. }) = meaning(&schema, name) else {
            return String::new();
        };
        let unit = match schema.find(attribute).map(|attr| stated_unit(&schema, attr, name)) {
            Some(Ok(Some(unit))) => format!(" {unit}"),
            Some(Err(written)) => format!(" in unknown {written}"),
            _ => String::new(),
        };
        let part = if part.is_empty() { part } else { format!(" of {part}") };
        format!("{attribute}{unit}{part}{}", if is_certain { "" } else { "?" })
    }

    #[test]
    fn makers_names_give_their_attribute_unit_and_part() {
        for (name, expected) in [
            ("Temp, °F (LGR S/N: 1001, SEN S/N: 1001)", "temperature °F"),
            ("RH, % (LGR S/N: 1001)", "humidity %"),
            ("Temperature_Fahrenheit", "temperature °F"),
            ("Temperature_Celsius(°C)", "temperature °C"),
            ("Celsius(\u{fffd}C)", "temperature °C"),
            ("Fahrenheit", "temperature °F"),
            ("Temperature in F", "temperature °F"),
            ("TEMP °C", "temperature °C"),
            ("tempf", "temperature °F"),
            ("temperature_1_F", "temperature °F of 1"),
            ("Temp Room F", "temperature of Room F?"),
            ("Outdoor Temperature(℃)", "temperature °C of Outdoor"),
            ("AHU-1 SAT (°F)", "temperature °F of AHU-1 SAT"),
            ("Value (°F)", "temperature °F"),
            ("%RH", "humidity %"),
            ("Relative_Humidity", "humidity"),
            ("Carbon dioxide(ppm)", "co2 ppm"),
            ("CO2 ppm", "co2 ppm"),
            ("pressure_hPa", "pressure hPa"),
            ("wind_avg_km_h", "wind_speed km/h"),
            ("rain_rate_mm_h", "rain_rate mm/h"),
            ("rain_in", "rain in"),
            ("rain_1h", "rain_1h"),
            ("AHU Supply Air Temperature Set Point", "setpoint of AHU Supply"),
            ("Luftfeuchte [%rF]", "humidity %"),
            ("Daily Rain(mm)", "rain mm of Daily?"),
            ("lux", "illuminance lx"),
            ("light_lux", "illuminance lx"),
            ("Light", "illuminance?"),
            ("t", "temperature?"),
            ("T (°C)", "temperature °C"),
            ("hall_temperature_sensor_battery", "battery of hall_temperature_sensor"),
            ("temperature_sensor_linkquality", "temperature of sensor_linkquality?"),
            ("front_door_contact", "open of front_door"),
            ("Battery (V)", "battery in unknown V"),
            ("Dew Point(°C)", "dew_point"),
            ("Max Temperature", ""),
            ("Heat index (°C)", ""),
            ("absolute_humidity", ""),
            ("HumidityRatio", ""),
            ("Serial Number", ""),
        ] {
            assert_eq!(explained(name), expected, "{name}");
        }
    }
}
