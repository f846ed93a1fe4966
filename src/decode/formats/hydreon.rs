//! `rg15` and `rg9`: Hydreon's optical rain gauge and rain detector.
//!
//! ```text
//! Acc  0.04 mm, EventAcc  1.36 mm, TotalAcc 87.12 mm, RInt  3.10 mmph
//! XTBTips: 2, XTBEventAcc: 0.60 mm, XTBTotalAcc: 12.40 mm, XTBInt: 1.20 mmph
//! R 3
//! R 0 TooCold
//! ```
//!
//! There is no checksum, so a line is taken only if every word of it is in place.

use super::{Naming, Scan, SerialDefaults, Spec};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, key};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};
use crate::event::Unit;

pub(in crate::decode) static RG15: Spec = Spec {
    naming: Naming::BySource,
    // A lost line loses its `Acc`, but nothing of `TotalAcc`.
    prefers_rain_total: true,
    // `H` is high resolution, and `M` metric.
    serial: SerialDefaults { start: &["P", "H", "M"], start_unpolled: &["C", "H", "M"], ..SERIAL },
    trial_topics: &[],
    ..Spec::new("rg15", |_| gauge_keys(), gauge)
};

pub(in crate::decode) static RG9: Spec = Spec {
    naming: Naming::BySource,
    serial: SERIAL,
    trial_topics: &[],
    ..Spec::new("rg9", |_| detector_keys(), detector)
};

/// `P` sets a device to wait for `R`, and `C` to send each change unasked.
const SERIAL: SerialDefaults = SerialDefaults {
    line_end: "\n",
    start: &["P"],
    start_unpolled: &["C"],
    request: &["R"],
    restart_banner: Some("PwrDays"),
    ..SerialDefaults::PLAIN
};

const GAUGE_WORDS: [&str; 9] = [
    "Acc",
    "EventAcc",
    "TotalAcc",
    "RInt",
    "XTBTips",
    "XTBAcc",
    "XTBEventAcc",
    "XTBTotalAcc",
    "XTBInt",
];

fn gauge_keys() -> Vec<Key> {
    vec![
        key("Acc", "rain"),
        key("EventAcc", "rain_event"),
        key("TotalAcc", "rain_total"),
        key("RInt", "rain_rate"),
        key("XTBTotalAcc", "rain_total").part("bucket"),
        key("XTBInt", "rain_rate").part("bucket"),
    ]
}

fn detector_keys() -> Vec<Key> {
    vec![key("wet", "raining"), key("R", "rain_level")]
}

/// Banners and answers to commands are passed over, and complaints are faults.
fn is_chatter(line: &str) -> Result<bool, Fault> {
    const WORDS: [&str; 11] = [
        "Reset", "SW", "Emitters", "Emitter", "DIP", "PwrDays", "Event", "Baud", "RG-9", "RG-15",
        "t",
    ];
    match line.split(' ').next().unwrap_or_default() {
        "LensBad" => Err(Fault::new(Cause::DeviceFault, "too little light passes the lens")),
        "EmSat" => Err(Fault::new(Cause::DeviceFault, "the emitter is saturated")),
        "p" | "c" | "m" | "i" | "h" | "l" | "s" | "x" | "y" | "d" | "k" | "o" => Ok(true),
        word => Ok(word.starts_with(';') || WORDS.contains(&word)),
    }
}

fn gauge(scan: &mut Scan, line: &str) -> Result<(), Fault> {
    if is_chatter(line)? {
        return Ok(());
    }
    let malformed = Fault::malformed("expected a line like `Acc 0.04 mm, EventAcc …`");
    // The tail of a line that was cut within `TotalAcc` begins with `Acc` too.
    let second = line.split(',').nth(1).map(str::trim_start);
    if line.starts_with("Acc") && second.is_some_and(|field| !field.starts_with("EventAcc")) {
        return Err(malformed);
    }
    for field in line.split(',') {
        let mut words = field.split_ascii_whitespace();
        let name = words.next().ok_or(malformed)?.trim_end_matches(':');
        let amount = words.next().and_then(number::whole).ok_or(malformed)?;
        let unit = words.next().map(|unit| Unit::parse(unit).ok_or(malformed)).transpose()?;
        let is_whole = unit.is_some() != (name == "XTBTips") && words.next().is_none();
        if !is_whole || !GAUGE_WORDS.contains(&name) {
            return Err(malformed);
        }
        scan.put(name, Raw::Number(amount, unit));
    }
    scan.fill()
}

fn detector(scan: &mut Scan, line: &str) -> Result<(), Fault> {
    if is_chatter(line)? {
        return Ok(());
    }
    let mut words = line.split_ascii_whitespace();
    let (level, wet) = match [(); 4].map(|()| words.next().map(str::as_bytes)) {
        [Some(b"R"), Some(&[digit @ b'0'..=b'9']), None, None] => {
            (Raw::Number(f64::from(digit - b'0'), None), Raw::Bool(digit != b'0'))
        }
        // Too cold to sense is not dry.
        [Some(b"R"), Some(_), Some(b"TooCold"), None] => {
            (Raw::Bad(Cause::UnknownValue), Raw::Bad(Cause::UnknownValue))
        }
        _ => return Err(Fault::malformed("expected a line like `R 3`")),
    };
    scan.put("wet", wet);
    scan.put("R", level);
    scan.fill()
}
