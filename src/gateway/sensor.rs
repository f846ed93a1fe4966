//! What the gateway knows of one sensor.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{ProfileId, Reason, Set};
use crate::engine::{self, Cursor, Point, Scope};
use crate::event::{Attr, AttrSet, Kind, Milli, Name, Schema, Text, Value, Zone};
use crate::time::{Span, Tick};

/// Which sensor, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// `None` for this gateway's own.
    pub gateway: Option<Box<Name>>,
    pub name: Name,
    pub zone: Option<Zone>,
}

pub(super) struct Sensor {
    pub identity: Arc<Identity>,
    /// The scopes around it that some profile watches.
    pub scopes: SmallVec<[Scope; 6]>,
    pub state: State,
    /// Spares the engine a search while its readings cross no bound.
    pub cursor: Cursor,
    /// Every attribute that it has ever sent.
    pub reports: AttrSet,
    pub retained: super::retained::Retained,
    pub heard: Option<Tick>,
    /// When it turned up, until it is heard a second time or the configuration names it.
    pub stray_since: Option<Tick>,
    pub stale_after: Span,
    /// When it goes stale, unless it has already.
    pub silent_at: Option<Tick>,
    /// When its silence timer is set for. That is left early rather than moved with each reading.
    pub armed: Option<Tick>,
    /// Attributes whose latest value was bad, and when each will be forgotten.
    pub doubted: Vec<(Attr, Tick)>,
    /// Attributes forgotten for that, which make it `faulty`.
    pub faulted: AttrSet,
    /// Raised profiles whose `when` is false of it, and that wait for their `until`.
    pub lingering: Set<ProfileId>,
    /// What it lost in the present step.
    pub loss: Option<Loss>,
    /// Where it was, if it has moved in the present step.
    pub former: Option<Arc<Identity>>,
    pub storage: super::persist::Storage,
    pub linkage: super::remote::Linkage,
}

#[derive(Clone, Copy)]
pub(super) struct Loss {
    pub reason: Reason,
    pub attrs: AttrSet,
}

/// The latest value of each attribute.
#[derive(Default)]
pub(super) struct State {
    point: Point,
    /// The point has only the hashes of these.
    texts: Vec<(Attr, Text)>,
}

impl Identity {
    /// Its name among the sensors of all gateways: `name` here, `gateway/name` elsewhere.
    pub fn key(&self) -> Box<str> {
        match &self.gateway {
            None => self.name.as_str().into(),
            Some(gateway) => format!("{gateway}/{}", self.name).into(),
        }
    }
}

impl Sensor {
    pub fn new(identity: Identity, stale_after: Span) -> Sensor {
        Sensor {
            identity: Arc::new(identity),
            scopes: SmallVec::new(),
            state: State::default(),
            cursor: Cursor::default(),
            reports: AttrSet::EMPTY,
            retained: Default::default(),
            heard: None,
            stray_since: None,
            stale_after,
            silent_at: None,
            armed: None,
            doubted: Vec::new(),
            faulted: AttrSet::EMPTY,
            lingering: Set::default(),
            loss: None,
            former: None,
            storage: Default::default(),
            linkage: Default::default(),
        }
    }

    pub fn is_silent(&self) -> bool {
        self.state.flag(Attr::ONLINE) == Some(false)
    }
}

impl State {
    pub fn point(&self) -> &Point {
        &self.point
    }

    pub fn attrs(&self) -> AttrSet {
        AttrSet(self.point.attrs())
    }

    pub fn set(&mut self, attr: Attr, value: &Value) {
        self.point.set(engine::Attr(attr.0), value.key());
        if let Value::Text(text) = value {
            self.texts.retain(|(known, _)| *known != attr);
            self.texts.push((attr, text.clone()));
        }
    }

    pub fn unset(&mut self, attr: Attr) {
        self.point.unset(engine::Attr(attr.0));
    }

    pub fn clear(&mut self) {
        self.point.clear();
        self.texts.clear();
    }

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

    /// The values that it has of `attrs`.
    pub fn values<'a>(
        &'a self,
        attrs: AttrSet,
        schema: &'a Schema,
    ) -> impl Iterator<Item = (Attr, Value)> + 'a {
        attrs.iter().filter_map(|attr| Some((attr, self.get(attr, schema)?)))
    }
}
