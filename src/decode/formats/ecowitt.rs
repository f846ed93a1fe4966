//! `ecowitt`: a gateway's upload, as its own form text or as the JSON that a bridge makes of it.
//!
//! ```text
//! PASSKEY=…&dateutc=2025-02-11+06:40:12&tempinf=68.4&tempf=35.2&totalrainin=9.402
//! ```
//!
//! The gateway's keys end in their unit. ecowitt2mqtt strips that, and stays imperial by default.

use super::{Naming, Payload, Scan, Spec, json_walk};
use crate::decode::Cause;
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, declared_names, key, label};
use crate::decode::refusal::Fault;
use crate::event::Schema;
use crate::event::Unit::{self, *};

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
        key("rrain_piezo", "rain_rate").assumed(InchesPerHour),
        key("yrain_piezo", "rain_total").assumed(Inches),
        daily(key("drain_piezo", "rain_total").assumed(Inches)),
    ]);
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
    scan.fill_in_order()?;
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
