//! Short ways to set up and read a simulated network.

use std::sync::Arc;

use eaves::config::ProfileReader;
use eaves::event::{Event, Milli, Value};
use eaves::federation::{LinkStatus, Settings, Strategy};
use eaves::gateway::Gateway;
use eaves::profile::{Grant, Occupants, Profile, ProfileKey};

use crate::network::{Network, Plan};

pub const STRATEGIES: [Strategy; 4] =
    [Strategy::Events, Strategy::Profiles, Strategy::Rendezvous, Strategy::Auto];

pub fn grant(zone: &str) -> Grant {
    Grant { everywhere: zone == "*", zones: zone.parse().into_iter().collect() }
}

pub fn settings(strategy: Strategy, share: &str) -> Settings {
    Settings { strategy, share: grant(share) }
}

pub fn compile(gateway: &Gateway, key: &ProfileKey, text: &str) -> Arc<Profile> {
    let (settings, occupants) = (gateway.settings(), Occupants::default());
    let mut reader = ProfileReader::new(&settings.schema, &settings.id, &occupants);
    Arc::new(reader.read_text(key, text).unwrap())
}

/// Gateways in a row, each sharing its zone `a`.
pub fn row(gateways: usize, strategy: Strategy) -> Network {
    let links: Vec<_> = (1..gateways).map(|index| (index - 1, index)).collect();
    Network::new(gateways, &links, |_| Plan { durable: true, ..Plan::new(settings(strategy, "a")) })
}

impl Network {
    pub fn put(&mut self, home: usize, key: &str, text: &str) {
        self.act(home, |node, now| {
            let profile = compile(&node.gateway, &key.parse().unwrap(), text);
            node.gateway.edit_profiles(now, &[], [profile]);
        });
        self.settle();
    }

    pub fn remove(&mut self, home: usize, key: &str) {
        self.act(home, |node, now| node.gateway.edit_profiles(now, &[key.parse().unwrap()], []));
        self.settle();
    }

    /// `place` is a zone and the name of a sensor, like `a/1/desk`.
    pub fn read(&mut self, index: usize, place: &str, attribute: &str, number: f64) {
        self.act(index, |node, now| {
            let (zone, sensor) = place.rsplit_once('/').unwrap();
            let mut event =
                Event { zone: zone.parse().ok(), ..Event::new(sensor.parse().unwrap()) };
            let attr = node.plan.schema.find(attribute).unwrap();
            event.values.set(attr, Value::Number(Milli::from_f64(number).unwrap()));
            node.gateway.apply(now, &event);
        });
        self.settle();
    }

    pub fn temperature(&mut self, index: usize, degrees: f64) {
        self.read(index, "a/1/desk", "temperature", degrees);
    }

    /// The notifications since the last call, like `Raised 27`.
    pub fn heard(&mut self) -> Vec<String> {
        self.settle();
        let words = self.notifications.drain(..).map(|(_, made)| {
            let values = made.values.iter().map(|(_, value)| format!(" {value}"));
            format!("{:?}{}", made.kind, String::from_iter(values))
        });
        words.collect()
    }

    /// The link from one gateway to another, as the first reports it.
    pub fn link(&self, near: usize, far: usize) -> LinkStatus {
        let node = &self.nodes[near];
        node.federation.report(self.now).swap_remove(node.link_to(far).0)
    }
}
