//! Recorded readings, packed: 16 bytes for a row and 8 for each value.

use foldhash::HashMap;
use jiff::Timestamp;

use crate::decode::Cause;
use crate::decode::extracted::nameless;
use crate::decode::intake::merge;
use crate::decode::refusal::Fault;
use crate::event::{Attr, AttrSet, Edition, Event, Milli, Name, Origin, Text, Value, Zone};
use crate::time::Now;

/// Readings from any number of files.
#[derive(Debug, Default)]
pub struct Recording {
    rows: Vec<Row>,
    cells: Vec<Cell>,
    places: Vec<Place>,
    /// Each sensor's number, and the place in which it was last seen.
    sensors: HashMap<Box<str>, u32>,
    moves: HashMap<(u32, Option<Zone>), u32>,
    texts: Vec<Text>,
    text_numbers: HashMap<Text, u32>,
}

#[derive(Clone, Copy, Debug)]
struct Row {
    microsecond: i64,
    place: u32,
    first_cell: u32,
}

/// A sensor in a zone.
#[derive(Debug)]
struct Place {
    /// The sensor's first place, which stands for it.
    sensor: u32,
    name: Name,
    zone: Option<Zone>,
}

/// From the lowest bit: whether it is its row's last, 3 of kind, 6 of attribute, 54 of value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell(i64);

impl Cell {
    const NUMBER: i64 = 0;
    const BOOL: i64 = 1;
    const TEXT: i64 = 2;
    const UNKNOWN: i64 = 3;
    const RETAINED: i64 = 4;
    const NOTHING: Cell = Cell::new(5, Attr(0), 0);

    const fn new(kind: i64, attr: Attr, value: i64) -> Cell {
        Cell(value << 10 | (attr.0 as i64) << 4 | kind << 1)
    }

    pub fn number(attr: Attr, number: Milli) -> Cell {
        Cell::new(Cell::NUMBER, attr, number.0)
    }

    pub fn flag(attr: Attr, flag: bool) -> Cell {
        Cell::new(Cell::BOOL, attr, flag.into())
    }

    pub fn retained(edition: Edition) -> Cell {
        let hash = match edition {
            Edition::Of(hash) => hash.into(),
            Edition::Latest => -1,
        };
        Cell::new(Cell::RETAINED, Attr(0), hash)
    }

    pub fn unknown(attr: Attr) -> Cell {
        Cell::new(Cell::UNKNOWN, attr, 0)
    }
}

impl Recording {
    /// How many rows have been read.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The number for a sensor in a zone. An empty zone is none.
    #[inline]
    pub(super) fn place(&mut self, sensor: &str, zone: &str) -> Result<u32, Fault> {
        let last = self.sensors.get(sensor).copied();
        let is_there = |&at: &u32| match &self.places[at as usize].zone {
            Some(known) => known.as_str() == zone,
            None => zone.is_empty(),
        };
        last.filter(is_there).map_or_else(|| self.new_place(last, sensor, zone), Ok)
    }

    #[cold]
    fn new_place(&mut self, last: Option<u32>, sensor: &str, zone: &str) -> Result<u32, Fault> {
        if sensor.is_empty() {
            return Err(Fault::new(Cause::NoSensor, "the row names no sensor; see --sensor"));
        }
        let name = Name::new(sensor).map_err(|_| Cause::BadName)?;
        let zone =
            (!zone.is_empty()).then(|| Zone::new(zone)).transpose().map_err(|_| Cause::BadName)?;
        let next = self.places.len() as u32;
        let first = last.map_or(next, |at| self.places[at as usize].sensor);
        let at = *self.moves.entry((first, zone.clone())).or_insert(next);
        if at == next {
            self.places.push(Place { sensor: first, name, zone });
        }
        match self.sensors.get_mut(sensor) {
            Some(last) => *last = at,
            None => drop(self.sensors.insert(sensor.into(), at)),
        }
        Ok(at)
    }

    pub(super) fn cell(&mut self, attr: Attr, value: &Value) -> Cell {
        match value {
            Value::Number(number) => Cell::number(attr, *number),
            Value::Bool(flag) => Cell::flag(attr, *flag),
            Value::Text(text) => {
                let number = *self.text_numbers.entry(text.clone()).or_insert_with(|| {
                    self.texts.push(text.clone());
                    self.texts.len() as u32 - 1
                });
                Cell::new(Cell::TEXT, attr, number.into())
            }
        }
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        microsecond: i64,
        place: u32,
        cells: &[Cell],
    ) -> Result<(), Fault> {
        let full = |_| Fault::new(Cause::TooLong, "a replay holds at most 4 billion values");
        let first_cell = u32::try_from(self.cells.len()).map_err(full)?;
        let (last, others) = cells.split_last().unwrap_or((&Cell::NOTHING, &[]));
        others.iter().for_each(|cell| self.cells.push(*cell));
        self.cells.push(Cell(last.0 | 1));
        self.rows.push(Row { microsecond, place, first_cell });
        Ok(())
    }

    /// The time of its earliest row.
    pub fn start(&self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.rows.iter().map(|row| row.microsecond).min()?).ok()
    }

    /// Hands over the events in order of time, and in the order of reading among equal times. One
    /// sensor's different attributes at one time are one event.
    pub fn play(&mut self, mut each: impl FnMut(Now, &mut Event)) {
        let played = self.try_play(|now, event| {
            each(now, event);
            Ok::<(), std::convert::Infallible>(())
        });
        let Ok(()) = played;
    }

    /// Like [`Recording::play`], until `each` fails.
    pub fn try_play<E>(
        &mut self,
        mut each: impl FnMut(Now, &mut Event) -> Result<(), E>,
    ) -> Result<(), E> {
        const NONE: u32 = u32::MAX;
        self.rows.sort_by_key(|row| row.microsecond);
        let (mut event, mut other) = (Event::new(nameless()), Event::new(nameless()));
        // Within one time: each sensor's row seen last, and each row's next of the same sensor.
        let (mut latest, mut next) = (vec![NONE; self.places.len()], Vec::new());
        let mut is_merged = Vec::new();
        for rows in self.rows.chunk_by(|a, b| a.microsecond == b.microsecond) {
            let Ok(wall) = Timestamp::from_microsecond(rows[0].microsecond) else { continue };
            let now = Now::recorded(wall);
            if let [row] = rows {
                self.unpack(row, &mut event);
                each(now, &mut event)?;
                continue;
            }
            let sensor = |row: &Row| self.places[row.place as usize].sensor as usize;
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
                self.unpack(row, &mut event);
                let mut following = next[at] as usize;
                while let Some(row) = rows.get(following) {
                    self.unpack(row, &mut other);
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
    fn unpack(&self, row: &Row, event: &mut Event) {
        let place = &self.places[row.place as usize];
        event.sensor.clone_from(&place.name);
        event.set_zone(place.zone.as_ref());
        event.values.clear();
        (event.unknown, event.origin, event.stale_after) = (AttrSet::EMPTY, Origin::Live, None);
        event.edition = Edition::BARE;
        for &Cell(bits) in &self.cells[row.first_cell as usize..] {
            let (attr, value) = (Attr((bits >> 4 & 63) as u8), bits >> 10);
            match bits >> 1 & 7 {
                Cell::NUMBER => _ = event.values.set(attr, Value::Number(Milli(value))),
                Cell::BOOL => _ = event.values.set(attr, Value::Bool(value != 0)),
                Cell::TEXT => {
                    _ = event.values.set(attr, Value::Text(self.texts[value as usize].clone()))
                }
                Cell::UNKNOWN => event.unknown.insert(attr),
                Cell::RETAINED => {
                    event.origin = Origin::LastKnown;
                    event.edition = value.try_into().map_or(Edition::Latest, Edition::Of);
                }
                _ => {}
            }
            if bits & 1 == 1 {
                break;
            }
        }
    }
}
