//! What the configuration says about sources and sensors.

use std::sync::Arc;

use super::formats::UnitStatements;
use super::{Counter, Field, Format, Pattern, PointSensor, Points};
use crate::event::{Attr, AttrSet, Name, Schema, Unit, Zone};
use crate::sensors::{Cause, CauseKind, PointsOfSensor};
use crate::time::Span;

/// One `[[source]]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub transport: Transport,
    /// The name of the broker that its topics are on, unless that is the gateway's own.
    pub broker: Option<Arc<str>>,
    pub format: Format,
    /// The one sensor that it speaks for.
    pub sensor: Option<Name>,
    pub zone: Option<Zone>,
    pub fields: Vec<Field>,
    /// The units of values that come without one, at most one for each quantity.
    pub units: Vec<Unit>,
    /// The names of a `csv` source's columns, if it sends no header.
    pub columns: Vec<String>,
    /// The address of its own device, in a format whose lines begin with one.
    pub address: Option<char>,
    /// What the values mean, if it delivers typed points and no bytes.
    pub points: Arc<Points>,
    /// The port or bus of a wired source.
    pub carrier: Option<Cause>,
    pub stale_after: Option<Span>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Transport {
    /// `<prefix>/in/<sensor>`.
    Inbox {
        prefix: String,
    },
    Mqtt(Vec<Pattern>),
    /// A port or a bus, which a task of its own serves.
    Wired {
        /// What status and logs call it.
        label: String,
        /// How often the task asks for a reading.
        poll: Option<Span>,
    },
}

/// One `[sensor.NAME]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct SensorEntry {
    pub name: Name,
    pub zone: Option<Zone>,
    /// What its source calls it.
    pub device: Option<String>,
    pub stale_after: Option<Span>,
    /// How its rain counter behaves, where that differs from what the source says.
    pub counter: Counter,
}

impl SensorEntry {
    pub fn new(name: Name) -> SensorEntry {
        let counter = Counter::default();
        SensorEntry { name, zone: None, device: None, stale_after: None, counter }
    }
}

impl Source {
    pub fn new(transport: Transport, format: Format) -> Source {
        Source {
            transport,
            broker: None,
            format,
            sensor: None,
            zone: None,
            fields: Vec::new(),
            units: Vec::new(),
            columns: Vec::new(),
            address: None,
            points: Arc::default(),
            carrier: None,
            stale_after: None,
        }
    }

    /// The `json` source that is always there.
    pub fn inbox(prefix: &str) -> Source {
        Source::new(Transport::Inbox { prefix: prefix.to_owned() }, Format::Json)
    }

    /// What status and logs call it.
    pub fn label(&self) -> String {
        match &self.broker {
            Some(broker) => format!("{} at {broker}", self.transport_label()),
            None => self.transport_label(),
        }
    }

    /// The cause if it is a wired source whose device does not answer.
    pub fn own_cause(&self) -> Cause {
        let name = self.label();
        let carrier = self.carrier.clone().filter(|carrier| carrier.name == name);
        carrier.unwrap_or(Cause { kind: CauseKind::Device, name })
    }

    /// The sensors of its listed points. One whose points have limits of silence of their own is
    /// silent only once all of them are.
    pub(super) fn point_sensors(&self, usual_limit: Span) -> Vec<PointsOfSensor> {
        let declare = |sensor: &PointSensor| PointsOfSensor {
            name: sensor.name.clone(),
            zone: sensor.zone.clone(),
            attrs: AttrSet::EMPTY,
            silence_limit: Span::ZERO,
        };
        if !self.points.expire {
            return Vec::new();
        }
        let mut sensors = Vec::from_iter(self.points.sensors.iter().map(declare));
        for point in &self.points.list {
            let limit = point.stale_after.or(self.silence_limit()).unwrap_or(usual_limit);
            let sensor = &mut sensors[point.sensor];
            sensor.attrs.insert(point.field.attr);
            sensor.silence_limit = sensor.silence_limit.max(limit);
        }
        sensors
    }

    fn transport_label(&self) -> String {
        match &self.transport {
            Transport::Inbox { prefix } => format!("{prefix}/in/{{sensor}}"),
            Transport::Mqtt(patterns) => match &patterns[..] {
                [first, rest @ ..] if rest.iter().all(|it| self.is_side_topic(it)) => {
                    first.to_string()
                }
                _ => format!("{} topics", self.format),
            },
            Transport::Wired { label, .. } => label.clone(),
        }
    }

    fn is_side_topic(&self, pattern: &Pattern) -> bool {
        self.format.side_topics.contains(&pattern.to_string().as_str())
    }

    /// The topics that it listens to.
    pub(super) fn patterns(&self) -> Vec<Pattern> {
        match &self.transport {
            Transport::Inbox { .. } => self.label().parse().into_iter().collect(),
            Transport::Mqtt(patterns) => patterns.clone(),
            _ => Vec::new(),
        }
    }

    /// Where its devices say which units they use, unless the configuration says that.
    pub(super) fn unit_statements(&self) -> Option<&'static UnitStatements> {
        self.format.unit_statements.filter(|_| self.units.is_empty())
    }

    /// Whether what a decoder has learnt under `other` still holds for this source.
    pub(super) fn is_decoded_like(&self, other: &Source) -> bool {
        (self.format, &self.columns, self.address, self.has_one_topic())
            == (other.format, &other.columns, other.address, other.has_one_topic())
    }

    /// For a `discovery` source, what the topics of its announcements begin with.
    pub fn announcement_prefix(&self) -> Option<String> {
        let Transport::Mqtt(patterns) = &self.transport else { return None };
        let [pattern] = &patterns[..] else { return None };
        let prefix = pattern.to_string().strip_suffix('#')?.to_owned();
        (!prefix.is_empty() && !prefix.contains(['+', '{'])).then_some(prefix)
    }

    pub(super) fn is_inbox(&self) -> bool {
        matches!(self.transport, Transport::Inbox { .. })
    }

    /// Whether its topics differ in the level that would name an attribute.
    pub fn has_attribute_in_topic(&self) -> bool {
        matches!(&self.transport, Transport::Mqtt(topics) if topics.iter().any(Pattern::varies_attribute))
    }

    pub(super) fn has_one_topic(&self) -> bool {
        matches!(&self.transport, Transport::Mqtt(topics) if matches!(&topics[..], [one] if one.is_exact()))
    }

    /// How its rain counter behaves, as far as the configuration says.
    pub(super) fn rain_counter(&self, schema: &Schema) -> Counter {
        let fields = self.fields.iter().chain(self.points.list.iter().map(|point| &point.field));
        let totals = fields.filter(|field| field.attr == Attr::RAIN_TOTAL);
        totals.fold(Counter::default(), |all, field| all.or(field.counter(schema)))
    }

    pub fn captures_sensor(&self) -> bool {
        matches!(&self.transport, Transport::Mqtt(topics) if topics.iter().any(Pattern::captures_sensor))
    }

    pub fn is_wired(&self) -> bool {
        matches!(self.transport, Transport::Wired { .. })
    }

    /// How often the gateway asks it for a reading.
    pub fn poll(&self) -> Option<Span> {
        match &self.transport {
            Transport::Inbox { .. } | Transport::Mqtt(_) => None,
            Transport::Wired { poll, .. } => *poll,
        }
    }

    /// Its own `stale_after`, or else three missed polls but at least a minute.
    pub(super) fn silence_limit(&self) -> Option<Span> {
        self.stale_after.or(self.poll().map(|poll| Span(poll.0 * 3).max(Span::minutes(1))))
    }
}
