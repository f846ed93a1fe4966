//! One announced device, and the plan by which its messages are read.
//!
//! The plan depends only on which entities there are, never on the order in which they came. An
//! attribute that the device has once is its own. Where it has several, the one with the plain name
//! is, and each other is a part: a sensor of its own, named by its qualifier.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::announcement::{Announcement, AvailabilityMode, Entity, Feed};
use super::role::{self, Role};
use super::template::Template;
use crate::decode::Source;
use crate::decode::keys::Mapping;
use crate::decode::refusal::Fault;
use crate::event::Schema;
use crate::time::Span;

#[derive(Debug, Default)]
pub(super) struct Device {
    /// By their topics.
    announcements: BTreeMap<Box<str>, (Announcement, Vec<Arc<Channel>>)>,
}

/// An entity that is an attribute, made ready to be read.
#[derive(Debug)]
pub(super) struct Channel {
    pub role: Role,
    id: Box<str>,
    pub state: Reader,
    pub mapping: Mapping,
    pub expires_after: Option<Span>,
    pub off_delay: Option<Span>,
    pub availability: Vec<Reader>,
    pub availability_mode: AvailabilityMode,
}

/// A feed with its template parsed.
#[derive(Debug)]
pub(super) struct Reader {
    pub feed: Feed,
    pub template: Template,
}

/// Which sensor of a device a channel belongs to.
#[derive(Clone, Debug)]
pub(super) struct Binding {
    /// Empty for the device's own sensor.
    pub part: Box<str>,
    pub channel: Arc<Channel>,
}

impl Reader {
    fn new(feed: &Feed) -> Result<Reader, Fault> {
        Ok(Reader { template: Template::parse(&feed.template)?, feed: feed.clone() })
    }
}

impl Channel {
    /// All that decides how it reads a message, whatever the topic.
    pub fn shape(&self) -> String {
        let Feed { template, on_off, topic: _ } = &self.state.feed;
        format!("{:?}", (template, on_off, &self.mapping.field, self.off_delay))
    }

    fn new(entity: &Entity, role: Role) -> Result<Channel, Fault> {
        let span = |seconds: u32| Span::seconds(seconds.into());
        Ok(Channel {
            id: entity.id.clone(),
            state: Reader::new(&entity.state)?,
            mapping: Mapping::new(&entity.state.template, role.field.clone()),
            expires_after: entity.expires_after.map(span),
            off_delay: entity.off_delay.filter(|_| entity.state.on_off.is_some()).map(span),
            availability: entity.availability.iter().map(Reader::new).collect::<Result<_, _>>()?,
            availability_mode: entity.availability_mode,
            role,
        })
    }
}

impl Binding {
    /// Whether it is the device's own only because no second one has been announced so far.
    pub fn is_provisional(&self) -> bool {
        self.part.is_empty() && !self.channel.role.qualifier.is_empty()
    }
}

impl Device {
    /// Takes an announcement, and returns why some of its entities cannot be read.
    pub fn insert(
        &mut self,
        topic: &str,
        announcement: Announcement,
        source: &Source,
        schema: &Schema,
    ) -> Vec<Fault> {
        let (mut channels, mut faults) = (Vec::new(), Vec::new());
        for entity in &announcement.entities {
            let label = role::label(entity, &announcement.device_name);
            let role = Role::of(entity, label, source, schema).transpose();
            match role.map(|role| Channel::new(entity, role?)) {
                Some(Ok(channel)) => channels.push(Arc::new(channel)),
                Some(Err(fault)) => faults.push(fault),
                None => {}
            }
        }
        self.announcements.insert(topic.into(), (announcement, channels));
        faults
    }

    pub fn remove(&mut self, topic: &str) -> Option<Announcement> {
        self.announcements.remove(topic).map(|(announcement, _)| announcement)
    }

    pub fn announcement(&self, topic: &str) -> Option<&Announcement> {
        self.announcements.get(topic).map(|(announcement, _)| announcement)
    }

    pub fn announcements(&self) -> impl Iterator<Item = &Announcement> {
        self.announcements.values().map(|(announcement, _)| announcement)
    }

    pub fn state_topics(&self) -> impl Iterator<Item = &str> {
        self.announcements().flat_map(|it| &it.entities).map(|entity| &*entity.state.topic)
    }

    /// Works out its channels again, under other settings.
    pub fn reconsider(&mut self, source: &Source, schema: &Schema) {
        for (topic, (announcement, _)) in std::mem::take(&mut self.announcements) {
            self.insert(&topic, announcement, source, schema);
        }
    }

    /// The name or area that most of its announcements give it, since some may state none.
    pub fn most_stated<'a>(&'a self, text: impl Fn(&'a Announcement) -> &'a str) -> &'a str {
        let mut counts = BTreeMap::new();
        for stated in self.announcements().map(text).filter(|it| !it.is_empty()) {
            *counts.entry(stated).or_insert(0) += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map_or("", |(stated, _)| stated)
    }

    /// The entities that measure something and are no attribute, each with the name to map it by.
    pub fn unread(&self) -> impl Iterator<Item = (&str, &Entity)> {
        self.announcements.values().flat_map(|(announcement, channels)| {
            let is_read = |it: &Entity| channels.iter().any(|read| read.state.feed == it.state);
            let measures = |it: &Entity| !it.is_diagnostic && (it.unit.len() + it.class.len()) > 0;
            let entities = announcement.entities.iter();
            entities.filter(move |it| measures(it) && !is_read(it)).map(|entity| {
                let label = role::label(entity, &announcement.device_name);
                (if label.is_empty() { &*entity.id } else { label }, entity)
            })
        })
    }

    pub fn plan(&self) -> Vec<Binding> {
        let mut channels: Vec<_> = self.announcements.values().flat_map(|it| &it.1).collect();
        channels.sort_by_key(|it| (it.role.field.attr, &it.role.qualifier, it.role.rank));
        let mut plan = Vec::new();
        for of_attr in channels.chunk_by(|a, b| a.role.field.attr == b.role.field.attr) {
            // A thermostat announces its temperature twice, and a thermometer in two units.
            let mut distinct: Vec<&Arc<Channel>> = Vec::new();
            for channel in of_attr {
                let is_better = |kept: &&Arc<Channel>| {
                    let is_alike = kept.role.qualifier == channel.role.qualifier;
                    kept.state.feed == channel.state.feed
                        || is_alike && kept.role.rank < channel.role.rank
                };
                if !distinct.iter().any(is_better) {
                    distinct.push(channel);
                }
            }
            for alike in distinct.chunk_by(|a, b| a.role.qualifier == b.role.qualifier) {
                let is_plainest = |it: &Channel| {
                    let plain = alike.iter().filter(|other| other.role.id_qualifier.is_empty());
                    plain.map(|other| &other.id).min() == Some(&it.id)
                };
                for &channel in alike {
                    let Role { qualifier, id_qualifier, .. } = &channel.role;
                    let part = match (distinct.len(), alike.len()) {
                        (1, _) if !channel.role.is_remote_unit() => "",
                        (_, 1) => qualifier,
                        _ if is_plainest(channel) => qualifier,
                        _ if qualifier.is_empty() && !id_qualifier.is_empty() => id_qualifier,
                        _ => &channel.id,
                    };
                    plan.push(Binding { part: part.into(), channel: channel.clone() });
                }
            }
        }
        plan
    }
}
