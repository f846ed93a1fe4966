//! `ecowitt`: a gateway's upload, as its own form text or as the JSON that a bridge makes of it.
//!
//! ```text
//! PASSKEY=…&dateutc=2025-02-11+06:40:12&tempinf=68.4&tempf=35.2&totalrainin=9.402
//! ```
//!
//! The gateway's keys end in their unit. ecowitt2mqtt strips that, and may be set to imperial or
//! to metric units, so the rest of the message has to show which.

use super::{Naming, Payload, Scan, Spec, json_walk};
use crate::decode::Cause;
use crate::decode::extracted::Item;
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Mapping, declared_names, key, label};
use crate::decode::refusal::Fault;
use crate::event::Unit::{self, *};
use crate::event::{Attr, Schema, Value};

pub(in crate::decode) static ECOWITT: Spec = Spec {
    topics: &["ecowitt", "ecowitt/{sensor...}", "ecowitt2mqtt/{sensor...}"],
    payload: Payload::Form,
    naming: Naming::Station,
    ..Spec::new("ecowitt", keys, decode)
};

fn keys(schema: &Schema) -> Vec<Key> {
    let both = |name: &str, suffix: &str, attribute: &str, unit: Unit| {
        [key(format!("{name}{suffix}"), attribute).stated(unit), key(name, attribute).assumed(unit)]
    };
    let daily = |key: Key| key.with(|field| field.daily = true);
    let mut keys = vec![
        label("dateutc", Label::Time),
        key("humidity", "humidity"),
        key("winddir", "wind_direction"),
        key("humidityin", "humidity").part("indoor"),
        key("co2in", "co2").part("indoor"),
        key("co2", "co2").part("co2"),
        key("tf_co2", "temperature").assumed(Fahrenheit).part("co2"),
        key("humi_co2", "humidity").part("co2"),
    ];
    keys.extend(both("temp", "f", "temperature", Fahrenheit));
    keys.extend(both("tempin", "f", "temperature", Fahrenheit).map(|key| key.part("indoor")));
    keys.extend(both("baromrel", "in", "pressure", InchOfMercury));
    keys.extend(both("baromabs", "in", "pressure", InchOfMercury));
    keys.extend(both("windspeed", "mph", "wind_speed", MilesPerHour));
    keys.extend(both("windgust", "mph", "wind_gust", MilesPerHour));
    keys.extend(both("rainrate", "in", "rain_rate", InchesPerHour));
    keys.extend(both("hourlyrain", "in", "rain_1h", Inches));
    keys.extend(both("totalrain", "in", "rain_total", Inches));
    keys.extend(both("yearlyrain", "in", "rain_total", Inches));
    keys.extend(both("dailyrain", "in", "rain_total", Inches).map(daily));
    // A piezo gauge counts where there is no bucket.
    keys.extend([
        key("srain_piezo", "raining"),
        key("rrain_piezo", "rain_rate").assumed(InchesPerHour),
        key("yrain_piezo", "rain_total").assumed(Inches),
        daily(key("drain_piezo", "rain_total").assumed(Inches)),
    ]);
    keys.extend((1..=4).map(|it| key(format!("leak_ch{it}"), "flood").part(format!("leak{it}"))));
    for channel in 1..=8 {
        let temperature = both(&format!("temp{channel}"), "f", "temperature", Fahrenheit);
        let both = temperature.into_iter().chain([key(format!("humidity{channel}"), "humidity")]);
        keys.extend(both.map(|key| key.part(format!("ch{channel}"))));
    }
    [keys, declared_names(schema, "")].concat()
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    if text.starts_with('{') {
        json_walk::read(scan, text)?;
    } else {
        for pair in text.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or(Cause::Malformed)?;
            scan.put(name, Raw::Text(value));
        }
    }
    // An empty value is a sensor that is not fitted.
    scan.extracted.items.retain(|item| !matches!(item.raw, Raw::Text(text) if text.is_empty()));
    if text.starts_with('{') {
        settle_units(scan);
    }
    scan.fill_in_order()?;
    // The piezo plate feels the first drops, but a dry plate does not overrule a rate above zero.
    if let Some(values) = scan.batch.readings().first_mut().map(|main| &mut main.event.values)
        && values.attrs().contains(Attr::RAINING)
        && values.number(Attr::RAIN_RATE).is_some_and(|rate| rate.0 > 0)
    {
        values.set(Attr::RAINING, Value::Bool(true));
    }
    if scan.extracted.label(Label::Time).is_empty() {
        return Ok(());
    }
    // The time is in UTC without saying so, and in a form its colons are `%3A`.
    let Some((main, others)) = scan.batch.readings().split_first_mut() else { return Ok(()) };
    main.time.clear();
    let mut written = scan.extracted.label(Label::Time).chars();
    while let Some(c) = written.next() {
        main.time.push(match c {
            '+' => ' ',
            '%' => written.nth(1).map_or(c, |_| ':'),
            _ => c,
        });
    }
    main.time.push('Z');
    others.iter_mut().for_each(|other| other.time.clone_from(&main.time));
    Ok(())
}

/// Gives their units to the values whose keys have been stripped of them, or refuses them.
fn settle_units(scan: &mut Scan) {
    const METRIC: [Unit; 5] =
        [Celsius, Hectopascal, KilometresPerHour, Millimetres, MillimetresPerHour];
    let is_unsure = |mapping: &Mapping| !mapping.unit_is_known && mapping.field.unit.is_some();
    match scan.extracted.items.iter().filter_map(|item| unit_system(scan, item)).min() {
        Some((_, System::Imperial)) => {}
        Some((_, System::Metric)) => scan.state_units(&METRIC, is_unsure),
        None => {
            let mut items = std::mem::take(&mut scan.extracted.items);
            for item in items.iter_mut().filter(|item| scan.mapping(item).is_some_and(is_unsure)) {
                item.raw = scan.bare_number(item).map_or(item.raw, |_| Raw::Bad(Cause::NoUnit));
            }
            scan.extracted.items = items;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum System {
    Imperial,
    Metric,
}

/// What one value shows about the units of its message, after a rank: the lowest is the surest.
fn unit_system(scan: &Scan, item: &Item) -> Option<(u8, System)> {
    let (mapping, number) = (scan.mapping(item)?, scan.bare_number(item)?);
    Some(match (mapping.field.attr, mapping.field.unit?, number) {
        (Attr::TEMPERATURE, Fahrenheit, _) if mapping.unit_is_known => (0, System::Imperial),
        (Attr::TEMPERATURE, Celsius, _) if mapping.unit_is_known => (0, System::Metric),
        (Attr::PRESSURE, _, ..40.0) => (1, System::Imperial),
        (Attr::PRESSURE, _, 300.0..) => (1, System::Metric),
        (_, Inches | InchesPerHour | MilesPerHour, _) if mapping.unit_is_known => {
            (2, System::Imperial)
        }
        // No weather is that warm in Celsius.
        (Attr::TEMPERATURE, _, 60.0..) if mapping.part.is_empty() || mapping.part == "indoor" => {
            (3, System::Imperial)
        }
        _ => return None,
    })
}
