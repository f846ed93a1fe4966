//! `csv`: a row of values, named by the source's `columns` or by a header that the device sends.
//!
//! ```text
//! temperature,humidity
//! 19.6,47.3
//! ```

use super::{Memory, Naming, Payload, Scan, Spec, text};
use crate::decode::extracted::TextRange;
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Rule, Rules, label};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number, vocabulary};
use crate::event::{Schema, Unit};

pub(in crate::decode) static CSV: Spec = Spec {
    payload: Payload::Row,
    naming: Naming::ByUser,
    trial_topics: &[],
    ..Spec::new("csv", keys, decode)
};

fn keys(schema: &Schema) -> Vec<Key> {
    [text::keys(schema), vec![label("time", Label::Time)]].concat()
}

/// What the name of a column means.
#[derive(Debug, PartialEq)]
pub(super) struct Column {
    /// The key under which its rules are.
    key: String,
    /// The unit that the name states besides that key.
    unit: Option<Unit>,
}

/// Reads a name such as `Wind speed`, `Temperature (°F)` or `rain_mm`. None if it has no rule.
fn column(rules: &Rules, schema: &Schema, name: &str) -> Result<Option<Column>, Cause> {
    let key_of = |name: &str| {
        let spellings = [name.to_owned(), text::joined(name).unwrap_or_default().to_string()];
        spellings.into_iter().find(|key| rules.root.get(key).is_some_and(|it| !it.rules.is_empty()))
    };
    // The rules of a whole name know its unit already.
    if let Some(key) = key_of(name.trim()) {
        return Ok(Some(Column { key, unit: None }));
    }
    let apart = key_of(vocabulary::split(name).stem);
    let meant =
        || vocabulary::meaning(schema, name).filter(|it| it.is_certain && it.part.is_empty());
    let Some(key) = apart.clone().or_else(|| key_of(meant()?.attribute)) else { return Ok(None) };
    let attr =
        rules.root.get(&key).into_iter().flat_map(|node| &node.rules).find_map(
            |&rule| match &rules[rule] {
                Rule::Value(mapping) => Some(mapping.field.attr),
                Rule::Label(_) => None,
            },
        );
    let unit = attr.map_or(Ok(None), |attr| vocabulary::stated_unit(schema, attr, name));
    let unit = unit.map_err(|_| Cause::WrongUnit)?;
    // A synonym without a unit, such as `rain_intensity`, may be the raw number of an analog input.
    Ok((apart.is_some() || unit.is_some()).then_some(Column { key, unit }))
}

fn cells(line: &str) -> impl Iterator<Item = &str> + Clone {
    let separator = [';', '\t'].into_iter().find(|&it| line.contains(it)).unwrap_or(',');
    let mut is_quoted = false;
    let cells = line.split(move |c| {
        is_quoted ^= c == '"';
        c == separator && !is_quoted
    });
    cells.map(|cell| cell.trim().trim_matches('"'))
}

/// A separator after the last value is common; any other count means that bytes were lost.
fn fills(line: &str, columns: usize) -> bool {
    let count = cells(line).count();
    count == columns || count == columns + 1 && cells(line).last() == Some("")
}

fn decode(scan: &mut Scan, text: &str) -> Result<(), Fault> {
    if text.contains(|c: char| c.is_control() && !c.is_whitespace()) {
        return Err(Cause::NotText.into());
    }
    text.lines().filter(|line| !line.trim().is_empty()).try_for_each(|line| row(scan, line))
}

/// `open` is a state as well as a name, so a row that reads as data under the known columns is data.
fn is_header(scan: &Scan, line: &str) -> bool {
    let (rules, schema, known) = (scan.rules, scan.schema, &scan.memory.columns);
    let is_column = |cell| column(rules, schema, cell) != Ok(None);
    if cells(line).any(|cell| number::leading(cell).is_some()) || !cells(line).any(is_column) {
        return false;
    }
    let is_value = |(name, cell): (&String, &str)| {
        let node =
            column(rules, schema, name).ok().flatten().and_then(|it| rules.root.get(&it.key));
        node.iter().flat_map(|node| &node.rules).all(|&rule| match &rules[rule] {
            Rule::Value(mapping) => mapping.field.value(schema, Raw::Text(cell)).is_ok(),
            Rule::Label(_) => !cell.eq_ignore_ascii_case(name),
        })
    };
    let pairs = || known.iter().zip(cells(line));
    known.is_empty()
        || !fills(line, known.len())
        || known.len() > 1 && pairs().all(|(name, cell)| cell.eq_ignore_ascii_case(name))
        || !pairs().filter(|(_, cell)| is_column(cell)).all(is_value)
}

fn row(scan: &mut Scan, line: &str) -> Result<(), Fault> {
    let (rules, schema) = (scan.rules, scan.schema);
    if is_header(scan, line) {
        if !scan.memory.has_fixed_columns {
            scan.memory.columns = cells(line).map(str::to_owned).collect();
            scan.memory.column_meanings.clear();
        }
        return Ok(());
    }
    let Memory { columns, column_meanings: meanings, .. } = &mut *scan.memory;
    if columns.is_empty() {
        return Err(Fault::new(Cause::NoValues, "there has been no header; set `columns`"));
    }
    if !fills(line, columns.len()) {
        return Err(Fault::malformed("the row does not have one value for each column"));
    }
    scan.extracted.start_over();
    if meanings.is_empty() {
        *meanings = columns.iter().map(|name| column(rules, schema, name)).collect();
    }
    for ((name, meaning), cell) in columns.iter().zip(&*meanings).zip(cells(line)) {
        let (node, unit) = match meaning {
            _ if cell.is_empty() => continue,
            Err(cause) => return Err((*cause).into()),
            Ok(column) => {
                column.as_ref().map_or((None, None), |it| (rules.root.get(&it.key), it.unit))
            }
        };
        let Some(node) = node else {
            scan.extracted.put_unread(name, Raw::Text(cell));
            continue;
        };
        let raw = match number::leading_with_comma(cell) {
            Some((number, "")) if unit.is_some() => Raw::Number(number, unit),
            _ => Raw::Text(cell),
        };
        scan.extracted.put_at(rules, node, raw, cell, TextRange::default());
    }
    scan.fill()
}
