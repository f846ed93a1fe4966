//! The `[[source]]` tables.

use super::Table;
use super::source_fields::{fields, silence_limit, units};
use super::source_wired::serial;
use crate::decode::{Format, Pattern, Source, Transport};
use crate::event::Schema;

/// The configured sources, without the inbox.
pub fn sources(root: &mut Table, schema: &Schema) -> Vec<Source> {
    root.tables("source", |table| source(table, schema))
}

fn source(table: &mut Table, schema: &Schema) -> Option<Source> {
    let format = table.get("format").unwrap_or(Format::Json);
    let transport = match table.has("serial") {
        true => serial(table, format).map(Transport::Serial),
        false => topics(table, format).map(Transport::Mqtt),
    };
    let (sensor, zone) = (table.get("sensor"), table.get("zone"));
    let (fields, units) = (fields(table, schema, |_, _| {}), units(table));
    let (columns, stale_after) = (table.list("columns"), silence_limit(table));
    Some(Source {
        transport: transport?,
        format,
        sensor,
        zone,
        fields,
        units,
        columns,
        stale_after,
    })
}

fn topics(table: &mut Table, format: Format) -> Option<Vec<Pattern>> {
    let mut topics: Vec<Pattern> = table.list("topic");
    if !table.has("topic") {
        topics.extend(format.usual_topics().iter().filter_map(|topic| topic.parse().ok()));
        if topics.is_empty() {
            table.error("topic", "a source needs a `topic` or a `serial` port");
        }
    }
    (!topics.is_empty()).then_some(topics)
}
