//! What a profile would have done: a gateway of its own, fed from the archive.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::error::Result;
use super::handle::Archive;
use super::readings::Archived;
use super::survey::Selection;
use crate::event::{AttrSet, Name, Zone};
use crate::gateway::{Gateway, Identity, Notification, Settings, View};
use crate::profile::{Profile, Term};
use crate::time::{Now, Tick};

/// `repeat = "1s"` on a whole building would otherwise keep a preview busy for minutes.
const MAX_NOTIFICATIONS: u64 = 1_000_000;
/// How many readings are replayed between two checks of whether the result is still wanted.
const READINGS_PER_CHECK: u64 = 4096;

/// All that a preview needs, detached from the running gateway.
#[derive(Clone)]
pub struct Rehearsal {
    pub archive: Archive,
    pub settings: Settings,
    pub profile: Arc<Profile>,
    /// What the profile may see. It is in force from the first moment of this to the last.
    pub selection: Selection,
    /// Whether values from before the selection hold at its start, and fill its windows.
    pub sees_earlier: bool,
    /// The sensors that are in any of the profile's scopes today.
    in_scope: Vec<Arc<Identity>>,
}

pub struct Preview {
    /// In the state in which the readings left it.
    pub gateway: Gateway,
    pub end: Now,
    /// Whether it ended before the selection does, after too many notifications.
    pub is_cut_short: bool,
    /// The sensors that it has readings of, in order of name, with their attributes.
    pub sensors: Vec<(Identity, AttrSet)>,
    /// How many more are in the profile's scopes, of which it has none.
    pub unheard: usize,
}

/// The gateway of a preview, and where its notifications go.
struct Replay<F, O> {
    gateway: Gateway,
    reached: Now,
    notified: u64,
    notify: F,
    /// Is shown the gateway after each reading and each timer.
    observe: O,
    /// For each sensor: the zone that it has today if it is in scope, and its attributes.
    sensors: foldhash::HashMap<Name, (Option<Zone>, Option<AttrSet>)>,
}

impl<F: FnMut(Notification), O: FnMut(Now, View)> Replay<F, O> {
    /// Lets time pass a timer at a time, so that notifications cannot pile up. Returns false once
    /// there have been too many.
    fn wait_until(&mut self, until: Tick) -> bool {
        loop {
            (self.observe)(self.reached, self.gateway.view());
            for notification in self.gateway.notifications() {
                self.notified += 1;
                (self.notify)(notification);
            }
            if self.notified >= MAX_NOTIFICATIONS {
                return false;
            }
            let due = self.gateway.next_due().filter(|due| *due <= until);
            let Some(due) = due else { return true };
            self.reached = self.reached.at(due);
            self.gateway.advance(self.reached);
        }
    }

    fn play(&mut self, reading: &mut Archived) -> bool {
        let (now, event) = (Now::recorded(reading.time), &mut reading.event);
        if !self.wait_until(now.tick) {
            return false;
        }
        self.reached = now;
        if let Some((zone, attrs)) = self.sensors.get_mut(&event.sensor) {
            *attrs = Some(attrs.unwrap_or_default().union(event.values.attrs()));
            if zone.is_some() {
                event.set_zone(zone.as_ref());
            }
        }
        reading.play(now, &mut self.gateway);
        true
    }
}

impl Rehearsal {
    /// For the time from `since` until `now`. It does not wait for the disk.
    pub fn new(
        archive: &Archive,
        gateway: &Gateway,
        profile: Arc<Profile>,
        since: Timestamp,
        now: Now,
    ) -> Rehearsal {
        let named = profile.whiles.iter().map(|entry| entry.when.named());
        let terms = profile.terms().flat_map(|(_, term)| term.descendants());
        let named = named.chain([terms.filter_map(Term::attr).collect()]);
        let named = named.fold(profile.shown_attrs(), AttrSet::union);
        // Whether a sensor is faulty depends on all of its values.
        let attrs = Some(named).filter(|named| !named.intersects(AttrSet::HEALTH));
        Rehearsal {
            archive: archive.clone(),
            settings: gateway.settings().clone(),
            selection: Selection { attrs, ..Selection::up_to(since, now.wall) },
            sees_earlier: true,
            in_scope: gateway.view().sensors_in(profile.areas()).cloned().collect(),
            profile,
        }
    }

    /// The sensors that are in scope today, in their zones of today, and those that were when they
    /// spoke.
    fn sensors(&self) -> Result<BTreeMap<Name, Option<Zone>>> {
        let places = self.archive.places(&self.selection)?;
        let was_in_scope = places.iter().filter(|place| {
            self.profile.areas().any(|area| area.has_local(&place.sensor, place.zone.as_ref()))
        });
        let mut sensors: BTreeMap<_, _> =
            was_in_scope.map(|it| (it.sensor.clone(), None)).collect();
        let is_selected =
            |name: &Name| self.selection.sensors.as_ref().is_none_or(|it| it.contains(name));
        let local = self.in_scope.iter().filter(|it| it.is_local() && is_selected(&it.name));
        sensors.extend(
            self.profile.other_sensors().filter(|it| is_selected(it)).map(|it| (it.clone(), None)),
        );
        sensors.extend(local.map(|sensor| (sensor.name.clone(), sensor.zone.clone())));
        Ok(sensors)
    }

    /// Lets the selection begin no earlier than the readings of the profile's sensors do.
    pub fn skip_to_readings(&mut self) -> Result<()> {
        let sensors = Some(self.sensors()?.into_keys().collect());
        self.selection.since =
            self.archive.beginning(&Selection { sensors, ..self.selection.clone() })?;
        Ok(())
    }

    /// Runs the profile as if it had been saved at the start of the selection. `None` if it was
    /// given up because `is_wanted` said no.
    pub fn run(
        &self,
        notify: impl FnMut(Notification),
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<Preview>> {
        self.run_observed(notify, |_, _| (), is_wanted)
    }

    pub(super) fn run_observed(
        &self,
        notify: impl FnMut(Notification),
        observe: impl FnMut(Now, View),
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<Preview>> {
        let (sensors, Settings { schema, stale_after, .. }) = (self.sensors()?, &self.settings);
        let names = Some(sensors.keys().cloned().collect());
        let selection = Selection { sensors: names, ..self.selection.clone() };
        let mut held = match self.sees_earlier {
            true => self.archive.held_at(&selection, schema, *stale_after)?,
            false => Vec::new(),
        };
        let start = Now::recorded(selection.since);
        let reached = held.first().map_or(start, |first| Now::recorded(first.time));
        let mut gateway = Gateway::new(self.settings.clone(), 0, reached);
        gateway.omit_readings();
        let sensors = sensors.into_iter().map(|(name, zone)| (name, (zone, None))).collect();
        let mut replay = Replay { gateway, reached, notified: 0, notify, observe, sensors };
        held.iter_mut().for_each(|reading| _ = replay.play(reading));
        replay.wait_until(start.tick);
        replay.gateway.edit_profiles(start, &[], [self.profile.clone()]);
        let fill = |gateway: &mut Gateway| match held.is_empty() {
            true => Ok(()),
            false => self.archive.fill_windows(gateway, &selection.zones, &is_wanted),
        };
        fill(&mut replay.gateway)?;

        let (mut readings, mut count) = (self.archive.read(&selection, schema)?, 0);
        while let Some(reading) = readings.read_next()? {
            count += 1;
            if count % READINGS_PER_CHECK == 0 && !is_wanted() {
                return Ok(None);
            }
            if !replay.play(reading) {
                break;
            }
            fill(&mut replay.gateway)?;
        }
        let last = start.at(Tick(selection.span().end - 1));
        let is_cut_short = !replay.wait_until(last.tick);
        let end = if is_cut_short { replay.reached } else { last };
        let Replay { gateway, sensors, .. } = replay;
        let is_heard = |sensor: &Identity| {
            sensor.is_local() && sensors.get(&sensor.name).is_some_and(|it| it.1.is_some())
        };
        let unheard = self.in_scope.iter().filter(|sensor| !is_heard(sensor)).count();
        let heard = BTreeMap::from_iter(sensors).into_iter().filter_map(|(name, (_, attrs))| {
            let zone = gateway.view().zone_of(&name).cloned();
            Some((Identity { gateway: None, name, zone }, attrs?))
        });
        let sensors = heard.collect();
        Ok(Some(Preview { gateway, end, is_cut_short, sensors, unheard }))
    }
}
