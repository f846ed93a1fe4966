//! The key `except`: dates, ranges of them, and calendar files.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{Table, calendar};
use crate::profile::Exceptions;
use crate::table::Inputs;

type Dates = Vec<RangeInclusive<Date>>;

/// Reads each list and each file once, however many profiles have it.
#[derive(Default)]
pub(super) struct ExceptReader {
    /// By the directory of their file, and their entries.
    lists: HashMap<(PathBuf, Vec<String>), Arc<Exceptions>>,
    /// `None` for occupants' own profiles, which must not read files.
    pub calendars: Option<Calendars>,
}

pub(super) struct Calendars {
    timezone: TimeZone,
    dates: HashMap<PathBuf, Dates>,
    /// The files whose edits cause a reload.
    pub inputs: Inputs,
}

impl Calendars {
    pub fn new(timezone: TimeZone, inputs: Inputs) -> Calendars {
        Calendars { timezone, dates: HashMap::default(), inputs }
    }

    fn dates_in(&mut self, table: &Table, file: PathBuf) -> &Dates {
        self.dates.entry(file).or_insert_with_key(|file| {
            self.inputs.add(file);
            table.include(file, |problems| calendar::read(file, &self.timezone, problems))
        })
    }
}

impl ExceptReader {
    /// Lets a profile's bare text have this list, whose calendars it could not read itself.
    pub fn know(&mut self, list: &Arc<Exceptions>) {
        self.lists.insert((PathBuf::new(), list.written().to_vec()), list.clone());
    }

    pub fn read(&mut self, table: &mut Table) -> Option<Arc<Exceptions>> {
        // TOML has dates without quotes, too.
        let text = |entry| match entry {
            toml::Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        };
        let entries = Vec::from_iter(table.list("except").into_iter().map(text));
        if entries.is_empty() {
            return None;
        }
        let key = (table.directory().to_owned(), entries);
        if let Some(known) = self.lists.get(&key) {
            return Some(known.clone());
        }
        let (mut dates, errors) = (Dates::new(), table.error_count());
        for entry in &key.1 {
            if let Err(message) = self.add(table, entry, &mut dates) {
                table.error_within("except", entry, 0..entry.len(), message);
            }
        }
        let exceptions = Arc::new(Exceptions::new(&key.1, dates.into_iter()));
        (table.error_count() == errors).then(|| self.lists.entry(key).or_insert(exceptions).clone())
    }

    fn add(&mut self, table: &Table, entry: &str, dates: &mut Dates) -> Result<(), String> {
        let ending = entry.rsplit_once('.').map_or("", |(_, ending)| ending).to_ascii_lowercase();
        if entry.contains("://") {
            return Err("the gateway fetches no calendar; save it, and name that file".to_owned());
        }
        if !matches!(ending.as_str(), "ics" | "ical") {
            return range(entry).map(|range| dates.push(range));
        }
        let only_operator = "only the operator's files may name a calendar; list the dates";
        let calendars = self.calendars.as_mut().ok_or(only_operator)?;
        dates.extend_from_slice(calendars.dates_in(table, table.directory().join(entry)));
        Ok(())
    }
}

/// `2027-12-24` or `2027-08-01..2027-08-14`.
fn range(entry: &str) -> Result<RangeInclusive<Date>, String> {
    let plain = entry.replace('…', "..").replace("...", "..");
    let (first, last) = plain.split_once("..").unwrap_or((&plain, &plain));
    let date = |text: &str| {
        let date = Date::strptime("%Y-%m-%d", text.trim()).ok();
        date.filter(|date| date.year() >= 1000).ok_or_else(|| {
            let like = "\"2027-12-24\", \"2027-08-01..2027-08-14\" or \"holidays.ics\"";
            format!("{entry:?} is not a date; write it like {like}")
        })
    };
    match date(first)?..=date(last)? {
        dates if dates.is_empty() => Err(format!("{entry:?} ends before it begins")),
        dates => Ok(dates),
    }
}
