//! Recorded readings, packed: 16 bytes for a row and 8 for each value. Past a few megabytes they
//! go to a temporary file.

use std::io;

use foldhash::HashMap;
use jiff::Timestamp;

use super::spill::Spill;
use crate::decode::Cause;
use crate::decode::extracted::nameless;
use crate::decode::intake::merge;
use crate::decode::refusal::Fault;
use crate::event::{Attr, AttrSet, Event, Milli, Name, Origin, RetainedVersion, Text, Value, Zone};
use crate::time::Now;

/// At this many values in memory, rows are spilled, and so many are read back at once.
const VALUES_AT_ONCE: usize = 1 << 17;

/// Readings from any number of files.
#[derive(Debug, Default)]
pub struct Recording {
    held: Held,
    spill: Option<Spill>,
    /// Whether the disk has refused to take rows, so that the rest are held.
    holds_all: bool,
    len: usize,
    earliest: Option<i64>,
    places: Vec<Place>,
    /// For each sensor's name as it is written, the place of its last row.
    last_places: HashMap<Box<str>, PlaceId>,
    first_places: HashMap<Name, PlaceId>,
    /// The place of each sensor, given by its first place, in each zone that it has been in.
    place_ids: HashMap<(PlaceId, Option<Zone>), PlaceId>,
    /// Each distinct text value. A packed value holds its index.
    texts: Vec<Text>,
    text_numbers: HashMap<Text, u32>,
}

/// The rows that are in memory.
#[derive(Debug, Default)]
struct Held {
    rows: Vec<Row>,
    values: Vec<PackedValue>,
}

impl Held {
    fn values_of(&self, row: &Row) -> &[PackedValue] {
        let values = &self.values[row.first_value as usize..];
        values.split_inclusive(|value| value.0 & 1 == 1).next().unwrap_or_default()
    }

    fn clear(&mut self) {
        self.rows.clear();
        self.values.clear();
    }
}

#[derive(Clone, Copy, Debug)]
struct Row {
    microsecond: i64,
    place: PlaceId,
    first_value: u32,
}

/// The index of a [`Place`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PlaceId(u32);

impl PlaceId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A sensor in a zone. Rows refer to one of these, so that each name is checked and stored once.
#[derive(Debug)]
struct Place {
    /// The sensor's first place, which identifies the sensor across its moves.
    sensor: PlaceId,
    name: Name,
    zone: Option<Zone>,
}

/// One value of a row. From the lowest bit up it has 1 bit that marks the row's last value, 3 bits
/// of kind, 8 of attribute and 52 of value.
#[derive(Clone, Copy, Debug)]
pub(super) struct PackedValue(i64);

impl PackedValue {
    const NUMBER: i64 = 0;
    const BOOL: i64 = 1;
    const TEXT: i64 = 2;
    const UNKNOWN: i64 = 3;
    const RETAINED: i64 = 4;
    const NOTHING: PackedValue = PackedValue::new(5, Attr(0), 0);

    const fn new(kind: i64, attr: Attr, value: i64) -> PackedValue {
        PackedValue(value << 12 | (attr.0 as i64) << 4 | kind << 1)
    }

    pub fn number(attr: Attr, number: Milli) -> PackedValue {
        PackedValue::new(PackedValue::NUMBER, attr, number.0)
    }

    pub fn flag(attr: Attr, flag: bool) -> PackedValue {
        PackedValue::new(PackedValue::BOOL, attr, flag.into())
    }

    pub fn retained(retained_version: RetainedVersion) -> PackedValue {
        let hash = match retained_version {
            RetainedVersion::Of(hash) => hash.into(),
            RetainedVersion::Latest => -1,
        };
        PackedValue::new(PackedValue::RETAINED, Attr(0), hash)
    }

    pub fn unknown(attr: Attr) -> PackedValue {
        PackedValue::new(PackedValue::UNKNOWN, attr, 0)
    }
}

impl Recording {
    /// How many rows have been read.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The id of a sensor in a zone. An empty zone is none. `name` gives the name of the sensor
    /// that rows write as `sensor`, and is called only for a new place.
    #[inline]
    pub(super) fn place(
        &mut self,
        sensor: &str,
        zone: &str,
        name: impl FnOnce() -> Result<Name, Fault>,
    ) -> Result<PlaceId, Fault> {
        let last = self.last_places.get(sensor).copied();
        let is_there = |at: &PlaceId| match &self.places[at.index()].zone {
            Some(known) => known.as_str() == zone,
            None => zone.is_empty(),
        };
        last.filter(is_there).map_or_else(|| self.new_place(name()?, sensor, zone), Ok)
    }

    #[cold]
    fn new_place(&mut self, name: Name, sensor: &str, zone: &str) -> Result<PlaceId, Fault> {
        let zone =
            (!zone.is_empty()).then(|| Zone::new(zone)).transpose().map_err(|_| Cause::BadName)?;
        let next = PlaceId(self.places.len() as u32);
        let first = *self.first_places.entry(name.clone()).or_insert(next);
        let at = *self.place_ids.entry((first, zone.clone())).or_insert(next);
        if at == next {
            self.places.push(Place { sensor: first, name, zone });
        }
        match self.last_places.get_mut(sensor) {
            Some(last) => *last = at,
            None => drop(self.last_places.insert(sensor.into(), at)),
        }
        Ok(at)
    }

    pub(super) fn pack(&mut self, attr: Attr, value: &Value) -> PackedValue {
        match value {
            Value::Number(number) => PackedValue::number(attr, *number),
            Value::Bool(flag) => PackedValue::flag(attr, *flag),
            Value::Text(text) => {
                let number = *self.text_numbers.entry(text.clone()).or_insert_with(|| {
                    self.texts.push(text.clone());
                    self.texts.len() as u32 - 1
                });
                PackedValue::new(PackedValue::TEXT, attr, number.into())
            }
        }
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        microsecond: i64,
        place: PlaceId,
        values: &[PackedValue],
    ) -> Result<(), Fault> {
        if self.held.values.len() >= VALUES_AT_ONCE && !self.holds_all {
            let spilled = self.spill_held();
            self.holds_all = spilled
                .inspect_err(|error| {
                    tracing::warn!(
                        "the recording is held in memory, for want of a temporary file: {error}"
                    )
                })
                .is_err();
        }
        let Held { rows, values: all } = &mut self.held;
        let full = |_| Fault::new(Cause::TooLong, "a replay holds at most 4 billion values");
        let first_value = u32::try_from(all.len()).map_err(full)?;
        let (last, others) = values.split_last().unwrap_or((&PackedValue::NOTHING, &[]));
        others.iter().for_each(|value| all.push(*value));
        all.push(PackedValue(last.0 | 1));
        rows.push(Row { microsecond, place, first_value });
        self.len += 1;
        self.earliest = Some(self.earliest.map_or(microsecond, |it| it.min(microsecond)));
        Ok(())
    }

    #[cold]
    fn spill_held(&mut self) -> io::Result<()> {
        let Recording { held, spill, .. } = self;
        let spill = match spill {
            Some(spill) => spill,
            None => spill.insert(Spill::new()?),
        };
        held.rows.sort_by_key(|row| row.microsecond);
        spill.add_run(held.rows.iter().map(|row| {
            let values = held.values_of(row).iter().map(|value| value.0);
            (row.microsecond, std::iter::once(row.place.0.into()).chain(values))
        }))?;
        held.clear();
        Ok(())
    }

    /// The time of its earliest row.
    pub fn start(&self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.earliest?).ok()
    }

    /// Hands over the events in order of time, and in the order of reading among equal times. One
    /// sensor's different attributes at one time are one event.
    pub fn play(&mut self, mut each: impl FnMut(Now, &mut Event)) -> io::Result<()> {
        self.try_play(|now, event| {
            each(now, event);
            Ok(())
        })
    }

    /// Like [`Recording::play`], until `each` fails.
    pub fn try_play<E: From<io::Error>>(
        &mut self,
        mut each: impl FnMut(Now, &mut Event) -> Result<(), E>,
    ) -> Result<(), E> {
        self.held.rows.sort_by_key(|row| row.microsecond);
        let (mut merged, mut newest) = (Held::default(), self.held.rows.iter().peekable());
        let Some(spill) = &self.spill else { return self.play_sorted(&self.held, &mut each) };
        let mut add = |row: Row, values: &mut dyn Iterator<Item = PackedValue>| {
            // Rows of one time are played together.
            if merged.values.len() >= VALUES_AT_ONCE
                && merged.rows.last().is_some_and(|last| last.microsecond < row.microsecond)
            {
                self.play_sorted(&merged, &mut each)?;
                merged.clear();
            }
            merged.rows.push(Row { first_value: merged.values.len() as u32, ..row });
            merged.values.extend(values);
            Ok::<(), E>(())
        };
        spill.merge(|microsecond, words| {
            while let Some(row) = newest.next_if(|row| row.microsecond < microsecond) {
                add(*row, &mut self.held.values_of(row).iter().copied())?;
            }
            let mut words = words.iter().copied().map(i64::from_le_bytes);
            let place = PlaceId(words.next().unwrap_or_default() as u32);
            add(Row { microsecond, place, first_value: 0 }, &mut words.map(PackedValue))
        })?;
        newest.try_for_each(|row| add(*row, &mut self.held.values_of(row).iter().copied()))?;
        self.play_sorted(&merged, &mut each)
    }

    fn play_sorted<E>(
        &self,
        held: &Held,
        each: &mut impl FnMut(Now, &mut Event) -> Result<(), E>,
    ) -> Result<(), E> {
        const NONE: u32 = u32::MAX;
        let (mut event, mut other) = (Event::new(nameless()), Event::new(nameless()));
        // Among rows of equal time, `next` links each row to the following one of the same sensor.
        // `latest` is the head of each sensor's list while those links are made.
        let (mut latest, mut next) = (vec![NONE; self.places.len()], Vec::new());
        let mut is_merged = Vec::new();
        for rows in held.rows.chunk_by(|a, b| a.microsecond == b.microsecond) {
            let Ok(wall) = Timestamp::from_microsecond(rows[0].microsecond) else { continue };
            let now = Now::recorded(wall);
            if let [row] = rows {
                self.unpack(held, row, &mut event);
                each(now, &mut event)?;
                continue;
            }
            let sensor = |row: &Row| self.places[row.place.index()].sensor.index();
            next.resize(rows.len(), NONE);
            for (at, row) in rows.iter().enumerate().rev() {
                next[at] = std::mem::replace(&mut latest[sensor(row)], at as u32);
            }
            is_merged.clear();
            is_merged.resize(rows.len(), false);
            for (at, row) in rows.iter().enumerate() {
                latest[sensor(row)] = NONE;
                if is_merged[at] {
                    continue;
                }
                self.unpack(held, row, &mut event);
                let mut following = next[at] as usize;
                while let Some(row) = rows.get(following) {
                    self.unpack(held, row, &mut other);
                    if !merge(&mut event, &other) {
                        break;
                    }
                    (is_merged[following], following) = (true, next[following] as usize);
                }
                each(now, &mut event)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn unpack(&self, held: &Held, row: &Row, event: &mut Event) {
        let place = &self.places[row.place.index()];
        event.sensor.clone_from(&place.name);
        event.set_zone(place.zone.as_ref());
        event.values.clear();
        (event.unknown, event.origin, event.stale_after) = (AttrSet::EMPTY, Origin::Live, None);
        event.retained_version = RetainedVersion::BARE;
        for &PackedValue(bits) in &held.values[row.first_value as usize..] {
            let (attr, value) = (Attr((bits >> 4) as u8), bits >> 12);
            match bits >> 1 & 7 {
                PackedValue::NUMBER => event.values.set(attr, Value::Number(Milli(value))),
                PackedValue::BOOL => event.values.set(attr, Value::Bool(value != 0)),
                PackedValue::TEXT => {
                    event.values.set(attr, Value::Text(self.texts[value as usize].clone()))
                }
                PackedValue::UNKNOWN => event.unknown.insert(attr),
                PackedValue::RETAINED => {
                    event.origin = Origin::LastKnown;
                    event.retained_version =
                        value.try_into().map_or(RetainedVersion::Latest, RetainedVersion::Of);
                }
                _ => {}
            }
            if bits & 1 == 1 {
                break;
            }
        }
    }
}
