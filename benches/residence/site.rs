//! The residence, running: a gateway, its broker, the occupants' phones and a bridge for the
//! thermometers.

use std::fmt::Write as _;
use std::io::Write as _;
use std::ops::Range;
use std::thread::scope;
use std::time::{Duration, Instant};

use rumqttc::{Connect, Packet};

use crate::phones::Phones;
use crate::support::{
    Gateway, Logins, Mosquitto, Peer, cpu, encoded, free_port, memory, statistic,
};

/// Each occupant's profiles are `temperature > 24`, `> 24.5` and so on, in their room or outside.
pub const PROFILES: usize = 10;
/// Outdoor sensors, of which one hot reading raises every profile there is.
pub const OUTDOORS: usize = 4;
/// Readings that the bridge leaves unacknowledged at most.
const WINDOW: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum Broker {
    Embedded,
    Mosquitto,
}

pub struct Site {
    pub occupants: usize,
    pub phones: Phones,
    pub logins: Logins,
    /// Of the accounts `bridge` and `meter`.
    pub bridge_login: Logins,
    gateway: Gateway,
    mosquitto: Option<Mosquitto>,
    bridge: Peer,
}

pub fn occupant(room: usize) -> String {
    format!("occupant-{room}")
}

impl Site {
    /// Starts with nobody connected but the bridge, and with every sensor known.
    pub fn start(broker: Broker, occupants: usize, logins: Logins) -> Site {
        let mut gateway = Gateway::new("");
        let bridge_login = Logins::generated();
        let mut config =
            format!("[web]\nlisten = '127.0.0.1:{}'\n", free_port()) + &building(occupants);
        let mosquitto = (broker == Broker::Mosquitto).then(|| {
            let occupants =
                (0..occupants).map(|room| format!("{}:{}\n", occupant(room), logins.hash));
            let own = ["eaves", "bridge"].map(|name| format!("{name}:{}\n", bridge_login.hash));
            gateway.write("eaves.passwords", occupants.chain(own).collect::<String>());
            let acl = include_str!("../../config/mosquitto.acl");
            gateway.write("eaves.acl", format!("{acl}\nuser bridge\ntopic write eaves/in/+\n"));
            let supplied = include_str!("../../config/mosquitto.conf")
                .replace("/etc/mosquitto", gateway.directory().to_str().unwrap())
                .replace("listener 1883 127.0.0.1", "");
            Mosquitto::start_with(&format!("{supplied}\nlog_type error"))
        });
        if let Some(mosquitto) = &mosquitto {
            gateway.write("password", bridge_login.connect("eaves").login.unwrap().password);
            config += &(mosquitto.mqtt_table() + "username = 'eaves'\npassword_file = 'password'");
        } else {
            let accounts: String =
                (0..occupants).map(|it| logins.occupant(&occupant(it))).collect();
            let devices = ["bridge", "meter"].map(|name| bridge_login.device(name));
            gateway.write("state/accounts.toml", accounts + &devices.concat());
        }
        gateway.configure(&config);
        gateway.run();
        let port = mosquitto.as_ref().map_or(gateway.port, |mosquitto| mosquitto.port);
        let connect = Connect { clean_session: true, ..bridge_login.connect("bridge") };
        let (bridge, phones) = (Peer::connect(port, connect), Phones::new());
        let mut site = Site { occupants, phones, logins, bridge_login, gateway, mosquitto, bridge };
        let rooms = (0..occupants).map(|room| (format!("room-{room}"), 21.0));
        site.report_all(rooms.chain((0..OUTDOORS).map(|n| (format!("outdoor-{n}"), 21.0))));
        site
    }

    pub fn port(&self) -> u16 {
        self.mosquitto.as_ref().map_or(self.gateway.port, |mosquitto| mosquitto.port)
    }

    /// Connects these occupants, each with a persistent session on their notifications and states.
    pub fn subscribe(&mut self, rooms: Range<usize>) {
        let port = self.port();
        for name in rooms.map(occupant) {
            let filters = ["notify", "state"].map(|kind| format!("eaves/{kind}/{name}/#"));
            self.phones.listen(
                match Peer::try_connect(port, self.logins.connect(&name)).unwrap() {
                    (resumed, true) => resumed,
                    (new, false) => new.subscribe(&[&filters[0], &filters[1]]),
                },
            );
        }
    }

    /// Sends one reading with QoS 1, and waits for the broker's answer.
    pub fn report(&mut self, sensor: &str, temperature: f64) {
        self.bridge.publish(&format!("eaves/in/{sensor}"), reading(temperature));
    }

    /// Sends readings with QoS 1 as fast as they are taken.
    pub fn report_all(&mut self, readings: impl Iterator<Item = (String, f64)>) {
        let bridge = &mut self.bridge;
        let packets: Vec<_> = readings
            .map(|(sensor, value)| bridge.numbered(&format!("eaves/in/{sensor}"), reading(value)))
            .map(|publish| encoded(&Packet::Publish(publish)))
            .collect();
        let (mut writer, count) = (bridge.stream.try_clone().unwrap(), packets.len());
        let (sent, unanswered) = std::sync::mpsc::sync_channel(WINDOW);
        scope(|threads| {
            threads.spawn(move || {
                for packet in packets {
                    sent.send(()).unwrap();
                    writer.write_all(&packet).unwrap();
                }
            });
            for () in unanswered.iter().take(count) {
                assert!(matches!(bridge.next(), Packet::PubAck(_)));
            }
        });
    }

    /// Stops the broker, and returns the time at which it was started again.
    pub fn restart_broker(&mut self) -> Instant {
        match &mut self.mosquitto {
            Some(mosquitto) => mosquitto.stop(),
            None => assert!(self.gateway.stop().success()),
        }
        let began = Instant::now();
        match &mut self.mosquitto {
            Some(mosquitto) => mosquitto.run(),
            None => self.gateway.run(),
        }
        began
    }

    /// The CPU time that `work` costs the gateway and its broker together.
    pub fn cpu_of(&mut self, work: impl FnOnce(&mut Site)) -> Duration {
        let before: Duration = self.pids().map(cpu).sum();
        work(self);
        self.pids().map(cpu).sum::<Duration>() - before
    }

    pub fn resident_bytes(&self) -> u64 {
        self.pids().map(|pid| memory(pid).now).sum()
    }

    pub fn peak_bytes(&self) -> u64 {
        self.pids().map(|pid| memory(pid).peak).sum()
    }

    pub fn written_bytes(&self) -> u64 {
        self.pids().map(|pid| statistic(pid, "io", "write_bytes:")).sum()
    }

    fn pids(&self) -> impl Iterator<Item = u32> {
        self.mosquitto.iter().map(Mosquitto::pid).chain([self.gateway.pid()])
    }
}

fn reading(temperature: f64) -> String {
    format!(r#"{{"temperature":{temperature:.1}}}"#)
}

fn building(rooms: usize) -> String {
    let mut text = String::new();
    for room in 0..rooms {
        let (name, zone) = (occupant(room), format!("res/{}/{room}", room / 100));
        writeln!(text, "[occupant.{name}]\nhome = '{zone}'\n[sensor.room-{room}]\nzone = '{zone}'")
            .unwrap();
    }
    for n in 0..OUTDOORS {
        writeln!(text, "[sensor.outdoor-{n}]\nzone = 'outdoor'").unwrap();
    }
    for n in 0..PROFILES {
        let (bound, scope) = (24.0 + n as f64 / 2.0, "zone = ['{home}', 'outdoor']");
        let when =
            format!("when = 'temperature > {bound}'\nuntil = 'temperature < {}'", bound - 0.3);
        writeln!(text, "[[profile]]\nid = 'warm-{n}'\noccupant = '*'\n{scope}\n{when}").unwrap();
    }
    text
}
