//! The latest value of each attribute of one sensor.

use crate::engine::{self, Point};
use crate::event::{Attr, AttrSet, Kind, Milli, Schema, Text, Value};

#[derive(Default)]
pub(in crate::gateway) struct LatestValues {
    /// The attributes that are the engine's [dimensions](Attr::is_dimension).
    point: Point,
    rare: Option<Box<RareValues>>,
}

/// What most sensors do not have.
#[derive(Default)]
struct RareValues {
    /// The further attributes, 64 to a point.
    points: [Point; 3],
    /// The points have only the hashes of these.
    texts: Vec<(Attr, Text)>,
}

/// An attribute's place within its point.
fn dimension(attr: Attr) -> engine::Attr {
    engine::Attr(attr.0 % 64)
}

impl LatestValues {
    pub fn point(&self) -> &Point {
        &self.point
    }

    #[inline]
    fn point_of(&self, attr: Attr) -> Option<&Point> {
        match usize::from(attr.0 / 64).checked_sub(1) {
            None => Some(&self.point),
            Some(further) => Some(&self.rare.as_ref()?.points[further]),
        }
    }

    #[inline]
    fn point_mut(&mut self, attr: Attr) -> &mut Point {
        match usize::from(attr.0 / 64).checked_sub(1) {
            None => &mut self.point,
            Some(further) => &mut self.rare.get_or_insert_default().points[further],
        }
    }

    pub fn attrs(&self) -> AttrSet {
        let further = self.rare.as_ref().map(|rare| rare.points.each_ref().map(Point::attrs));
        let [second, third, fourth] = further.unwrap_or_default();
        AttrSet::from_words([self.point.attrs(), second, third, fourth])
    }

    pub(super) fn set(&mut self, attr: Attr, value: &Value) {
        self.point_mut(attr).set(dimension(attr), value.key());
        if let Value::Text(text) = value {
            let texts = &mut self.rare.get_or_insert_default().texts;
            texts.retain(|(known, _)| *known != attr);
            texts.push((attr, text.clone()));
        }
    }

    pub(super) fn unset(&mut self, attr: Attr) {
        if self.key(attr).is_some() {
            self.point_mut(attr).unset(dimension(attr));
        }
    }

    pub(super) fn clear(&mut self) {
        self.point.clear();
        if let Some(rare) = &mut self.rare {
            rare.points.iter_mut().for_each(Point::clear);
            rare.texts.clear();
        }
    }

    /// The value as the engine compares it.
    #[inline]
    pub fn key(&self, attr: Attr) -> Option<i64> {
        self.point_of(attr)?.get(dimension(attr))
    }

    pub fn flag(&self, attr: Attr) -> Option<bool> {
        self.key(attr).map(|key| key != 0)
    }

    pub fn get(&self, attr: Attr, schema: &Schema) -> Option<Value> {
        let key = self.key(attr)?;
        Some(match schema[attr].kind {
            Kind::Number => Value::Number(Milli(key)),
            Kind::Boolean => Value::Bool(key != 0),
            Kind::Text => {
                Value::Text(self.rare.as_ref()?.texts.iter().find(|text| text.0 == attr)?.1.clone())
            }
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
