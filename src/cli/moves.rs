//! What an edit of the occupants would change, for `eaves check --occupants`.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::print::or_dash;
use crate::profile::{Occupant, Occupants, Standing};
use crate::site::Person;

/// A row for each occupant whose tenancy changes: their name, the kind of change, and details.
pub fn between(old: &Occupants, new: &Occupants, today: Date) -> Vec<[String; 3]> {
    let names = BTreeSet::from_iter(old.named.keys().chain(new.named.keys()));
    let row = |name: &crate::event::Name| {
        let (kind, details) = change(old.named.get(name), new.named.get(name), today)?;
        Some([name.to_string(), kind.to_owned(), details])
    };
    let mut rows = Vec::from_iter(names.into_iter().filter_map(row));
    rows.sort_by(|a, b| a[1].cmp(&b[1]));
    rows
}

fn change(
    old: Option<&Occupant>,
    new: Option<&Occupant>,
    today: Date,
) -> Option<(&'static str, String)> {
    let has_left = |occupant: &Occupant| occupant.stay.standing(today) == Standing::Left;
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (old, new),
        (None, Some(new)) if !has_left(new) => return Some(("moves in", tenancy(new))),
        (Some(old), None) if !has_left(old) => return Some(("moves out", tenancy(old))),
        _ => return None,
    };
    let (before, after) = (Person::of(old), Person::of(new));
    let (old_name, new_name) = (or_dash(old.name.as_ref()), or_dash(new.name.as_ref()));
    if after.succeeds(&before) || has_left(old) && after.is_unlike(&before) {
        let details = format!("{new_name} follows {old_name}, and inherits nothing");
        Some(("new person", format!("{details}; {}", tenancy(new))))
    } else if after.is_unlike(&before) {
        let hint = "for another person, give a new `moves_in` too";
        Some(("renamed", format!("{old_name} becomes {new_name}, and keeps everything; {hint}")))
    } else if has_left(old) != has_left(new) {
        Some((if has_left(new) { "moves out" } else { "moves in" }, tenancy(new)))
    } else if old.home != new.home {
        let from = or_dash(old.home.as_ref());
        Some(("moves across", format!("from {from} to {}", tenancy(new))))
    } else {
        (old.stay != new.stay).then(|| ("new dates", format!("{}; was {}", new.stay, old.stay)))
    }
}

fn tenancy(occupant: &Occupant) -> String {
    let home = or_dash(occupant.home.as_ref());
    if occupant.stay.has_dates() { format!("{home}, {}", occupant.stay) } else { home }
}
