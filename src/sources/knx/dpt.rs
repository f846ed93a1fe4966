//! Datapoint types: how a telegram's bytes make a value. A telegram does not say which it has.

use std::fmt;
use std::str::FromStr;

use crate::decode::{BusUnit, Cause, PointValue};
use crate::event::Kind;

/// Such as 9.001. Without a subtype, it has no unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dpt {
    main: u16,
    sub: Option<u16>,
}

/// What a telegram carries.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Data {
    /// Up to six bits, which travel within the command.
    Bits(u8),
    Bytes(Vec<u8>),
    Encrypted,
}

const MAIN_TYPES: [u16; 12] = [1, 5, 6, 7, 8, 9, 12, 13, 14, 16, 20, 29];

/// Each subtype's unit. Those that eaves does not know are labels.
#[rustfmt::skip]
const SYMBOLS: &[(u16, u16, &str)] = &[
    (5, 1, "%"), (5, 3, "°"), (5, 4, "%"), (6, 1, "%"),
    (7, 2, "ms"), (7, 3, "ms"), (7, 4, "ms"), (7, 5, "s"), (7, 6, "min"), (7, 7, "h"), (7, 11, "mm"),
    (7, 12, "mA"), (7, 13, "lx"),
    (8, 2, "ms"), (8, 3, "ms"), (8, 4, "ms"), (8, 5, "s"), (8, 6, "min"), (8, 7, "h"), (8, 10, "%"),
    (8, 11, "°"), (8, 12, "m"),
    (9, 1, "°C"), (9, 2, "ΔK"), (9, 4, "lx"), (9, 5, "m/s"), (9, 6, "Pa"), (9, 7, "%"), (9, 8, "ppm"),
    (9, 9, "m³/h"), (9, 10, "s"), (9, 11, "ms"), (9, 20, "mV"), (9, 21, "mA"), (9, 22, "W/m²"),
    (9, 24, "kW"), (9, 25, "l/h"), (9, 26, "mm"), (9, 27, "°F"), (9, 28, "km/h"), (9, 29, "g/m³"),
    (9, 30, "µg/m³"),
    (12, 100, "s"), (12, 101, "min"), (12, 102, "h"), (12, 1200, "l"), (12, 1201, "m³"),
    (13, 2, "m³/h"), (13, 10, "Wh"), (13, 11, "VAh"), (13, 12, "varh"), (13, 13, "kWh"), (13, 14, "kVAh"),
    (13, 15, "kvarh"), (13, 16, "MWh"), (13, 100, "s"), (13, 1200, "l"), (13, 1201, "m³"),
    (14, 19, "A"), (14, 27, "V"), (14, 28, "V"), (14, 31, "J"), (14, 33, "Hz"), (14, 56, "W"),
    (14, 58, "Pa"), (14, 65, "m/s"), (14, 68, "°C"), (14, 69, "K"), (14, 70, "ΔK"), (14, 76, "m³"),
    (14, 77, "m³/s"), (14, 1200, "m³/h"), (14, 1201, "l/s"),
    (29, 10, "Wh"), (29, 11, "VAh"), (29, 12, "varh"),
];

const HVAC_MODES: [&str; 5] = ["auto", "comfort", "standby", "economy", "protection"];

impl Dpt {
    pub const TWO_BYTE_FLOAT: Dpt = Dpt { main: 9, sub: None };

    /// Each type that has a unit, and each main type.
    pub fn all() -> impl Iterator<Item = Dpt> {
        let typed = SYMBOLS.iter().map(|&(main, sub, _)| Dpt { main, sub: Some(sub) });
        typed.chain(MAIN_TYPES.map(|main| Dpt { main, sub: None }))
    }

    /// The type itself if its values can be read, or else why they cannot.
    pub fn verify(self) -> Result<Dpt, String> {
        match self {
            Dpt { main: 5, sub: None } => Err(
                "type 5 needs its subtype: 5.001 makes 100 % of 255, and 5.010 is a plain count"
                    .to_owned(),
            ),
            _ if MAIN_TYPES.contains(&self.main) => Ok(self),
            _ => Err(format!(
                "eaves reads the types {}",
                MAIN_TYPES.map(|it| it.to_string()).join(", ")
            )),
        }
    }

    pub fn unit(self) -> BusUnit {
        let row = SYMBOLS.iter().find(|row| (row.0, Some(row.1)) == (self.main, self.sub));
        match row {
            Some(row) => BusUnit::of(row.2),
            // Every other float has a unit, while integers are mostly plain counts.
            None if matches!(self.main, 9 | 14) && self.sub.is_some() => BusUnit::Other(""),
            None => BusUnit::Unstated,
        }
    }

    /// The attribute that it stands for, where its unit does not say so.
    pub fn meaning(self) -> Option<&'static str> {
        Some(match (self.main, self.sub?) {
            (1, 18) => "occupied",
            (1, 19) => "open",
            (9, 5 | 28) => "wind_speed",
            (9, 7) => "humidity",
            _ => return None,
        })
    }

    /// In 1.009, 1 means closed. In 1.019, which is meant for windows, it means open.
    pub fn is_true_when_closed(self) -> bool {
        self == Dpt { main: 1, sub: Some(9) }
    }

    /// The value for an attribute of this kind.
    pub fn value(self, data: &Data, kind: Kind) -> PointValue {
        let wrong_length =
            PointValue::Failed(Cause::Malformed, "the telegram's length does not fit the `dpt`");
        let bytes = match (self.main, data) {
            (_, Data::Encrypted) => {
                return PointValue::Failed(
                    Cause::Malformed,
                    "the group is encrypted with KNX Secure, which eaves cannot read",
                );
            }
            (1, Data::Bits(bit @ (0 | 1))) if kind == Kind::Number => {
                return PointValue::Number((*bit).into(), BusUnit::Other(""));
            }
            (1, Data::Bits(bit @ (0 | 1))) => return PointValue::Bool(*bit == 1),
            (_, Data::Bits(_)) => return wrong_length,
            (_, Data::Bytes(bytes)) => &bytes[..],
        };
        let number = match (self.main, self.sub, bytes) {
            (9, _, [0x7f, 0xff]) | (8, Some(10), [0x7f, 0xff]) => {
                return PointValue::failed(Cause::DeviceFault);
            }
            (20, Some(102), &[mode @ 0..5]) if kind == Kind::Text => {
                return PointValue::Text(HVAC_MODES[usize::from(mode)].into());
            }
            (16, _, text) if text.len() == 14 => {
                let letters = text.iter().take_while(|byte| **byte != 0).copied().map(char::from);
                return PointValue::Text(String::from_iter(letters).into());
            }
            (5 | 20, _, &[byte]) => f64::from(byte),
            (6, _, &[byte]) => byte.cast_signed().into(),
            (7, _, &[a, b]) => u16::from_be_bytes([a, b]).into(),
            (8, _, &[a, b]) => i16::from_be_bytes([a, b]).into(),
            // The sign, four bits of exponent, and the other eleven bits of the mantissa.
            (9, _, &[a, b]) => {
                let mantissa = i32::from(u16::from_be_bytes([a & 7, b])) - 2048 * i32::from(a >> 7);
                f64::from(mantissa << (a >> 3 & 15)) / 100.0
            }
            (12, _, &[a, b, c, d]) => u32::from_be_bytes([a, b, c, d]).into(),
            (13, _, &[a, b, c, d]) => i32::from_be_bytes([a, b, c, d]).into(),
            (14, _, &[a, b, c, d]) => f32::from_be_bytes([a, b, c, d]).into(),
            (29, _, &[a, b, c, d, e, f, g, h]) => {
                i64::from_be_bytes([a, b, c, d, e, f, g, h]) as f64
            }
            _ => return wrong_length,
        };
        let step = match (self.main, self.sub.unwrap_or_default()) {
            // Makers have fault values of their own below absolute zero, such as -320.
            (9, 1) | (14, 68) if number < -273.0 => return PointValue::failed(Cause::DeviceFault),
            (5, 1) => 100.0 / 255.0,
            (5, 3) => 360.0 / 255.0,
            (7 | 8, 3) => 10.0,
            (7 | 8, 4) => 100.0,
            (8, 10) => 0.01,
            (13, 2) => 0.0001,
            _ => 1.0,
        };
        PointValue::Number(number * step, self.unit())
    }
}

impl FromStr for Dpt {
    type Err = &'static str;

    /// Takes `9.001`, ETS's `DPST-9-1` and `DPT-9`, and the `9,02` that a spreadsheet makes of 9.020.
    fn from_str(text: &str) -> Result<Dpt, &'static str> {
        let digits = text.trim().trim_start_matches(|c: char| "DPSTdpst-' ".contains(c));
        let (main, sub) = digits
            .split_once(['.', ',', '-'])
            .map_or((digits, None), |(main, sub)| (main, Some(sub)));
        // A spreadsheet drops the last zeros, so 5.1 may be 5.100 as well as 5.001.
        let is_short = |sub: &str| sub.len() < 3 && sub.starts_with(|c| ('1'..='9').contains(&c));
        if sub.is_some_and(is_short) && !digits.contains('-') {
            return Err("write the subtype with at least three digits, like \"9.001\"; in a \
                        spreadsheet, format the column as text");
        }
        let padded = |sub: &str| {
            if sub.len() == 2 && sub.starts_with('0') { format!("{sub}0") } else { sub.to_owned() }
        };
        let sub = sub.filter(|sub| !sub.starts_with(['x', '*'])).map(|sub| padded(sub).parse());
        match (main.parse(), sub.transpose()) {
            (Ok(main @ 1..1000), Ok(sub)) => Ok(Dpt { main, sub }),
            _ => Err(
                "expected a datapoint type like \"9.001\"; in a spreadsheet, format the column as text",
            ),
        }
    }
}

impl fmt::Display for Dpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sub {
            Some(sub) => write!(f, "{}.{sub:03}", self.main),
            None => self.main.fmt(f),
        }
    }
}
