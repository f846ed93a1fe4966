//! The points of a source, from wherever they are listed.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::entry::{Entry, Place};
use super::export::{Opened, open};
use super::limits::SilenceLimits;
use super::offer::{Offer, Proposer};
use crate::decode::{Field, Point, PointSensor, Points, Source};
use crate::event::{AttrSet, Name, Schema, Zone};
use crate::sources::fields::sent_attribute;
use crate::table::{Problem, Problems, Severity, Sheet, Table};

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

/// The points under the number of their device, or under `None` if they are for any.
type ByDevice<T> = BTreeMap<Option<u32>, Vec<T>>;

enum List<P> {
    Chosen(ByDevice<Entry<P>>),
    /// An export, whose attributes have yet to be proposed.
    Offered(ByDevice<Offer<P>>),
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
        let list = table.include(file, |problems| {
            let list = match open::<P>(file, problems)? {
                Opened::Own(sheet) => List::Chosen(own_sheet(sheet, file, self.schema, problems)),
                Opened::Export(offers, sheet) => export(offers, sheet, self.schema, problems),
            };
            (!problems.has_errors()).then(|| Rc::new(list))
        });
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

/// The points of the wanted device, or of each one. Those without a device count for all.
fn select<T>(
    all: &ByDevice<T>,
    wanted: Option<u32>,
) -> impl Iterator<Item = (Option<u32>, Vec<&T>)> {
    let numbered = Vec::from_iter(all.keys().copied().filter(Option::is_some));
    let devices = if wanted.is_some() || numbered.is_empty() { vec![wanted] } else { numbered };
    devices.into_iter().map(|device| {
        let own = all.get(&device).filter(|_| device.is_some());
        (device, own.into_iter().chain(all.get(&None)).flatten().collect())
    })
}

fn own_sheet<P: Place>(
    sheet: Sheet,
    file: &Path,
    schema: &Schema,
    problems: &mut Problems,
) -> ByDevice<Entry<P>> {
    let (mut all, mut blank) = (ByDevice::new(), Vec::new());
    sheet.tables(&P::COLUMNS, problems, |row| {
        if !row.has("attribute") {
            drop(row.keys());
            blank.push(row.line());
            return None::<()>;
        }
        let device = P::device(row);
        all.entry(device).or_insert_with(Vec::new).extend(Entry::read(row, schema));
        None
    });
    if let Some(first) = blank.first() {
        let message =
            format!("rows without an attribute are not read: {}, from this one on", blank.len());
        problems.0.push(Problem::of_file(Severity::Warning, file, message).at_line(*first));
    }
    all
}

/// An export to which the operator has added a column `attribute` needs no proposals.
fn export<P: Place>(
    offers: Vec<Offer<P>>,
    sheet: Option<Sheet>,
    schema: &Schema,
    problems: &mut Problems,
) -> List<P> {
    let number = |offer: &Offer<P>| offer.device.as_ref().map(|device| device.0);
    let first = offers.first().map_or(0, |offer| offer.row);
    let column = |heading: &str| {
        let mut above = sheet.as_ref()?.rows()[..first].iter().take(100);
        above.find_map(|row| row.cells.iter().position(|cell| cell.eq_ignore_ascii_case(heading)))
    };
    let (sensors, zones) = (column("sensor"), column("zone"));
    let Some((sheet, attributes)) = sheet.as_ref().zip(column("attribute")) else {
        let mut all = ByDevice::new();
        offers
            .into_iter()
            .for_each(|offer| all.entry(number(&offer)).or_insert_with(Vec::new).push(offer));
        return List::Offered(all);
    };
    let mut all = ByDevice::new();
    for offer in offers {
        let row = &sheet.rows()[offer.row];
        let Some(attribute) = row.cell(attributes) else { continue };
        let entry = || {
            let attr = sent_attribute(schema, attribute).map_err(|why| (attributes, why))?;
            offer.place.flaw().map_or(Ok(()), |flaw| Err((attributes, flaw)))?;
            let cell = |column: Option<usize>| column.and_then(|at| Some((at, row.cell(at)?)));
            let sensor =
                cell(sensors).map(|(at, it)| Name::new(it).map_err(|why| (at, why.to_string())));
            let zone =
                cell(zones).map(|(at, it)| Zone::new(it).map_err(|why| (at, why.to_string())));
            let (sensor, zone) =
                (sensor.transpose()?.map(Box::new), zone.transpose()?.map(Box::new));
            Ok(Entry {
                place: offer.place.clone(),
                sensor,
                zone,
                field: Field::new(attr),
                stale_after: None,
            })
        };
        match entry() {
            Ok(entry) => all.entry(number(&offer)).or_insert_with(Vec::new).push(entry),
            Err::<_, (usize, String)>((at, why)) => {
                problems.0.push(sheet.problem(Severity::Error, row, at, &why))
            }
        }
    }
    List::Chosen(all)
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
            let (place, sensor) = (offer.place.clone(), Some(Box::new(proposal.sensor)));
            entries.push(Entry {
                place,
                sensor,
                zone: None,
                field: Field::new(attr),
                stale_after: None,
            });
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
