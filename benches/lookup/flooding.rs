//! The schemes that send a query blindly: flooding, directed flooding and local indices.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use eaves::federation::find::Request;

use crate::campus::{Campus, Outcome, Scheme, Sensor, Wish, answer_bytes, size_of};
use crate::network::Tally;

/// A gateway that a flood has reached, and by which of the origin's neighbours.
struct Visit {
    at: usize,
    depth: usize,
    by: usize,
}

/// Passes a message on from `origin` by way of `first`, up to `hops` links far. A gateway drops
/// one that it has seen before.
fn flood(
    campus: &Campus,
    (origin, first): (usize, &[usize]),
    (hops, bytes): (usize, usize),
    sent: &mut Tally,
) -> Vec<Visit> {
    let mut seen = vec![false; campus.size()];
    seen[origin] = true;
    let start = |&at: &usize| (origin, Visit { at, depth: 1, by: at });
    let mut queue: VecDeque<_> = first.iter().filter(|_| hops > 0).map(start).collect();
    let mut visits = Vec::new();
    while let Some((from, visit)) = queue.pop_front() {
        sent.send(1, bytes);
        if !std::mem::replace(&mut seen[visit.at], true) {
            let onward = campus.onward(visit.at, Some(from)).filter(|_| visit.depth < hops);
            let depth = visit.depth + 1;
            queue.extend(onward.map(|at| (visit.at, Visit { at, depth, by: visit.by })));
            visits.push(visit);
        }
    }
    visits
}

/// Asks all neighbours. Hits go back along the query's path.
pub struct Flooding {
    pub hops: usize,
    /// Every gateway answers, once for all behind it, so that the asker knows when it has all.
    confirms: bool,
    sent: Tally,
}

impl Flooding {
    pub fn new(confirms: bool) -> Flooding {
        Flooding { hops: Request::HOPS.into(), confirms, sent: Tally::default() }
    }

    /// Also tells how many hits came by each neighbour.
    fn ask(
        &mut self,
        campus: &Campus,
        (asker, first): (usize, &[usize]),
        wish: &Wish,
    ) -> (Outcome, BTreeMap<usize, usize>) {
        let (mut outcome, mut by_neighbour) = (Outcome::default(), BTreeMap::new());
        outcome.collect(asker, &campus.sensors[asker], wish, 0);
        let (limits, empty) = ((self.hops, wish.bytes()), answer_bytes(&[]));
        for Visit { at, depth, by } in flood(campus, (asker, first), limits, &mut self.sent) {
            let hits = outcome.collect(at, &campus.sensors[at], wish, depth);
            *by_neighbour.entry(by).or_default() += hits.len();
            if self.confirms {
                self.sent.send(1, empty);
                self.sent.bytes += (depth * (answer_bytes(&hits) - empty)) as u64;
            } else if !hits.is_empty() {
                self.sent.send(depth, answer_bytes(&hits));
            }
        }
        (outcome, by_neighbour)
    }
}

impl Scheme for Flooding {
    fn find(&mut self, campus: &Campus, asker: usize, wish: &Wish) -> Outcome {
        self.ask(campus, (asker, &campus.neighbours[asker]), wish).0
    }

    fn state(&self, campus: &Campus) -> Vec<usize> {
        vec![0; campus.size()]
    }

    fn sent(&self) -> Tally {
        self.sent
    }
}

/// The asker sends only to the half of its neighbours that brought the most hits before, and those
/// flood.
pub struct DirectedFlooding {
    flooding: Flooding,
    hits_by: Vec<BTreeMap<usize, usize>>,
}

impl DirectedFlooding {
    /// Each gateway begins with what one flooded query for `lesson` would have taught it.
    pub fn new(campus: &Campus, lesson: &Wish) -> DirectedFlooding {
        let suiting = |of: &Vec<Sensor>| of.iter().filter(|sensor| sensor.suits(lesson)).count();
        let mut behind: Vec<_> = campus.sensors.iter().map(suiting).collect();
        let (all, mut hits_by) =
            (behind.iter().sum::<usize>(), vec![BTreeMap::new(); behind.len()]);
        for &(parent, child) in campus.links.iter().rev() {
            hits_by[parent].insert(child, behind[child]);
            hits_by[child].insert(parent, all - behind[child]);
            behind[parent] += behind[child];
        }
        DirectedFlooding { flooding: Flooding::new(false), hits_by }
    }
}

impl Scheme for DirectedFlooding {
    fn find(&mut self, campus: &Campus, asker: usize, wish: &Wish) -> Outcome {
        let (hits_by, mut best) = (&mut self.hits_by[asker], campus.neighbours[asker].clone());
        // One that has no record yet asks all.
        if !hits_by.is_empty() {
            best.sort_by_key(|neighbour| std::cmp::Reverse(hits_by.get(neighbour)));
            best.truncate(best.len().div_ceil(2));
        }
        let (outcome, news) = self.flooding.ask(campus, (asker, &best), wish);
        news.into_iter().for_each(|(by, hits)| *hits_by.entry(by).or_default() += hits);
        outcome
    }

    fn restart(&mut self, _: &Campus, gateway: usize) {
        self.hits_by[gateway].clear();
    }

    fn state(&self, _: &Campus) -> Vec<usize> {
        self.hits_by.iter().map(|hits_by| 4 * hits_by.len()).collect()
    }

    fn sent(&self) -> Tally {
        self.flooding.sent
    }
}

/// Each gateway knows all sensors within `RADIUS` links, and only those at every third depth answer.
/// Wider steps would miss the branches of a tree that end between two depths.
pub struct LocalIndices {
    pub hops: usize,
    known: Vec<BTreeMap<usize, Rc<[Sensor]>>>,
    sent: Tally,
}

impl LocalIndices {
    pub const RADIUS: usize = 2;

    pub fn new(campus: &Campus) -> LocalIndices {
        let known = vec![BTreeMap::new(); campus.size()];
        let mut indices =
            LocalIndices { hops: Request::HOPS.into(), known, sent: Tally::default() };
        (0..campus.size()).for_each(|gateway| _ = indices.announce(campus, gateway, 0));
        indices
    }

    fn announce(&mut self, campus: &Campus, gateway: usize, bytes: usize) -> Vec<Visit> {
        let (origin, limits) = ((gateway, &*campus.neighbours[gateway]), (Self::RADIUS, bytes));
        let visits = flood(campus, origin, limits, &mut self.sent);
        let sensors: Rc<[Sensor]> = campus.sensors[gateway].as_slice().into();
        for at in visits.iter().map(|visit| visit.at).chain([gateway]) {
            self.known[at].insert(gateway, sensors.clone());
        }
        visits
    }
}

impl Scheme for LocalIndices {
    fn find(&mut self, campus: &Campus, asker: usize, wish: &Wish) -> Outcome {
        let (origin, limits) = ((asker, &*campus.neighbours[asker]), (self.hops, wish.bytes()));
        let visits = flood(campus, origin, limits, &mut self.sent);
        let listed = visits.iter().filter(|visit| visit.depth % (Self::RADIUS + 1) == 0);
        let mut outcome = Outcome::default();
        for (at, depth) in listed.map(|visit| (visit.at, visit.depth)).chain([(asker, 0)]) {
            let known = self.known[at].iter();
            let hits = known.flat_map(|(of, sensors)| outcome.collect(*of, sensors, wish, depth));
            let hits: Vec<_> = hits.collect();
            self.sent.send(if hits.is_empty() { 0 } else { depth }, answer_bytes(&hits));
        }
        outcome
    }

    fn change(&mut self, campus: &Campus, gateway: usize, sensor: &Sensor) {
        self.announce(campus, gateway, size_of(sensor));
    }

    /// Its neighbours say that it has left. It then announces its sensors, and is sent theirs.
    fn restart(&mut self, campus: &Campus, gateway: usize) {
        self.known[gateway].clear();
        for Visit { at, depth, .. } in
            self.announce(campus, gateway, size_of(&campus.sensors[gateway]))
        {
            self.sent.send(depth - 1, 8);
            self.sent.send(depth, size_of(&campus.sensors[at]));
            let theirs = self.known[at][&at].clone();
            self.known[gateway].insert(at, theirs);
        }
    }

    fn state(&self, campus: &Campus) -> Vec<usize> {
        let sizes: Vec<_> = campus.sensors.iter().map(size_of).collect();
        let others = |at: usize| self.known[at].keys().filter(move |of| **of != at);
        (0..campus.size()).map(|at| others(at).map(|of| sizes[*of]).sum()).collect()
    }

    fn sent(&self) -> Tally {
        self.sent
    }
}
