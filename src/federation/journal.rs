//! This gateway's own latest reports, and its routes, on disk. A reading that has been acknowledged
//! must reach the other gateways even if this one stops before they have it.

use std::collections::VecDeque;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde::{Deserialize, Serialize};

use super::link::{IN_FLIGHT, KEEP, MAX_BACKLOG_BYTES};
use super::members::Origin;
use super::message::{VERSION, encode};
use super::report::{Packed, Report};
use super::{Federation, GatewayId, MAX_GATEWAYS, MAX_LINKS, Strategy, Want};
use crate::event::Name;
use crate::gateway::Gateway;
use crate::saved::{Changes, Saved, Shelf};
use crate::time::{Now, Span, Tick};

/// Under a number in hexadecimal, which counts up.
const SHELF: Shelf = "report";
/// Under a gateway's name, the neighbour behind which it lies. What is wanted of it must be known on
/// the way before it returns, as it then begins with the reports that it has kept.
const ROUTES: Shelf = "route";
const RIDE: Span = Span::minutes(1);

/// The neighbours, and each report with a bit for each of them that wanted it.
type Reports = (Vec<GatewayId>, Vec<(u64, Packed)>);

/// The reports of one save.
#[derive(Serialize, Deserialize)]
struct Page {
    time: Tick,
    /// The link format that they are in. A page in another is dropped.
    version: u8,
    reports: String,
}

#[derive(Default)]
pub(super) struct Journal {
    /// A gateway that saves nothing keeps no journal.
    is_kept: bool,
    unsaved: Vec<(u64, Packed)>,
    routes: Changes,
    /// The number, the time and the size of each page on disk.
    pages: VecDeque<(u64, Tick, usize)>,
    bytes: usize,
}

impl Journal {
    pub fn note_route(&mut self, gateway: &str, neighbour: &Name) {
        if self.is_kept {
            self.routes.put(ROUTES, gateway, neighbour);
        }
    }

    pub fn note(&mut self, links: u64, report: &Packed) {
        self.unsaved.extend(self.is_kept.then(|| (links, report.clone())));
    }
}

impl Federation {
    /// Takes up what an earlier run had sent last, and from here on keeps track of what to
    /// [save](Federation::save). It comes before any link is connected.
    pub fn restore(&mut self, now: Now, saved: &Saved, gateway: &mut Gateway) {
        self.journal.is_kept = true;
        // Half, so that those which are gone for good can never shut new ones out.
        for (name, neighbour) in saved.read::<Name>(ROUTES).take(MAX_GATEWAYS / 2) {
            let route = self.link_ids().find(|link| self.links[link.0].neighbour == neighbour);
            if let Some(link) = route {
                // What that side wanted is forgotten, so until it says, the others send everything.
                self.links[link.0].former.insert(&Want::All);
                let origin = Origin::new(name.into(), Strategy::Auto, 0);
                let origin = Origin { route, is_reachable: false, ..origin };
                self.origins.entry(GatewayId::of(name)).or_insert(origin);
            } else {
                self.journal.routes.delete(ROUTES, name);
            }
        }
        gateway.retain_mirrors(now, |name| self.origins.contains_key(&GatewayId::of(name)));
        for (key, page) in saved.read::<Page>(SHELF) {
            let Ok(number) = u64::from_str_radix(key, 16) else { continue };
            self.journal.pages.push_back((number, page.time, page.reports.len()));
            self.journal.bytes += page.reports.len();
            let is_usable = page.version == VERSION && now.tick < page.time + KEEP;
            let bytes = BASE64.decode(page.reports).ok().filter(|_| is_usable).unwrap_or_default();
            let (neighbours, mut reports): Reports =
                postcard::from_bytes(&bytes).unwrap_or_default();
            reports.retain(|(_, report)| Report::check(report).is_some());
            for (bit, neighbour) in neighbours.into_iter().take(MAX_LINKS).enumerate() {
                let link =
                    self.links.iter_mut().find(|it| GatewayId::of(&it.neighbour) == neighbour);
                let Some(link) = link else { continue };
                let wanted = reports.iter().filter(|(links, _)| links >> bit & 1 == 1);
                wanted.for_each(|(_, report)| link.backlog.push(now.tick, report, false));
            }
        }
        self.purge_backlogs();
    }

    /// Adds the reports since the last save to `changes`, and tells whether there were any. If so,
    /// the frames queued by now should wait until that is stored: a reading that is not comes again.
    pub fn save(&mut self, now: Now, changes: &mut Changes) -> bool {
        let journal = &mut self.journal;
        changes.append(&mut journal.routes);
        let has_reports = !journal.unsaved.is_empty();
        if has_reports {
            let neighbours = self.links.iter().map(|link| GatewayId::of(&link.neighbour)).collect();
            let reports: Reports = (neighbours, std::mem::take(&mut journal.unsaved));
            let reports = BASE64.encode(encode(&reports, Vec::new()));
            let number = journal.pages.back().map_or(0, |page| page.0 + 1);
            journal.pages.push_back((number, now.tick, reports.len()));
            journal.bytes += reports.len();
            let page = Page { time: now.tick, version: VERSION, reports };
            changes.put(SHELF, &format!("{number:016x}"), &page);
        }
        self.drop_old_pages(now.tick, changes);
        has_reports
    }

    /// A report that has arrived must go: after a restart, a newer profile could take it for news.
    fn drop_old_pages(&mut self, now: Tick, changes: &mut Changes) {
        let journal = &mut self.journal;
        let is_calm = self.links.iter().all(|link| link.is_ready && link.since + IN_FLIGHT < now);
        let age = if is_calm { IN_FLIGHT } else { KEEP };
        // It waits a while for a write to ride on.
        if changes.is_empty() && journal.pages.front().is_none_or(|page| now <= page.1 + age + RIDE)
        {
            return;
        }
        while let Some((number, _, bytes)) = (journal.pages)
            .pop_front_if(|(_, time, _)| *time + age < now || journal.bytes > MAX_BACKLOG_BYTES)
        {
            journal.bytes -= bytes;
            changes.delete(SHELF, &format!("{number:016x}"));
        }
    }
}
