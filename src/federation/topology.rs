//! The network as one gateway sees it.

use super::collections::LinkId;
use super::links::Links;
use super::routes::Routes;
use super::wire::GatewayId;

/// The links to the neighbours, and the routes to the gateways behind them.
pub(super) struct Topology {
    pub links: Links,
    pub routes: Routes,
}

impl Topology {
    /// Whether a link is not up because it would close a loop: its neighbour is reachable over
    /// another link, so nothing is missing.
    pub fn is_standby(&self, link: LinkId) -> bool {
        let route = self.routes.link_to(GatewayId::of(self.links[link].neighbour()));
        !self.links[link].is_up() && route.is_some_and(|route| route != link)
    }
}
