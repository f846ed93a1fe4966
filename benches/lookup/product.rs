//! The product's own lookup, on real gateway cores in the simulated network.

use std::sync::Arc;

use eaves::event::{Attribute, Event, Kind, Milli, Schema, Value};
use eaves::federation::find::{Findings, Request};
use eaves::federation::{Settings, Strategy};
use eaves::profile::Grant;
use eaves::time::Span;

use crate::campus::{Campus, KINDS, Outcome, RARE, Scheme, Sensor, Wish};
use crate::network::{LookupTally, Network, Plan, Tally};

pub struct Product {
    pub network: Network,
    /// Whether it asks for the nearest sensor only.
    pub first: bool,
}

impl Network {
    /// Runs a lookup to its end. Time passes only while it waits for a silent gateway.
    pub fn find(&mut self, asker: usize, request: Request) -> Findings {
        let id = self.act(asker, |node, now| node.federation.find(now, request, &node.gateway));
        self.settle();
        loop {
            let mut finished = self.nodes[asker].federation.take_findings().into_iter();
            match finished.find(|(of, _)| *of == id) {
                Some((_, findings)) => return findings,
                None => self.wait(Span(50)),
            }
        }
    }

    /// The memory that one gateway's advertisements take.
    pub fn advertisement_bytes(&self, index: usize) -> usize {
        let links = self.nodes[index].federation.report(self.now);
        links.iter().map(|link| link.advertisement_bytes).sum()
    }

    /// Lets advertisements come to rest.
    pub fn calm(&mut self) {
        let sent = |network: &Network| network.lookups.unwrap().advertisements.frames;
        let mut before = None;
        while before.replace(sent(self)) != Some(sent(self)) {
            self.wait(Span(1200));
        }
    }

    /// A first reading from each sensor.
    pub fn install(&mut self, gateway: usize, sensors: &[Sensor]) {
        self.act(gateway, |node, now| {
            for Sensor { name, zone, kinds } in sensors {
                let mut event =
                    Event { zone: zone.parse().ok(), ..Event::new(name.parse().unwrap()) };
                for attr in kinds.iter().map(|kind| node.plan.schema.find(KINDS[*kind]).unwrap()) {
                    event.values.set(attr, Value::Number(Milli(0)));
                }
                node.gateway.apply(now, &event);
            }
        });
    }
}

impl Product {
    pub fn new(campus: &Campus) -> Product {
        let mut schema = Schema::default();
        for kind in RARE {
            schema.declare(Attribute::new(KINDS[kind], Kind::Number, "")).unwrap();
        }
        let share = Grant { everywhere: true, zones: Vec::new() };
        let settings = Settings { strategy: Strategy::Profiles, share };
        let plan = Plan { schema: Arc::new(schema), ..Plan::new(settings) };
        let mut network = Network::apart(campus.size(), &campus.links, |_| plan.clone());
        network.lookups = Some(LookupTally::default());
        campus.sensors.iter().enumerate().for_each(|(at, sensors)| network.install(at, sensors));
        // From the leaves inward, a thousand gateways get to know each other in few messages.
        for &(parent, child) in campus.links.iter().rev() {
            network.heal(parent, child);
            network.settle();
        }
        network.calm();
        Product { network, first: false }
    }
}

impl Scheme for Product {
    fn find(&mut self, _: &Campus, asker: usize, wish: &Wish) -> Outcome {
        // This keeps within a link's rate of queries.
        self.network.wait(Span(20));
        let hits = self.network.find(asker, Request { first: self.first, ..wish.request() }).hits;
        let found =
            hits.iter().map(|hit| (hit.gateway[1..].parse().unwrap(), hit.sensor.to_string()));
        Outcome { found: found.collect(), hops: hits.first().map(|hit| hit.hops.into()) }
    }

    fn change(&mut self, campus: &Campus, gateway: usize, sensor: &Sensor) {
        if campus.sensors[gateway].contains(sensor) {
            self.network.install(gateway, std::slice::from_ref(sensor));
        } else {
            self.network.act(gateway, |node, now| node.gateway.forget(now, &sensor.name));
        }
        self.network.calm();
    }

    fn restart(&mut self, campus: &Campus, gateway: usize) {
        self.network.stop(gateway, false);
        self.network.calm();
        self.network.start(gateway);
        self.network.install(gateway, &campus.sensors[gateway]);
        self.network.calm();
    }

    fn state(&self, _: &Campus) -> Vec<usize> {
        (0..self.network.nodes.len()).map(|index| self.network.advertisement_bytes(index)).collect()
    }

    fn sent(&self) -> Tally {
        let LookupTally { queries, advertisements } = self.network.lookups.unwrap();
        let frames = queries.frames + advertisements.frames;
        Tally { frames, bytes: queries.bytes + advertisements.bytes }
    }
}
