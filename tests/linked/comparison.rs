//! Three gateways in a row, against a fourth that has all their sensors and profiles.
//!
//! To the big one, the sensor `s1` in `a/1` at `g2` is `g2.s1` in `g2/a/1`. After each reading, a
//! marker goes the same way, which tells when all gateways are done with it.

use std::collections::BTreeSet;
use std::time::Duration;

use eaves::io::mqtt::PublishMode;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::nats::Cluster;
use crate::support::{Client, Gateway, Mosquitto, wait_until};
use crate::{identity, link, wait_until_linked};

const BIG: usize = 3;
const ZONES: [&str; 3] = ["a/1", "a/2", "b"];

struct Trial {
    gateways: Vec<Gateway>,
    clients: Vec<Client>,
    rng: Rng,
    markers: u32,
    /// Delivery is at least once.
    ids: BTreeSet<String>,
    /// What the linked gateways have told, and the big one.
    told: [Vec<(String, String, String)>; 2],
}

/// The profiles at `home`, as it or the big gateway writes them.
fn profiles(home: usize, is_big: bool) -> String {
    let scope = |gateways: &[usize], zone: &str| match gateways {
        _ if is_big => {
            let seen = gateways.iter().filter(|index| zone != "b" || **index == home);
            format!("zone = {:?}", Vec::from_iter(seen.map(|index| format!("g{index}/{zone}"))))
        }
        [one] => format!("gateway = 'g{one}'\nzone = '{zone}'"),
        _ => format!("gateway = '*'\nzone = '{zone}'"),
    };
    let (all, next, last) = ([0, 1, 2], [(home + 1) % 3], [(home + 2) % 3]);
    let humid = format!("[[profile.while]]\n{}\nwhen = 'humidity > 60'", scope(&last, "a/2"));
    let tables = [
        ("marker", scope(&all, "a/marker"), "when = 'co2 > 0'\nnotify = 'every'".to_owned()),
        ("warm", scope(&all, "a"), format!("when = 'temperature > {}'", 23 + home)),
        ("private", scope(&all, "b"), "when = 'temperature > 24'".to_owned()),
        ("cold", scope(&next, "a"), "when = 'temperature < 21'\nuntil = 'temperature > 25'".into()),
        ("log", scope(&last, "a/1"), "when = 'humidity > 55'\nnotify = 'every'".to_owned()),
        ("muggy", scope(&next, "a/1"), format!("when = 'temperature > 22'\n{humid}")),
    ];
    let table = |(id, scope, keys)| {
        format!("[[profile]]\nid = '{id}'\noccupant = 'at-g{home}'\n{scope}\n{keys}\n")
    };
    tables.map(table).concat()
}

impl Trial {
    /// `dials` says whether a gateway dials the next, or both use a broker that they share.
    fn start(strategy: &str, ports: [u16; 3], client_ports: [u16; 3], dials: bool) -> Trial {
        let start = |index: usize| {
            let mut config = profiles(index, false) + &identity(&format!("g{index}"), strategy);
            let url = format!("mqtt://127.0.0.1:{}", ports[index]);
            config += &format!("[mqtt]\nurl = '{url}'\nprefix = 'g{index}'\n");
            for other in (0..3).filter(|other: &usize| other.abs_diff(index) == 1) {
                config +=
                    &link(&format!("g{other}"), (dials && other > index).then(|| ports[other]));
            }
            Gateway::start(&config)
        };
        let mut gateways: Vec<_> = (0..3).map(start).collect();
        gateways.iter().for_each(|gateway| wait_until_linked(gateway, 2));
        let all = String::from_iter((0..3).map(|home| profiles(home, true)));
        gateways.push(Gateway::start(&(all + "[mqtt]\nprefix = 'g3'")));
        let ports = client_ports.into_iter().chain([gateways[BIG].port]).enumerate();
        let connect = |(index, port)| Client::connect(port, &[&format!("g{index}/notify/#")]);
        let (clients, (markers, ids, told)) = (ports.map(connect).collect(), Default::default());
        let mut trial = Trial { gateways, clients, rng: Rng::with_seed(8), markers, ids, told };
        (0..3).for_each(|index| trial.sync(index, &[0, 1, 2]));
        trial
    }

    fn publish(&self, index: usize, sensor: &str, zone: &str, mut reading: Value) {
        let topics = [format!("g{index}/in/{sensor}"), format!("g{BIG}/in/g{index}.{sensor}")];
        let zones = [zone.to_owned(), format!("g{index}/{zone}")];
        for ((client, topic), zone) in [index, BIG].into_iter().zip(topics).zip(zones) {
            reading["zone"] = zone.into();
            // A cluster that is choosing a leader may drop what it should store.
            self.clients[client].send(&topic, reading.to_string(), PublishMode::AtMostOnce);
        }
    }

    /// Waits until these gateways, and the big one, are done with all that came from `index`.
    fn sync(&mut self, index: usize, homes: &[usize]) {
        let first = self.markers + 1;
        let mut awaited: BTreeSet<_> = homes.iter().copied().chain([BIG]).collect();
        wait_until("the marker has reached all gateways", || {
            self.markers += 1;
            self.publish(index, "marker", "a/marker", json!({ "co2": self.markers }));
            for client in awaited.clone() {
                while let Some(message) = self.clients[client].next_within(Duration::from_secs(1)) {
                    let marker =
                        self.note(client, serde_json::from_slice(&message.payload).unwrap());
                    if marker.is_some_and(|marker| marker >= first.into()) {
                        awaited.remove(&client);
                        break;
                    }
                }
            }
            awaited.is_empty()
        });
    }

    /// Keeps a notification, unless it is of a marker, whose number it gives.
    fn note(&mut self, client: usize, told: Value) -> Option<u64> {
        let text = |key: &str| told[key].as_str().unwrap();
        if text("profile") == "marker" {
            return told["values"]["co2"].as_u64();
        }
        let at = if client == BIG { String::new() } else { format!("{}.", text("gateway")) };
        if self.ids.insert(text("id").to_owned()) {
            self.told[usize::from(client == BIG)].push((
                format!("{}/{}", text("occupant"), text("profile")),
                at + text("sensor"),
                format!("{} {}", text("kind"), told["values"]),
            ));
        }
        None
    }

    /// Plays readings at some gateways, of which only `homes` can hear for now.
    fn play(&mut self, readings: usize, sources: &[usize], homes: &[usize]) {
        for _ in 0..readings {
            let (index, sensor) = (sources[self.rng.usize(..sources.len())], self.rng.usize(..3));
            let (temperature, humidity) = (self.rng.u8(18..29), self.rng.u8(45..75));
            let reading = json!({ "temperature": temperature, "humidity": humidity });
            self.publish(index, &format!("s{sensor}"), ZONES[sensor], reading);
            // What a `while` raises waits for a snapshot, and so may come after the marker.
            wait_until("the linked gateways have told as much as the big one", || {
                self.sync(index, homes);
                homes.len() < 3 || self.told[0].len() >= self.told[1].len()
            });
        }
    }

    /// Plays on at `g0` during an outage further on, and then everywhere.
    fn play_through(&mut self, mend: impl FnOnce(&mut Trial)) {
        self.play(15, &[0], &[0]);
        mend(self);
        self.gateways[..3].iter().for_each(|gateway| wait_until_linked(gateway, 2));
        (0..3).for_each(|index| self.sync(index, &[0, 1, 2]));
        self.play(30, &[0, 1, 2], &[0, 1, 2]);
    }

    fn assert_same(mut self) {
        self.told.iter_mut().for_each(|told| told.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1))));
        let [linked, big] = &self.told;
        let agreed = linked.iter().zip(big).take_while(|(a, b)| a == b).count();
        assert_eq!(linked.get(agreed), big.get(agreed));
        let profiles: BTreeSet<_> = big.iter().map(|told| &told.0).collect();
        assert!(profiles.len() == 15 && big.len() > 100, "{profiles:?}");
    }
}

fn compare_on_mosquitto(strategy: &str) {
    let mut brokers = [(); 3].map(|()| Mosquitto::start());
    let ports = [0, 1, 2].map(|index| brokers[index].port);
    let mut trial = Trial::start(strategy, ports, ports, true);
    trial.play(50, &[0, 1, 2], &[0, 1, 2]);

    trial.gateways[2].stop();
    trial.play_through(|trial| trial.gateways[2].run());

    trial.gateways[1].stop();
    brokers[1].kill();
    trial.play_through(|trial| {
        brokers[1].run();
        trial.clients[1] = brokers[1].client(&["g1/notify/#"]);
        trial.gateways[1].run();
    });
    trial.assert_same();
}

#[test]
#[ignore = "needs mosquitto"]
fn three_gateways_forwarding_events_on_three_mosquittos_act_as_one() {
    compare_on_mosquitto("events");
}

#[test]
#[ignore = "needs mosquitto"]
fn three_gateways_with_rendezvous_nodes_on_three_mosquittos_act_as_one() {
    compare_on_mosquitto("rendezvous");
}

#[test]
#[ignore = "needs mosquitto"]
fn three_gateways_forwarding_profiles_on_three_mosquittos_act_as_one() {
    compare_on_mosquitto("profiles");
}

#[test]
#[ignore = "needs nats-server"]
fn three_gateways_on_a_cluster_act_as_one_though_a_node_is_stopped() {
    let mut cluster = Cluster::start();
    let [first, _, last] = cluster.ports;
    let mut trial = Trial::start("auto", cluster.ports, [first, first, last], false);
    trial.play(50, &[0, 1, 2], &[0, 1, 2]);
    cluster.kill(1);
    trial.sync(0, &[0]);
    trial.play_through(|_| cluster.run(1));
    trial.assert_same();
}
