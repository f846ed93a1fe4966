//! The points of a source, from wherever they are listed.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::entry::{Entry, Place};
use super::file::{ByDevice, List};
use super::limits::SilenceLimits;
use super::offer::{Offer, Proposer};
use crate::decode::{Point, PointSensor, Points, Source};
use crate::event::{AttrSet, Name, Schema, Zone};
use crate::table::Table;

/// What the `[[source]]` tables have listed so far.
pub(in crate::sources) struct PointLists<'s> {
    schema: &'s Schema,
    pub limits: SilenceLimits<'s>,
    /// Each is a [`List`]. A file is read once, though a hundred devices may name it.
    files: HashMap<PathBuf, Rc<dyn Any>>,
    /// Each sensor's attributes and zone.
    sensors: HashMap<Name, (AttrSet, Option<Box<Zone>>)>,
}

/// The points of one device.
pub(in crate::sources) struct Listed<P> {
    /// Its number, unless neither the source nor the list gives one.
    pub device: Option<u32>,
    pub source: Source,
    /// Where each of the source's points is, in the same order.
    pub places: Vec<P>,
}

/// What was proposed for the points of an export.
#[derive(Default)]
struct Proposed {
    attributes: BTreeMap<String, usize>,
    left_out: usize,
}

impl<'s> PointLists<'s> {
    pub fn new(schema: &'s Schema, limits: SilenceLimits<'s>) -> PointLists<'s> {
        PointLists { schema, limits, files: HashMap::new(), sensors: HashMap::new() }
    }

    pub fn schema(&self) -> &'s Schema {
        self.schema
    }

    /// Reads `points` for one device, or without a number for each device that the list has.
    pub fn read<P: Place>(
        &mut self,
        table: &mut Table,
        source: &Source,
        device: Option<u32>,
    ) -> Vec<Listed<P>> {
        let errors = table.error_count();
        let file = table.is_text("points").then(|| table.path("points")).flatten();
        let list = match &file {
            Some(file) => self.file(table, file),
            None => {
                let entries = table.tables("points", |table| Entry::read(table, self.schema));
                Some(Rc::new(List::Chosen(BTreeMap::from([(None, entries)]))))
            }
        };
        let Some(list) = list else { return Vec::new() };
        let (mut proposer, mut proposed) = (Proposer::new(self.schema), Proposed::default());
        let devices: Vec<_> = match &*list {
            List::Chosen(all) => select(all, device)
                .map(|(at, it)| (at, it.into_iter().cloned().collect()))
                .collect(),
            List::Offered(all) => select(all, device)
                .map(|(at, offers)| (at, proposed.add(&offers, source, &mut proposer, self.schema)))
                .collect(),
        };
        if let (List::Offered(_), Some(file)) = (&*list, &file) {
            table.warn(
                "points",
                proposed.describe(&format!("{} --from {}", P::SCAN, file.display())),
            );
        }
        let listed = devices.into_iter().filter(|(_, entries): &(_, Vec<_>)| !entries.is_empty());
        let listed =
            Vec::from_iter(listed.map(|(device, it)| self.resolve(table, source, device, it)));
        if listed.is_empty() && table.error_count() == errors {
            let key = P::COLUMNS.required[0];
            table.error("points", match file {
                Some(_) => "the list has no point with an attribute for this source".to_owned(),
                None => format!("`points` is the path of a sheet, or a list like [{{ {key} = …, sensor = \"room-101\", attribute = \"temperature\" }}]"),
            });
        }
        listed
    }

    /// `None` if it has errors, which are reported once.
    fn file<P: Place>(&mut self, table: &Table, file: &Path) -> Option<Rc<List<P>>> {
        if let Some(Ok(known)) =
            self.files.get(file).map(|it| it.clone().downcast::<Option<Rc<List<P>>>>())
        {
            return (*known).clone();
        }
        let list = table.include(file, |problems| List::read(file, self.schema, problems));
        let list = list.map(Rc::new);
        self.files.insert(file.to_owned(), Rc::new(list.clone()));
        list
    }

    /// Gives each point its sensor. A sensor has one point for an attribute, and one zone.
    fn resolve<P: Place>(
        &mut self,
        table: &Table,
        source: &Source,
        device: Option<u32>,
        entries: Vec<Entry<P>>,
    ) -> Listed<P> {
        let (mut points, mut places) = (Points { expire: true, ..Points::default() }, Vec::new());
        let (mut indices, mut mistakes) = (HashMap::new(), Vec::new());
        points.list.reserve_exact(entries.len());
        for Entry { place, sensor, zone, field, stale_after } in entries {
            let Some(name) = sensor.as_deref().or(source.sensor.as_ref()) else {
                mistakes
                    .push(format!("{place} has no `sensor`; give it one, or give the source one"));
                continue;
            };
            let (attrs, known_zone) = self.sensors.entry(name.clone()).or_default();
            if attrs.contains(field.attr) {
                let attribute = self.schema.name(field.attr);
                mistakes.push(format!("{place} is a second `{attribute}` of {name}; give it another sensor or attribute"));
            }
            attrs.insert(field.attr);
            if let Some((first, second)) =
                known_zone.as_ref().zip(zone.as_ref()).filter(|it| it.0 != it.1)
            {
                mistakes
                    .push(format!("{place} puts {name} in {second}, and another point in {first}"));
            }
            let sensor = *indices.entry(name.clone()).or_insert_with(|| {
                points.sensors.push(PointSensor { name: name.clone(), zone: None });
                points.sensors.len() - 1
            });
            if let Some(zone) = zone {
                points.sensors[sensor].zone = Some(Zone::clone(known_zone.insert(zone)));
            }
            points.list.push(Point { sensor, field, stale_after });
            places.push(place);
        }
        mistakes.iter().take(5).for_each(|mistake| table.error("points", mistake));
        Listed {
            device,
            source: Source { sensor: None, points: Arc::new(points), ..source.clone() },
            places,
        }
    }
}

/// The points of the wanted device, or of each one. A list that names no device is for any.
fn select<T>(
    all: &ByDevice<T>,
    wanted: Option<u32>,
) -> impl Iterator<Item = (Option<u32>, Vec<&T>)> {
    let is_wanted = move |device: Option<u32>| device.zip(wanted).is_none_or(|(a, b)| a == b);
    let lists = all.iter().filter(move |(device, _)| is_wanted(**device));
    lists.map(move |(device, points)| (device.or(wanted), points.iter().collect()))
}

impl Proposed {
    fn add<P: Place>(
        &mut self,
        offers: &[&Offer<P>],
        source: &Source,
        proposer: &mut Proposer,
        schema: &Schema,
    ) -> Vec<Entry<P>> {
        let device = offers.first().and_then(|offer| offer.device.as_ref());
        let owner = source.sensor.as_deref().or(device.map(|device| device.1.as_str()));
        let mut entries = Vec::new();
        for (offer, proposal) in offers.iter().zip(proposer.propose(offers, owner)) {
            let Some(attr) = proposal.attr.filter(|_| offer.place.flaw().is_none()) else {
                self.left_out += 1;
                continue;
            };
            *self.attributes.entry(schema.name(attr).to_owned()).or_default() += 1;
            let sensor = Some(Box::new(proposal.sensor));
            entries.push(Entry { sensor, ..Entry::new(offer.place.clone(), attr) });
        }
        entries
    }

    fn describe(&self, command: &str) -> String {
        let counts =
            Vec::from_iter(self.attributes.iter().map(|(name, count)| format!("{count} {name}")));
        format!(
            "this list names no attributes, so they are proposed from units and names ({}), and {} \
             points are left out; `{command}` prints the proposals as a sheet to correct",
            if counts.is_empty() { "none".to_owned() } else { counts.join(", ") },
            self.left_out
        )
    }
}
