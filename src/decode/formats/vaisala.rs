//! `vaisala`: the ASCII protocol of the WXT weather transmitters.
//!
//! ```text
//! 0R2,Ta=-4.2C,Ua=83.0P,Pa=1006.4H
//! 0r2,Ta=-4.2C,Ua=83.0P,Pa=1006.4HNkk
//! ││         └─ the unit, or `#` after a value that is invalid
//! │└─ in lower case if three characters of CRC follow
//! └─ address
//! ```

use super::{Naming, Scan, SerialDefaults, Spec, nmea};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, key};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};

pub(in crate::decode) static VAISALA: Spec = Spec {
    naming: Naming::BySource,
    serial: SerialDefaults {
        baud: 19_200,
        request: &["R1", "R2", "R3"],
        address: Some('0'),
        ..SerialDefaults::PLAIN
    },
    trial_topics: &[],
    ..Spec::new("vaisala", |_| keys(), decode)
};

fn keys() -> Vec<Key> {
    vec![
        key("Ta", "temperature"),
        key("Ua", "humidity"),
        key("Pa", "pressure"),
        key("Sm", "wind_speed"),
        key("Rc", "rain_total"),
        key("Ri", "rain_rate"),
        key("Sx", "wind_gust"),
        key("Dm", "wind_direction"),
    ]
}

fn decode(scan: &mut Scan, line: &str) -> Result<(), Fault> {
    let malformed = Fault::malformed("expected a line like `0R2,Ta=4.2C,Ua=83.0P`");
    let body = match line.as_bytes() {
        _ if !line.is_ascii() => return Err(malformed),
        [_, b'R', b'0'..=b'5', b',', ..] => line,
        [checked @ .., a, b, c] if matches!(checked, [_, b'r', b'0'..=b'5', b',', ..]) => {
            if crc(checked) != [*a, *b, *c] {
                return Err(Cause::Checksum.into());
            }
            &line[..checked.len()]
        }
        [_, b'T' | b't', b'X', b',', ..] if line.contains("rror") || line.contains("Unable") => {
            return Err(Cause::DeviceFault.into());
        }
        // Notices, settings, and the echo of a request on a two-wire bus.
        [_, b'T' | b't', b'X', b',', ..] | [_, _, b'U', ..] | [_, b'R', _] | [_] => return Ok(()),
        _ => return Err(malformed),
    };
    for field in body[4..].split(',') {
        let (name, written) = field.split_once('=').ok_or(malformed)?;
        if name == "Id" {
            continue;
        }
        let (digits, letter) = written.split_at(written.len().saturating_sub(1));
        let is_whole = name.len() == 2 && !letter.starts_with(|c: char| c.is_ascii_digit());
        let number = number::whole(digits).filter(|_| is_whole).ok_or(malformed)?;
        let quantity = match name {
            "Ta" | "Tp" | "Th" | "Tr" => "C",
            "Ua" => "H",
            "Pa" => "P",
            "Sn" | "Sm" | "Sx" => "S",
            "Rc" | "Ra" => "V",
            "Ri" | "Rp" => "R",
            _ => "",
        };
        match (letter, nmea::unit(quantity, letter)) {
            // In calm air there is no direction, and nothing is wrong.
            ("#", _) if name.starts_with('D') => false,
            ("#", _) => scan.put(name, Raw::Bad(Cause::UnknownValue)),
            (_, None) if !quantity.is_empty() => return Err(malformed),
            (_, unit) => scan.put(name, Raw::Number(number, unit)),
        };
    }
    // Other transmitters on the same wire are sensors of their own.
    if !line.starts_with(scan.memory.address.unwrap_or('0')) {
        let address = scan.extracted.keep(&line[..1]);
        scan.extracted.items.iter_mut().for_each(|item| item.part = address);
    }
    scan.fill()
}

/// CRC-16/ARC, six bits to a character.
fn crc(bytes: &[u8]) -> [u8; 3] {
    let shift = |crc: u16, _| if crc & 1 == 1 { crc >> 1 ^ 0xa001 } else { crc >> 1 };
    let crc = bytes.iter().fold(0, |crc, &byte| (0..8).fold(crc ^ u16::from(byte), shift));
    [crc >> 12, crc >> 6, crc].map(|bits| 0x40 | (bits & 0x3f) as u8)
}
