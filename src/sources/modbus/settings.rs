//! The keys of a Modbus device, and the devices that are known by name.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use super::registers::{Function, Register, RegisterType, WordOrder};
use crate::decode::{Field, Point, PointSensor, Points, Source};
use crate::event::{Attr, Quantity, Schema, Unit};
use crate::sources::fields::{USUAL_POLL, fields, poll, timeout, within};
use crate::sources::points::{Listed, Place, PointLists, columns};
use crate::sources::port::Port;
use crate::table::{Columns, Table};
use crate::time::Span;

/// One Modbus device. Sources with the same line share it.
#[derive(Clone, Debug, PartialEq)]
pub struct Modbus {
    pub line: Line,
    pub address: u8,
    pub(in crate::sources) poll: Span,
    pub(super) timeout: Span,
    /// Where each of the source's points is, in the same order.
    pub registers: Arc<[Register]>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Serial(Port),
    #[cfg(feature = "modbus-tcp")]
    Tcp(Remote),
}

/// A device on the network, or a converter with a serial bus behind it.
#[cfg(feature = "modbus-tcp")]
#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub(super) host: crate::sources::host::Host,
    pub(super) framing: Framing,
    /// Some devices drop a request that comes right after connecting.
    pub(super) connect_pause: Span,
}

#[cfg(feature = "modbus-tcp")]
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Framing {
    Tcp,
    Rtu,
}

#[derive(Clone, Copy, Deserialize)]
enum Preset {
    /// Temperature and humidity.
    #[serde(rename = "xy-md02", alias = "XY-MD02")]
    XyMd02,
    /// DFRobot's tipping bucket.
    #[serde(rename = "sen0575", alias = "SEN0575")]
    Sen0575,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a function from 1 to 4, or its name in quotes")]
enum FunctionName {
    Code(i64),
    Name(String),
}

impl Preset {
    fn address(self) -> u8 {
        match self {
            Preset::XyMd02 => 1,
            Preset::Sen0575 => 0xc0,
        }
    }

    fn fields(self) -> Vec<(Field, Register)> {
        let input = |attr, address, kind, order, scale| {
            let register = Register::new(Function::InputRegisters, address, kind, order);
            (Field { scale, ..Field::new(attr) }, register)
        };
        match self {
            Preset::XyMd02 => vec![
                input(Attr::TEMPERATURE, 1, RegisterType::I16, WordOrder::Abcd, 0.1),
                input(Attr::HUMIDITY, 2, RegisterType::U16, WordOrder::Abcd, 0.1),
            ],
            Preset::Sen0575 => {
                vec![input(Attr::RAIN_TOTAL, 8, RegisterType::U32, WordOrder::Cdab, 0.0001)]
            }
        }
    }
}

/// The preset of this name, as the configuration writes it.
pub fn preset_name(name: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    Preset::deserialize(toml::Value::from(name.as_str())).is_ok().then_some(name)
}

impl Line {
    fn read(table: &mut Table) -> Option<Line> {
        #[cfg(feature = "modbus-tcp")]
        if table.has("modbus") {
            let framing = table.get("framing").unwrap_or(Framing::Tcp);
            let connect_pause = table.get("connect_pause").unwrap_or(Span::ZERO);
            let host = crate::sources::fields::host(table, "modbus", 502)?;
            return Some(Line::Tcp(Remote { host, framing, connect_pause }));
        }
        if !table.has("serial") {
            let example = "`serial = \"/dev/ttyUSB0\"` or `modbus = \"192.168.1.30:502\"`";
            table.error("serial", format!("a Modbus device needs its port, like {example}"));
        }
        Some(Line::Serial(Port::read(table, 9600)))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Line::Serial(port) => port.path.display().fmt(f),
            #[cfg(feature = "modbus-tcp")]
            Line::Tcp(remote) => remote.host.fmt(f),
        }
    }
}

impl Place for Register {
    const COLUMNS: Columns =
        columns!("register", "address", "function", "type", "order", "negative_from", "bit");

    fn read(table: &mut Table, field: &mut Field, schema: &Schema) -> Option<Register> {
        Some(register(table, field, schema, None))
    }

    fn device(row: &mut Table) -> Option<u32> {
        within(row, "address", 0..=255).map(|address| address as u32)
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "register {}", self.address)
    }
}

pub(in crate::sources) fn read(
    table: &mut Table,
    lists: &mut PointLists,
    source: &Source,
) -> Vec<(Source, Modbus)> {
    let (line, poll) = (Line::read(table), poll(table).unwrap_or(USUAL_POLL));
    let timeout = timeout(table, Span::seconds(1));
    // On a serial bus 0 is a broadcast, while many devices on the network answer only to that.
    let lowest = i64::from(!table.has("modbus"));
    let address = within(table, "address", lowest..=255).map(|address| address as u32);
    let all = match table.has("points") && !table.has("fields") && !table.has("preset") {
        true => lists.read(table, source, address),
        false => vec![one_sensor(table, lists.schema(), source, address)],
    };
    let device = |Listed { device, source, places }: Listed<Register>| {
        let address = device.unwrap_or(1) as u8;
        let is_device = (i64::from(address) >= lowest).then_some(());
        table.check("points", is_device.ok_or("on a serial bus, no device has the address 0"))?;
        Some((
            source,
            Modbus { line: line.clone()?, address, poll, timeout, registers: places.into() },
        ))
    };
    all.into_iter().filter_map(device).collect()
}

/// A device whose `preset` and `fields` all belong to the source's `sensor`.
fn one_sensor(
    table: &mut Table,
    schema: &Schema,
    source: &Source,
    address: Option<u32>,
) -> Listed<Register> {
    if table.get::<toml::Value>("points").is_some() {
        table.error("points", "a source has either `points`, or a `preset` and `fields`");
    }
    let preset: Option<Preset> = table.get("preset");
    let mut all = preset.map(Preset::fields).unwrap_or_default();
    let listed = fields(table, schema, |table, field| {
        let usual =
            all.iter().position(|(usual, _)| usual.attr == field.attr).map(|at| all.remove(at));
        if let Some((usual, _)) = usual.as_ref().filter(|_| !table.has("scale")) {
            field.scale = usual.scale;
        }
        let register = register(table, field, schema, usual.map(|usual| usual.1));
        all.push((field.clone(), register));
    });
    if listed.iter().any(|field| field.from.is_some()) {
        let example = "`temperature = { register = 1, type = \"i16\", scale = 0.1 }`";
        table.error("fields", format!("a Modbus field has a register and no key, like {example}"));
    } else if all.is_empty() && !table.has("preset") {
        table.error(
            "fields",
            "a Modbus device needs a `preset`, or `fields` with registers, or `points`",
        );
    }
    let (fields, places): (Vec<_>, _) = all.into_iter().unzip();
    let sensors =
        Vec::from_iter(source.sensor.clone().map(|name| PointSensor { name, zone: None }));
    let list = fields.into_iter().map(|field| Point { sensor: 0, field, stale_after: None });
    let points = Arc::new(Points { sensors, list: list.collect(), expire: false });
    let device = address.or(preset.map(|preset| preset.address().into()));
    Listed { device, source: Source { points, ..source.clone() }, places }
}

fn register(
    table: &mut Table,
    field: &mut Field,
    schema: &Schema,
    usual: Option<Register>,
) -> Register {
    if usual.is_none() && !table.has("register") {
        table.error("register", "`register` is missing: its address on the wire, counted from 0");
    }
    // Read as unsigned, a frost would be 6,553 °C.
    let is_signed = schema[field.attr]
        .unit
        .is_some_and(|it| it.quantity() == Quantity::Temperature && it != Unit::Kelvin);
    let kind = if is_signed { RegisterType::I16 } else { RegisterType::U16 };
    let usual =
        usual.unwrap_or(Register::new(Function::HoldingRegisters, 0, kind, WordOrder::Abcd));
    let function =
        table.get("function").and_then(|name| table.check("function", function_of(name)));
    let kind = table.get("type").unwrap_or(usual.kind);
    let last = 0x1_0000 - i64::from(kind.words());
    let register = Register {
        function: function.unwrap_or(usual.function),
        address: within(table, "register", 0..=last).map_or(usual.address, |it| it as u16),
        kind,
        order: table.get("order").unwrap_or(usual.order),
        negative_from: table.get("negative_from"),
        bit: within(table, "bit", 0..=i64::from(kind.words()) * 16 - 1).map(|bit| bit as u8),
        faults: std::mem::take(&mut field.faults),
    };
    if field.attr == Attr::RAIN_TOTAL && matches!(kind, RegisterType::U16 | RegisterType::U32) {
        field.wrap.get_or_insert(65_536_f64.powi(kind.words().into()));
    }
    register
}

fn function_of(name: FunctionName) -> Result<Function, &'static str> {
    let code = match name {
        FunctionName::Code(code) => code,
        FunctionName::Name(name) => {
            let names = ["coil", "discrete", "holding", "input"];
            (1..).zip(names).find(|known| known.1.eq_ignore_ascii_case(&name)).map_or(0, |it| it.0)
        }
    };
    match code {
        1 => Ok(Function::Coils),
        2 => Ok(Function::DiscreteInputs),
        3 => Ok(Function::HoldingRegisters),
        4 => Ok(Function::InputRegisters),
        _ => {
            Err("`function` is 1 or \"coil\", 2 or \"discrete\", 3 or \"holding\", 4 or \"input\"")
        }
    }
}
