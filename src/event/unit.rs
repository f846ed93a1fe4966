//! Units of measure, their spellings and their conversions.

use std::fmt;

use serde::Deserialize;

/// What a unit measures. Only units of one quantity convert into each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Temperature,
    Share,
    Pressure,
    Concentration,
    Speed,
    Illuminance,
    Depth,
    RainRate,
}

/// What is known about one unit.
struct Definition {
    unit: Unit,
    quantity: Quantity,
    /// The size of this unit in the quantity's base unit, which is the first one listed.
    scale: f64,
    /// The value in this unit of zero in the base unit.
    zero: f64,
    /// The first spelling is the one that is printed.
    spellings: &'static [&'static str],
}

macro_rules! units {
    ($($unit:ident: $quantity:ident, $scale:expr, $zero:expr, [$($spelling:literal),+];)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        #[serde(try_from = "String")]
        pub enum Unit { $($unit),+ }

        const UNITS: &[Definition] = &[$(Definition {
            unit: Unit::$unit,
            quantity: Quantity::$quantity,
            scale: $scale,
            zero: $zero,
            spellings: &[$($spelling),+],
        }),+];
    };
}

units! {
    Celsius: Temperature, 1.0, 0.0, ["°C", "C", "degC", "ºC", "*C", "℃", "Cel", "celsius"];
    Fahrenheit: Temperature, 5.0 / 9.0, 32.0, ["°F", "F", "degF", "ºF", "*F", "℉", "fahrenheit"];
    Kelvin: Temperature, 1.0, 273.15, ["K", "kelvin"];
    Percent: Share, 1.0, 0.0, ["%", "%RH", "% RH", "%rF", "%HR", "percent"];
    Ratio: Share, 100.0, 0.0, ["ratio"];
    Hectopascal: Pressure, 1.0, 0.0, ["hPa", "mbar", "mb"];
    Pascal: Pressure, 0.01, 0.0, ["Pa"];
    Kilopascal: Pressure, 10.0, 0.0, ["kPa"];
    Bar: Pressure, 1000.0, 0.0, ["bar"];
    InchOfMercury: Pressure, 33.8639, 0.0, ["inHg"];
    MillimetreOfMercury: Pressure, 1.33322, 0.0, ["mmHg"];
    Ppm: Concentration, 1.0, 0.0, ["ppm"];
    MetresPerSecond: Speed, 1.0, 0.0, ["m/s", "mps"];
    KilometresPerHour: Speed, 1.0 / 3.6, 0.0, ["km/h", "kph", "kmh", "km/hr"];
    MilesPerHour: Speed, 0.44704, 0.0, ["mph", "mi/h"];
    Knots: Speed, 1852.0 / 3600.0, 0.0, ["kn", "kt", "knots"];
    Lux: Illuminance, 1.0, 0.0, ["lx", "lux"];
    Millimetres: Depth, 1.0, 0.0, ["mm", "l/m²", "l/m2"];
    Centimetres: Depth, 10.0, 0.0, ["cm"];
    Inches: Depth, 25.4, 0.0, ["in", "inch", "inches"];
    MillimetresPerHour: RainRate, 1.0, 0.0, ["mm/h", "mmph", "mm/hr"];
    CentimetresPerHour: RainRate, 10.0, 0.0, ["cm/h"];
    InchesPerHour: RainRate, 25.4, 0.0, ["in/h", "iph", "in/hr"];
}

impl Unit {
    /// Reads any usual spelling, in any letter case.
    pub fn parse(text: &str) -> Option<Unit> {
        let spelt = |spellings: &[&str]| spellings.iter().any(|s| s.eq_ignore_ascii_case(text));
        UNITS.iter().find(|row| spelt(row.spellings)).map(|row| row.unit)
    }

    pub fn symbol(self) -> &'static str {
        UNITS[self as usize].spellings[0]
    }

    pub fn quantity(self) -> Quantity {
        UNITS[self as usize].quantity
    }

    /// `number` of this unit in `target`; `None` if they measure different things.
    #[inline]
    pub fn convert(self, number: f64, target: Unit) -> Option<f64> {
        if self == target {
            return Some(number);
        }
        let (from, to) = (&UNITS[self as usize], &UNITS[target as usize]);
        let in_base =
            (from.quantity == to.quantity).then_some((number - from.zero) * from.scale)?;
        // Nearly always the target is the base unit, and even a division by one is slow.
        Some(if (to.scale, to.zero) == (1.0, 0.0) { in_base } else { in_base / to.scale + to.zero })
    }

    /// The symbols of the units that convert into this one, for error messages.
    pub fn compatible_symbols(self) -> String {
        let compatible = UNITS.iter().filter(|row| row.quantity == self.quantity());
        compatible.map(|row| row.spellings[0]).collect::<Vec<_>>().join(", ")
    }
}

impl TryFrom<String> for Unit {
    type Error = String;

    fn try_from(text: String) -> Result<Unit, String> {
        Unit::parse(text.trim()).ok_or_else(|| {
            let known: Vec<_> = UNITS.iter().map(|row| row.spellings[0]).collect();
            format!("unknown unit {text:?}; the units are {}", known.join(", "))
        })
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.symbol())
    }
}
