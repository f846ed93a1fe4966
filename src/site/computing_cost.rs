//! How much an occupant's own profiles may have the gateway work out.

use foldhash::{HashMap, HashSet};

use crate::gateway::View;
use crate::profile::{Area, Profile, Reach, Term};
use crate::time::Span;

/// A window moves 60 times in its length, and the gateway wakes at most once a second.
const SHORTEST_WINDOW: Span = Span::minutes(1);
/// In steps of a formula, for each sensor in scope. A window takes up to 1.5 KB a sensor.
const COST_OF_A_WINDOW: usize = 50;
const MAX_COST: usize = 200_000;
/// A scope counts as at least this many sensors, since more may come.
const LEAST_SENSORS: usize = 40;
/// The same for one on other gateways, whose sensors are not known here.
const LEAST_SENSORS_ABROAD: usize = 400;

pub(super) fn check_windows(profile: &Profile) -> Result<(), String> {
    let mut terms = profile.terms().flat_map(|(_, term)| term.descendants());
    match terms.any(|term| matches!(term, Term::Window(.., length) if *length < SHORTEST_WINDOW)) {
        true => Err(format!("a window in an occupant's own profile is at least {SHORTEST_WINDOW}")),
        false => Ok(()),
    }
}

/// Refuses a `new` profile that costs too much together with its owner's `others`. Only a request
/// is held to this, so that new sensors never end a profile.
pub(super) fn check_total<'a>(
    new: &'a Profile,
    others: impl Iterator<Item = &'a Profile>,
    view: View,
) -> Result<(), String> {
    if new.terms().next().is_none() {
        return Ok(());
    }
    let mut distinct = HashMap::<&Area, HashSet<&Term>>::default();
    for (area, term) in others.chain([new]).flat_map(Profile::terms) {
        distinct.entry(area).or_default().extend(term.descendants());
    }
    let cost_in = |(area, terms): (&Area, HashSet<&Term>)| {
        let least =
            if area.reach() == [Reach::Here] { LEAST_SENSORS } else { LEAST_SENSORS_ABROAD };
        let sensors = view.ids_in([area].into_iter()).len().max(least);
        sensors * terms.into_iter().map(cost).sum::<usize>()
    };
    match distinct.into_iter().map(cost_in).sum::<usize>() > MAX_COST {
        true => Err(format!(
            "{}'s profiles would compute too much; use fewer different windows and expressions, or \
             a smaller zone",
            new.key.occupant()
        )),
        false => Ok(()),
    }
}

fn cost(term: &Term) -> usize {
    match term {
        Term::Attr(_) => 0,
        Term::Window(..) => COST_OF_A_WINDOW,
        Term::Formula(formula) => formula.size(),
        Term::Of(..) | Term::Zone(..) => 1,
    }
}
