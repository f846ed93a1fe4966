//! How the links stand, for `status` and the page.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::channel::{Break, Traffic};
use super::relay::Known;
use super::{Federation, LinkId, Strategy};
use crate::event::Name;
use crate::time::Now;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkReport {
    pub gateway: Name,
    pub state: LinkState,
    /// When it last came up or went down.
    pub since: Timestamp,
    /// Why it is not up, or why the gateways have no strategy in common.
    pub problem: Option<String>,
    /// How this gateway asks that one; never `auto`.
    pub strategy: Strategy,
    /// The gateways that it leads to.
    pub reaches: Vec<String>,
    pub sent: Traffic,
    pub received: Traffic,
    /// The share of the events behind it that was wanted, in the last minute that had any.
    pub matching_share: Option<f64>,
    /// How many bounds and conditions it has left here, and the memory that they take.
    pub conditions: usize,
    pub table_bytes: usize,
    /// Readings kept for it while it is not up, and those dropped at the limits of that.
    pub waiting: usize,
    pub dropped: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Up,
    /// The broker is connected, and the other gateway has not answered.
    Waiting,
    /// The broker is not connected.
    Down,
    Refused,
}

/// What routing takes on the heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// The wants of links.
    pub tables: usize,
    /// The last report of each sensor that came by.
    pub states: usize,
}

impl LinkReport {
    /// What needs someone's attention, in words.
    pub fn trouble(&self) -> Option<String> {
        let (gateway, problem) = (&self.gateway, self.problem.as_ref()?);
        Some(format!("the link to {gateway} is {}: {problem}", self.state.name()))
    }
}

impl LinkState {
    pub fn name(self) -> &'static str {
        match self {
            LinkState::Up => "up",
            LinkState::Waiting => "waiting",
            LinkState::Down => "down",
            LinkState::Refused => "refused",
        }
    }
}

impl Federation {
    /// Each link, in the order of the configuration.
    pub fn report(&self, now: Now) -> Vec<LinkReport> {
        self.link_ids().map(|id| self.report_link(now, id)).collect()
    }

    fn report_link(&self, now: Now, id: LinkId) -> LinkReport {
        let link = &self.links[id.0];
        let state = match &link.trouble {
            _ if link.is_ready => LinkState::Up,
            _ if link.channel.is_offline() => LinkState::Down,
            Some(trouble) if trouble.is_refusal() => LinkState::Refused,
            _ => LinkState::Waiting,
        };
        let problem = match (state, &link.trouble) {
            (LinkState::Up, _) => self.disagreement(),
            (LinkState::Waiting, None | Some(Break::Broker(_))) => Some(format!(
                "{} does not answer; it must be running, name {} in a [[link]], and meet it on \
                 the same broker with the right to use the link's topics",
                link.neighbour, self.origins[&self.id].name
            )),
            (_, trouble) => trouble.as_ref().map(Break::to_string),
        };
        let behind = self.members().filter(|(_, route)| *route == id);
        let mut reaches: Vec<_> = behind.map(|(name, _)| name.to_owned()).collect();
        reaches.sort_unstable();
        LinkReport {
            gateway: link.neighbour.clone(),
            state,
            since: now.at(link.since).wall,
            problem,
            strategy: match self.strategy {
                _ if link.floods => Strategy::Events,
                Strategy::Auto => Strategy::Profiles,
                fixed => fixed,
            },
            reaches,
            sent: link.channel.sent,
            received: link.channel.received,
            matching_share: link.meter.share,
            conditions: link.wants.len().max(link.former.len()),
            table_bytes: link.wants.memory_usage() + link.former.memory_usage(),
            waiting: if link.is_ready { 0 } else { link.backlog.reports.len() },
            dropped: link.backlog.dropped,
        }
    }

    fn disagreement(&self) -> Option<String> {
        let [one, other] =
            self.dissenters()?.map(|origin| format!("{} to \"{}\"", origin.name, origin.strategy));
        Some(format!(
            "there is no common strategy, as the configuration sets {one} and {other}; each keeps \
             its own, which loses nothing but may cost traffic"
        ))
    }

    pub fn memory(&self) -> Memory {
        let tables = self.links.iter().flat_map(|link| [&link.wants, &link.former]);
        let states = self.origins.values().map(|origin| {
            let sensors = origin.sensors.iter();
            let held = sensors.map(|(name, known)| name.len() + known.report.len() + 16);
            held.sum::<usize>() + origin.sensors.capacity() * size_of::<(Box<str>, Known)>()
        });
        Memory { tables: tables.map(|table| table.memory_usage()).sum(), states: states.sum() }
    }
}
