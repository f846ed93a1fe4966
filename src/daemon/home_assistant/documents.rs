//! Discovery documents and state payloads.
//!
//! Home Assistant evaluates templates, so no template holds a name from outside but an attribute's,
//! which is lower-case ASCII. It keeps an entity's history under its id, so ids must not change.

use std::fmt::{self, Write};

use serde_json::{Map, Value as Json, json};

use crate::config::{Config, HomeAssistantSettings};
use crate::daemon::topics::Topics;
use crate::event::{Attr, Attribute, Kind, Quantity, Value, Zone};
use crate::gateway::{Health, ProfileState, SensorView};
use crate::profile::ProfileKey;
use crate::topics::Topic;

const GATEWAY_IS_UP: &str = "{{ 'online' if value_json.online else 'offline' }}";
const SENSOR_IS_UP: &str = "{{ 'offline' if value_json.health == 'silent' else 'online' }}";

/// A topic and what is to be retained there.
pub type Retained = (String, String);

pub struct Documents<'a> {
    pub config: &'a Config,
    pub settings: &'a HomeAssistantSettings,
    pub topics: &'a Topics,
}

/// A name in the characters that an id may have. Other bytes become `_` and two hex digits, so no
/// two names share an id, and `__` is free to separate them.
fn escaped(name: &str) -> impl fmt::Display + '_ {
    fmt::from_fn(move |f| {
        name.bytes().try_for_each(|byte| match byte.is_ascii_alphanumeric() || byte == b'-' {
            true => f.write_char(byte.into()),
            false => write!(f, "_{byte:02x}"),
        })
    })
}

/// An attribute's name for people, and its device class.
fn describe(attr: Attr, attribute: &Attribute) -> (String, Option<&'static str>) {
    let (name, class) = match attr {
        Attr::TEMPERATURE => ("Temperature", "temperature"),
        Attr::HUMIDITY => ("Humidity", "humidity"),
        Attr::PRESSURE => ("Pressure", "atmospheric_pressure"),
        Attr::CO2 => ("Carbon dioxide", "carbon_dioxide"),
        Attr::WIND_SPEED => ("Wind speed", "wind_speed"),
        Attr::ILLUMINANCE => ("Illuminance", "illuminance"),
        Attr::BATTERY => ("Battery", "battery"),
        Attr::RAIN_TOTAL => ("Rain total", "precipitation"),
        Attr::RAIN_RATE => ("Rain rate", "precipitation_intensity"),
        Attr::RAIN_1H => ("Rain in the last hour", "precipitation"),
        Attr::RAIN_24H => ("Rain in the last 24 hours", "precipitation"),
        Attr::RAINING => ("Raining", "moisture"),
        Attr::OPEN => ("Opening", "opening"),
        Attr::OCCUPIED => ("Occupancy", "occupancy"),
        Attr::FLOOD if attribute.name == "flood" && attribute.kind == Kind::Boolean => {
            ("Flood", "moisture")
        }
        Attr::ONLINE => ("Connectivity", "connectivity"),
        Attr::FAULTY => ("Fault", "problem"),
        _ => {
            // Any other unit leaves open what is measured: a percentage, a length, a speed.
            let class = match attribute.unit.map(|unit| unit.quantity()) {
                Some(Quantity::Temperature) => Some("temperature"),
                Some(Quantity::Pressure) => Some("pressure"),
                _ => None,
            };
            let mut name = attribute.name.replace('_', " ");
            name[..1].make_ascii_uppercase();
            return (name, class);
        }
    };
    (name.to_owned(), Some(class))
}

fn switch(is_on: bool) -> &'static str {
    if is_on { "ON" } else { "OFF" }
}

impl Documents<'_> {
    /// `kind` is `sensor` or `profile`.
    pub fn state_topic(&self, kind: &str, name: &str) -> String {
        self.topics.of(Topic::HomeAssistant, &[&self.config.gateway.id, kind, name].join("/"))
    }

    pub fn reading_topic(&self, sensor: &str, attr: Attr) -> String {
        let (component, object) = self.reading_id(sensor, attr);
        self.topic(component, &object)
    }

    /// The entity for one attribute of one sensor.
    pub fn reading(&self, sensor: &str, zone: Option<&Zone>, attr: Attr) -> Retained {
        let attribute = &self.config.gateway.schema[attr];
        let ((name, class), state) =
            (describe(attr, attribute), self.state_topic("sensor", sensor));
        let mut availability = vec![self.gateway_is_up()];
        // The connectivity of a silent sensor stays available, so that it shows as off.
        if attr != Attr::ONLINE {
            availability.push(json!({"topic": state, "value_template": SENSOR_IS_UP}));
        }
        let is_number = attribute.kind == Kind::Number;
        let trend = if attr == Attr::RAIN_TOTAL { "total_increasing" } else { "measurement" };
        let is_diagnostic = matches!(attr, Attr::BATTERY | Attr::ONLINE | Attr::FAULTY);
        let identifier = format!("{}__sensor__{}", self.node(), escaped(sensor));
        let mut device = json!({"identifiers": [identifier], "name": sensor});
        if let Some(zone) = zone {
            device["suggested_area"] = json!(zone);
        }
        let (component, object) = self.reading_id(sensor, attr);
        let fields = json!({
            "name": name,
            "device": device,
            "device_class": class,
            "state_class": is_number.then_some(trend),
            "unit_of_measurement": Some(&attribute.symbol).filter(|symbol| !symbol.is_empty()),
            "entity_category": is_diagnostic.then_some("diagnostic"),
            "state_topic": state,
            // A value that is missing gives `None`, which Home Assistant shows as unknown.
            "value_template": format!("{{{{ value_json.readings.get('{}') }}}}", attribute.name),
            "availability": availability,
            "availability_mode": "all",
        });
        self.document(component, &object, fields)
    }

    /// The entity that is on while a profile is raised.
    pub fn profile(&self, key: &ProfileKey) -> Retained {
        let object = format!("profile__{}__{}", escaped(key.occupant()), escaped(key.id()));
        let state = self.state_topic("profile", key.as_str());
        let fields = json!({
            "name": format!("{} ({})", key.id(), key.occupant()),
            "device": self.gateway_device(),
            "state_topic": state,
            "value_template": "{{ value_json.state }}",
            "json_attributes_topic": state,
            "json_attributes_template": "{{ value_json.details | tojson }}",
            "availability": [self.gateway_is_up()],
        });
        self.document("binary_sensor", &object, fields)
    }

    /// The entity that is on while the gateway is connected.
    pub fn gateway(&self) -> Retained {
        let fields = json!({
            "name": "Connectivity",
            "device": self.gateway_device(),
            "device_class": "connectivity",
            "entity_category": "diagnostic",
            "state_topic": self.status_topic(),
            "value_template": "{{ 'ON' if value_json.online else 'OFF' }}",
        });
        self.document("binary_sensor", "gateway", fields)
    }

    fn reading_id(&self, sensor: &str, attr: Attr) -> (&'static str, String) {
        let attribute = &self.config.gateway.schema[attr];
        let component = if attribute.kind == Kind::Boolean { "binary_sensor" } else { "sensor" };
        (component, format!("sensor__{}__{}", escaped(sensor), attribute.name))
    }

    fn document(&self, component: &str, object: &str, mut fields: Json) -> Retained {
        fields["unique_id"] = json!(format!("{}__{object}", self.node()));
        fields["origin"] = json!({"name": "eaves", "sw_version": env!("CARGO_PKG_VERSION")});
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        (self.topic(component, object), fields.to_string())
    }

    fn topic(&self, component: &str, object: &str) -> String {
        format!("{}/{component}/{}/{object}/config", self.settings.discovery_prefix, self.node())
    }

    fn node(&self) -> String {
        format!("eaves-{}", escaped(&self.config.gateway.id))
    }

    fn status_topic(&self) -> String {
        self.topics.status.clone()
    }

    fn gateway_is_up(&self) -> Json {
        json!({"topic": self.status_topic(), "value_template": GATEWAY_IS_UP})
    }

    fn gateway_device(&self) -> Json {
        let name = format!("eaves {}", self.config.gateway.id);
        json!({"identifiers": [self.node()], "name": name, "model": "eaves"})
    }
}

pub fn sensor_state(sensor: &SensorView) -> String {
    let reading = |(name, value): (&String, &Value)| match value {
        Value::Bool(flag) => (name.clone(), json!(switch(*flag))),
        value => (name.clone(), json!(value)),
    };
    let mut readings: Map<_, _> = sensor.values.iter().map(reading).collect();
    if sensor.health != Health::Waiting {
        readings.insert("online".into(), switch(sensor.health != Health::Silent).into());
        readings.insert("faulty".into(), switch(sensor.health == Health::Faulty).into());
    }
    json!({"health": sensor.health, "readings": readings}).to_string()
}

/// A profile that is paused or `has_failed_sensor` is unknown and not off, as nothing shows that
/// all is well.
pub fn profile_state(state: Option<&ProfileState>, has_failed_sensor: bool) -> String {
    let (count, paused_until) = state.map_or((0, None), |state| (state.count, state.paused_until));
    let is_known = count > 0 || (paused_until.is_none() && !has_failed_sensor);
    let raised = state.iter().flat_map(|state| &state.raised);
    let mut sensors: Vec<_> = raised
        .map(|raised| match &raised.zone {
            Some(zone) if raised.sensor.is_empty() => zone.as_str(),
            _ => raised.sensor.as_str(),
        })
        .collect();
    sensors.sort_unstable();
    let details = json!({"count": count, "sensors": sensors, "paused": paused_until.is_some()});
    json!({"state": is_known.then(|| switch(count > 0)), "details": details}).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_names_never_share_an_id() {
        let names =
            ["a b", "a_b", "a-b", "a.b", "a_20b", "a__b", "A b", "ä b", "a", "b", "_", "会"];
        let pairs = names.iter().flat_map(|a| names.iter().map(move |b| (escaped(a), escaped(b))));
        let ids: foldhash::HashSet<_> = pairs.map(|(a, b)| format!("{a}__{b}")).collect();
        assert_eq!(ids.len(), names.len().pow(2));
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        assert!(ids.iter().all(|id| id.chars().all(is_allowed)));
    }
}
