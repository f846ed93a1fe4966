//! The latest value of each attribute of one sensor.

use crate::engine::{self, Point};
use crate::event::{Attr, AttrSet, Kind, Milli, Schema, Text, Value};

#[derive(Default)]
pub(in crate::gateway) struct LatestValues {
    point: Point,
    /// The point has only the hashes of these.
    texts: Vec<(Attr, Text)>,
}

impl LatestValues {
    pub fn point(&self) -> &Point {
        &self.point
    }

    pub fn attrs(&self) -> AttrSet {
        AttrSet(self.point.attrs())
    }

    pub(super) fn set(&mut self, attr: Attr, value: &Value) {
        self.point.set(engine::Attr(attr.0), value.key());
        if let Value::Text(text) = value {
            self.texts.retain(|(known, _)| *known != attr);
            self.texts.push((attr, text.clone()));
        }
    }

    pub(super) fn unset(&mut self, attr: Attr) {
        self.point.unset(engine::Attr(attr.0));
    }

    pub(super) fn clear(&mut self) {
        self.point.clear();
        self.texts.clear();
    }

    /// The value as the engine compares it.
    pub fn key(&self, attr: Attr) -> Option<i64> {
        self.point.get(engine::Attr(attr.0))
    }

    pub fn flag(&self, attr: Attr) -> Option<bool> {
        self.key(attr).map(|key| key != 0)
    }

    pub fn get(&self, attr: Attr, schema: &Schema) -> Option<Value> {
        let key = self.key(attr)?;
        Some(match schema[attr].kind {
            Kind::Number => Value::Number(Milli(key)),
            Kind::Boolean => Value::Bool(key != 0),
            Kind::Text => Value::Text(self.texts.iter().find(|text| text.0 == attr)?.1.clone()),
        })
    }

    /// The values that there are of `attrs`.
    pub fn of<'a>(
        &'a self,
        attrs: AttrSet,
        schema: &'a Schema,
    ) -> impl Iterator<Item = (Attr, Value)> + 'a {
        attrs.iter().filter_map(|attr| Some((attr, self.get(attr, schema)?)))
    }
}
