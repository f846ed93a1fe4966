//! The `[occupant.NAME]` tables.

use std::collections::BTreeMap;

use jiff::civil;

use super::Table;
use super::gateway::{grant, grant_of};
use crate::event::{Name, is_printable};
use crate::profile::{Grant, Occupant, Occupants, Preferences};
use crate::text::canonical;

const MAX_NAME_BYTES: usize = 200;

pub(super) fn occupants(root: &mut Table) -> Occupants {
    let mut occupants = Occupants::default();
    root.named("occupant", |name, table| {
        if name == "*" {
            (occupants.everyone, occupants.defaults) = (grant(table, "zones"), preferences(table));
            return None;
        }
        let occupant = occupant(table);
        occupants.named.insert(table.check("", Name::new(name))?, occupant)
    });
    occupants
}

fn occupant(table: &mut Table) -> Occupant {
    Occupant {
        grant: grant(table, "zones"),
        remote_grants: table.table("zones_at", remote_grants).unwrap_or_default(),
        home: table.get("home"),
        name: full_name(table),
        preferences: Preferences { email: table.get("email"), ..preferences(table) },
    }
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
        civil::Time::strptime("%H:%M", text.trim())
            .or_else(|_| text.trim().parse())
            .map_err(|_| "write `digest_at` as a time of day, like \"08:00\"")
    });
    Preferences {
        language: table.get("language"),
        units: table.get("units"),
        quiet_hours: windows.and_then(|all| table.check("quiet_hours", all.join(";").parse())),
        digest_at: digest_at.and_then(|time| table.check("digest_at", time)),
        ..Preferences::default()
    }
}
