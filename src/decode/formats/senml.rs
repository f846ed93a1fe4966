//! `senml`: a pack of SenML records in JSON (RFC 8428).
//!
//! ```text
//! [{"bn":"site1:roof:","bt":1739256000,"bu":"Cel","n":"air","v":-1.5},{"n":"rh","u":"%RH","v":91}]
//! ```
//!
//! The last piece of a record's name is the key, and the rest is the device. A key that is not
//! known counts by its unit, as a sensor of its own: `water` in `Cel` is not the roof's air.

use super::json_walk::Cursor;
use super::{Scan, Spec, text};
use crate::decode::Cause;
use crate::decode::extracted::{Item, TextRange, Unescaped};
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Node, Rule, key};
use crate::decode::refusal::Fault;
use crate::event::{Attr, Schema, Unit};

pub(in crate::decode) static SENML: Spec =
    Spec { topics: &["senml/#"], ..Spec::new("senml", keys, decode) };

const SEPARATORS: [char; 2] = [':', '/'];

/// A record with its base fields applied.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    time: f64,
    name: TextRange,
    unit: TextRange,
    raw: Raw<TextRange>,
}

#[derive(Clone, Copy, Default)]
struct Base {
    name: TextRange,
    unit: TextRange,
    time: f64,
    value: f64,
}

fn keys(schema: &Schema) -> Vec<Key> {
    [text::attribute_keys(schema), vec![key("air", "temperature"), key("wet", "raining")]].concat()
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    let mut records = std::mem::take(&mut scan.memory.records);
    let mut unescaped = std::mem::take(&mut scan.extracted.unescaped);
    let done =
        read(scan, text, &mut unescaped, &mut records).and_then(|()| group(scan, &mut records));
    scan.extracted.unescaped = unescaped;
    scan.memory.records = records;
    done
}

fn read(
    scan: &mut Scan,
    text: &str,
    unescaped: &mut Unescaped,
    records: &mut Vec<Record>,
) -> Result<(), Fault> {
    records.clear();
    let (mut cursor, mut base) = (Cursor::new(text), Base::default());
    let mut more = cursor.open(b"[]")?;
    while more {
        records.extend(read_record(scan, &mut cursor, unescaped, &mut base)?);
        if records.len() > 4000 {
            return Err(Fault::new(Cause::TooLong, "a pack holds at most 4,000 records"));
        }
        more = cursor.more(b"[]")?;
    }
    Ok(cursor.finish()?)
}

fn read_record(
    scan: &mut Scan,
    cursor: &mut Cursor,
    unescaped: &mut Unescaped,
    base: &mut Base,
) -> Result<Option<Record>, Fault> {
    let (mut name, mut unit, mut time, mut value) = (TextRange::default(), None, 0.0, None);
    let mut more = cursor.open(b"{}")?;
    while more {
        let key = cursor.key(unescaped)?;
        if key.ends_with('_') {
            return Err(Fault::malformed(
                "a field that ends in `_` must be understood, and is not",
            ));
        }
        let known = ["bn", "bu", "bt", "bv", "bver", "n", "u", "t", "v", "vb", "vs"];
        let key = known.into_iter().find(|known| *known == key).unwrap_or_default();
        let raw = cursor.value(unescaped)?;
        match (key, raw.map_text(|text| scan.extracted.keep(text))) {
            ("bn" | "n", Raw::Text(text)) if scan.extracted.text(text).len() > 255 => {
                return Err(Cause::BadName.into());
            }
            ("bn", Raw::Text(text)) => base.name = text,
            ("bu", Raw::Text(text)) => base.unit = text,
            ("bt", Raw::Number(number, _)) => base.time = number,
            ("bv", Raw::Number(number, _)) => base.value = number,
            ("n", Raw::Text(text)) => name = text,
            ("u", Raw::Text(text)) => unit = Some(text),
            ("t", Raw::Number(number, _)) => time = number,
            ("v", Raw::Text(_)) => value = Some(Raw::Bad(Cause::WrongType)),
            ("v" | "vb" | "vs", raw) => value = Some(raw),
            ("bver", Raw::Number(..=10.0, _)) | ("", _) => {}
            ("bver", _) => return Err(Fault::malformed("SenML versions after 10 are not known")),
            _ => return Err(Fault::malformed("a SenML field has the wrong type")),
        }
        more = cursor.more(b"{}")?;
    }
    Ok(value.map(|raw| Record {
        time: base.time + time,
        name: scan.extracted.join(base.name, name),
        unit: unit.unwrap_or(base.unit),
        raw: match raw {
            Raw::Number(number, _) => Raw::Number(base.value + number, None),
            raw => raw,
        },
    }))
}

/// Makes a reading of each device's records at each time, the oldest first.
fn group(scan: &mut Scan, records: &mut [Record]) -> Result<(), Fault> {
    if !records.is_sorted_by(|a, b| a.time <= b.time) {
        records.sort_by(|a, b| a.time.total_cmp(&b.time));
    }
    let mut current = (0.0, TextRange::default());
    for record in &*records {
        let Some((device, part, node)) = place(scan, record) else {
            scan.extracted.put_kept_unread(key_of(scan, record), record.raw);
            continue;
        };
        let is_same = record.time == current.0
            && scan.extracted.text(device) == scan.extracted.text(current.1);
        let is_again = scan.extracted.items.iter().any(|item| {
            node.rules.contains(&item.rule)
                && scan.extracted.text(item.part) == scan.extracted.text(part)
        });
        if !is_same || is_again {
            fill(scan, current)?;
        }
        current = (record.time, device);
        for &rule in &node.rules {
            let Rule::Value(mapping) = &scan.rules[rule] else { continue };
            let raw = in_unit(scan, mapping.field.attr, record);
            scan.extracted.items.push(Item { rule, raw, part });
        }
    }
    fill(scan, current)?;
    match scan.batch.readings().is_empty() && !records.is_empty() {
        true => Err(Cause::NoValues.into()),
        false => Ok(()),
    }
}

fn fill(scan: &mut Scan, (time, device): (f64, TextRange)) -> Result<(), Fault> {
    const FIRST_ABSOLUTE_TIME: f64 = (1 << 28) as f64;
    let first = scan.batch.readings().len();
    scan.extracted.set_label(Label::Sensor, device);
    scan.fill()?;
    scan.extracted.items.clear();
    for reading in scan.batch.readings()[first..].iter_mut().filter(|_| time >= FIRST_ABSOLUTE_TIME)
    {
        let mut milliseconds = itoa::Buffer::new();
        reading.time.push_str(milliseconds.format((time * 1000.0) as i64));
    }
    Ok(())
}

/// The last piece of a record's name.
fn key_of(scan: &Scan, record: &Record) -> TextRange {
    let name = scan.extracted.text(record.name);
    record.name.within(name.rfind(SEPARATORS).map_or(0, |at| at + 1)..name.len())
}

/// A record's device, its part, and its rules.
fn place<'r>(scan: &Scan<'r>, record: &Record) -> Option<(TextRange, TextRange, &'r Node)> {
    let (name, root) = (scan.extracted.text(record.name), &scan.rules.root);
    let cut = name.len() - scan.extracted.text(key_of(scan, record)).len();
    let device = record.name.within(0..name[..cut].trim_end_matches(SEPARATORS).len());
    if let Some(node) = root.get(&name[cut..]).or(root.get(name)) {
        return Some((device, TextRange::default(), node));
    }
    let node = root.get(match scan.extracted.text(record.unit) {
        "Cel" | "K" => "temperature",
        "%RH" => "humidity",
        "%EL" => "battery",
        "lx" => "illuminance",
        "hPa" => "pressure",
        _ => return None,
    })?;
    // The name may be nothing but the device's, as `urn:dev:ow:10e2073a01080063` is.
    let is_word = name[cut..].bytes().all(|byte| !byte.is_ascii_digit());
    Some(match is_word && cut > 0 {
        true => (device, record.name.within(cut..name.len()), node),
        false => (record.name, TextRange::default(), node),
    })
}

fn in_unit(scan: &Scan, attr: Attr, record: &Record) -> Raw<TextRange> {
    let Raw::Number(number, _) = record.raw else { return record.raw };
    match scan.extracted.text(record.unit) {
        unit if unit.is_empty() || scan.schema[attr].unit.is_none() => Raw::Number(number, None),
        "%" | "/" => Raw::Number(number, Some(Unit::Ratio)),
        "%EL" => Raw::Number(number, Some(Unit::Percent)),
        "m" => Raw::Number(number * 1000.0, Some(Unit::Millimetres)),
        "m/s" if attr == Attr::RAIN_RATE => {
            Raw::Number(number * 3.6e6, Some(Unit::MillimetresPerHour))
        }
        unit => Unit::parse(unit)
            .map_or(Raw::Bad(Cause::WrongUnit), |unit| Raw::Number(number, Some(unit))),
    }
}
