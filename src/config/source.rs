//! The `[[source]]` tables.

use std::collections::HashMap;
use std::path::PathBuf;

use super::Table;
use super::source_fields::{fields, sent_attribute, silence_limit, units};
use super::source_modbus::{modbus, modbus_preset};
use super::source_wired::{onewire, serial};
use crate::decode::{Field, Format, Naming, Pattern, Payload, Port, Source, Transport};
use crate::event::Schema;

/// The configured sources, without the inbox.
pub fn sources(root: &mut Table, schema: &Schema) -> Vec<Source> {
    let (mut ports, mut registers) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    root.tables("source", |table| {
        let source = source(table, schema)?;
        if let Some(problem) = port_problem(&source, &mut ports) {
            table.error("serial", problem);
        }
        if let Transport::Modbus(device) = &source.transport {
            let read = registers.entry((device.port.path.clone(), device.address)).or_default();
            if device.registers.iter().any(|register| read.contains(register)) {
                let fix = "each device on a bus needs its own `address`";
                table.warn("address", format!("another source reads the same registers; {fix}"));
            }
            read.extend(device.registers.iter().cloned());
        }
        Some(source)
    })
}

fn source(table: &mut Table, schema: &Schema) -> Option<Source> {
    let implied = match (table.has("onewire"), table.has("preset")) {
        (true, _) => Format::Ds18b20,
        (_, true) => Format::Modbus,
        _ => Format::Json,
    };
    let format = table.get::<String>("format").and_then(|name| {
        let misplaced = |_| format!("this is a Modbus device; write `preset = {name:?}` instead");
        let problem = |unknown| modbus_preset(&name).map_or(unknown, misplaced);
        table.check("format", name.parse::<Format>().map_err(problem))
    });
    let ways = ["serial", "topic", "onewire"].into_iter().filter(|key| table.has(key));
    let ways: Vec<_> = ways.collect();
    if let [first, second, ..] = ways[..] {
        table.error(second, format!("a source has either `{first}` or `{second}`; make two of it"));
    }
    // Which keys there are depends on both, so any complaint about them would mislead.
    if ways.len() > 1 || table.has("format") && format.is_none() {
        drop(table.keys());
        return None;
    }
    let format = format.unwrap_or(implied);
    let errors = table.error_count();
    let mut address = None;
    let (transport, fields) = match format {
        Format::Modbus => {
            let (device, fields) = modbus(table, schema);
            (Transport::Modbus(device), fields)
        }
        Format::Ds18b20 => (Transport::OneWire(onewire(table)), fields(table, schema, |_, _| {})),
        _ if table.has("serial") => (
            Transport::Serial(serial(table, format, &mut address)),
            fields(table, schema, |_, _| {}),
        ),
        _ => (Transport::Mqtt(topics(table, format)), fields(table, schema, |_, _| {})),
    };
    let mut source = Source {
        sensor: table.get("sensor"),
        zone: table.get("zone"),
        fields,
        address,
        units: units(table),
        stale_after: silence_limit(table),
        ..Source::new(transport, format)
    };
    match format.payload {
        Payload::Row => source.columns = table.list("columns"),
        Payload::BareValue => attribute(table, schema, &mut source.fields),
        _ => {}
    }
    if table.error_count() == errors {
        verify(table, &source);
    }
    Some(source)
}

fn topics(table: &mut Table, format: Format) -> Vec<Pattern> {
    let errors = table.error_count();
    let mut topics: Vec<Pattern> = table.list("topic");
    // Asked for, so that a slip in either gets its suggestion.
    if table.path("serial").or(table.path("onewire")).is_some() {
        table.error("onewire", "1-Wire probes have the format `ds18b20`");
    }
    if !table.has("topic") {
        topics.extend(format.topics.iter().filter_map(|topic| topic.parse().ok()));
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
fn port_problem(
    source: &Source,
    ports: &mut HashMap<PathBuf, (Port, bool)>,
) -> Option<&'static str> {
    let (port, is_bus) = match &source.transport {
        Transport::Serial(serial) => (&serial.port, false),
        Transport::Modbus(device) => (&device.port, true),
        _ => return None,
    };
    match ports.insert(port.path.clone(), (port.clone(), is_bus))? {
        (other, true) if is_bus && other == *port => None,
        (_, true) if is_bus => Some("the devices on one bus need the same port settings"),
        _ => Some("another source has this port; only Modbus devices can share one"),
    }
}
