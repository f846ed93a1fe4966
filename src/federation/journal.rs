//! This gateway's routes and its own latest reports, in the store.
//!
//! A reading that has been acknowledged must reach the other gateways even if this one stops before
//! they have it. The [write policy](super::write_policy) says which reports are stored, and when.
//! After a start, the journal refills the links' backlogs.

use std::collections::VecDeque;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde::{Deserialize, Serialize};

use super::backlog::{IN_FLIGHT, MAX_BACKLOG_BYTES};
use super::collections::{LinkId, LinkSet};
use super::links::Links;
use super::settings::{MAX_GATEWAYS, MAX_LINKS};
use super::subscriptions::KEEP_WHILE_AWAY;
use super::wire::{EncodedReport, GatewayId, Report, Trailer, VERSION, encode};
use crate::event::Name;
use crate::saved::{Changes, Namespace, Saved};
use crate::time::{Span, Tick};

/// Pages of reports, each under its number in hexadecimal.
const REPORTS: Namespace = "report";
/// Under a gateway's name, the neighbour behind which it lies. A gateway that returns begins with
/// its backlog, so the subscriptions about it must be in place along the route before it does.
const ROUTES: Namespace = "route";
/// For how long deleting an old page waits for a commit that is made anyway.
const DELETION_DELAY: Span = Span::minutes(1);

/// The reports of one commit.
#[derive(Serialize, Deserialize)]
struct Page {
    time: Tick,
    /// The link format that the reports are in. A page in another format is dropped.
    version: u8,
    /// The [`Contents`], in postcard's encoding and then in base64.
    reports: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    /// The neighbour on each link, as the links may have changed by the next start.
    neighbours: Vec<GatewayId>,
    /// Each report, with the links that it was for. Its age is as of the page's time.
    reports: Vec<(LinkSet, EncodedReport)>,
}

struct StoredPage {
    number: u64,
    time: Tick,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Journal {
    /// False until [`Journal::restore_routes`]. A simulated gateway may have no store.
    is_enabled: bool,
    unsaved_reports: Vec<(Tick, LinkSet, EncodedReport)>,
    /// Whether those go into the next save.
    is_write_due: bool,
    unsaved_routes: Changes,
    pages: VecDeque<StoredPage>,
    bytes: usize,
}

impl Journal {
    pub fn add_route(&mut self, gateway: &Name, neighbour: &Name) {
        if self.is_enabled {
            self.unsaved_routes.put(ROUTES, gateway, neighbour);
        }
    }

    pub fn add_report(&mut self, now: Tick, links: LinkSet, report: &EncodedReport) {
        self.unsaved_reports.extend(self.is_enabled.then(|| (now, links, report.clone())));
    }

    /// Has the next save include the reports that were added.
    pub fn write_next(&mut self) {
        self.is_write_due = true;
    }

    /// Returns the stored routes whose link still exists.
    pub fn restore_routes(&mut self, saved: &Saved, links: &Links) -> Vec<(Name, LinkId)> {
        self.is_enabled = true;
        let mut routes = Vec::new();
        // Only half the limit, so that gateways which are gone for good cannot shut new ones out.
        for (name, neighbour) in saved.read::<Name>(ROUTES).take(MAX_GATEWAYS / 2) {
            match links.ids().find(|link| *links[*link].neighbour() == neighbour) {
                Some(link) => routes.push((Name::lossy(name), link)),
                None => self.unsaved_routes.delete(ROUTES, name),
            }
        }
        routes
    }

    /// Hands each stored report to `refill`, once for each link that it was for.
    pub fn restore_reports(
        &mut self,
        now: Tick,
        saved: &Saved,
        links: &Links,
        mut refill: impl FnMut(LinkId, &EncodedReport),
    ) {
        for (key, page) in saved.read::<Page>(REPORTS) {
            let Ok(number) = u64::from_str_radix(key, 16) else { continue };
            self.pages.push_back(StoredPage { number, time: page.time, bytes: page.reports.len() });
            self.bytes += page.reports.len();
            let is_usable = page.version == VERSION && now < page.time + KEEP_WHILE_AWAY;
            let bytes = BASE64.decode(page.reports).ok().filter(|_| is_usable).unwrap_or_default();
            let Contents { neighbours, mut reports } =
                postcard::from_bytes(&bytes).unwrap_or_default();
            reports.retain(|(_, report)| Report::decode_checked(report).is_some());
            for (then, neighbour) in neighbours.into_iter().take(MAX_LINKS).enumerate() {
                let is_its = |link: &LinkId| GatewayId::of(links[*link].neighbour()) == neighbour;
                let Some(link) = links.ids().find(is_its) else { continue };
                let its = reports.iter().filter(|(links, _)| links.contains(LinkId(then)));
                its.for_each(|(_, report)| refill(link, &Trailer::aged(report, now - page.time)));
            }
        }
    }

    /// Adds what is due to `changes`, and returns whether that includes reports.
    pub fn save(&mut self, now: Tick, links: &Links, changes: &mut Changes) -> bool {
        changes.append(&mut self.unsaved_routes);
        let is_writing = std::mem::take(&mut self.is_write_due);
        let has_reports = is_writing && !self.unsaved_reports.is_empty();
        if has_reports {
            let aged = |(made, links, report)| (links, Trailer::aged(&report, now - made));
            let contents = Contents {
                neighbours: links.values().map(|link| GatewayId::of(link.neighbour())).collect(),
                reports: self.unsaved_reports.drain(..).map(aged).collect(),
            };
            let reports = BASE64.encode(encode(&contents, Vec::new()));
            let number = self.pages.back().map_or(0, |page| page.number + 1);
            self.pages.push_back(StoredPage { number, time: now, bytes: reports.len() });
            self.bytes += reports.len();
            changes.put(REPORTS, &key(number), &Page { time: now, version: VERSION, reports });
        }
        self.delete_old_pages(now, links, is_writing, changes);
        has_reports
    }

    /// Reports that have arrived are deleted. Resent after a restart, they would look like news to
    /// a profile that was added since.
    fn delete_old_pages(
        &mut self,
        now: Tick,
        links: &Links,
        is_writing: bool,
        changes: &mut Changes,
    ) {
        let all_delivered =
            links.values().all(|link| link.is_up() && link.since() + IN_FLIGHT < now);
        let keep = if all_delivered { IN_FLIGHT } else { KEEP_WHILE_AWAY };
        let can_wait =
            self.pages.front().is_none_or(|page| now <= page.time + keep + DELETION_DELAY);
        if changes.is_empty() && !is_writing && can_wait {
            return;
        }
        while let Some(page) =
            self.pages.pop_front_if(|page| page.time + keep < now || self.bytes > MAX_BACKLOG_BYTES)
        {
            self.bytes -= page.bytes;
            changes.delete(REPORTS, &key(page.number));
        }
    }
}

fn key(page_number: u64) -> String {
    format!("{page_number:016x}")
}
