//! `csv`: a row of values, named by the source's `columns` or by a header that the device sends.
//!
//! ```text
//! temperature,humidity
//! 19.6,47.3
//! ```

use super::{Naming, Payload, Scan, Spec, text};
use crate::decode::extracted::TextRange;
use crate::decode::field::Raw;
use crate::decode::keys::{Key, Label, Node, Rule, Rules, label};
use crate::decode::refusal::Fault;
use crate::decode::{Cause, number};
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

/// The rules for a column such as `Wind speed`, `Temperature (°F)` or `rain_mm`, and its unit.
pub(in crate::decode) fn column<'r>(
    rules: &'r Rules,
    schema: &Schema,
    name: &str,
) -> Result<Option<(&'r Node, Option<Unit>)>, Cause> {
    let find = |name: &str| {
        let joined = || text::joined(name).and_then(|name| rules.root.get(&name));
        rules.root.get(name.trim()).or_else(joined).filter(|node| !node.rules.is_empty())
    };
    let name = name.trim();
    if let Some(node) = find(name) {
        let fits = |unit: &Unit| {
            attribute(rules, schema, node)
                .and_then(|it| it.unit)
                .is_some_and(|own| own.quantity() == unit.quantity())
        };
        return Ok(Some((node, text::split_unit(name).1.filter(fits))));
    }
    let bracketed = name.strip_suffix([')', ']']).and_then(|inner| inner.rsplit_once(['(', '[']));
    let last_word = || name.rsplit_once([' ', '_']);
    let Some((node, written)) =
        bracketed.or_else(last_word).and_then(|(name, unit)| Some((find(name)?, unit)))
    else {
        return Ok(None);
    };
    let Some(attribute) = attribute(rules, schema, node) else {
        return Ok(bracketed.map(|_| (node, None)));
    };
    let fits = |unit: &Unit| attribute.unit.is_some_and(|own| own.quantity() == unit.quantity());
    match number::unit(written).filter(fits) {
        Some(unit) => Ok(Some((node, Some(unit)))),
        None if written.trim() == attribute.symbol => Ok(Some((node, None))),
        None if bracketed.is_some() => Err(Cause::WrongUnit),
        None => Ok(None),
    }
}

fn attribute<'s>(
    rules: &Rules,
    schema: &'s Schema,
    node: &Node,
) -> Option<&'s crate::event::Attribute> {
    node.rules.iter().find_map(|&rule| match &rules[rule] {
        Rule::Value(mapping) => Some(&schema[mapping.field.attr]),
        Rule::Label(_) => None,
    })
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
        let node = column(rules, schema, name).ok().flatten();
        node.iter().flat_map(|(node, _)| &node.rules).all(|&rule| match &rules[rule] {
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
        }
        return Ok(());
    }
    let columns = &scan.memory.columns;
    if columns.is_empty() {
        return Err(Fault::new(Cause::NoValues, "there has been no header; set `columns`"));
    }
    if !fills(line, columns.len()) {
        return Err(Fault::malformed("the row does not have one value for each column"));
    }
    scan.extracted.start_over();
    for (name, cell) in columns.iter().zip(cells(line)).filter(|(_, cell)| !cell.is_empty()) {
        let Some((node, unit)) = column(rules, schema, name)? else {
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
