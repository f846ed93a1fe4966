//! Whether wired sources can be reached, and the fewest causes that explain those that cannot.

use std::collections::{BTreeMap, BTreeSet};

use super::{Received, Source};
use crate::sensors::{Cause, CauseKind};

/// What the task of a wired source has last said of its device.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// Why it cannot be reached.
    pub error: Option<String>,
    /// Whether its whole port or line is gone.
    pub(super) is_unplugged: bool,
    /// The network behind a router on which it was last found.
    network: Option<Cause>,
}

/// The devices that share a port or a bus.
#[derive(Default)]
struct Sharers {
    lost: BTreeSet<String>,
    is_any_reached: bool,
}

impl Reach {
    pub fn note(&mut self, received: &Received) {
        match received {
            Received::Connected => (self.error, self.is_unplugged) = (None, false),
            Received::Disconnected(why) => {
                (self.error, self.is_unplugged) = (Some(why.clone()), true);
            }
            Received::Unreachable(why) => self.error = Some(why.clone()),
            Received::Located(network) => {
                self.network = network.clone().map(|name| Cause { kind: CauseKind::Bus, name });
            }
            _ => {}
        }
    }

    /// The ports and buses that its source is behind, the widest first.
    pub(super) fn carriers<'a>(&'a self, source: &'a Source) -> impl Iterator<Item = &'a Cause> {
        source.carrier.iter().chain(&self.network)
    }
}

/// What is down, and why. If a port or a bus has several devices and none of them answers, it is
/// one cause for them all.
pub fn outages<'a>(
    sources: impl Iterator<Item = (&'a Source, &'a Reach)> + Clone,
) -> BTreeMap<Cause, String> {
    let mut lost = sources.clone().filter_map(|it| Some((it, it.1.error.as_ref()?))).peekable();
    let mut sharers = BTreeMap::<_, Sharers>::new();
    if lost.peek().is_none() {
        return BTreeMap::new();
    }
    for (source, reach) in sources {
        for carrier in reach.carriers(source) {
            let sharers = sharers.entry(carrier).or_default();
            match reach.error {
                Some(_) => _ = sharers.lost.insert(source.label()),
                None => sharers.is_any_reached = true,
            }
        }
    }
    let explain = |((source, reach), why): ((&'a Source, &'a Reach), &String)| {
        let mut carriers = reach.carriers(source);
        let shared = match reach.is_unplugged {
            true => carriers.next().map(|carrier| (carrier.clone(), why.clone())),
            false => carriers.find_map(|carrier| {
                let Sharers { lost, is_any_reached } = sharers.get(carrier)?;
                let (count, first) = (lost.len(), source.label());
                let why = format!("none of its {count} devices answers, such as {first}: {why}");
                (count > 1 && !is_any_reached).then(|| (carrier.clone(), why))
            }),
        };
        shared.unwrap_or_else(|| (source.own_cause(), why.clone()))
    };
    lost.map(explain).collect()
}
