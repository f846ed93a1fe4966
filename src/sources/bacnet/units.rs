//! BACnet's engineering units.

use bacnet_types::enums::EngineeringUnits as Units;

use crate::decode::BusUnit;

/// The symbols of the units that buildings use. Those that eaves does not know are labels.
#[rustfmt::skip]
const SYMBOLS: &[(Units, &str)] = &[
    (Units::DEGREES_CELSIUS, "°C"), (Units::DEGREES_KELVIN, "K"), (Units::DEGREES_FAHRENHEIT, "°F"),
    (Units::DELTA_DEGREES_KELVIN, "ΔK"), (Units::DELTA_DEGREES_FAHRENHEIT, "Δ°F"),
    (Units::PERCENT, "%"), (Units::PERCENT_RELATIVE_HUMIDITY, "%"),
    (Units::PARTS_PER_MILLION, "ppm"), (Units::PARTS_PER_BILLION, "ppb"), (Units::LUXES, "lx"),
    (Units::PASCALS, "Pa"), (Units::HECTOPASCALS, "hPa"), (Units::KILOPASCALS, "kPa"),
    (Units::MILLIBARS, "hPa"), (Units::BARS, "bar"), (Units::POUNDS_FORCE_PER_SQUARE_INCH, "psi"),
    (Units::INCHES_OF_WATER, "inH2O"), (Units::MILLIMETERS_OF_WATER, "mmH2O"),
    (Units::INCHES_OF_MERCURY, "inHg"), (Units::MILLIMETERS_OF_MERCURY, "mmHg"),
    (Units::METERS_PER_SECOND, "m/s"), (Units::KILOMETERS_PER_HOUR, "km/h"),
    (Units::FEET_PER_MINUTE, "ft/min"), (Units::MILES_PER_HOUR, "mph"),
    (Units::MILLIMETERS, "mm"), (Units::CENTIMETERS, "cm"), (Units::INCHES, "in"),
    (Units::MILLIWATTS, "mW"), (Units::WATTS, "W"), (Units::KILOWATTS, "kW"), (Units::MEGAWATTS, "MW"),
    (Units::BTUS_PER_HOUR, "BTU/h"), (Units::KILO_BTUS_PER_HOUR, "kBTU/h"),
    (Units::TONS_REFRIGERATION, "tonR"),
    (Units::WATT_HOURS, "Wh"), (Units::KILOWATT_HOURS, "kWh"), (Units::MEGAWATT_HOURS, "MWh"),
    (Units::KILOJOULES, "kJ"), (Units::MEGAJOULES, "MJ"), (Units::BTUS, "BTU"),
    (Units::KILO_BTUS, "kBTU"), (Units::THERMS, "therm"),
    (Units::CUBIC_METERS, "m³"), (Units::LITERS, "l"), (Units::CUBIC_FEET, "ft³"), (Units::US_GALLONS, "gal"),
    (Units::CUBIC_METERS_PER_HOUR, "m³/h"), (Units::CUBIC_METERS_PER_SECOND, "m³/s"),
    (Units::LITERS_PER_SECOND, "l/s"), (Units::LITERS_PER_MINUTE, "l/min"), (Units::LITERS_PER_HOUR, "l/h"),
    (Units::CUBIC_FEET_PER_MINUTE, "cfm"), (Units::US_GALLONS_PER_MINUTE, "gpm"),
    (Units::MILLIVOLTS, "mV"), (Units::VOLTS, "V"), (Units::KILOVOLTS, "kV"),
    (Units::MILLIAMPERES, "mA"), (Units::AMPERES, "A"), (Units::HERTZ, "Hz"),
    (Units::VOLT_AMPERES, "VA"), (Units::KILOVOLT_AMPERES, "kVA"),
    (Units::SECONDS, "s"), (Units::MINUTES, "min"), (Units::HOURS, "h"), (Units::DAYS, "d"),
    (Units::REVOLUTIONS_PER_MINUTE, "rpm"), (Units::DEGREES_ANGULAR, "°"),
    (Units::WATTS_PER_SQUARE_METER, "W/m²"), (Units::MICROGRAMS_PER_CUBIC_METER, "µg/m³"),
];

pub(super) fn unit(units: Units) -> BusUnit {
    match SYMBOLS.iter().find(|row| row.0 == units) {
        Some((_, symbol)) => BusUnit::of(symbol),
        None if units == Units::NO_UNITS => BusUnit::Unstated,
        None => BusUnit::Other(units.name().unwrap_or("")),
    }
}

/// The attribute that these units stand for, where their symbol does not say so.
pub(super) fn meaning(units: Units) -> Option<&'static str> {
    (units == Units::PERCENT_RELATIVE_HUMIDITY).then_some("humidity")
}

/// Units as an export has them: by number, by name or by symbol.
pub(super) fn parse(text: &str) -> Option<Units> {
    let by_symbol = || {
        let symbol = crate::event::Unit::parse(text).map_or(text, |unit| unit.symbol());
        let is_humidity = symbol == "%" && text.len() > 1 && text.starts_with('%');
        let row = SYMBOLS.iter().find(|row| row.1 == symbol)?;
        Some(if is_humidity { Units::PERCENT_RELATIVE_HUMIDITY } else { row.0 })
    };
    text.parse().map(Units::from_raw).ok().or(text.parse().ok()).or_else(by_symbol)
}
