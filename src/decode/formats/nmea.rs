//! `nmea`: the weather sentences of NMEA 0183.
//!
//! ```text
//! $WIMDA,29.77,I,1.008,B,-3.4,C,,C,81.5,,-6.1,C,212.0,T,,M,8.4,N,4.3,M*30
//!  │ └─ type, then fields; an empty one is not measured                 └─ XOR from after `$`
//!  └─ talker
//! ```
//!
//! An XDR sentence measures anything from engines to rudders, so its values count by name only.

use smallvec::SmallVec;

use super::{Naming, Scan, SerialDefaults, Spec};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, key};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};
use crate::event::Unit;

pub(in crate::decode) static NMEA: Spec = Spec {
    naming: Naming::BySource,
    serial: SerialDefaults { baud: 4800, ..SerialDefaults::PLAIN },
    trial_topics: &[],
    ..Spec::new("nmea", |_| keys(), decode)
};

fn keys() -> Vec<Key> {
    let names: [(&str, &[&str]); 9] = [
        (
            "temperature",
            &["MDA5", "AirTemp", "TempAir", "Air", "ENV_OUTSIDE_T", "ENV_OUTAIR_T", "C0"],
        ),
        ("humidity", &["MDA9", "Humidity", "RH", "ENV_OUTSIDE_H", "H0"]),
        ("pressure", &["MDA3", "MDA1", "Baro", "Barometer", "ENV_ATMOS_P", "STNP", "P0"]),
        ("wind_speed", &["MDA19", "MDA17", "MWV3", "S1"]),
        ("rain_total", &["V0"]),
        ("rain_rate", &["R0"]),
        ("water_temperature", &["MTW1", "MDA7", "ENV_WATER_T"]),
        ("dew_point", &["MDA11"]),
        ("wind_direction", &["MDA13", "A1"]),
    ];
    let main = names.iter().flat_map(|(to, names)| names.iter().map(|name| key(*name, to)));
    let inside = [key("ENV_INSIDE_T", "temperature"), key("ENV_INSIDE_H", "humidity")];
    main.chain(inside.map(|key| key.part("inside"))).collect()
}

fn decode(scan: &mut Scan, line: &str) -> Result<(), Fault> {
    let Some((_, sentence)) = line.rsplit_once('$') else {
        // AIS, and the comments of a log.
        let is_other = line.starts_with(['!', '#', '\\']);
        return if is_other { Ok(()) } else { Err(Fault::malformed("a sentence starts with `$`")) };
    };
    let kind = sentence.get(2..6).unwrap_or_default();
    if !matches!(kind, "MDA," | "MTW," | "MWV," | "XDR,") {
        return Ok(());
    }
    let (body, sum) = sentence.rsplit_once('*').ok_or(Cause::Checksum)?;
    let expected = body.bytes().fold(0, |sum, byte| sum ^ byte);
    if sum.len() != 2 || u8::from_str_radix(sum, 16) != Ok(expected) {
        return Err(Cause::Checksum.into());
    }
    let fields: SmallVec<[&str; 32]> = body.split(',').collect();
    match kind {
        "XDR," => transducers(scan, &fields[1..], body.starts_with("WI"))?,
        _ => fixed(scan, kind, &fields)?,
    }
    scan.fill()
}

const BAD_FIELD: &str = "the checksum is right, but a field is out of place or no number";

fn value(field: &str) -> Result<Option<f64>, Fault> {
    match field {
        "" => Ok(None),
        _ => number::whole(field).map(Some).ok_or(Fault::malformed(BAD_FIELD)),
    }
}

fn fixed(scan: &mut Scan, kind: &str, fields: &[&str]) -> Result<(), Fault> {
    // The key, the field, and the type that it would have in an XDR.
    let layout: &[(&str, usize, &str)] = match kind {
        "MTW," => &[("MTW1", 1, "C")],
        "MWV," => &[("MWV3", 3, "S")],
        _ => &[
            ("MDA1", 1, "P"),
            ("MDA3", 3, "P"),
            ("MDA5", 5, "C"),
            ("MDA7", 7, "C"),
            ("MDA9", 9, ""),
            ("MDA11", 11, "C"),
            ("MDA13", 13, ""),
            ("MDA17", 17, "S"),
            ("MDA19", 19, "S"),
        ],
    };
    let field = |at: usize| fields.get(at).copied().unwrap_or_default();
    for &(key, at, quantity) in layout {
        if kind == "MWV," && field(5) == "V" {
            scan.put(key, Raw::Bad(Cause::UnknownValue));
        } else if let Some(number) = value(field(at))? {
            // An MDA's units are fixed by position, so their letters may be left out.
            let usual = match at {
                1 => "I",
                3 => "B",
                17 => "N",
                19 => "M",
                _ => "C",
            };
            let letter =
                if field(at + 1).is_empty() && kind == "MDA," { usual } else { field(at + 1) };
            scan.put(key, measured(number, quantity, letter));
        }
    }
    Ok(())
}

fn transducers(scan: &mut Scan, fields: &[&str], is_weather: bool) -> Result<(), Fault> {
    let (groups, rest) = fields.as_chunks::<4>();
    if rest.iter().any(|field| !field.is_empty()) {
        return Err(Fault::malformed(BAD_FIELD));
    }
    for &[quantity, number, letter, name] in groups {
        let Some(number) = value(number)? else { continue };
        // Vaisala numbers its values, so there the type is part of the key.
        let mut numbered = heapless::String::<8>::new();
        let is_numbered = name.bytes().all(|byte| byte.is_ascii_digit())
            && numbered.push_str(quantity).and(numbered.push_str(name)).is_ok();
        if is_weather || !is_numbered {
            let key = if is_numbered { numbered.as_str() } else { name };
            scan.put(key, measured(number, quantity, letter));
        }
    }
    Ok(())
}

fn measured(number: f64, quantity: &str, letter: &str) -> Raw<&'static str> {
    match (quantity, unit(quantity, letter)) {
        ("C" | "P" | "S", None) => Raw::Bad(Cause::WrongUnit),
        (_, unit) => Raw::Number(number, unit),
    }
}

/// The unit that a letter stands for with an XDR type. Vaisala's own protocol has the same letters.
pub(super) fn unit(quantity: &str, letter: &str) -> Option<Unit> {
    Some(match (quantity, letter) {
        ("C", "C") => Unit::Celsius,
        ("C", "F") => Unit::Fahrenheit,
        ("C", "K") => Unit::Kelvin,
        ("H", "P") => Unit::Percent,
        ("P", "B") => Unit::Bar,
        ("P", "P") => Unit::Pascal,
        ("P", "H") => Unit::Hectopascal,
        ("P", "M") => Unit::MillimetreOfMercury,
        ("P", "I") => Unit::InchOfMercury,
        ("S", "M") => Unit::MetresPerSecond,
        ("S", "K") => Unit::KilometresPerHour,
        ("S", "S") => Unit::MilesPerHour,
        ("S", "N") => Unit::Knots,
        ("V", "M") => Unit::Millimetres,
        ("V", "I") => Unit::Inches,
        ("R", "M") => Unit::MillimetresPerHour,
        ("R", "I") => Unit::InchesPerHour,
        _ => return None,
    })
}
