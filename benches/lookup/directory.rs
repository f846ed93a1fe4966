//! The schemes in which any gateway can reach any other: a central index, Chord and Kelips.
//!
//! Each maps a key to the gateways that have such sensors, and the asker then goes to those. A key
//! is a kind, alone or with a building. Their periodic repair and gossip are not counted.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use xxhash_rust::xxh3::xxh3_64;

use crate::campus::{self, Campus, Outcome, Scheme, Sensor, Wish, answer_bytes};
use crate::network::{Tally, name};

/// A key or the address of a gateway, and an entry of both.
const ID: usize = 8;
const ENTRY: usize = 2 * ID;

/// Keys, each with a gateway that has it.
type Entries = BTreeSet<(u64, usize)>;

fn holders(entries: &Entries, key: u64) -> Vec<usize> {
    entries.range((key, 0)..=(key, usize::MAX)).map(|entry| entry.1).collect()
}

fn set(entries: &mut Entries, entry: (u64, usize), is_there: bool) {
    _ = if is_there { entries.insert(entry) } else { entries.remove(&entry) };
}

fn key(kind: usize, zone: &str) -> u64 {
    campus::key(kind, zone.split('/').next().unwrap_or_default())
}

pub fn position(gateway: usize) -> u64 {
    xxh3_64(name(gateway).as_bytes())
}

pub trait Directory {
    fn new(gateways: usize) -> Self;
    /// The gateways that have a key, and the messages in a row that it took to learn them.
    fn get(&self, asker: usize, key: u64, sent: &mut Tally) -> (Vec<usize>, usize);
    fn set(&mut self, gateway: usize, key: u64, is_there: bool, sent: &mut Tally);
    /// What leaving and joining cost, besides taking back and listing its own keys.
    fn rejoin(&self, gateway: usize, sent: &mut Tally);
    fn state(&self) -> Vec<usize>;
}

pub struct Listed<D> {
    directory: D,
    keys: Vec<BTreeSet<u64>>,
    sent: Tally,
}

impl<D: Directory> Listed<D> {
    pub fn new(campus: &Campus) -> Listed<D> {
        let (directory, keys) = (D::new(campus.size()), vec![BTreeSet::new(); campus.size()]);
        let mut listed = Listed { directory, keys, sent: Tally::default() };
        (0..campus.size()).for_each(|gateway| listed.list(gateway, &campus.sensors[gateway]));
        listed
    }

    fn list(&mut self, gateway: usize, sensors: &[Sensor]) {
        let kinds = sensors.iter().flat_map(|one| one.kinds.iter().map(move |kind| (*kind, one)));
        let keys = kinds.flat_map(|(kind, sensor)| [key(kind, ""), key(kind, &sensor.zone)]);
        let old = std::mem::replace(&mut self.keys[gateway], keys.collect());
        for key in old.symmetric_difference(&self.keys[gateway]) {
            self.directory.set(gateway, *key, !old.contains(key), &mut self.sent);
        }
    }
}

impl<D: Directory> Scheme for Listed<D> {
    fn find(&mut self, campus: &Campus, asker: usize, wish: &Wish) -> Outcome {
        let key = key(wish.kind, wish.zone.as_deref().unwrap_or_default());
        let (holders, hops) = self.directory.get(asker, key, &mut self.sent);
        let mut outcome = Outcome::default();
        outcome.collect(asker, &campus.sensors[asker], wish, 0);
        for holder in holders.into_iter().filter(|holder| *holder != asker) {
            let hits = outcome.collect(holder, &campus.sensors[holder], wish, hops + 1);
            self.sent.send(1, wish.bytes());
            self.sent.send(1, answer_bytes(&hits));
        }
        outcome
    }

    fn change(&mut self, campus: &Campus, gateway: usize, _: &Sensor) {
        self.list(gateway, &campus.sensors[gateway]);
    }

    fn restart(&mut self, campus: &Campus, gateway: usize) {
        self.list(gateway, &[]);
        self.directory.rejoin(gateway, &mut self.sent);
        self.list(gateway, &campus.sensors[gateway]);
    }

    fn state(&self, _: &Campus) -> Vec<usize> {
        self.directory.state()
    }

    fn sent(&self) -> Tally {
        self.sent
    }
}

/// A retained message for each entry, on a broker that all share.
pub struct Central {
    gateways: usize,
    retained: Entries,
}

impl Directory for Central {
    fn new(gateways: usize) -> Central {
        Central { gateways, retained: Entries::new() }
    }

    /// Subscribing, the retained messages, and unsubscribing.
    fn get(&self, _: usize, key: u64, sent: &mut Tally) -> (Vec<usize>, usize) {
        let holders = holders(&self.retained, key);
        sent.send(2, ID);
        sent.send(holders.len(), ENTRY);
        (holders, 2)
    }

    fn set(&mut self, gateway: usize, key: u64, is_there: bool, sent: &mut Tally) {
        sent.send(1, ENTRY);
        set(&mut self.retained, (key, gateway), is_there);
    }

    fn rejoin(&self, _: usize, _: &mut Tally) {}

    fn state(&self) -> Vec<usize> {
        std::iter::repeat_n(0, self.gateways).chain([self.retained.len() * ENTRY]).collect()
    }
}

/// A ring on which a key belongs to its successor.
pub struct Chord {
    positions: Vec<u64>,
    /// The successors of the points 1, 2, 4, … ahead of each gateway, each once.
    fingers: Vec<Vec<usize>>,
    stored: Vec<Entries>,
}

impl Chord {
    /// The gateway that a key belongs to, and the hops to it by finger tables alone.
    pub fn route(&self, mut at: usize, key: u64) -> (usize, usize) {
        let mut hops = 0;
        loop {
            let ahead = |point: u64| point.wrapping_sub(self.positions[at]);
            if ahead(key) == 0 {
                return (at, hops);
            }
            hops += 1;
            let mut fingers = self.fingers[at].iter().rev();
            match fingers.find(|finger| (1..=ahead(key)).contains(&ahead(self.positions[**finger])))
            {
                Some(finger) => at = *finger,
                None => return (self.fingers[at][0], hops),
            }
        }
    }
}

impl Directory for Chord {
    fn new(gateways: usize) -> Chord {
        let positions: Vec<_> = (0..gateways).map(position).collect();
        let ring: BTreeMap<_, _> = positions.iter().copied().zip(0..).collect();
        let successor = |point| *ring.range(point..).chain(&ring).next().unwrap().1;
        let fingers = positions.iter().map(|own| {
            let mut fingers: Vec<_> =
                (0..64).map(|n| successor(own.wrapping_add(1 << n))).collect();
            fingers.dedup();
            fingers
        });
        Chord { fingers: fingers.collect(), stored: vec![Entries::new(); gateways], positions }
    }

    fn get(&self, asker: usize, key: u64, sent: &mut Tally) -> (Vec<usize>, usize) {
        let (owner, hops) = self.route(asker, key);
        let holders = holders(&self.stored[owner], key);
        sent.send(hops, ENTRY);
        sent.send(1, holders.len() * ID);
        (holders, hops + 1)
    }

    fn set(&mut self, gateway: usize, key: u64, is_there: bool, sent: &mut Tally) {
        let (owner, hops) = self.route(gateway, key);
        sent.send(hops, ENTRY);
        set(&mut self.stored[owner], (key, gateway), is_there);
    }

    /// Its keys go to its successor and come back. It looks up its fingers, and those who point to
    /// it look up that finger once without it and once with it.
    fn rejoin(&self, gateway: usize, sent: &mut Tally) {
        let (own, next) = (self.positions[gateway], self.fingers[gateway][0]);
        sent.send(2, self.stored[gateway].len() * ENTRY);
        for finger in &self.fingers[gateway] {
            sent.send(self.route(next, self.positions[*finger]).1 + 2, ENTRY);
        }
        for at in (0..self.fingers.len()).filter(|at| self.fingers[*at].contains(&gateway)) {
            sent.send(2 * (self.route(at, own.wrapping_sub(1)).1 + 1), ENTRY);
        }
    }

    fn state(&self) -> Vec<usize> {
        let size = |(fingers, stored): (&Vec<_>, &Entries)| (fingers.len() + stored.len()) * ENTRY;
        self.fingers.iter().zip(&self.stored).map(size).collect()
    }
}

/// √n groups. Each member has all its group's keys, and a contact in every other group.
pub struct Kelips {
    group_of: Vec<usize>,
    members: Vec<Vec<usize>>,
    contacts: Vec<Vec<usize>>,
    stored: Vec<Entries>,
}

impl Kelips {
    /// The member of the key's group that a gateway turns to, which may be itself.
    fn contact(&self, gateway: usize, key: u64) -> usize {
        self.contacts[gateway][(key % self.members.len() as u64) as usize]
    }
}

impl Directory for Kelips {
    fn new(gateways: usize) -> Kelips {
        let (groups, mut rng) = (gateways.isqrt(), Rng::with_seed(0));
        // Dealing them out in order of hash leaves no group empty.
        let mut dealt: Vec<_> = (0..gateways).collect();
        dealt.sort_by_cached_key(|gateway| position(*gateway));
        let (mut group_of, mut members) = (vec![0; gateways], vec![Vec::new(); groups]);
        for (turn, gateway) in dealt.into_iter().enumerate() {
            group_of[gateway] = turn % groups;
            members[turn % groups].push(gateway);
        }
        let contacts = (0..gateways).map(|gateway| {
            let mut contacts: Vec<_> = members.iter().map(|of| of[rng.usize(..of.len())]).collect();
            contacts[group_of[gateway]] = gateway;
            contacts
        });
        let (contacts, stored) = (contacts.collect(), vec![Entries::new(); gateways]);
        Kelips { group_of, members, contacts, stored }
    }

    fn get(&self, asker: usize, key: u64, sent: &mut Tally) -> (Vec<usize>, usize) {
        let contact = self.contact(asker, key);
        let (holders, trips) = (holders(&self.stored[contact], key), usize::from(contact != asker));
        sent.send(trips, ENTRY);
        sent.send(trips, holders.len() * ID);
        (holders, 2 * trips)
    }

    /// Gossip at its best tells each member once.
    fn set(&mut self, gateway: usize, key: u64, is_there: bool, sent: &mut Tally) {
        for &member in &self.members[self.group_of[self.contact(gateway, key)]] {
            sent.send(usize::from(member != gateway), ENTRY);
            set(&mut self.stored[member], (key, gateway), is_there);
        }
    }

    /// Its group hears that it has left and that it is back, one member sends it all it needs, and
    /// those whose contact it was ask for another.
    fn rejoin(&self, gateway: usize, sent: &mut Tally) {
        let group = self.group_of[gateway];
        let users = self.contacts.iter().filter(|contacts| contacts[group] == gateway).count();
        sent.send(2 * (self.members[group].len() - 1) + 1 + 2 * (users - 1), ID);
        sent.send(1, self.state()[gateway]);
    }

    fn state(&self) -> Vec<usize> {
        let known = |at: usize| self.members[self.group_of[at]].len() + self.members.len();
        (0..self.stored.len()).map(|at| known(at) * ID + self.stored[at].len() * ENTRY).collect()
    }
}
