//! The state of a link, as `eaves status`, the page and the metrics show it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::connection::Traffic;
use super::settings::Strategy;
use crate::event::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkStatus {
    pub gateway: Name,
    pub state: LinkState,
    /// When it last came up or went down.
    pub since: Timestamp,
    /// Why it is not up; or that it has lately lost reports, or that strategies conflict.
    pub problem: Option<String>,
    /// How this gateway subscribes on the link; never `auto`.
    pub strategy: Strategy,
    /// The gateways that it leads to.
    pub reaches: Vec<String>,
    pub sent: Traffic,
    pub received: Traffic,
    /// The share of the events behind it that matched a subscription, in the last minute that had any.
    pub matching_share: Option<f64>,
    /// How many bounds and conditions the neighbour subscribes to, and the memory that they take.
    pub conditions: usize,
    pub table_bytes: usize,
    /// The memory of the advertisements that `eaves find` keeps for the link.
    #[serde(default)]
    pub advertisement_bytes: usize,
    /// The reports in the backlog while the link is not up, and those dropped at its limits.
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

impl LinkStatus {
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
