//! The `[[source]]` tables.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::device::{Device, Surroundings};
use super::fields::{fields, sent_attribute, silence_limit, units};
use super::modbus::{RegisterKey, preset_name};
use super::points::{PointLists, SilenceLimits};
use crate::decode::{Field, Format, Naming, Pattern, Payload, Source, Transport};
use crate::event::Schema;
use crate::table::Table;

/// The configured sources, without the inbox.
pub struct Sources {
    pub sources: Vec<Source>,
    /// The device of each wired source, in the same order.
    pub devices: Vec<Device>,
}

/// What the earlier tables have put on a serial port, or behind a Modbus server.
struct LineInUse {
    first: Device,
    /// The registers that are read at each Modbus address.
    registers: HashMap<u8, HashSet<RegisterKey>>,
}

/// The keys that say how a source is reached, each with whether this build can do that.
const WAYS: [(&str, bool); 6] = [
    ("serial", true),
    ("topic", true),
    ("onewire", true),
    ("modbus", cfg!(feature = "modbus-tcp")),
    ("bacnet", cfg!(feature = "bacnet")),
    ("knx", cfg!(feature = "knx")),
];

/// `broker` reads the keys with which an MQTT source may name a broker of its own.
pub fn sources(
    root: &mut Table,
    schema: &Schema,
    limits: SilenceLimits,
    mut broker: impl FnMut(&mut Table) -> Option<Arc<str>>,
) -> Sources {
    let (mut lines, mut all) =
        (HashMap::new(), Sources { sources: Vec::new(), devices: Vec::new() });
    let mut around = Surroundings::read(root, PointLists::new(schema, limits));
    root.tables("source", |table| {
        for (mut source, device) in source(table, &mut around)? {
            match &device {
                Some(device) => verify_line(table, device, &mut lines),
                None => source.broker = broker(table),
            }
            all.devices.extend(device);
            all.sources.push(source);
        }
        Some(())
    });
    all
}

fn format(table: &mut Table) -> Option<Format> {
    let (name, bus) = (table.get::<String>("format"), Device::bus_format(table));
    let Some(name) = name else {
        return (!table.has("format")).then(|| bus.unwrap_or(Device::implied_format(table)));
    };
    let misplaced = |_| format!("this is a Modbus device; write `preset = {name:?}` instead");
    table.check(
        "format",
        match bus {
            Some(bus) if bus.name == name => Ok(bus),
            Some(bus) => {
                Err(preset_name(&name)
                    .map_or(format!("a `{bus}` source has no `format`"), misplaced))
            }
            None => name
                .parse::<Format>()
                .map_err(|unknown| preset_name(&name).map_or(unknown, misplaced)),
        },
    )
}

/// One table's source, or one for each device in its list of points.
fn source(table: &mut Table, around: &mut Surroundings) -> Option<Vec<(Source, Option<Device>)>> {
    let (errors, schema, format) = (table.error_count(), around.lists.schema(), format(table));
    match Vec::from_iter(WAYS.into_iter().filter(|way| table.has(way.0)))[..] {
        [(first, _), (second, _), ..] => {
            table.error(
                second,
                format!("a source has either `{first}` or `{second}`; make two of it"),
            );
        }
        [(way, false)] => table.error(way, format!("this build of eaves was made without `{way}`")),
        _ => {}
    }
    // The other keys depend on the format and the transport, so complaints about them would mislead.
    let Some(format) = format.filter(|_| table.error_count() == errors) else {
        drop(table.keys());
        return None;
    };
    let mut source = Source {
        sensor: table.get("sensor"),
        zone: table.get("zone"),
        units: units(table),
        stale_after: silence_limit(table),
        ..Source::new(Transport::Mqtt(Vec::new()), format)
    };
    if format.payload != Payload::Points {
        source.fields = fields(table, schema, |_, _| {});
    }
    match format.payload {
        Payload::Row => source.columns = table.list("columns"),
        Payload::BareValue => attribute(table, schema, &mut source.fields),
        _ => {}
    }
    let all = match Device::read(table, around, &source) {
        Some(wired) => wired.into_iter().map(|(source, device)| (source, Some(device))).collect(),
        None => {
            vec![(Source { transport: Transport::Mqtt(topics(table, format)), ..source }, None)]
        }
    };
    if let Some((first, _)) = all.first().filter(|_| table.error_count() == errors) {
        verify(table, first, &around.lists.limits);
    }
    Some(all)
}

fn topics(table: &mut Table, format: Format) -> Vec<Pattern> {
    let errors = table.error_count();
    let mut topics: Vec<Pattern> = table.list("topic");
    // These keys are asked for so that a misspelling of one gets its suggestion.
    for bus in ["modbus", "bacnet", "knx"] {
        table.get::<String>(bus);
    }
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

fn verify(table: &Table, source: &Source, limits: &SilenceLimits) {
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
    if sensor.is_none()
        && !source.captures_sensor()
        && !source.points.expire
        && format.naming == Naming::BySource
    {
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
    let of_points = source.points.list.iter().filter_map(|point| limits.stated(source, point));
    let shortest = of_points.chain(source.stale_after).min();
    // KNX asks each group as often as its own limit needs.
    if *format != Format::Knx
        && shortest.zip(source.poll()).is_some_and(|(limit, poll)| limit <= poll)
    {
        table.warn("stale_after", "the sensor will go stale between two polls");
    }
}

/// A port opens once, so only the devices of a Modbus bus can share one.
fn verify_line(table: &Table, device: &Device, lines: &mut HashMap<String, LineInUse>) {
    let Some(line) = device.line() else { return };
    let is_first = !lines.contains_key(&line);
    let used = lines
        .entry(line)
        .or_insert_with(|| LineInUse { first: device.clone(), registers: HashMap::new() });
    match (device, &used.first) {
        (Device::Modbus(device), Device::Modbus(first)) => {
            if first.line != device.line {
                let key = if table.has("serial") { "serial" } else { "modbus" };
                table.error(key, "the devices on one bus need the same port settings");
            }
            let read = used.registers.entry(device.address).or_default();
            if device.registers.iter().any(|register| read.contains(&register.key())) {
                let fix = "each device on a bus needs its own `address`";
                table.warn("address", format!("another source reads the same registers; {fix}"));
            }
            read.extend(device.registers.iter().map(|register| register.key()));
        }
        _ if is_first || device.port().is_none() => {}
        _ => {
            table.error("serial", "another source has this port; only Modbus devices can share one")
        }
    }
}
