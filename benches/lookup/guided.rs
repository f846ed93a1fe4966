//! The schemes that keep a digest for each link: routing indices and attenuated Bloom filters.

use std::collections::{BTreeMap, VecDeque};

use eaves::federation::find::{ADVERTISEMENT_BYTES, Hit};

use crate::campus::{Campus, KINDS, Outcome, Scheme, Sensor, Wish, answer_bytes, key};
use crate::network::Tally;

/// What a gateway tells a neighbour. Only the words that change are sent.
pub trait Digest {
    const WORDS: usize;
    const WORD_BYTES: usize;

    fn of(sensors: &[Sensor]) -> Vec<u64>;
    /// Adds what a neighbour has told to what another is to be told.
    fn absorb(digest: &mut [u64], heard: &[u64]);
    /// `None` if the link leads to no hit, and otherwise the more the better.
    fn promise(digest: &[u64], wish: &Wish) -> Option<u64>;
}

/// How many sensors of each kind lie behind the link.
pub struct Counts;

impl Digest for Counts {
    const WORDS: usize = KINDS.len();
    const WORD_BYTES: usize = 4;

    fn of(sensors: &[Sensor]) -> Vec<u64> {
        let mut counts = vec![0; Self::WORDS];
        sensors.iter().flat_map(|sensor| &sensor.kinds).for_each(|kind| counts[*kind] += 1);
        counts
    }

    fn absorb(digest: &mut [u64], heard: &[u64]) {
        digest.iter_mut().zip(heard).for_each(|(count, more)| *count += more);
    }

    fn promise(digest: &[u64], wish: &Wish) -> Option<u64> {
        Some(digest[wish.kind]).filter(|count| *count > 0)
    }
}

/// A filter of kinds and zones for each distance, as large in all as the product's summary.
pub struct Filters;

impl Filters {
    pub const HORIZON: usize = 16;
    const LAYER: usize = Self::WORDS / Self::HORIZON;

    fn bits(kind: usize, zone: &str) -> [(usize, u64); 3] {
        let hash = key(kind, zone);
        let bit = |shift| (hash >> shift) as usize % (Self::LAYER * 64);
        [0_u32, 16, 32].map(bit).map(|bit| (bit / 64, 1 << (bit % 64)))
    }
}

impl Digest for Filters {
    const WORDS: usize = ADVERTISEMENT_BYTES / 8;
    const WORD_BYTES: usize = 8;

    fn of(sensors: &[Sensor]) -> Vec<u64> {
        let mut words = vec![0; Self::WORDS];
        for Sensor { zone, kinds, .. } in sensors {
            let ends = zone.match_indices('/').map(|(end, _)| end).chain([0, zone.len()]);
            let keys = ends.flat_map(|end| kinds.iter().map(move |kind| (*kind, &zone[..end])));
            let bits = keys.flat_map(|(kind, zone)| Filters::bits(kind, zone));
            bits.for_each(|(word, bit)| words[word] |= bit);
        }
        words
    }

    fn absorb(digest: &mut [u64], heard: &[u64]) {
        digest[Self::LAYER..].iter_mut().zip(heard).for_each(|(word, more)| *word |= more);
    }

    fn promise(digest: &[u64], wish: &Wish) -> Option<u64> {
        let bits = Filters::bits(wish.kind, wish.zone.as_deref().unwrap_or_default());
        let has = |layer: &[u64]| bits.iter().all(|(word, bit)| layer[*word] & bit != 0);
        digest.chunks(Self::LAYER).position(has).map(|layer| (Self::HORIZON - layer) as u64)
    }
}

/// A query goes down each link that promises a hit, the best first, and each answers once.
pub struct Guided<D> {
    own: Vec<Vec<u64>>,
    /// What each gateway has heard from each neighbour.
    heard: Vec<BTreeMap<usize, Vec<u64>>>,
    absent: Option<usize>,
    sent: Tally,
    digest: std::marker::PhantomData<D>,
}

impl<D: Digest> Guided<D> {
    pub fn new(campus: &Campus) -> Guided<D> {
        let mut guided = Guided {
            own: campus.sensors.iter().map(|sensors| D::of(sensors)).collect(),
            heard: vec![BTreeMap::new(); campus.size()],
            absent: None,
            sent: Tally::default(),
            digest: std::marker::PhantomData,
        };
        let upward = campus.links.iter().rev().map(|&(parent, child)| (child, parent));
        upward.chain(campus.links.iter().copied()).for_each(|(from, to)| _ = guided.tell(from, to));
        guided
    }

    /// Tells whether there was anything new.
    fn tell(&mut self, from: usize, to: usize) -> bool {
        let mut digest = self.own[from].clone();
        let others = self.heard[from].iter().filter(|(neighbour, _)| **neighbour != to);
        others.for_each(|(_, heard)| D::absorb(&mut digest, heard));
        let old = self.heard[to].entry(from).or_insert_with(|| vec![0; D::WORDS]);
        if *old == digest {
            return false;
        }
        let changed = old.iter().zip(&digest).filter(|(old, new)| old != new).count();
        self.sent.send(1, changed * (2 + D::WORD_BYTES));
        *old = digest;
        true
    }

    /// Passes news on from gateways, each with the neighbour that it came from.
    fn spread(&mut self, campus: &Campus, mut news: VecDeque<(usize, Option<usize>)>) {
        while let Some((at, from)) = news.pop_front() {
            for to in campus.onward(at, from) {
                if Some(to) != self.absent && self.tell(at, to) {
                    news.push_back((to, Some(at)));
                }
            }
        }
    }

    /// The links of a gateway that promise a hit, the best first.
    pub fn leads(&self, at: usize, wish: &Wish) -> Vec<usize> {
        let promise = |(to, heard): (&usize, &Vec<u64>)| Some((D::promise(heard, wish)?, *to));
        let mut leads: Vec<_> = self.heard[at].iter().filter_map(promise).collect();
        leads.sort_unstable();
        leads.into_iter().rev().map(|(_, to)| to).collect()
    }

    fn visit(
        &mut self,
        campus: &Campus,
        path: &[usize],
        wish: &Wish,
        out: &mut Outcome,
    ) -> Vec<Hit> {
        let at = path[path.len() - 1];
        let mut hits = out.collect(at, &campus.sensors[at], wish, path.len() - 1);
        for next in self.leads(at, wish).into_iter().filter(|next| !path.contains(next)) {
            self.sent.send(1, wish.bytes());
            let answer = self.visit(campus, &[path, &[next]].concat(), wish, out);
            self.sent.send(1, answer_bytes(&answer));
            hits.extend(answer);
        }
        hits
    }
}

impl<D: Digest> Scheme for Guided<D> {
    fn find(&mut self, campus: &Campus, asker: usize, wish: &Wish) -> Outcome {
        let mut outcome = Outcome::default();
        self.visit(campus, &[asker], wish, &mut outcome);
        outcome
    }

    fn change(&mut self, campus: &Campus, gateway: usize, _: &Sensor) {
        self.own[gateway] = D::of(&campus.sensors[gateway]);
        self.spread(campus, [(gateway, None)].into());
    }

    fn restart(&mut self, campus: &Campus, gateway: usize) {
        let neighbours = &campus.neighbours[gateway];
        self.absent = Some(gateway);
        self.heard[gateway].clear();
        neighbours.iter().for_each(|at| _ = self.heard[*at].remove(&gateway));
        self.spread(campus, neighbours.iter().map(|at| (*at, None)).collect());
        self.absent = None;
        neighbours.iter().for_each(|at| _ = self.tell(*at, gateway));
        self.spread(campus, [(gateway, None)].into());
    }

    /// Like the product, a gateway needs a copy of what it has told to know what has changed.
    fn state(&self, _: &Campus) -> Vec<usize> {
        self.heard.iter().map(|heard| 2 * heard.len() * D::WORDS * D::WORD_BYTES).collect()
    }

    fn sent(&self) -> Tally {
        self.sent
    }
}
