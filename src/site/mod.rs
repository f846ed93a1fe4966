//! A configured site: its decoders in front of its gateway, and its occupants' own profiles.
//!
//! This is all of the product that needs no I/O. `run`, `demo` and `replay` each drive one.

mod admission;
mod names;
mod own;
mod placing;
mod plot;
mod requests;
mod summary;

use std::sync::Arc;

pub use admission::{MAX_PROFILE_BYTES, weight};
pub use plot::Plot;
pub use requests::{Reply, Request};
pub use summary::{Episode, Episodes, Summary, Tally};

use crate::config::Config;
use crate::decode::{Arrival, Intake, Refusal, Sink};
use crate::event::{Attr, Event, Name, Zone};
use crate::gateway::{ChangeStream, Gateway, Notification, Settings};
use crate::profile::{Profile, ProfileKey};
use crate::saved::{Changes, Depth, Saved};
use crate::time::{Now, Span, Tick};
use names::BoundNames;
use own::OwnProfiles;
use placing::Placed;

/// `T` is shown everything that the decoders deliver, before the gateway is.
pub struct Site<T = NoTap> {
    intake: Intake,
    bound: BoundNames,
    placed: Placed,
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
        site.core.gateway.edit_profiles(now, &[], profiles);
        site.expect_sensors(now);
        site
    }

    /// A site that carries on from `saved`. See [`Gateway::new`] for `run`.
    pub fn restore(
        config: Config,
        mut profiles: Vec<Arc<Profile>>,
        tap: T,
        run: u64,
        now: Now,
        saved: &Saved,
    ) -> Site<T> {
        let mut site = Site::empty(config, tap, run, now);
        site.intake.restore(now, saved);
        site.placed = Placed::restored(saved);
        let placing = site.placed.update(&site.intake);
        let Core { config, gateway, own, .. } = &mut site.core;
        *own = OwnProfiles::restored(saved);
        gateway.restore(now, saved, |gateway| {
            own.review(now.tick, config, &mut profiles, &zones(&placing, gateway));
            gateway.move_sensors(now, &placing);
            profiles
        });
        site.expect_sensors(now);
        site.bound = BoundNames::restored(saved);
        site.follow_renamings(now);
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
        Site {
            intake,
            bound: BoundNames::default(),
            placed: Placed::default(),
            next_sweep: None,
            core,
        }
    }

    /// Puts a new reading of the files in force. Returns the settings that differ and take a
    /// restart; as an error if the profiles rest on them, in which case nothing has changed.
    pub fn reload(
        &mut self,
        now: Now,
        config: Config,
        mut profiles: Vec<Arc<Profile>>,
    ) -> Result<Vec<&'static str>, &'static str> {
        self.advance(now);
        let postponed = self.core.config.adopt(config)?;
        let Core { config, gateway, own, .. } = &mut self.core;
        let named_before: Vec<_> = self.intake.expected().map(|sensor| sensor.name).collect();
        self.intake.set_sensors(config.sensors.clone());
        let placing = self.placed.update(&self.intake);

        own.review(now.tick, config, &mut profiles, &zones(&placing, gateway));
        let kept: foldhash::HashSet<_> = profiles.iter().map(|profile| &profile.key).collect();
        let gone = gateway.profiles().map(|profile| &profile.key).filter(|key| !kept.contains(key));
        let gone: Vec<_> = gone.cloned().collect();
        drop(kept);
        gateway.rearrange(now, &placing, &gone, profiles);

        // A name that was only ever in the file, such as a misspelt one, must not be missed later.
        let named: foldhash::HashSet<_> =
            self.intake.expected().map(|sensor| sensor.name).collect();
        for name in named_before.iter().filter(|name| !named.contains(*name)) {
            if gateway.sensor(now, name).is_some_and(|sensor| sensor.heard.is_none()) {
                gateway.forget(now, name);
            }
        }
        self.expect_sensors(now);
        self.follow_renamings(now);
        Ok(postponed)
    }

    fn expect_sensors(&mut self, now: Now) {
        for sensor in self.intake.expected() {
            self.core.gateway.expect(now, &sensor.name, sensor.zone.as_ref(), sensor.stale_after);
        }
        self.core.gateway.limit_silence(now, |name| self.intake.silence_limit(name));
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
            for name in self.core.gateway.spent_strays(now) {
                self.retire(now, &name);
            }
        }
    }

    pub fn next_due(&self) -> Option<Tick> {
        self.intake.next_due().into_iter().chain(self.core.gateway.next_due()).min()
    }

    /// Retires a sensor: `name`, or `gateway/name` for another gateway's.
    pub fn forget_sensor(&mut self, now: Now, key: &str) -> Result<(), String> {
        self.advance(now);
        if self.intake.expected().any(|sensor| sensor.name.as_str() == key) {
            return Err(format!("the configuration names {key}; take it out there first"));
        }
        if let Some((gateway, sensor)) = key.split_once('/')
            && self.core.gateway.is_vouched_for(key)
        {
            return Err(format!("{gateway} still has {sensor}; forget it there"));
        }
        if !self.retire(now, key) {
            return Err(format!("there is no sensor {key:?}; `eaves sensor list` shows them"));
        }
        Ok(())
    }

    /// Returns whether there was such a sensor.
    fn retire(&mut self, now: Now, key: &str) -> bool {
        let was_known = self.core.gateway.forget(now, key);
        if let Some(name) = Name::new(key).ok().filter(|_| was_known) {
            self.intake.forget(&name);
            self.core.hold_to_grants(now, &name, None);
        }
        was_known
    }

    /// Adds to `changes` what has changed since the last save.
    pub fn save(&mut self, depth: Depth, changes: &mut Changes) {
        changes.append(&mut self.core.own.unsaved);
        changes.append(&mut self.placed.unsaved);
        changes.append(&mut self.bound.unsaved);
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

/// Where a sensor is about to be: where the configuration says, or else where it is.
fn zones<'a>(
    placing: &'a [(Name, Option<Zone>)],
    gateway: &'a Gateway,
) -> impl Fn(&Name) -> Option<Zone> + use<'a> {
    let placing: foldhash::HashMap<_, _> =
        placing.iter().map(|(name, zone)| (name, zone.as_ref())).collect();
    move |name| placing.get(name).copied().unwrap_or_else(|| gateway.zone_of(name)).cloned()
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
                let is_taken = gateway.profile(key.as_str()).is_some();
                let zone_of = |sensor: &Name| gateway.zone_of(sensor).cloned();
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
        let moves = is_named && self.gateway.zone_of(sensor) != zone;
        if moves {
            self.hold_to_grants(now, sensor, zone);
        }
        let measured = std::mem::take(&mut self.has_sums).then_some(&*self.measured);
        self.gateway.apply_with_sums(now, event, measured);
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
        self.gateway.would_cross(partial)
    }
}
