//! `weewx`: the loop packets of WeeWX's MQTT extension, in which every value is a string.
//!
//! ```text
//! weather/loop {"dateTime":"1739256012.0","usUnits":"16.0","outTemp_C":"3.4","rain_cm":"0.02"}
//! ```

use super::{Naming, Scan, Spec, json_walk};
use crate::decode::keys::{Key, Label, key, label};
use crate::decode::number;
use crate::decode::refusal::Fault;
use crate::event::Attr;
use crate::event::Unit::{self, *};

pub(in crate::decode) static WEEWX: Spec = Spec {
    topics: &["weather/loop"],
    naming: Naming::Station,
    ..Spec::new("weewx", |_| keys(), decode)
};

fn keys() -> Vec<Key> {
    // WeeWX's default unit stands first.
    let temperature = &[("F", Fahrenheit), ("C", Celsius)][..];
    let pressure = &[("inHg", InchOfMercury), ("mbar", Hectopascal), ("hPa", Hectopascal)][..];
    let depth = &[("in", Inches), ("cm", Centimetres), ("mm", Millimetres)][..];
    let rate = &[
        ("inch_per_hour", InchesPerHour),
        ("cm_per_hour", CentimetresPerHour),
        ("mm_per_hour", MillimetresPerHour),
    ][..];
    let speed = &[
        ("mph", MilesPerHour),
        ("kph", KilometresPerHour),
        ("mps", MetresPerSecond),
        ("knot", Knots),
    ][..];
    let mut keys = vec![
        label("dateTime", Label::Time),
        label("usUnits", Label::UnitSystem),
        label("interval", Label::Kind),
        label("interval_minute", Label::Kind),
        key("outHumidity", "humidity"),
        key("inHumidity", "humidity").part("indoor"),
        key("windDir", "wind_direction"),
    ];
    for (name, attribute, part, units) in [
        ("outTemp", "temperature", "", temperature),
        ("inTemp", "temperature", "indoor", temperature),
        ("dewpoint", "dew_point", "", temperature),
        ("barometer", "pressure", "", pressure),
        ("pressure", "pressure", "", pressure),
        ("windSpeed", "wind_speed", "", speed),
        ("windGust", "wind_gust", "", speed),
        ("rain", "rain", "", depth),
        ("hourRain", "rain_1h", "", depth),
        ("rain24", "rain_24h", "", depth),
        ("rainRate", "rain_rate", "", rate),
    ] {
        let suffixed = |(suffix, unit): &(&str, Unit)| {
            key(format!("{name}_{suffix}"), attribute).stated(*unit)
        };
        let plain = key(name, attribute).assumed(units[0].1);
        keys.extend(units.iter().map(suffixed).chain([plain]).map(|key| key.part(part)));
    }
    keys
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    // Each value is sent again on a topic of its own.
    if !text.starts_with('{') && !scan.topic.is_empty() && !scan.topic.ends_with("loop") {
        return Ok(());
    }
    json_walk::read(scan, text)?;
    let units: &[Unit] = match number::whole(scan.extracted.label(Label::UnitSystem)) {
        Some(1.0) => &[Fahrenheit, InchOfMercury, MilesPerHour, Inches, InchesPerHour],
        Some(16.0) => &[Celsius, Hectopascal, KilometresPerHour, Centimetres, CentimetresPerHour],
        Some(17.0) => &[Celsius, Hectopascal, MetresPerSecond, Millimetres, MillimetresPerHour],
        _ => &[],
    };
    scan.state_units(units, |mapping| !mapping.unit_is_known);
    scan.fill_in_order()?;
    // An archive record sums up the loop packets. A station's flag says that those arrive too, so
    // their rain has been counted already.
    let is_archive = !scan.extracted.label(Label::Kind).is_empty();
    if !is_archive {
        scan.memory.flags.set(scan.topic, true);
    } else if scan.memory.flags.get(scan.topic) {
        for reading in scan.batch.readings() {
            reading.event.values.remove(Attr::RAIN);
        }
    }
    Ok(())
}
