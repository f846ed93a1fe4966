//! `rtl_433`: every transmitter in range, with the units in the keys.
//!
//! ```text
//! {"time":"…","model":"Fineoffset-WH65B","id":142,"temperature_C":-1.8,"rain_mm":318.262}
//! ```
//!
//! A device is `model/channel/id`, without the parts that it lacks. Keys that old versions sent
//! without a unit are left alone.

use super::{Naming, Repeats, Scan, Spec, json_walk};
use crate::decode::keys::{Key, Label, declared_names, key, label};
use crate::decode::refusal::Fault;
use crate::event::Unit::*;
use crate::event::{Attr, Milli, Schema};
use crate::time::Span;

pub(in crate::decode) static RTL_433: Spec = Spec {
    topics: &["rtl_433/+/events"],
    naming: Naming::Radio,
    repeats: Repeats::Within(Span::seconds(3)),
    ..Spec::new("rtl_433", keys, decode)
};

/// Where rain counters are back at zero, in thousandths of a millimetre.
const WRAPS: [(&str, i64); 12] = [
    ("Acurite-Atlas", 130_048),
    ("Acurite-5n1", 4_161_536),
    ("Acurite-Rain899", 4_161_536),
    ("Bresser-5in1", 1_000_000),
    ("Bresser-6in1", 100_000_000),
    ("Fineoffset-WHx080", 1_228_800),
    ("Fineoffset-WH24", 19_660_800),
    ("Fineoffset-WH0530", 19_660_800),
    ("Fineoffset-WH65B", 16_646_144),
    ("TFA-Drop", 16_646_144),
    ("Fineoffset-WS90", 6_553_600),
    ("EcoWitt-WH40", 6_553_600),
];

fn keys(schema: &Schema) -> Vec<Key> {
    let labels = vec![
        label("model", Label::Sensor),
        label("channel", Label::Channel),
        label("id", Label::Id),
        label("sensor_id", Label::Id),
        label("type", Label::Kind),
        label("time", Label::Time),
        key("wind_dir_deg", "wind_direction"),
        key("detect_wet", "flood"),
        key("leak_detected", "flood"),
        key("contact_open", "open"),
        key("opened", "open"),
        key("is_raining", "raining"),
    ];
    let stated = [
        ("temperature_C", "temperature", Celsius),
        ("temperature_F", "temperature", Fahrenheit),
        ("humidity", "humidity", Percent),
        ("pressure_hPa", "pressure", Hectopascal),
        ("pressure_kPa", "pressure", Kilopascal),
        ("battery_pct", "battery", Percent),
        ("setpoint_C", "setpoint", Celsius),
        ("co2_ppm", "co2", Ppm),
        ("light_lux", "illuminance", Lux),
        ("lux", "illuminance", Lux),
        ("wind_avg_m_s", "wind_speed", MetresPerSecond),
        ("wind_avg_km_h", "wind_speed", KilometresPerHour),
        ("wind_avg_mi_h", "wind_speed", MilesPerHour),
        ("wind_speed_ms", "wind_speed", MetresPerSecond),
        ("wind_speed_kph", "wind_speed", KilometresPerHour),
        ("wind_speed_mph", "wind_speed", MilesPerHour),
        ("wind_max_m_s", "wind_gust", MetresPerSecond),
        ("wind_max_km_h", "wind_gust", KilometresPerHour),
        ("wind_max_mi_h", "wind_gust", MilesPerHour),
        ("rain_mm", "rain_total", Millimetres),
        ("rain_in", "rain_total", Inches),
        ("rainfall_mm", "rain_total", Millimetres),
        ("rain_inch", "rain_total", Inches),
        ("rain_rate_mm_h", "rain_rate", MillimetresPerHour),
        ("rain_rate_in_h", "rain_rate", InchesPerHour),
    ];
    let stated = stated.map(|(name, attribute, unit)| key(name, attribute).stated(unit));
    let probes = (1..=8).flat_map(|probe| {
        [("C", Celsius), ("F", Fahrenheit)].map(|(letter, unit)| {
            let name = format!("temperature_{probe}_{letter}");
            key(name, "temperature").stated(unit).part(format!("probe{probe}"))
        })
    });
    [labels, stated.into(), probes.collect(), declared_names(schema, "")].concat()
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    json_walk::read(scan, text)?;
    // Passing cars report the temperature of their tyres.
    if scan.extracted.label(Label::Kind) == "TPMS" {
        scan.extracted.clear();
        return Ok(());
    }
    scan.fill_in_order()?;
    // A device of which nothing is read is heard all the same, so that its keys can be listed.
    if scan.batch.readings().is_empty() && scan.extracted.unread().next().is_some() {
        scan.batch.open_labelled(scan.extracted)?.has_nothing_read = true;
    }
    let [model, channel, id] =
        [Label::Sensor, Label::Channel, Label::Id].map(|it| scan.extracted.label(it));
    for reading in scan.batch.readings() {
        for piece in [channel, id] {
            if !piece.is_empty() {
                reading.device.push('/');
                reading.device.push_str(piece);
            }
        }
        // Copies differ in their time and signal strength, so only the values tell them apart.
        reading.stamp = Some(0);
        reading.alias.push_str(model);
        reading.alias.push('/');
        reading.alias.push_str(id);
        if !reading.part.is_empty() {
            reading.alias.extend(["/", &reading.part]);
        }
        if reading.counter.wrap.is_none() && reading.event.values.attrs().contains(Attr::RAIN_TOTAL)
        {
            reading.counter.wrap = WRAPS.iter().find(|it| it.0 == model).map(|it| Milli(it.1));
        }
    }
    Ok(())
}
