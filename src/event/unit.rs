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
    Power,
    Energy,
    Volume,
    Flow,
}

impl Quantity {
    /// Whether meters measure it. No built-in attribute does.
    pub fn is_metered(self) -> bool {
        matches!(self, Quantity::Power | Quantity::Energy | Quantity::Volume | Quantity::Flow)
    }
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
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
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
    InchOfWater: Pressure, 2.490_889, 0.0, ["inH2O", "inH₂O", "inWC", "in.w.c.", "inwg"];
    MillimetreOfWater: Pressure, 0.098_066_5, 0.0, ["mmH2O", "mmH₂O", "mmWS"];
    Psi: Pressure, 68.947_57, 0.0, ["psi"];
    Ppm: Concentration, 1.0, 0.0, ["ppm"];
    MetresPerSecond: Speed, 1.0, 0.0, ["m/s", "mps"];
    KilometresPerHour: Speed, 1.0 / 3.6, 0.0, ["km/h", "kph", "kmh", "km/hr"];
    MilesPerHour: Speed, 0.44704, 0.0, ["mph", "mi/h"];
    Knots: Speed, 1852.0 / 3600.0, 0.0, ["kn", "kt", "knots"];
    FeetPerMinute: Speed, 0.00508, 0.0, ["ft/min", "fpm"];
    Lux: Illuminance, 1.0, 0.0, ["lx", "lux"];
    Millimetres: Depth, 1.0, 0.0, ["mm", "l/m²", "l/m2"];
    Centimetres: Depth, 10.0, 0.0, ["cm"];
    Inches: Depth, 25.4, 0.0, ["in", "inch", "inches"];
    MillimetresPerHour: RainRate, 1.0, 0.0, ["mm/h", "mmph", "mm/hr"];
    CentimetresPerHour: RainRate, 10.0, 0.0, ["cm/h"];
    InchesPerHour: RainRate, 25.4, 0.0, ["in/h", "iph", "in/hr"];
    Watts: Power, 1.0, 0.0, ["W"];
    Kilowatts: Power, 1e3, 0.0, ["kW"];
    Megawatts: Power, 1e6, 0.0, ["MW"];
    Milliwatts: Power, 1e-3, 0.0, ["mW"];
    BtuPerHour: Power, 0.293_071_07, 0.0, ["BTU/h", "BTU/hr", "BTUh"];
    KiloBtuPerHour: Power, 293.071_07, 0.0, ["kBTU/h", "kBTU/hr", "MBH"];
    TonsOfRefrigeration: Power, 3_516.852_8, 0.0, ["tonR"];
    KilowattHours: Energy, 1.0, 0.0, ["kWh"];
    WattHours: Energy, 1e-3, 0.0, ["Wh"];
    MegawattHours: Energy, 1e3, 0.0, ["MWh"];
    MilliwattHours: Energy, 1e-6, 0.0, ["mWh"];
    Kilojoules: Energy, 1.0 / 3600.0, 0.0, ["kJ"];
    Megajoules: Energy, 1.0 / 3.6, 0.0, ["MJ"];
    Gigajoules: Energy, 1000.0 / 3.6, 0.0, ["GJ"];
    Btu: Energy, 0.000_293_071_07, 0.0, ["BTU"];
    KiloBtu: Energy, 0.293_071_07, 0.0, ["kBTU"];
    Therms: Energy, 29.307_107, 0.0, ["therm", "therms"];
    CubicMetres: Volume, 1.0, 0.0, ["m³", "m3"];
    Litres: Volume, 1e-3, 0.0, ["l", "litres", "liters"];
    CubicFeet: Volume, 0.028_316_846_592, 0.0, ["ft³", "ft3"];
    UsGallons: Volume, 0.003_785_411_784, 0.0, ["gal"];
    CubicMetresPerHour: Flow, 1.0, 0.0, ["m³/h", "m3/h", "m3h"];
    CubicMetresPerSecond: Flow, 3600.0, 0.0, ["m³/s", "m3/s"];
    LitresPerSecond: Flow, 3.6, 0.0, ["l/s"];
    LitresPerMinute: Flow, 0.06, 0.0, ["l/min", "lpm"];
    LitresPerHour: Flow, 1e-3, 0.0, ["l/h"];
    CubicFeetPerMinute: Flow, 1.699_010_795_52, 0.0, ["cfm", "ft³/min"];
    UsGallonsPerMinute: Flow, 0.227_124_707_04, 0.0, ["gpm", "gal/min"];
}

impl Unit {
    /// Reads any usual spelling, in any letter case, except where case tells milli from mega.
    pub fn parse(text: &str) -> Option<Unit> {
        let fits = |spelling: &&str| match spelling.as_bytes() {
            [b'm', b'W', ..] => *spelling == text,
            [b'M', ..] if text.starts_with('m') => false,
            _ => spelling.eq_ignore_ascii_case(text),
        };
        UNITS.iter().find(|row| row.spellings.iter().any(fits)).map(|row| row.unit)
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

    /// Like [`Unit::convert`], for a difference of two values: 9 °F are 5 K.
    pub fn convert_difference(self, number: f64, target: Unit) -> Option<f64> {
        let (from, to) = (&UNITS[self as usize], &UNITS[target as usize]);
        (from.quantity == to.quantity).then_some(number * (from.scale / to.scale))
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
