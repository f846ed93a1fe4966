//! `value`: a bare number or state, with the attribute in the topic.
//!
//! ```text
//! home/kitchen/temperature   21.5
//! ```

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Naming, Payload, Scan, Spec, text};
use crate::decode::Cause;
use crate::decode::field::Raw;
use crate::decode::keys::Node;
use crate::decode::reading::Gathering;
use crate::decode::refusal::Fault;
use crate::decode::topic::last_levels;

pub(in crate::decode) static VALUE: Spec = Spec {
    payload: Payload::BareValue,
    naming: Naming::BySource,
    trial_topics: &["{sensor...}/{attribute}", "{attribute}"],
    ..Spec::new("value", text::attribute_keys, decode)
};

fn decode(scan: &mut Scan, payload: &str) -> Result<(), Fault> {
    let name = match scan.captures.attribute.as_str() {
        "" => last_levels(scan.topic).next().unwrap_or_default(),
        captured => captured,
    };
    let root = &scan.rules.root;
    let node = root.any.as_deref().or(root.get(name));
    match node {
        Some(node) => put(scan, node, "", payload),
        None => Err(unmapped(scan, name, payload)),
    }
}

/// The refusal of a value whose topic names no attribute.
pub(super) fn unmapped(scan: &mut Scan, name: &str, payload: &str) -> Fault {
    let value = unwrapped(payload).unwrap_or(payload);
    scan.extracted.put_unread(name, Raw::Text(value));
    let detail = "the topic names no attribute; set `attribute`, or map it in `fields`";
    Fault::new(Cause::NoValues, detail)
}

/// The value in a payload, which may be quoted, or be the `value` of an object as Z-Wave JS sends it.
fn unwrapped(payload: &str) -> Result<&str, Fault> {
    #[derive(Deserialize)]
    struct Wrapper<'a> {
        #[serde(borrow)]
        value: &'a RawValue,
    }
    let detail = "the payload is JSON without a `value`; use `format = \"json\"` and `fields`";
    let value = match payload.starts_with('{') {
        true => serde_json::from_str::<Wrapper>(payload)
            .map_err(|_| Fault::malformed(detail))?
            .value
            .get(),
        false => payload,
    };
    Ok(value.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(value))
}

/// Makes a reading of a bare payload.
pub(super) fn put(scan: &mut Scan, node: &Node, part: &str, payload: &str) -> Result<(), Fault> {
    extract(scan, node, part, payload)?;
    finish(scan)
}

pub(super) fn extract(
    scan: &mut Scan,
    node: &Node,
    part: &str,
    payload: &str,
) -> Result<(), Fault> {
    let part = scan.extracted.keep(part);
    scan.extracted.put_at(scan.rules, node, Raw::Text(unwrapped(payload)?), "", part);
    if let Some(unit) = scan.captures.unit.filter(|_| scan.format.unit_statements.is_some()) {
        // A `scale` may be the user's own conversion from that unit.
        scan.state_units(&[unit], |mapping| !mapping.unit_is_known && mapping.field.scale == 1.0);
    }
    Ok(())
}

/// Makes a reading of the bare value that has been extracted.
pub(super) fn finish(scan: &mut Scan) -> Result<(), Fault> {
    scan.fill()?;
    scan.gather(Gathering::Timed);
    let is_only_part = scan.memory.has_one_topic;
    scan.batch.readings().iter_mut().for_each(|reading| reading.is_only_part = is_only_part);
    Ok(())
}
