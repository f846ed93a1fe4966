//! Passing reports on, to the links that want them and to this gateway's mirrors.

use std::collections::BTreeSet;

use super::channel::{Break, QUICKEST_BEAT};
use super::demand::Source;
use super::message::Message;
use super::meter::cost;
use super::report::{Packed, Passage, Report};
use super::want::{GatewayId, Place, Scope};
use super::{Federation, LinkId, Map};
use crate::event::Zone;
use crate::gateway::{Cause, Gateway, MAX_LINKED_SENSORS, Mark, SensorStep};
use crate::time::{Now, Span};

/// The last report of a sensor that came by.
pub(super) struct Known {
    pub report: Packed,
    places: [Place; 2],
    /// The links that wait for its present state, a bit each.
    owed: u64,
    /// Whether a recap has come by. Until then the gateways further on may lack its state, as they
    /// drop the reports that are sent again after a break.
    is_recapped: bool,
}

impl Federation {
    /// Sends off a step of a local sensor.
    pub(super) fn publish(&mut self, now: Now, step: &SensorStep, gateway: &mut Gateway) {
        let Some((packed, passage, owed)) = self.record(step) else { return };
        self.links.iter_mut().for_each(|link| link.offered += cost(packed.len()));
        let links = self.pass_on(now, None, &Message::Report(packed.clone()), &passage, owed);
        if links != 0 {
            gateway.pin(&step.sensor.name);
            self.journal.note(links, &packed);
        }
    }

    /// Makes a step of a local sensor its last report.
    pub(super) fn record(&mut self, step: &SensorStep) -> Option<(Packed, Passage, u64)> {
        let own = self.origins.get_mut(&self.id)?;
        let earlier = own.sensors.get(step.sensor.name.as_str()).map(|known| known.report.clone());
        if earlier.is_none() && step.cause == Cause::Gone {
            return None;
        }
        let mark = Mark { run: own.run, serial: own.passed.map_or(0, |mark| mark.serial) + 1 };
        own.passed = Some(mark);
        let (name, schema) = (own.name.clone(), self.schema.clone());
        let earlier = earlier.as_deref().and_then(Report::unpack);
        let report = Report::of(step, earlier.as_ref(), (&name, mark), &schema);
        let (packed, passage) = (report.pack(), report.passage(self.id, earlier.as_ref()));
        let owed = self.remember(self.id, &report, &packed, true);
        Some((packed, passage, owed))
    }

    /// Takes in a report or a recap from a link.
    pub(super) fn relay(
        &mut self,
        now: Now,
        link: LinkId,
        message: &Message,
        gateway: &mut Gateway,
    ) -> Result<(), Break> {
        let (Message::Report(packed) | Message::Recap(packed)) = message else { return Ok(()) };
        let is_recap = matches!(message, Message::Recap(_));
        let report = Report::check(packed).ok_or(Break::Malformed("an impossible reading"))?;
        self.links[link.0].channel.received.readings += 1;
        let id = GatewayId::of(report.gateway);
        // A link speaks only for the gateways behind it.
        let Some(origin) = self.origins.get_mut(&id).filter(|origin| origin.route == Some(link))
        else {
            return Ok(());
        };
        let mut is_unapplied = true;
        if !is_recap {
            if !origin.follows(report.mark, origin.passed) {
                return Ok(());
            }
            origin.passed = Some(report.mark);
            is_unapplied = origin.follows(report.mark, gateway.mark(report.gateway));
        }
        // An earlier run's report is history: its sensor may since have been retired.
        let is_current = origin.is_reachable && report.mark.run == origin.run;
        let known =
            origin.sensors.get(report.sensor).filter(|known| known.is_recapped || !is_recap);
        let earlier = known.and_then(|known| Report::unpack(&known.report));
        let passage = report.passage(id, earlier.as_ref().filter(|_| is_current));
        let owed = if is_current { self.remember(id, &report, packed, is_recap) } else { 0 };
        let is_passed_on = self.pass_on(now, Some(link), message, &passage, owed) != 0;

        let is_watched = self.home.names_any(&passage.scopes);
        let link = &mut self.links[link.0];
        if is_recap {
            link.meter.keep_up(packed.len());
        } else if is_passed_on
            || !link.floods
            || is_watched && self.home.wants(&passage, self.settings.economies.crossings)
        {
            link.meter.want(packed.len());
        }
        if is_watched && is_unapplied {
            self.mirror(now, &report, is_recap, is_current, gateway);
        }
        if is_unapplied && !is_recap {
            gateway.set_mark(report.gateway, report.mark);
        }
        Ok(())
    }

    fn mirror(
        &mut self,
        now: Now,
        report: &Report,
        recap: bool,
        current: bool,
        core: &mut Gateway,
    ) {
        let misfit = |attribute: &str| {
            if self.misfits.insert(attribute.to_owned()) {
                let gateway = report.gateway;
                tracing::warn!(
                    "{gateway} has another type or unit for `{attribute}`, so its values of that \
                     are left out; declare [attribute.{attribute}] alike on both"
                );
            }
        };
        if let Some(step) = report.step(recap, &self.schema, misfit) {
            core.mirror(now, &step, current);
        }
    }

    /// Keeps a report as its sensor's last, and tells which links were waiting for it.
    fn remember(
        &mut self,
        gateway: GatewayId,
        report: &Report,
        packed: &Packed,
        is_recap: bool,
    ) -> u64 {
        self.pace = self.pace.min(Span(report.stale_after().0 / 4)).max(QUICKEST_BEAT);
        let Some(origin) = self.origins.get_mut(&gateway) else { return 0 };
        let known = |is_recapped| Known {
            report: packed.clone(),
            places: report.places(),
            owed: 0,
            is_recapped,
        };
        if report.is_gone() {
            self.known -= usize::from(origin.sensors.remove(report.sensor).is_some());
        } else if let Some(earlier) = origin.sensors.get_mut(report.sensor) {
            return std::mem::replace(earlier, known(is_recap || earlier.is_recapped)).owed;
        } else if self.known < MAX_LINKED_SENSORS || origin.route.is_none() {
            origin.sensors.insert(report.sensor.into(), known(is_recap));
            self.known += 1;
            if self.known == MAX_LINKED_SENSORS {
                tracing::warn!(
                    "links bring {MAX_LINKED_SENSORS} sensors; any more are neither filtered nor watched"
                );
            }
        }
        0
    }

    /// Tells which links wanted it, a bit each.
    fn pass_on(
        &mut self,
        now: Now,
        source: Source,
        message: &Message,
        passage: &Passage,
        owed: u64,
    ) -> u64 {
        let crossings = self.settings.economies.crossings;
        let is_news = matches!(message, Message::Report(_))
            || passage.is_remarkable
            || !passage.moves.is_empty();
        let mut links = 0;
        for (index, link) in self.links.iter_mut().enumerate() {
            let wants = Some(LinkId(index)) != source
                && (link.is_unknown
                    || owed >> index & 1 == 1
                    || is_news && link.wants.wants(passage, crossings)
                    || is_news && link.former.wants(passage, crossings));
            if wants && link.is_ready {
                link.channel.send(message);
            }
            if wants && let Message::Report(packed) = message {
                link.backlog.push(now.tick, packed, link.is_ready);
            }
            links |= u64::from(wants) << index;
        }
        links
    }

    /// Sends again the reports after `marks`, which a link that has just opened may have missed.
    pub(super) fn replay(&mut self, now: Now, id: LinkId, marks: &Map<GatewayId, Mark>) {
        let link = &mut self.links[id.0];
        let mut kept = std::mem::take(&mut link.backlog.reports);
        link.backlog.bytes = 0;
        kept.retain(|(_, packed)| {
            Report::unpack(packed).is_some_and(|report| {
                let (gateway, mark) = (GatewayId::of(report.gateway), report.mark);
                let had = |had: &Mark| had.run == mark.run && had.serial >= mark.serial;
                !marks.get(&gateway).is_some_and(had) && link.watches(&report.scopes(gateway))
            })
        });
        for (_, packed) in kept {
            link.backlog.push(now.tick, &packed, true);
            link.channel.send(&Message::Report(packed));
        }
    }

    /// Drops what waits to be sent again of sensors that are no longer shared.
    pub(super) fn purge_backlogs(&mut self) {
        let is_shareable = |report: Report| {
            let zone = report.zone.and_then(|zone| Zone::new(zone).ok());
            GatewayId::of(report.gateway) != self.id || self.settings.share.covers(zone.as_ref())
        };
        for link in &mut self.links {
            link.backlog.retain(|packed| Report::unpack(packed).is_some_and(is_shareable));
        }
    }

    /// Answers the requests for present states: at once where this gateway sees every step, and
    /// otherwise by asking on.
    pub(super) fn serve_refreshes(&mut self, now: Now, gateway: &mut Gateway) {
        let mut onward = BTreeSet::new();
        for asker in self.link_ids().map(Some).chain([None]) {
            let scopes = std::mem::take(match asker {
                Some(link) if !self.links[link.0].is_ready => continue,
                Some(link) => &mut self.links[link.0].refreshes,
                None => &mut self.refreshes,
            });
            if scopes.is_empty() {
                continue;
            }
            for scope in &scopes {
                let is_toward = |link: &LinkId| {
                    Some(*link) != asker
                        && self.links[link.0].is_asked
                        && (scope.gateway == GatewayId::ANY
                            || self.route(scope.gateway) == Some(*link))
                };
                onward.extend(self.link_ids().filter(is_toward).map(|link| (link, *scope)));
            }
            for (id, packed) in self.exact_states(asker, &scopes) {
                self.recap(now, asker, id, packed, gateway);
            }
        }
        for (link, scope) in onward {
            self.keep_up(link, &Message::Refresh(scope));
        }
    }

    /// The states in `scopes` that are exact here. The others are noted as owed to `asker`.
    fn exact_states(
        &mut self,
        asker: Source,
        scopes: &BTreeSet<Scope>,
    ) -> Vec<(GatewayId, Packed)> {
        let mut states = Vec::new();
        let places_on = |gateway| {
            let [first, last] = [Place::EVERYWHERE, Place::EVERYWHERE.last_within()]
                .map(|place| Scope { gateway, place });
            scopes.range(first..=last).map(|scope| scope.place)
        };
        for (id, origin) in self.origins.iter_mut().filter(|(_, origin)| origin.route != asker) {
            let is_exact = origin.route.is_none_or(|link| self.links[link.0].floods);
            if origin.sensors.is_empty() || !is_exact && asker.is_none() {
                continue;
            }
            let mut places: Vec<_> = places_on(*id).chain(places_on(GatewayId::ANY)).collect();
            places.sort_unstable();
            for known in origin.sensors.values_mut().take_while(|_| !places.is_empty()) {
                let [zone, sensor] = known.places;
                if zone.lineage().chain([sensor]).any(|place| places.binary_search(&place).is_ok())
                {
                    match asker {
                        Some(link) if !is_exact => known.owed |= 1 << link.0,
                        _ => states.push((*id, known.report.clone())),
                    }
                }
            }
        }
        states
    }

    fn recap(
        &mut self,
        now: Now,
        asker: Source,
        id: GatewayId,
        packed: Packed,
        core: &mut Gateway,
    ) {
        let Some(report) = Report::unpack(&packed) else { return };
        let scopes = report.scopes(id);
        match asker.map(|link| &mut self.links[link.0]) {
            Some(link) if link.watches(&scopes) => {
                link.channel.send(&Message::Recap(packed.clone()))
            }
            None if self.home.names_any(&scopes) => self.mirror(now, &report, true, true, core),
            _ => return,
        }
        match self.route(id) {
            Some(link) => self.links[link.0].meter.keep_up(packed.len()),
            None => core.pin(report.sensor),
        }
    }
}
