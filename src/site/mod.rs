//! A configured site: its decoders in front of its gateway, and its occupants' own profiles.
//!
//! This is all of the product that needs no I/O. `run`, `demo` and `replay` each drive one.

mod admission;
mod own;
mod plot;
mod requests;
mod summary;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use admission::{MAX_PROFILE_BYTES, weight};
pub use plot::Plot;
pub use requests::{Reply, Request};
pub use summary::{Episode, Episodes, Summary, Tally};

use crate::config::Config;
use crate::decode::{Arrival, Intake, Refusal, Sink};
use crate::event::{Attr, Event, Name, Origin, Zone};
use crate::gateway::{ChangeStream, Gateway, Notification, Settings};
use crate::profile::{Profile, ProfileKey};
use crate::saved::{Changes, Depth, Saved};
use crate::sensors::SensorId;
use crate::time::{Now, Span, Tick};
use own::OwnProfiles;

/// `T` is shown everything that the decoders deliver, before the gateway is.
pub struct Site<T = NoTap> {
    intake: Intake,
    /// When to look for strays. A replay never does.
    next_sweep: Option<Tick>,
    core: Core<T>,
}

pub struct NoTap;

impl Sink for NoTap {
    fn event(&mut self, _: Now, _: &Event) {}
}

/// What lies behind the decoders.
struct Core<T> {
    config: Config,
    gateway: Gateway,
    own: OwnProfiles,
    tap: T,
    measured: Box<Event>,
    has_sums: bool,
}

impl<T: Sink> Site<T> {
    /// A site that starts from nothing and saves nothing, as a replay does.
    pub fn new(config: Config, profiles: Vec<Arc<Profile>>, tap: T, now: Now) -> Site<T> {
        let mut site = Site::empty(config, tap, 0, now);
        site.reconcile(now, profiles);
        site
    }

    /// A site that carries on from `saved`. See [`Gateway::new`] for `run`.
    pub fn restore(
        config: Config,
        profiles: Vec<Arc<Profile>>,
        tap: T,
        run: u64,
        now: Now,
        saved: &Saved,
    ) -> Site<T> {
        let mut site = Site::empty(config, tap, run, now);
        site.intake.restore(now, saved);
        site.core.gateway.load(now, saved);
        site.core.own = OwnProfiles::restored(saved);
        site.reconcile(now, profiles);
        site.next_sweep = Some(now.tick);
        site
    }

    fn empty(config: Config, tap: T, run: u64, now: Now) -> Site<T> {
        let settings = config.gateway.clone();
        let (schema, timezone) = (settings.schema.clone(), settings.timezone.clone());
        let intake = Intake::new(schema, timezone, config.all_sources(), config.sensors.clone());
        let (gateway, own) = (Gateway::new(settings, run, now), OwnProfiles::default());
        let measured = Box::new(Event::new(config.gateway.id.clone()));
        let core = Core { config, gateway, own, tap, measured, has_sums: false };
        Site { intake, next_sweep: None, core }
    }

    /// Puts a new reading of the files in force. Returns the settings that differ and take a
    /// restart; as an error if the profiles rest on them, in which case nothing has changed.
    pub fn reload(
        &mut self,
        now: Now,
        config: Config,
        profiles: Vec<Arc<Profile>>,
    ) -> Result<Vec<&'static str>, &'static str> {
        self.advance(now);
        let postponed = self.core.config.adopt(config)?;
        self.intake.set_sensors(self.core.config.sensors.clone());
        self.reconcile(now, profiles);
        Ok(postponed)
    }

    /// Brings sensors and profiles in line with the configuration, at a start and a reload alike.
    fn reconcile(&mut self, now: Now, mut profiles: Vec<Arc<Profile>>) {
        let Core { config, gateway, own, .. } = &mut self.core;
        let outcome = gateway.registry_mut().reconcile(self.intake.declarations());
        let moves: foldhash::HashMap<_, _> =
            outcome.moves.iter().map(|(id, to)| (*id, to)).collect();
        let coming_zone = |sensor: &Name| {
            let id = gateway.registry().find(sensor)?;
            moves.get(&id).copied().unwrap_or(&gateway.registry().identity(id).zone).clone()
        };
        own.review(now.tick, config, &mut profiles, &coming_zone);
        gateway.reconfigure(now, &outcome.moves, profiles);

        let mut retired = BTreeSet::from_iter(outcome.abandoned);
        retired.extend(gateway.never_heard_leftovers());
        let mut handed_over = Vec::new();
        for (former, id) in outcome.renamings.into_iter().filter(|(_, id)| gateway.is_unheard(*id))
        {
            retired.insert(former);
            handed_over.extend(values_to_hand_over(now, gateway, former, id).map(|it| (id, it)));
        }
        gateway.expect_declared(now, |name| self.intake.silence_limit(name));
        retired.into_iter().for_each(|id| self.retire(now, id));
        for (id, event) in handed_over {
            self.core.gateway.apply_to(now, id, &event, None);
        }
    }

    /// An MQTT message for the sources.
    pub fn message(&mut self, now: Now, topic: &str, payload: &[u8], retained: bool) {
        self.intake.advance(now, &mut self.core);
        self.intake.message(now, topic, payload, retained, &mut self.core);
    }

    /// Something from a wired source.
    pub fn arrival(&mut self, now: Now, arrival: Arrival) {
        self.intake.advance(now, &mut self.core);
        self.intake.arrival(now, arrival, &mut self.core);
    }

    /// A row of a recording.
    pub fn recorded(&mut self, now: Now, event: &mut Event) {
        self.intake.advance(now, &mut self.core);
        self.intake.recorded(now, event, &mut self.core);
    }

    /// Does all that is due by `now`.
    pub fn advance(&mut self, now: Now) {
        self.intake.advance(now, &mut self.core);
        self.core.gateway.advance(now);
        if self.next_sweep.is_some_and(|due| due <= now.tick) {
            self.next_sweep = Some(now.tick + Span::minutes(10));
            for id in self.core.gateway.expired_strays(now) {
                self.retire(now, id);
            }
        }
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.intake.next_due().into_iter().chain(self.core.gateway.next_due()).min()
    }

    /// Retires a sensor: `name`, or `gateway/name` for another gateway's.
    pub fn forget_sensor(&mut self, now: Now, key: &str) -> Result<(), String> {
        self.advance(now);
        let gateway = &self.core.gateway;
        let Some(id) = gateway.registry().find(key) else {
            return Err(format!("there is no sensor {key:?}; `eaves sensor list` shows them"));
        };
        if gateway.registry().is_declared(id) {
            return Err(format!("the configuration names {key}; take it out there first"));
        }
        if let Some((owner, sensor)) =
            key.split_once('/').filter(|_| gateway.is_confirmed_mirror(id))
        {
            return Err(format!("{owner} still has {sensor}; forget it there"));
        }
        self.retire(now, id);
        Ok(())
    }

    fn retire(&mut self, now: Now, id: SensorId) {
        let sensor = self.core.gateway.registry().identity(id).clone();
        self.core.gateway.retire(now, id);
        if sensor.is_local() {
            self.intake.forget(&sensor.name);
            self.core.hold_to_grants(now, &sensor.name, None);
        }
    }

    /// Adds to `changes` what has changed since the last save.
    pub fn save(&mut self, depth: Depth, changes: &mut Changes) {
        changes.append(&mut self.core.own.unsaved);
        self.intake.save(depth, changes);
        self.core.gateway.save(depth, changes);
    }

    /// Replaces what `reader` holds by all that has changed since the last call.
    pub fn take_changes(&mut self, reader: &mut ChangeStream) {
        for (profile, why) in self.core.own.withdrawn.drain(..) {
            self.core.gateway.report_ended(profile, why);
        }
        self.core.gateway.take_changes(reader);
    }

    /// Occupants' profiles put out of force since the last call, and why.
    pub fn withdrawn(&mut self) -> std::vec::Drain<'_, (ProfileKey, String)> {
        self.core.own.withdrawn.drain(..)
    }

    /// The notifications made since the last call, with what it takes to pass them on.
    pub fn output(&mut self) -> (&Settings, std::vec::Drain<'_, Notification>, &mut T) {
        let (settings, notifications) = self.core.gateway.output();
        (settings, notifications, &mut self.core.tap)
    }

    pub fn config(&self) -> &Config {
        &self.core.config
    }

    pub fn intake(&self) -> &Intake {
        &self.intake
    }

    pub fn gateway(&self) -> &Gateway {
        &self.core.gateway
    }

    /// Input that is given to it directly goes after [`Site::advance`].
    pub fn gateway_mut(&mut self) -> &mut Gateway {
        &mut self.core.gateway
    }

    pub fn tap(&self) -> &T {
        &self.core.tap
    }

    pub fn tap_mut(&mut self) -> &mut T {
        &mut self.core.tap
    }
}

/// The values that a renamed device takes along to its new name.
fn values_to_hand_over(now: Now, gateway: &Gateway, from: SensorId, to: SensorId) -> Option<Event> {
    let name = |id| &gateway.registry().identity(id).name;
    let Event { values, .. } = gateway.view().recap(now, name(from))?;
    // Rain starts from a new baseline, where nothing would bring the old figures down.
    let has_rain = values.attrs().contains(Attr::RAINING);
    (!has_rain).then(|| Event { values, origin: Origin::LastKnown, ..Event::new(name(to).clone()) })
}

impl<T> Core<T> {
    /// Ends the profiles that name a sensor whose zone is no longer granted to their owners.
    fn hold_to_grants(&mut self, now: Now, sensor: &Name, zone: Option<&Zone>) {
        for key in self.own.naming(sensor).to_vec() {
            if !self.own.has_ended(key.as_str())
                && !self.config.occupants.grant(key.occupant()).covers(zone)
            {
                let why = format!("sensor {sensor} is no longer in a granted zone");
                self.own.end(now.tick, &key, why);
                self.gateway.edit_profiles(now, &[key], []);
            }
        }
    }

    /// Brings back the profiles that ended when a sensor left their grant, if it has returned.
    fn readmit(&mut self, now: Now, sensor: &Name) {
        let Core { config, gateway, own, .. } = self;
        let mut reader = config.profile_reader();
        for key in own.naming(sensor).to_vec() {
            if own.has_ended(key.as_str()) {
                let is_taken = gateway.view().profile(key.as_str()).is_some();
                let zone_of = |sensor: &Name| gateway.view().zone_of(sensor).cloned();
                let profile = own.judge(now.tick, &key, is_taken, &mut reader, config, &zone_of);
                gateway.edit_profiles(now, &[], profile);
            }
        }
    }
}

impl<T: Sink> Sink for Core<T> {
    #[inline]
    fn event(&mut self, now: Now, event: &Event) {
        self.tap.event(now, event);
        let (sensor, zone) = (&event.sensor, event.zone.as_ref());
        let is_named = zone.is_some() && !self.own.naming(sensor).is_empty();
        // No profile may meet the sensor while it is outside its grant.
        let moves = is_named && self.gateway.view().zone_of(sensor) != zone;
        if moves {
            self.hold_to_grants(now, sensor, zone);
        }
        let measured = std::mem::take(&mut self.has_sums).then_some(&*self.measured);
        let id = self.gateway.registry().find(sensor);
        let id = id.unwrap_or_else(|| {
            self.gateway.registry_mut().add(crate::sensors::Identity::local(sensor.clone()))
        });
        self.gateway.apply_to(now, id, event, measured);
        if moves {
            self.readmit(now, sensor);
        }
    }

    fn reading(&mut self, now: Now, event: &Event) {
        self.tap.reading(now, event);
        let rain = [Attr::RAIN, Attr::RAIN_TOTAL, Attr::RAIN_RATE];
        self.has_sums =
            event.values.attrs().union(event.unknown).intersects(rain.into_iter().collect());
        if self.has_sums {
            self.measured.copy_from(event);
        }
    }

    fn unplugged(&mut self, now: Now, sensor: &Name) {
        self.tap.unplugged(now, sensor);
        self.gateway.unplugged(now, sensor);
    }

    fn refused(&mut self, now: Now, refusal: &Refusal) {
        self.tap.refused(now, refusal);
    }

    fn matters(&mut self, partial: &Event) -> bool {
        self.gateway
            .registry()
            .find(&partial.sensor)
            .is_none_or(|id| self.gateway.would_cross(id, partial))
    }
}
