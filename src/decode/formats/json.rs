//! `json`: an event's own shape.
//!
//! ```text
//! {"time":"2027-01-04T09:30:00Z","sensor":"desk-7","zone":"north/2/214","temperature":21.5}
//! ```

use super::{Naming, Scan, Spec, json_walk};
use crate::decode::Cause;
use crate::decode::keys::{Key, Label, label, own_names};
use crate::decode::refusal::Fault;
use crate::event::Schema;

pub(in crate::decode) static JSON: Spec = Spec {
    naming: Naming::ByUser,
    trial_topics: &["{sensor}", "+/{sensor}", "+/+/{sensor}", "+/+/+/{sensor}", "#"],
    ..Spec::new("json", keys, decode)
};

pub(in crate::decode) fn keys(schema: &Schema) -> Vec<Key> {
    let labels = [
        label("sensor", Label::Sensor),
        label("zone", Label::Zone),
        label("time", Label::Time),
        label("retained", Label::Retained),
        label("retained_edition", Label::RetainedVersion),
    ];
    [&labels[..], &own_names(schema, "")].concat()
}

/// One object, or an array of them with a reading in each.
fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    // A field such as `[0].t` says that the array is one reading.
    if !text.starts_with('[') || scan.rules.root.get("0").is_some() {
        return json_walk::read(scan, text).and_then(|()| reading(scan));
    }
    json_walk::read_each(scan, text, |scan| match reading(scan) {
        // One object without values must not cost the others theirs.
        Err(fault) if fault.cause == Cause::NoValues => {
            scan.batch.fault(fault);
            Ok(())
        }
        outcome => outcome,
    })
}

#[inline(always)]
fn reading(scan: &mut Scan) -> Result<(), Fault> {
    match (scan.extracted.items.is_empty(), scan.extracted.has_unread_keys) {
        (false, _) => scan.fill(),
        (true, true) => Err(Cause::NoValues.into()),
        // A message with nothing but a name is a sign of life.
        (true, false) => scan.batch.open_labelled(scan.extracted).map(drop),
    }
}
