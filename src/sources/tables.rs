//! The `[[source]]` tables.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::device::Device;
use super::fields::{fields, sent_attribute, silence_limit, units};
use super::modbus::{Register, preset_name};
use super::port::Port;
use crate::decode::{Field, Format, Naming, Pattern, Payload, Source, Transport};
use crate::event::Schema;
use crate::table::Table;

/// The configured sources, without the inbox.
pub struct Sources {
    pub sources: Vec<Source>,
    /// The device of each wired source, in the same order.
    pub devices: Vec<Device>,
}

/// What the earlier tables have put on a serial port.
struct PortInUse {
    port: Port,
    /// The registers that are read at each Modbus address. None if the port is no bus.
    registers: Option<HashMap<u8, Vec<Register>>>,
}

/// `broker` reads the keys with which an MQTT source may name a broker of its own.
pub fn sources(
    root: &mut Table,
    schema: &Schema,
    mut broker: impl FnMut(&mut Table) -> Option<Arc<str>>,
) -> Sources {
    let (mut ports, mut devices) = (HashMap::new(), Vec::new());
    let sources = root.tables("source", |table| {
        let (mut source, device) = source(table, schema)?;
        if device.is_none() {
            source.broker = broker(table);
        }
        device.iter().for_each(|device| verify_port(table, device, &mut ports));
        devices.extend(device);
        Some(source)
    });
    Sources { sources, devices }
}

fn source(table: &mut Table, schema: &Schema) -> Option<(Source, Option<Device>)> {
    let format = table.get::<String>("format").and_then(|name| {
        let misplaced = |_| format!("this is a Modbus device; write `preset = {name:?}` instead");
        let problem = |unknown| preset_name(&name).map_or(unknown, misplaced);
        table.check("format", name.parse::<Format>().map_err(problem))
    });
    let ways = ["serial", "topic", "onewire"].into_iter().filter(|key| table.has(key));
    let ways: Vec<_> = ways.collect();
    if let [first, second, ..] = ways[..] {
        table.error(second, format!("a source has either `{first}` or `{second}`; make two of it"));
    }
    // The other keys depend on the format and the transport, so complaints about them would mislead.
    if ways.len() > 1 || table.has("format") && format.is_none() {
        drop(table.keys());
        return None;
    }
    let format = format.unwrap_or(Device::implied_format(table));
    let errors = table.error_count();
    let mut source = Source {
        sensor: table.get("sensor"),
        zone: table.get("zone"),
        units: units(table),
        stale_after: silence_limit(table),
        ..Source::new(Transport::Mqtt(Vec::new()), format)
    };
    let device = Device::read(table, schema, &mut source);
    if device.is_none() {
        source.transport = Transport::Mqtt(topics(table, format));
    }
    if format.payload != Payload::Points {
        source.fields = fields(table, schema, |_, _| {});
    }
    match format.payload {
        Payload::Row => source.columns = table.list("columns"),
        Payload::BareValue => attribute(table, schema, &mut source.fields),
        _ => {}
    }
    if table.error_count() == errors {
        verify(table, &source);
    }
    Some((source, device))
}

fn topics(table: &mut Table, format: Format) -> Vec<Pattern> {
    let errors = table.error_count();
    let mut topics: Vec<Pattern> = table.list("topic");
    // Both keys are asked for, so that a misspelling of either gets its suggestion.
    if table.path("serial").or(table.path("onewire")).is_some() {
        table.error("onewire", "1-Wire probes have the format `ds18b20`");
    }
    if !table.has("topic") {
        let usual = format.topics.iter().chain(format.side_topics);
        topics.extend(usual.filter_map(|topic| topic.parse().ok()));
    }
    if topics.is_empty() && table.error_count() == errors {
        let fix = "`topic = \"sensors/{sensor}\"` or `serial = \"/dev/ttyUSB0\"`";
        table.error("topic", format!("a `{format}` source needs a line like {fix}"));
    }
    topics
}

/// `attribute` says what every bare value of the source is.
fn attribute(table: &mut Table, schema: &Schema, fields: &mut Vec<Field>) {
    let name = table.get::<String>("attribute");
    let Some(attr) = name.and_then(|name| table.check("attribute", sent_attribute(schema, &name)))
    else {
        return;
    };
    if fields.iter().any(|field| field.attr != attr) {
        table.error("attribute", "with `attribute`, `fields` can only be about that one");
    }
    let field = fields.pop().unwrap_or(Field::new(attr));
    *fields = vec![Field { from: Some(Field::ANY_KEY.to_owned()), ..field }];
}

fn verify(table: &Table, source: &Source) {
    let Source { format, sensor, .. } = source;
    if format.payload == Payload::Announced {
        if source.announcement_prefix().is_none() {
            let fix = "`topic = \"homeassistant/#\"`, which is the default";
            table
                .error("topic", format!("`{format}` reads one prefix of MQTT topics, as in {fix}"));
        }
        if sensor.is_some() {
            table.error(
                "sensor",
                "announced devices name themselves; rename one with a [sensor] table",
            );
        }
    }
    if sensor.is_none() && !source.captures_sensor() && format.naming == Naming::BySource {
        let or_topic = if source.is_wired() { "" } else { ", or put {sensor} in the topic" };
        let fix = format!("add a line like `sensor = \"roof\"`{or_topic}");
        table.error("sensor", format!("`{format}` does not say which sensor it is from; {fix}"));
    }
    if format.naming == Naming::Radio && (sensor.is_some() || source.captures_sensor()) {
        let fix = "name each device with `device` in a [sensor.NAME] table";
        let key = if sensor.is_some() { "sensor" } else { "topic" };
        table.error(key, format!("a radio receiver hears the neighbours too; {fix}"));
    }
    if format.payload == Payload::BareValue && source.is_wired() && source.fields.len() != 1 {
        table.error("attribute", "say what the values are, like `attribute = \"temperature\"`");
    }
    if source.stale_after.zip(source.poll()).is_some_and(|(limit, poll)| limit <= poll) {
        table.warn("stale_after", "the sensor will go stale between two polls");
    }
}

/// A port opens once, so only the devices of a Modbus bus can share one.
fn verify_port(table: &Table, device: &Device, ports: &mut HashMap<PathBuf, PortInUse>) {
    let Some(port) = device.port() else { return };
    let is_first = !ports.contains_key(&port.path);
    let used = ports.entry(port.path.clone()).or_insert_with(|| PortInUse {
        port: port.clone(),
        registers: matches!(device, Device::Modbus(_)).then(HashMap::new),
    });
    match (device, &mut used.registers) {
        (Device::Modbus(device), Some(registers)) => {
            if used.port != *port {
                table.error("serial", "the devices on one bus need the same port settings");
            }
            let read = registers.entry(device.address).or_default();
            if device.registers.iter().any(|register| read.contains(register)) {
                let fix = "each device on a bus needs its own `address`";
                table.warn("address", format!("another source reads the same registers; {fix}"));
            }
            read.extend(device.registers.iter().cloned());
        }
        _ if is_first => {}
        _ => {
            table.error("serial", "another source has this port; only Modbus devices can share one")
        }
    }
}
