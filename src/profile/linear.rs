//! Sums of multiples, in which like parts are gathered. This is what splits a threshold off.

use super::arithmetic::Real;
use super::term::Node;
use crate::event::Schema;

#[derive(Clone, Debug, Default)]
pub(super) struct Linear {
    /// A part whose factor has become zero stays, since the sum is missing if that part is.
    parts: Vec<(Node, f64)>,
    pub constant: f64,
}

impl From<f64> for Linear {
    fn from(constant: f64) -> Linear {
        Linear { parts: Vec::new(), constant }
    }
}

impl From<Node> for Linear {
    fn from(node: Node) -> Linear {
        match node.constant() {
            Some(constant) => constant.into(),
            None => Linear { parts: vec![(node, 1.0)], constant: 0.0 },
        }
    }
}

impl Linear {
    pub fn as_constant(&self) -> Option<f64> {
        self.parts.is_empty().then_some(self.constant)
    }

    pub fn add(&mut self, other: Linear) {
        self.constant += other.constant;
        for (node, factor) in other.parts {
            match self.parts.iter_mut().find(|(known, _)| *known == node) {
                Some((_, known)) => *known += factor,
                None => self.parts.push((node, factor)),
            }
        }
    }

    pub fn times(mut self, factor: f64) -> Linear {
        self.constant *= factor;
        self.parts.iter_mut().for_each(|(_, own)| *own *= factor);
        self
    }

    /// Whether its first part, in the order of the result's node, is taken away.
    pub fn begins_negative(&mut self, schema: &Schema) -> bool {
        self.sort(schema);
        self.parts.first().is_some_and(|(_, factor)| *factor < 0.0)
    }

    /// Any fixed order would make equal sums equal. This one makes them read as people write them,
    /// with the plain measurement first: `temperature - setpoint`.
    fn sort(&mut self, schema: &Schema) {
        self.parts.sort_by_cached_key(|(node, _)| {
            let text = node.text(schema);
            (text.contains("setpoint"), text.contains(['(', '"']), text)
        });
    }

    pub fn into_node(mut self, schema: &Schema) -> Node {
        if matches!(self.parts[..], [(_, 1.0)]) && self.constant == 0.0 {
            return self.parts.swap_remove(0).0;
        }
        self.sort(schema);
        let parts = self.parts.into_iter().map(|(node, factor)| (node, Real(factor)));
        Node::Sum(parts.collect(), Real(self.constant))
    }
}
