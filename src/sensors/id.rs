//! How sensors and sources are referred to.

use std::ops::{Index, IndexMut};

use crate::event::{Name, Zone};

/// Begins the name of a sensor that stands for one of the gateway's own troubles.
const TROUBLE: &str = "trouble: ";

/// A sensor's number within one run. Once the sensor is retired, the number may go to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SensorId(pub(super) u32);

/// A source's place in the list of sources that is in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(u32);

/// A connection that queues readings while the gateway cannot reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Feed {
    OwnBroker,
    /// The broker of sources that have one of their own, by its name.
    SourceBroker(Box<str>),
    /// The link toward this gateway.
    Gateway(Box<Name>),
}

/// Which sensor, and where; or a zone, as the subject of a profile with `per`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// `None` for this gateway's own.
    pub gateway: Option<Box<Name>>,
    pub name: Name,
    pub zone: Option<Zone>,
}

/// A value for each of some sensors.
#[derive(Debug)]
pub struct PerSensor<T>(Vec<Option<T>>);

impl SensorId {
    /// Ids are small and dense, so this suits a vector.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl SourceId {
    pub fn at(index: usize) -> SourceId {
        SourceId(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Identity {
    /// One of this gateway's sensors, in no zone.
    pub fn local(name: Name) -> Identity {
        Identity { gateway: None, name, zone: None }
    }

    pub fn of_zone(zone: Zone) -> Identity {
        Identity { gateway: None, name: Name::NONE, zone: Some(zone) }
    }

    /// The zone that it stands for, if it is no sensor.
    #[inline]
    pub fn as_zone(&self) -> Option<&Zone> {
        self.zone.as_ref().filter(|_| self.name.is_empty())
    }

    #[inline]
    pub fn is_zone(&self) -> bool {
        self.name.is_empty()
    }

    /// The sensor with this [key](Identity::key), in no zone.
    pub fn from_key(key: &str) -> Option<Identity> {
        let (gateway, name) = match key.split_once('/') {
            Some(("", zone)) => return Zone::new(zone).ok().map(Identity::of_zone),
            Some((gateway, name)) => (Some(Box::new(Name::new(gateway).ok()?)), name),
            None => (None, key),
        };
        Some(Identity { gateway, name: Name::new(name).ok()?, zone: None })
    }

    /// Its name among the sensors of all gateways: `name` here, `gateway/name` elsewhere. That of a
    /// zone begins with `/`.
    pub fn key(&self) -> Box<str> {
        match (&self.gateway, self.as_zone()) {
            (_, Some(zone)) => format!("/{zone}").into(),
            (None, _) => self.name.as_str().into(),
            (Some(gateway), _) => format!("{gateway}/{}", self.name).into(),
        }
    }

    /// What one of the gateway's own troubles is about: its words up to the reason or the advice,
    /// which may change while it lasts.
    pub fn subject_of(trouble: &str) -> &str {
        let ends = [": ", "; "].into_iter().filter_map(|mark| trouble.find(mark));
        &trouble[..ends.min().unwrap_or(trouble.len())]
    }

    /// The name of the sensor that stands for a trouble.
    pub fn name_for_trouble(trouble: &str) -> Name {
        Name::lossy(&[TROUBLE, Identity::subject_of(trouble)].concat())
    }

    /// The name that input gives a sensor, unless it is none or would pass for a trouble's.
    pub fn name_from_input(text: &str) -> Option<Name> {
        Name::new(text).ok().filter(|name| !name.starts_with(TROUBLE))
    }

    /// The subject of the trouble that it stands for, if it is no real sensor.
    pub fn trouble(&self) -> Option<&str> {
        self.name.strip_prefix(TROUBLE)
    }

    pub fn is_local(&self) -> bool {
        self.gateway.is_none()
    }
}

impl<T> Default for PerSensor<T> {
    fn default() -> PerSensor<T> {
        PerSensor(Vec::new())
    }
}

impl<T> PerSensor<T> {
    #[inline]
    pub fn get(&self, id: SensorId) -> Option<&T> {
        self.0.get(id.index())?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, id: SensorId) -> Option<&mut T> {
        self.0.get_mut(id.index())?.as_mut()
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, id: SensorId, make: impl FnOnce() -> T) -> &mut T {
        if self.0.len() <= id.index() {
            self.0.resize_with(id.index() + 1, || None);
        }
        self.0[id.index()].get_or_insert_with(make)
    }

    pub fn remove(&mut self, id: SensorId) -> Option<T> {
        self.0.get_mut(id.index())?.take()
    }

    pub fn iter(&self) -> impl Iterator<Item = (SensorId, &T)> {
        (0..).zip(&self.0).filter_map(|(id, value)| Some((SensorId(id), value.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (SensorId, &mut T)> {
        (0..).zip(&mut self.0).filter_map(|(id, value)| Some((SensorId(id), value.as_mut()?)))
    }
}

impl<T> Index<SensorId> for PerSensor<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: SensorId) -> &T {
        self.get(id).expect("an id is used only while its sensor is there")
    }
}

impl<T> IndexMut<SensorId> for PerSensor<T> {
    #[inline]
    fn index_mut(&mut self, id: SensorId) -> &mut T {
        self.get_mut(id).expect("an id is used only while its sensor is there")
    }
}
