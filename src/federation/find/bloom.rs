//! An advertisement tells which sensors lie behind a link, in a fixed size. It is an attenuated
//! Bloom filter with rough counts.
//!
//! ```text
//! four layers:     the neighbour | 2 links away | 3 links away | all that is farther
//! words of each:   counts:8 | unknown:1 | attributes:15 | 1st level:40 | 2nd level:64 | rest:128
//! ```
//!
//! The last layer holds all that is far off, so an advertisement never denies a sensor that exists.
//! Each level of zone has a filter of its own, so that a campus's many rooms cannot crowd out its
//! few buildings. A key's bits lie in one word, and only the words that change are sent.

use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::event::{AttrSet, Schema, Zone};
use crate::federation::collections::Map;
use crate::federation::wire::{BUILT_IN, Question, Word};
use crate::gateway::Listing;
use crate::profile::Part;

pub(super) const LAYERS: usize = 4;
const WORDS: usize = 256;
pub const ADVERTISEMENT_BYTES: usize = LAYERS * WORDS * 8;

/// A byte for each attribute: how many sensors have it, rounded down to a power of two so that
/// most changes stop after a link or two.
const COUNTS: Range<usize> = 0..8;
/// The byte that counts all sensors.
const ALL: usize = COUNTS.end * 8 - 1;
/// Not zero if a gateway at this distance has sent no advertisement.
pub(super) const UNKNOWN: usize = 8;
/// By the depth of a place. The last has deeper zones and sensors' names, without attributes.
const FILTERS: [Range<usize>; 4] = [9..24, 24..64, 64..128, 128..WORDS];
const FINEST: usize = FILTERS.len() - 1;

#[derive(Clone)]
pub(super) struct Layer(pub [u64; WORDS]);

#[derive(Default)]
pub(super) struct Advertisement(pub Box<[Layer; LAYERS]>);

/// A set of columns. A column is the position of a word within each layer.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Columns([u64; WORDS / 64]);

#[derive(Clone, Copy)]
struct Key {
    column: usize,
    bits: u64,
}

/// A question as the keys that a layer must have to hold an answer.
pub(super) struct Pattern {
    /// For each part of the question, the keys that a layer must all have.
    parts: Vec<Vec<Key>>,
    counter: usize,
}

/// How promising a link is for a question. The best link has the least rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// It is followed only because an advertisement is missing.
    is_guess: bool,
    /// No answer behind it is fewer links away.
    pub distance: u8,
    count: std::cmp::Reverse<u8>,
}

impl Key {
    fn new(depth: usize, attribute: &str, place: &str) -> Key {
        let hash = xxh3_64_with_seed(place.as_bytes(), xxh3_64(attribute.as_bytes()));
        let words = &FILTERS[depth.min(FINEST)];
        let bit = |shift: u32| 1 << (hash >> shift & 63);
        let column = words.start + (hash >> 32) as usize % words.len();
        Key { column, bits: bit(0) | bit(6) | bit(12) }
    }

    /// The key of a sensor's name. No attribute is called `/`, so it clashes with none.
    fn of_sensor(name: &str) -> Key {
        Key::new(FINEST, "/", name)
    }
}

/// Everywhere and each zone down to `zone`, with their depths.
fn levels(zone: Option<&Zone>) -> impl Iterator<Item = (usize, &str)> {
    let zones = zone.into_iter().flat_map(|zone| {
        zone.match_indices('/').map(|(end, _)| &zone[..end]).chain([zone.as_str()])
    });
    std::iter::once("").chain(zones).enumerate()
}

/// Declared attributes may share a counter, which can only change the order of links.
fn counter(attribute: &str, schema: &Schema) -> usize {
    let built_in = usize::from(BUILT_IN);
    let index = schema.find(attribute).map(|attr| usize::from(attr.0));
    let hashed = || built_in + (xxh3_64(attribute.as_bytes()) >> 32) as usize % (ALL - built_in);
    index.filter(|index| *index < built_in).unwrap_or_else(hashed)
}

/// Joins the words that several sources have in one column.
pub(super) fn merge(column: usize, words: impl Iterator<Item = u64>) -> u64 {
    if !COUNTS.contains(&column) {
        return words.fold(0, |all, word| all | word);
    }
    let mut sums = [0_u8; 8];
    for word in words {
        sums.iter_mut().zip(word.to_le_bytes()).for_each(|(sum, n)| *sum = sum.saturating_add(n));
    }
    u64::from_le_bytes(sums.map(|sum| sum.checked_ilog2().map_or(0, |power| 1 << power)))
}

impl Default for Layer {
    fn default() -> Layer {
        Layer([0; WORDS])
    }
}

impl Layer {
    pub fn of<'a>(sensors: impl Iterator<Item = Listing<'a>>, schema: &Schema) -> Layer {
        let (mut layer, mut places) = (Layer::default(), Map::<_, AttrSet>::default());
        let (mut counts, mut total) = ([0_u8; Schema::MAX], 0_u8);
        for Listing { sensor, reports, .. } in sensors {
            let reports = reports.without(AttrSet::HEALTH);
            total = total.saturating_add(1);
            for attr in reports.iter().map(|attr| usize::from(attr.0)) {
                counts[attr] = counts[attr].saturating_add(1);
            }
            layer.insert(Key::of_sensor(&sensor.name));
            for level in levels(sensor.zone.as_ref()) {
                let attrs = places.entry(level).or_default();
                *attrs = attrs.union(reports);
            }
        }
        for ((depth, place), attrs) in places {
            let names = attrs.iter().filter(|_| depth < FINEST).map(|attr| schema.name(attr));
            names.chain([""]).for_each(|name| layer.insert(Key::new(depth, name, place)));
        }
        let count = |(attr, _)| (counter(schema.name(attr), schema), counts[usize::from(attr.0)]);
        for (counter, count) in schema.iter().map(count).chain([(ALL, total)]) {
            let (word, added) = (&mut layer.0[counter / 8], u64::from(count) << (counter % 8 * 8));
            *word = merge(counter / 8, [*word, added].into_iter());
        }
        layer
    }

    fn insert(&mut self, key: Key) {
        self.0[key.column] |= key.bits;
    }

    fn may_answer(&self, pattern: &Pattern) -> bool {
        let has = |key: &Key| self.0[key.column] & key.bits == key.bits;
        pattern.parts.iter().any(|keys| keys.iter().all(has))
    }
}

impl Pattern {
    pub fn new(question: &Question, schema: &Schema) -> Pattern {
        // Every sensor has `online` and `faulty`.
        let is_health = |name: &str| schema.find(name).is_some_and(|a| AttrSet::HEALTH.contains(a));
        let attribute = question.attribute.as_ref().map(|name| name.to_ascii_lowercase());
        let attribute = attribute.as_deref().filter(|name| !is_health(name));
        let keys = |zone| {
            levels(zone).flat_map(move |(depth, place)| {
                let names = attribute.filter(|_| depth < FINEST).into_iter().chain([""]);
                names.map(move |name| Key::new(depth, name, place))
            })
        };
        let parts = question.parts.iter().map(|part| match part {
            Part::Everywhere => keys(None).collect(),
            Part::Zone(zone) => keys(Some(&**zone)).collect(),
            Part::Pattern(_) => keys(None).collect(),
            Part::Sensor(name) => keys(None).chain([Key::of_sensor(name)]).collect(),
        });
        Pattern { parts: parts.collect(), counter: attribute.map_or(ALL, |a| counter(a, schema)) }
    }

    /// `None` if nothing behind the link can answer. One that is unknown is always followed.
    pub fn rank(&self, advertisement: Option<&Advertisement>) -> Option<Rank> {
        let rank = |is_guess, layer: usize, count| Rank {
            is_guess,
            distance: layer as u8 + 1,
            count: std::cmp::Reverse(count),
        };
        let Some(Advertisement(layers)) = advertisement else { return Some(rank(true, 0, 0)) };
        let hit = layers.iter().position(|layer| layer.may_answer(self));
        let unknown = layers.iter().position(|layer| layer.0[UNKNOWN] != 0);
        let count =
            |layer: usize| layers[layer].0[self.counter / 8].to_le_bytes()[self.counter % 8];
        Some(rank(hit.is_none(), hit.into_iter().chain(unknown).min()?, hit.map_or(0, count)))
    }
}

impl Advertisement {
    /// Returns the word's column, or `None` if there is no such word.
    pub fn set(&mut self, Word { index, bits }: Word) -> Option<usize> {
        let (layer, column) = (usize::from(index) / WORDS, usize::from(index) % WORDS);
        self.0.get_mut(layer)?.0[column] = bits;
        Some(column)
    }

    /// The word to send, if this changes it.
    pub fn update(&mut self, layer: usize, column: usize, bits: u64) -> Option<Word> {
        let old = std::mem::replace(&mut self.0[layer].0[column], bits);
        (old != bits).then_some(Word { index: (layer * WORDS + column) as u16, bits })
    }
}

impl Columns {
    pub const ALL: Columns = Columns([!0; WORDS / 64]);

    pub fn insert(&mut self, column: usize) {
        self.0[column / 64] |= 1 << (column % 64);
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        (0..WORDS).filter(move |column| self.0[column / 64] >> (column % 64) & 1 == 1)
    }
}
