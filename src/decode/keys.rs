//! Which key means what. A format's own keys and a source's `fields` are compiled into a tree of
//! [`Rules`], which has a node for each step of a path.

use super::Field;
use super::units::{self, Evidence};
use crate::event::{Attr, AttrSet, Schema, Unit};

/// What a key can say besides a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Label {
    Sensor,
    Zone,
    Time,
    /// A recorded reading that was a last known value.
    Retained,
    /// Which retained payload that was: a [`RetainedVersion`](crate::event::RetainedVersion).
    RetainedVersion,
    /// A second name of the device: a radio id, a probe's id or an EUI.
    Id,
    Channel,
    /// What changes with every new measurement and stays the same in a copy.
    Stamp,
    /// The kind of device or message.
    Kind,
    TemperatureUnit,
    PressureUnit,
    UnitSystem,
    /// A value that another key has too, in another form. It is passed over on purpose.
    Duplicate,
}

impl Label {
    pub const COUNT: usize = Label::Duplicate as usize + 1;
}

/// A key that a format knows. Of two keys for one attribute, the earlier is preferred.
#[derive(Clone, Debug)]
pub(super) struct Key {
    path: String,
    /// The key is not read unless the schema has this attribute. That lets a format offer
    /// `wind_direction` to those who declare it.
    attribute: String,
    label: Option<Label>,
    field: Field,
    /// Whether the key itself says its unit.
    stated: bool,
    part: String,
}

#[derive(Clone, Debug)]
pub(super) enum Rule {
    Value(Mapping),
    Label(Label),
}

#[derive(Clone, Debug)]
pub(super) struct Mapping {
    pub field: Field,
    pub path: String,
    /// Whether the key or the configuration fixes the unit.
    pub unit_is_known: bool,
    /// Which of the device's several sensors it belongs to, if not the main one.
    pub part: String,
    /// A hash of the key, scale and unit. When it changes, a rain counter needs a new baseline.
    pub identity: u64,
}

#[derive(Debug, Default)]
pub(super) struct Rules {
    list: Vec<Rule>,
    pub root: Node,
    /// The format's keys for attributes that have not been declared: each path and attribute.
    offered: Vec<(String, String)>,
}

/// The keys at one depth of a message.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Node {
    /// Indexed by the length of the key, which leaves few to compare.
    children: Vec<Vec<Child>>,
    /// `*` in a path.
    pub any: Option<Box<Node>>,
    pub rules: Vec<u16>,
}

#[derive(Debug, PartialEq)]
struct Child {
    /// The [`ends`] of the key in lower case.
    ends: [u64; 2],
    /// The bits of `ends` that differ in upper case. Setting them makes a comparison ignore case.
    case: [u64; 2],
    key: Box<str>,
    node: Node,
}

/// A key's first and last bytes, which are all of them if it has at most 16.
#[inline(always)]
fn ends(key: &[u8]) -> [u64; 2] {
    if let Some((first, last)) = key.first_chunk().zip(key.last_chunk()) {
        [u64::from_le_bytes(*first), u64::from_le_bytes(*last)]
    } else if let Some((first, last)) = key.first_chunk().zip(key.last_chunk()) {
        [u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into()]
    } else if let Some((first, last)) = key.first_chunk().zip(key.last()) {
        [u16::from_le_bytes(*first).into(), (*last).into()]
    } else {
        [key.first().copied().unwrap_or(0).into(), 0]
    }
}

impl Child {
    fn new(key: String) -> Child {
        let case: Vec<_> = key.bytes().map(|byte| byte ^ byte.to_ascii_uppercase()).collect();
        let (ends, case) = (ends(key.as_bytes()), ends(&case));
        Child { ends, case, key: key.into(), node: Node::default() }
    }
}

pub(super) fn key(path: impl Into<String>, attribute: &str) -> Key {
    Key {
        path: path.into(),
        attribute: attribute.to_owned(),
        label: None,
        field: Field::new(Attr(0)),
        stated: false,
        part: String::new(),
    }
}

pub(super) fn label(path: impl Into<String>, label: Label) -> Key {
    Key { label: Some(label), ..key(path, "") }
}

/// Every attribute that a device may send, under its own name after `prefix`.
pub(super) fn own_names(schema: &Schema, prefix: &str) -> Vec<Key> {
    let sent = schema.iter().filter(|(attr, _)| !AttrSet::SET_BY_GATEWAY.contains(*attr));
    sent.map(|(_, it)| key(format!("{prefix}{}", it.name), &it.name)).collect()
}

/// The attributes that the configuration declares, under their own names after `prefix`.
pub(super) fn declared_names(schema: &Schema, prefix: &str) -> Vec<Key> {
    let declared =
        schema.iter().filter(|(attr, _)| *attr > Attr::FAULTY && *attr != Attr::GATEWAY_TROUBLE);
    declared.map(|(_, it)| key(format!("{prefix}{}", it.name), &it.name)).collect()
}

impl Key {
    pub fn is(&self, path: &str) -> bool {
        self.path.eq_ignore_ascii_case(path)
    }

    pub fn is_label(&self, label: Label) -> bool {
        self.label == Some(label)
    }

    fn stated_unit(&self, schema: &Schema, attr: Attr) -> Option<Unit> {
        units::fitting(schema, attr, self.field.unit.filter(|_| self.stated).as_slice())
    }

    /// The key itself says the unit, so no configuration changes it.
    pub fn stated(self, unit: Unit) -> Key {
        Key { stated: true, ..self.assumed(unit) }
    }

    /// The format's convention gives the unit, and the message or a setting may change it.
    pub fn assumed(mut self, unit: Unit) -> Key {
        self.field.unit = Some(unit);
        self
    }

    pub fn part(self, part: impl Into<String>) -> Key {
        Key { part: part.into(), ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Field)) -> Key {
        change(&mut self.field);
        self
    }
}

impl Mapping {
    pub fn new(path: &str, field: Field) -> Mapping {
        // Stores hold this hash, so its text must stay as it is.
        let meaning = format!("{path} {} {}", field.scale, field.unit.map_or("", Unit::symbol));
        let identity = xxhash_rust::xxh3::xxh3_64(meaning.as_bytes());
        Mapping {
            unit_is_known: field.unit.is_some(),
            part: String::new(),
            path: path.to_owned(),
            identity,
            field,
        }
    }
}

impl Rules {
    /// A field with `from` replaces the format's keys for its attribute, and whatever else the
    /// format took that key for.
    pub fn new(keys: Vec<Key>, fields: &[Field], source_units: &[Unit], schema: &Schema) -> Rules {
        // What a format assumes for the keys that it knows is its convention for all others.
        let assumed = keys.iter().filter(|key| !key.stated).filter_map(|key| key.field.unit);
        let conventions: Vec<_> = assumed.collect();
        let general = |attr| Evidence {
            general_setting: units::fitting(schema, attr, source_units),
            convention: units::fitting(schema, attr, &conventions),
            ..Evidence::default()
        };
        let mut rules = Rules::default();
        for field in fields {
            let Some(path) = &field.from else { continue };
            let known = keys.iter().find(|key| key.is(path) && key.field.unit.is_some());
            let name = match known {
                Some(key) => key.stated_unit(schema, field.attr),
                None => units::in_name(schema, field, path),
            };
            let is_daily =
                field.attr == Attr::RAIN_TOTAL && known.is_some_and(|key| key.field.daily);
            let evidence = Evidence { own_setting: field.unit, name, ..general(field.attr) };
            let field = Field { daily: field.daily || is_daily, ..field.clone() };
            rules.map(path, field, evidence, String::new());
        }
        for key in keys {
            if fields.iter().any(|field| field.from.as_ref().is_some_and(|from| key.is(from))) {
                continue;
            }
            if let Some(label) = key.label {
                rules.add(&key.path, Rule::Label(label));
                continue;
            }
            let Some(attr) = schema.find(&key.attribute) else {
                rules.offered.push((key.path, key.attribute));
                continue;
            };
            let mut evidence = Evidence { name: key.stated_unit(schema, attr), ..general(attr) };
            let field = match fields.iter().find(|field| field.attr == attr) {
                Some(field) if field.from.is_some() && key.part.is_empty() => continue,
                Some(field) if field.from.is_none() => {
                    evidence.general_setting = field.unit.or(evidence.general_setting);
                    adjusted(key.field, field)
                }
                _ => Field { attr, ..key.field },
            };
            rules.map(&key.path, field, evidence, key.part);
        }
        rules
    }

    fn map(&mut self, path: &str, field: Field, evidence: Evidence, part: String) {
        let mapping = Mapping::new(path, Field { unit: evidence.unit(), ..field });
        let unit_is_known = evidence.fixed().is_some();
        self.add(path, Rule::Value(Mapping { unit_is_known, part, ..mapping }));
    }

    /// The attribute that the format would read under this path, if it were declared.
    pub fn offered(&self, path: &str) -> Option<&str> {
        let matches = |pattern: &str| match pattern.strip_prefix("*.") {
            Some(rest) => path.split_once('.').is_some_and(|it| it.1.eq_ignore_ascii_case(rest)),
            None => path.eq_ignore_ascii_case(pattern),
        };
        self.offered.iter().find(|offer| matches(&offer.0)).map(|offer| offer.1.as_str())
    }

    /// `a.b` is `b` within `a`, or a key with a dot in it; `a[0]` and `a.0` are an array's first.
    fn add(&mut self, path: &str, rule: Rule) {
        let index = self.list.len() as u16;
        self.list.push(rule);
        let steps = path.strip_prefix("$.").unwrap_or(path).split(['.', '[', ']']);
        let steps: Vec<_> = steps.filter(|step| !step.is_empty()).collect();
        if steps != [path] && !path.contains('*') {
            self.root.child_mut(path).rules.push(index);
        }
        self.root.add(&steps, index);
    }
}

/// A format's field, adjusted by a source's field that has no `from`.
fn adjusted(own: Field, by: &Field) -> Field {
    Field {
        scale: own.scale * by.scale,
        invert: own.invert != by.invert,
        faults: [&own.faults[..], &by.faults].concat(),
        daily: own.daily || by.daily,
        ..by.clone()
    }
}

impl std::ops::Index<u16> for Rules {
    type Output = Rule;
    fn index(&self, index: u16) -> &Rule {
        &self.list[usize::from(index)]
    }
}

impl Node {
    /// The child under `key`, in any letter case.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&Node> {
        let key = key.as_bytes();
        let (peers, [first, last]) = (self.children.get(key.len())?, ends(key));
        for child in peers {
            if first | child.case[0] == child.ends[0]
                && last | child.case[1] == child.ends[1]
                && (key.len() <= 16 || child.key.as_bytes().eq_ignore_ascii_case(key))
            {
                return Some(&child.node);
            }
        }
        None
    }

    pub fn has_children(&self) -> bool {
        !self.children.is_empty() || self.any.is_some()
    }

    /// A `*` also matches the keys that earlier paths have named.
    fn add(&mut self, steps: &[&str], rule: u16) {
        match steps.split_first() {
            None => self.rules.push(rule),
            Some((&"*", rest)) => {
                let named = self.children.iter_mut().flatten().filter(|_| !rest.is_empty());
                named.for_each(|child| child.node.add(rest, rule));
                self.any.get_or_insert_default().add(rest, rule);
            }
            Some((key, rest)) => self.child_mut(key).add(rest, rule),
        }
    }

    fn child_mut(&mut self, key: &str) -> &mut Node {
        let key = key.to_ascii_lowercase();
        if self.children.len() <= key.len() {
            self.children.resize_with(key.len() + 1, Vec::new);
        }
        let peers = &mut self.children[key.len()];
        let at = peers.iter().position(|child| *child.key == key).unwrap_or_else(|| {
            peers.push(Child::new(key));
            peers.len() - 1
        });
        &mut peers[at].node
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_any_length_is_found_in_any_letter_case_and_by_no_other_bytes() {
        for length in 1..=24 {
            let (name, mut root) = (&"a_1:k@q-temp[z]9 ratio_x"[..length], Node::default());
            root.child_mut(name);
            for (at, byte) in (0..length).flat_map(|at| (0..128).map(move |byte| (at, byte))) {
                let mut key = name.as_bytes().to_vec();
                key[at] = byte;
                assert_eq!(
                    root.get(str::from_utf8(&key).unwrap()).is_some(),
                    key.eq_ignore_ascii_case(name.as_bytes())
                );
            }
        }
    }
}
