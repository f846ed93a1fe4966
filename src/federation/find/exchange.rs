//! Keeping neighbours' summaries true. Only changed words travel, so calm costs nothing.

use super::summary::{BLIND, Columns, LAYERS, Layer, Word, merge};
use super::{Finder, Lookup};
use crate::federation::channel::Break;
use crate::federation::{Federation, GatewayId, LinkId};
use crate::gateway::Gateway;
use crate::time::{Span, Tick};

/// Changes that follow each other more closely than this are told together.
const REST: Span = Span(100);
/// Counting takes all sensors, so it rests a millisecond longer for every so many.
const SENSORS_A_MILLISECOND: usize = 10;

impl Finder {
    /// A word of what lies behind this gateway as seen from `to`: its own sensors, and then what
    /// its other links have told it, one layer farther off.
    fn word_for(&self, to: LinkId, layer: usize, column: usize) -> u64 {
        let nearer = match layer {
            0 => return self.own.0[column],
            _ if layer == LAYERS - 1 => layer - 1..LAYERS,
            _ => layer - 1..layer,
        };
        if column == BLIND && layer == 1 && self.blind & !(1 << to.0) != 0 {
            return 1;
        }
        let others = self.ways.iter().enumerate().filter(|(index, _)| *index != to.0);
        let heard = others.filter_map(|(_, way)| way.heard.as_ref());
        let layers = heard.flat_map(|summary| &summary.0[nearer.clone()]);
        merge(column, layers.map(|layer| layer.0[column]))
    }
}

impl Federation {
    /// Whether a link is down and its neighbour is not reached another way, as it is when the link
    /// stands by in a loop.
    pub(super) fn is_cut_off(&self, link: LinkId) -> bool {
        let state = &self.links[link.0];
        let route = || self.route(GatewayId::of(&state.neighbour));
        !state.is_ready && route().is_none_or(|route| route == link)
    }

    pub(super) fn hear_summary(&mut self, link: LinkId, words: &[Word]) -> Result<(), Break> {
        let heard = self.finder.ways[link.0].heard.get_or_insert_default();
        for word in words {
            let column = heard.set(*word).ok_or(Break::Malformed("a summary past the limits"))?;
            self.finder.stale.insert(column);
        }
        Ok(())
    }

    pub(super) fn keep_summaries(&mut self, now: Tick, gateway: &Gateway) {
        self.count_own(now, gateway);
        let (mut blind, mut has_newcomer) = (0, false);
        for id in self.link_ids() {
            let (way, is_ready) = (&self.finder.ways[id.0], self.links[id.0].is_ready);
            blind |= u64::from(way.heard.is_none() && (is_ready || self.is_cut_off(id))) << id.0;
            has_newcomer |= is_ready && way.told.is_none();
        }
        let finder = &mut self.finder;
        if std::mem::replace(&mut finder.blind, blind) != blind {
            finder.stale.insert(BLIND);
        }
        if finder.tell.allows(now, has_newcomer || finder.stale != Columns::default()) {
            finder.tell.rests_until = now + REST;
            let stale = std::mem::take(&mut finder.stale);
            self.link_ids().for_each(|link| self.tell(link, stale));
        }
    }

    fn count_own(&mut self, now: Tick, gateway: &Gateway) {
        let (finder, revision) = (&mut self.finder, gateway.shared_revision());
        if finder.count.allows(now, finder.counted != revision) {
            let own = Layer::of(gateway.listings().filter(|one| one.is_shared), &self.schema);
            let changed = Columns::ALL.iter().filter(|at| own.0[*at] != finder.own.0[*at]);
            changed.for_each(|column| finder.stale.insert(column));
            (finder.own, finder.counted) = (own, revision);
            let toil = Span((gateway.listings().count() / SENSORS_A_MILLISECOND) as i64);
            finder.count.rests_until = now + REST + toil;
        }
    }

    fn tell(&mut self, link: LinkId, stale: Columns) {
        if !self.links[link.0].is_ready {
            return;
        }
        let told = self.finder.ways[link.0].told.take();
        let (is_first, mut told, mut words) =
            (told.is_none(), told.unwrap_or_default(), Vec::new());
        for column in if is_first { Columns::ALL } else { stale }.iter() {
            let word =
                |layer| told.update(layer, column, self.finder.word_for(link, layer, column));
            words.extend((0..LAYERS).filter_map(word));
        }
        self.finder.ways[link.0].told = Some(told);
        if is_first || !words.is_empty() {
            self.send_lookup(link, Lookup::Summary(words));
        }
    }
}
