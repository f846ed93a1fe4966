//! Reading one announcement: the JSON that a device publishes for Home Assistant's MQTT discovery.
//!
//! ```text
//! homeassistant/sensor/loft/temperature/config
//!     {"~":"loft","stat_t":"~/temperature","dev_cla":"temperature","unit_of_meas":"°C",
//!      "dev":{"ids":"a4cf12","name":"Loft"}}
//! ```
//!
//! Each value of a device is an *entity*. An announcement holds one, or with the component `device`
//! all that a device has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::decode::Cause;
use crate::decode::refusal::Fault;

const MAX_AVAILABILITY_TOPICS: usize = 8;
/// The longest name, unit, topic or state in an announcement.
const MAX_TEXT_BYTES: usize = 256;

/// What is kept of an announcement, in memory and in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Announcement {
    /// The topic's node and the device's own id. A broker's ACL can hold a device to its node, and
    /// then no other can add to its entities.
    pub device_key: Box<str>,
    pub device_name: Box<str>,
    pub area: Box<str>,
    pub entities: Vec<Entity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entity {
    /// Empty for the value that is the device's very purpose, such as a door contact's.
    pub name: Box<str>,
    /// Its level of the topic, or its key in a whole device's announcement.
    pub id: Box<str>,
    /// Home Assistant's `device_class`.
    pub class: Box<str>,
    pub unit: Box<str>,
    pub is_total: bool,
    /// Whether it is about the device itself, and not about its surroundings.
    pub is_diagnostic: bool,
    pub state: Feed,
    /// Seconds after which its value is out of date.
    pub expires_after: Option<u32>,
    /// Seconds after which it is off again, for a detector that only ever says that it is on.
    pub off_delay: Option<u32>,
    pub availability: Vec<Feed>,
    pub availability_mode: AvailabilityMode,
}

/// Which of an entity's topics of availability must say that it is there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum AvailabilityMode {
    All,
    Any,
    #[default]
    Latest,
}

/// A topic, and how to get one value out of its messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Feed {
    pub topic: Box<str>,
    pub template: Box<str>,
    /// For a value that is true or false, the texts of the two.
    pub on_off: Option<(Box<str>, Box<str>)>,
}

/// The levels of `PREFIX/component/[node/]object/config`.
#[derive(Clone, Copy)]
pub(super) struct Address<'a> {
    component: &'a str,
    node: &'a str,
    object: &'a str,
}

/// The keys that eaves reads, each also under its abbreviation.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Keys {
    #[serde(rename = "~")]
    base_topic: Option<String>,
    #[serde(alias = "p")]
    platform: Option<String>,
    #[serde(alias = "dev")]
    device: Option<Device>,
    #[serde(alias = "o")]
    origin: Option<Origin>,
    #[serde(alias = "cmps")]
    components: BTreeMap<String, Keys>,
    name: Value,
    #[serde(alias = "dev_cla")]
    device_class: Option<String>,
    #[serde(alias = "stat_cla")]
    state_class: Option<String>,
    #[serde(alias = "ent_cat")]
    entity_category: Option<String>,
    #[serde(alias = "unit_of_meas")]
    unit_of_measurement: Option<String>,
    #[serde(alias = "stat_t")]
    state_topic: Option<String>,
    #[serde(alias = "val_tpl")]
    value_template: Option<String>,
    #[serde(alias = "pl_on")]
    payload_on: Value,
    #[serde(alias = "pl_off")]
    payload_off: Value,
    #[serde(alias = "exp_aft")]
    expire_after: Value,
    #[serde(alias = "off_dly")]
    off_delay: Value,
    #[serde(alias = "avty")]
    availability: Option<OneOrMany<Keys>>,
    #[serde(alias = "avty_mode")]
    availability_mode: AvailabilityMode,
    #[serde(alias = "avty_t")]
    availability_topic: Option<String>,
    #[serde(alias = "avty_tpl")]
    availability_template: Option<String>,
    #[serde(alias = "pl_avail")]
    payload_available: Value,
    #[serde(alias = "pl_not_avail")]
    payload_not_available: Value,
    #[serde(alias = "t")]
    topic: Option<String>,
    #[serde(alias = "temp_unit")]
    temperature_unit: Option<String>,
    #[serde(alias = "curr_temp_t")]
    current_temperature_topic: Option<String>,
    #[serde(alias = "curr_temp_tpl")]
    current_temperature_template: Option<String>,
    #[serde(alias = "curr_hum_t")]
    current_humidity_topic: Option<String>,
    #[serde(alias = "curr_hum_tpl")]
    current_humidity_template: Option<String>,
    #[serde(alias = "temp_stat_t")]
    temperature_state_topic: Option<String>,
    #[serde(alias = "temp_stat_tpl")]
    temperature_state_template: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Device {
    #[serde(alias = "ids")]
    identifiers: Value,
    #[serde(alias = "cns")]
    connections: Value,
    name: Value,
    #[serde(alias = "sa")]
    suggested_area: Value,
}

#[derive(Deserialize)]
struct Origin {
    name: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMany<T> {
    Many(Vec<T>),
    One(Box<T>),
}

impl<'a> Address<'a> {
    /// `topic` is what follows the prefix. There is no address unless it is an announcement's.
    pub fn parse(topic: &'a str) -> Option<Address<'a>> {
        let (component, rest) = topic.strip_suffix("/config")?.split_once('/')?;
        let (node, object) = rest.split_once('/').unwrap_or(("", rest));
        (!object.contains('/')).then_some(Address { component, node, object })
    }
}

impl Announcement {
    /// There is none in an empty payload, which is a removal, in one that holds no measurement, such
    /// as a switch's, and in one of eaves' own.
    pub fn parse(address: Address, payload: &str) -> Result<Option<Announcement>, Fault> {
        let is_measuring = ["sensor", "binary_sensor", "climate", "device"];
        if payload.is_empty() || !is_measuring.contains(&address.component) {
            return Ok(None);
        }
        let keys: Keys = serde_json::from_str(payload).map_err(|error| match error.is_data() {
            true => {
                Fault::malformed("a key of the announcement has the wrong type, or comes twice")
            }
            false => Fault::malformed("the announcement is not JSON"),
        })?;
        if keys.origin.as_ref().is_some_and(|origin| origin.name.as_deref() == Some("eaves")) {
            return Ok(None);
        }
        let mut entities = Vec::new();
        let mut node = address.node;
        if address.component == "device" {
            node = if node.is_empty() { address.object } else { node };
            // A component with nothing but its platform is one that is being removed.
            for (id, own) in keys.components.iter().filter(|(_, own)| !own.is_removal(&keys)) {
                let component = own.platform.as_deref().unwrap_or_default();
                own.add_entities(component, id, &keys, &mut entities)?;
            }
        } else {
            keys.add_entities(address.component, address.object, &keys, &mut entities)?;
        }
        if entities.is_empty() {
            return Ok(None);
        }
        let Some(device) = &keys.device else {
            // An entity of no device is a device of its own.
            let name = text(&keys.name).unwrap_or(address.object.to_owned());
            return Announcement::new([node, address.object], &name, "", entities).map(Some);
        };
        let id = first_text(&device.identifiers).or_else(|| last_text(&device.connections[0]));
        let id = id.ok_or(Fault::new(Cause::NoSensor, "the announced device has no identifier"))?;
        let (name, area) = (text(&device.name), text(&device.suggested_area));
        let (name, area) = (name.unwrap_or_default(), area.unwrap_or_default());
        Announcement::new([node, &id], &name, &area, entities).map(Some)
    }

    fn new(
        key: [&str; 2],
        name: &str,
        area: &str,
        entities: Vec<Entity>,
    ) -> Result<Announcement, Fault> {
        Ok(Announcement {
            device_key: format!("{}/{}", bounded(key[0])?, bounded(key[1])?).into(),
            device_name: bounded(name.trim())?,
            area: bounded(area.trim())?,
            entities,
        })
    }
}

/// The state topic and the unit in the announcement of a single value. `topic` is what follows the
/// prefix.
pub(in crate::decode) fn announced_unit(
    topic: &str,
    payload: &str,
) -> Option<(Box<str>, Box<str>)> {
    let entity = Announcement::parse(Address::parse(topic)?, payload).ok()??.entities.pop()?;
    Some((entity.state.topic, entity.unit))
}

impl Keys {
    fn is_removal(&self, device: &Keys) -> bool {
        let topics = [&self.state_topic, &self.current_temperature_topic, &self.value_template];
        let has_class = self.device_class.is_some() && device.state_topic.is_some();
        topics.iter().all(|key| key.is_none()) && !has_class
    }

    /// `shared` has the keys that a whole device's announcement states once for all its entities.
    fn add_entities(
        &self,
        component: &str,
        id: &str,
        shared: &Keys,
        entities: &mut Vec<Entity>,
    ) -> Result<(), Fault> {
        if self.entity_category.as_deref() == Some("config") {
            return Ok(());
        }
        let base = self.base_topic.as_deref().or(shared.base_topic.as_deref()).unwrap_or_default();
        let has_own = self.availability.is_some() || self.availability_topic.is_some();
        let presence = if has_own { self } else { shared };
        let entity = |name: &str, class: &str, unit: &str, state| {
            Ok::<_, Fault>(Entity {
                name: bounded(name)?,
                id: bounded(id)?,
                class: bounded(class)?,
                unit: bounded(unit)?,
                is_total: self.state_class.as_ref().is_some_and(|it| it.starts_with("total")),
                is_diagnostic: self.entity_category.as_deref() == Some("diagnostic"),
                state,
                expires_after: seconds(&self.expire_after),
                off_delay: seconds(&self.off_delay),
                availability: presence.availability_feeds(base)?,
                availability_mode: presence.availability_mode,
            })
        };
        let name = text(&self.name).unwrap_or_default();
        match component {
            "sensor" | "binary_sensor" => {
                let topic = self.state_topic.as_ref().or(shared.state_topic.as_ref());
                let topic = topic.ok_or(Fault::malformed("the announcement has no state_topic"))?;
                let on_off = [(&self.payload_on, "ON"), (&self.payload_off, "OFF")];
                let on_off = (component == "binary_sensor").then_some(on_off);
                let state = Feed::new(base, topic, &self.value_template, on_off)?;
                let class = self.device_class.as_deref().unwrap_or_default();
                let unit = self.unit_of_measurement.as_deref().unwrap_or_default();
                entities.push(entity(&name, class, unit, state)?);
            }
            "climate" => {
                let degrees = self.temperature_unit.as_deref().unwrap_or_default();
                for (class, unit, topic, template) in [
                    (
                        "temperature",
                        degrees,
                        &self.current_temperature_topic,
                        &self.current_temperature_template,
                    ),
                    (
                        "humidity",
                        "%",
                        &self.current_humidity_topic,
                        &self.current_humidity_template,
                    ),
                    (
                        "setpoint",
                        degrees,
                        &self.temperature_state_topic,
                        &self.temperature_state_template,
                    ),
                ] {
                    let Some(topic) = topic else { continue };
                    let template = if template.is_some() { template } else { &self.value_template };
                    entities.push(entity(
                        &name,
                        class,
                        unit,
                        Feed::new(base, topic, template, None)?,
                    )?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn availability_feeds(&self, base: &str) -> Result<Vec<Feed>, Fault> {
        let feed = |keys: &Keys, topic: &Option<String>, template| {
            let states =
                [(&keys.payload_available, "online"), (&keys.payload_not_available, "offline")];
            Feed::new(base, topic.as_deref().unwrap_or_default(), template, Some(states))
        };
        let listed = match &self.availability {
            Some(OneOrMany::Many(entries)) => &entries[..],
            Some(OneOrMany::One(entry)) => std::slice::from_ref(&**entry),
            None if self.availability_topic.is_none() => &[],
            None => {
                return Ok(vec![feed(
                    self,
                    &self.availability_topic,
                    &self.availability_template,
                )?]);
            }
        };
        if listed.len() > MAX_AVAILABILITY_TOPICS {
            return Err(Fault::new(
                Cause::TooLong,
                "an entity has at most 8 topics of availability",
            ));
        }
        listed.iter().map(|entry| feed(entry, &entry.topic, &entry.value_template)).collect()
    }
}

impl Feed {
    /// `on_off` has each of the two states as announced, and its default.
    fn new(
        base: &str,
        topic: &str,
        template: &Option<String>,
        on_off: Option<[(&Value, &str); 2]>,
    ) -> Result<Feed, Fault> {
        let topic = match (topic.strip_prefix('~'), topic.strip_suffix('~')) {
            (Some(end), _) => format!("{base}{end}"),
            (_, Some(start)) => format!("{start}{base}"),
            _ => topic.to_owned(),
        };
        // A broker hangs up on a subscription with a control character.
        let is_odd = |c: char| matches!(c, '#' | '+') || c.is_control();
        if topic.is_empty() || topic.starts_with('$') || topic.contains(is_odd) {
            return Err(Fault::malformed(
                "an announced topic must be one plain topic, with no wildcard",
            ));
        }
        let state = |(announced, default): (&Value, &str)| {
            bounded(text(announced).as_deref().unwrap_or(default))
        };
        let on_off = match on_off {
            Some([on, off]) => Some((state(on)?, state(off)?)),
            None => None,
        };
        let template = template.as_deref().unwrap_or_default().into();
        Ok(Feed { topic: bounded(&topic)?, template, on_off })
    }
}

fn bounded(text: &str) -> Result<Box<str>, Fault> {
    match text.len() <= MAX_TEXT_BYTES {
        true => Ok(text.into()),
        false => {
            Err(Fault::new(Cause::TooLong, "an announced name or topic has at most 256 bytes"))
        }
    }
}

/// Home Assistant takes a number or a boolean wherever it expects text.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn first_text(value: &Value) -> Option<String> {
    text(value).or_else(|| text(&value[0]))
}

fn last_text(value: &Value) -> Option<String> {
    text(value.as_array()?.last()?)
}

fn seconds(value: &Value) -> Option<u32> {
    text(value)?.parse().ok().filter(|seconds| *seconds > 0)
}
