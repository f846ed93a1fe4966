//! The `[occupant.NAME]` tables, and the lists that `occupants` names.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::civil;

use super::Table;
use super::gateway::{grant, grant_of};
use super::lists::{List, Place};
use crate::event::{Name, is_printable};
use crate::profile::{Grant, Occupant, Occupants, Preferences, Stay};
use crate::table::Columns;
use crate::text::canonical;

const MAX_NAME_BYTES: usize = 200;

#[rustfmt::skip]
const LIST: List = List {
    key: "occupant",
    columns: Columns {
        required: &["occupant"],
        keys: &["occupant", "home", "zones", "name", "email", "language", "units", "quiet_hours",
            "digest_at", "moves_in", "moves_out"],
        dates: &["moves_in", "moves_out"],
    },
    vacant: &["home", "zones"],
};

pub(super) fn occupants(root: &mut Table, files: &[PathBuf]) -> Occupants {
    let mut occupants = Occupants::default();
    LIST.read(root, files, |name, place, table| {
        if name == "*" {
            (occupants.everyone, occupants.defaults) = (grant(table, "zones"), preferences(table));
            return;
        }
        let occupant = occupant(table, place);
        occupants.named.extend(table.check(LIST.key, Name::new(name)).map(|name| (name, occupant)));
    });
    occupants
}

fn occupant(table: &mut Table, place: Place) -> Occupant {
    Occupant {
        grant: grant(table, "zones"),
        remote_grants: table.table("zones_at", remote_grants).unwrap_or_default(),
        home: table.get("home"),
        name: full_name(table),
        preferences: Preferences { email: table.get("email"), ..preferences(table) },
        stay: stay(table),
        is_from_list: place == Place::List,
    }
}

fn stay(table: &mut Table) -> Stay {
    let [moves_in, moves_out] = ["moves_in", "moves_out"].map(|key| day(table, key));
    if let Some((first, last)) = moves_in.zip(moves_out).filter(|(first, last)| last < first) {
        table.error("moves_out", format!("`moves_out` ({last}) is before `moves_in` ({first})"));
    }
    Stay { moves_in, moves_out }
}

/// A date, with or without quotes.
fn day(table: &mut Table, key: &'static str) -> Option<civil::Date> {
    let text = match table.get(key)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    let wrong = |_| format!("`{key}` is a date, written like \"2027-07-31\"");
    table.check(key, text.trim().parse().map_err(wrong))
}

/// `zones_at`, which has a list of zones under each gateway's name.
fn remote_grants(table: &mut Table) -> BTreeMap<Name, Grant> {
    let each = table.keys().filter_map(|gateway| {
        let zones = table.entry_list(gateway);
        Some((table.check(gateway, Name::new(gateway))?, grant_of(table, gateway, zones)))
    });
    each.collect()
}

/// `name`, on one line and with single spaces.
fn full_name(table: &mut Table) -> Option<String> {
    let typed: String = table.get("name")?;
    let name = Vec::from_iter(canonical(&typed).split_whitespace())
        .join(" ")
        .replace(|c| !is_printable(c), "");
    if name.len() > MAX_NAME_BYTES {
        table.error("name", format!("a `name` is at most {MAX_NAME_BYTES} bytes long"));
    }
    Some(name).filter(|name| !name.is_empty())
}

/// The keys for which `[occupant."*"]` can give everyone a default.
fn preferences(table: &mut Table) -> Preferences {
    let windows = Some(table.list::<String>("quiet_hours")).filter(|windows| !windows.is_empty());
    let digest_at = table.get::<String>("digest_at").map(|text| {
        ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p"]
            .into_iter()
            .find_map(|format| civil::Time::strptime(format, text.trim()).ok())
            .ok_or("write `digest_at` as a time of day, like \"08:00\"")
    });
    Preferences {
        language: table.get("language"),
        units: table.get("units"),
        quiet_hours: windows.and_then(|all| table.check("quiet_hours", all.join(";").parse())),
        digest_at: digest_at.and_then(|time| table.check("digest_at", time)),
        ..Preferences::default()
    }
}
