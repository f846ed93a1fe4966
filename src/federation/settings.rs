//! What the `[federation]` table sets, and the limits of a network.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::profile::Grant;

/// The most neighbours of one gateway.
pub const MAX_LINKS: usize = 64;
/// The most gateways that one gateway learns of between two starts.
pub const MAX_GATEWAYS: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub strategy: Strategy,
    /// The zones that other gateways may see.
    pub share: Grant,
}

/// What a gateway subscribes to on its links. The order of the variants is part of the link format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// Events or profiles, whichever is cheaper on each link.
    #[default]
    Auto,
    Events,
    Profiles,
    Rendezvous,
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["auto", "events", "profiles", "rendezvous"][*self as usize])
    }
}
