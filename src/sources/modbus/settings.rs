//! The keys of a Modbus device, and the devices that are known by name.

use serde::Deserialize;

use super::registers::{Function, Register, RegisterType, WordOrder};
use crate::decode::{Field, Point, Source};
use crate::event::{Attr, Schema};
use crate::sources::fields::{USUAL_POLL, fields, poll, within};
use crate::sources::port::Port;
use crate::table::Table;
use crate::time::Span;

/// One device on a Modbus RTU bus. Sources with the same port share the bus.
#[derive(Clone, Debug, PartialEq)]
pub struct Modbus {
    pub port: Port,
    pub address: u8,
    pub(in crate::sources) poll: Span,
    pub(super) timeout: Span,
    /// Where each of the source's points is, in the same order.
    pub registers: Vec<Register>,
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

pub(in crate::sources) fn read(table: &mut Table, schema: &Schema, source: &mut Source) -> Modbus {
    if !table.has("serial") {
        table.error("serial", "a Modbus device needs its port, like `serial = \"/dev/ttyUSB0\"`");
    }
    let preset: Option<Preset> = table.get("preset");
    let mut all = preset.map(Preset::fields).unwrap_or_default();
    let listed = fields(table, schema, |table, field| {
        let usual =
            all.iter().position(|(usual, _)| usual.attr == field.attr).map(|at| all.remove(at));
        if let Some((usual, _)) = usual.as_ref().filter(|_| !table.has("scale")) {
            field.scale = usual.scale;
        }
        let register = register(table, field, usual.map(|usual| usual.1));
        all.push((field.clone(), register));
    });
    if listed.iter().any(|field| field.from.is_some()) {
        let example = "`temperature = { register = 1, type = \"i16\", scale = 0.1 }`";
        table.error("fields", format!("a Modbus field has a register and no key, like {example}"));
    } else if all.is_empty() && !table.has("preset") {
        table.error("fields", "a Modbus device needs a `preset`, or `fields` with registers");
    }
    let timeout = table.get("timeout").unwrap_or(Span::seconds(1));
    if !(Span(10)..=Span::minutes(1)).contains(&timeout) {
        table.error("timeout", "`timeout` is between \"10ms\" and \"1m\"");
    }
    let (fields, registers): (Vec<_>, _) = all.into_iter().unzip();
    let address = within(table, "address", 1..=255).map(|address| address as u8);
    let address = address.unwrap_or(preset.map_or(1, Preset::address));
    let (port, poll) = (Port::read(table, 9600), poll(table).unwrap_or(USUAL_POLL));
    if let Some(sensor) = &source.sensor {
        let point = |field| Point { sensor: sensor.clone(), field };
        source.points = fields.into_iter().map(point).collect();
    }
    Modbus { port, address, poll, timeout, registers }
}

fn register(table: &mut Table, field: &mut Field, usual: Option<Register>) -> Register {
    if usual.is_none() && !table.has("register") {
        table.error("register", "`register` is missing: its address on the wire, counted from 0");
    }
    // Read as unsigned, a frost would be 6,553 °C.
    let kind = if field.attr == Attr::TEMPERATURE { RegisterType::I16 } else { RegisterType::U16 };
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
