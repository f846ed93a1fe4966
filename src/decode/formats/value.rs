//! `value`: a bare number or state, with the attribute in the topic.
//!
//! ```text
//! home/kitchen/temperature   21.5
//! ```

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

pub(super) const UNMAPPED: &str =
    "the topic names no attribute; set `attribute`, or map it in `fields`";

fn decode(scan: &mut Scan, payload: &str) -> Result<(), Fault> {
    let name = match scan.captures.attribute.as_str() {
        "" => last_levels(scan.topic).next().unwrap_or_default(),
        captured => captured,
    };
    let root = &scan.rules.root;
    let node = root.any.as_deref().or(root.get(name));
    put(scan, node.ok_or(Fault::new(Cause::NoValues, UNMAPPED))?, "", payload)
}

/// Makes a reading of a bare payload, which may be quoted as a JSON string.
pub(super) fn put(scan: &mut Scan, node: &Node, part: &str, payload: &str) -> Result<(), Fault> {
    let unquoted = payload.strip_prefix('"').and_then(|inner| inner.strip_suffix('"'));
    let part = scan.extracted.keep(part);
    scan.extracted.put_at(scan.rules, node, Raw::Text(unquoted.unwrap_or(payload)), "", part);
    scan.fill()?;
    scan.gather(Gathering::Timed);
    let is_only_part = scan.memory.has_one_topic;
    scan.batch.readings().iter_mut().for_each(|reading| reading.is_only_part = is_only_part);
    Ok(())
}
