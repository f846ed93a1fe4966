//! A configured site: its decoders in front of its gateway, and its occupants' own profiles.
//!
//! This is all of the product that needs no I/O. `run`, `demo` and `replay` each drive one.

mod admission;
mod budget;
mod computing_cost;
mod core;
mod holders;
mod moves;
mod own;
mod plot;
pub mod portal;
mod requests;
mod silences;
mod summary;
mod tenancy;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use admission::{MAX_PROFILE_BYTES, weight};
pub use holders::{AccountOwner, LockOut, LoginId, OccupantAccounts, Suspension};
pub use plot::Plot;
pub use requests::{Reply, Request};
pub use summary::{Episode, Episodes, Summary, Tally};
pub use tenancy::{Person, Tenancy};

use self::core::Core;
use crate::config::Config;
use crate::decode::{Arrival, Intake, Refusal};
use crate::event::{Attr, Event, Name, Origin};
use crate::gateway::{ChangeStream, Gateway};
use crate::locale::Locale;
use crate::profile::{Preferences, Profile};
use crate::saved::{Changes, Depth, Saved};
use crate::sensors::{CauseKind, Feed, Reconciliation, Renaming, SensorId};
use crate::time::{Now, Span, Tick};
use holders::Holders;
use moves::Calendar;
use own::OwnProfiles;

/// How often to look for strays that are due to be retired, and for held profiles that may go on.
const SWEEP_EVERY: Span = Span::minutes(10);

pub struct Site {
    intake: Intake,
    core: Core,
    holders: Holders,
    portal: portal::Accounts,
    portal_keys: Option<Arc<portal::PortalKeys>>,
    calendar: Option<Calendar>,
    has_turnover: bool,
    /// When the next sweep is due (see [`SWEEP_EVERY`]). `None` in a replay, which never sweeps.
    next_sweep: Option<Tick>,
}

impl Site {
    /// A site that starts from nothing and saves nothing, as a replay does.
    pub fn new(config: Config, profiles: Vec<Arc<Profile>>, now: Now) -> Site {
        let mut site = Site::empty(config, 0, now);
        site.reconcile(now, profiles);
        site
    }

    /// A site that carries on from `saved`. See [`Gateway::new`] for `run`.
    pub fn restore(
        config: Config,
        profiles: Vec<Arc<Profile>>,
        run: u64,
        now: Now,
        saved: &Saved,
    ) -> Site {
        let mut site = Site::empty(config, run, now);
        site.core.gateway.load(now, saved);
        site.core.own = OwnProfiles::restored(saved);
        site.holders = Holders::restored(saved);
        site.portal = portal::Accounts::restored(saved);
        site.intake.restore(now, saved, site.core.gateway.registry_mut());
        // The embedded broker stops with the gateway, so it has queued nothing meanwhile.
        let is_embedded =
            |feed: &Feed| *feed == Feed::OwnBroker && site.core.config.mqtt.endpoint.is_none();
        for feed in Vec::from_iter(site.intake.feeds().filter(|feed| !is_embedded(feed))) {
            site.core.gateway.await_backlog(now, feed);
        }
        site.reconcile(now, profiles);
        site.next_sweep = Some(now.tick);
        site
    }

    fn empty(config: Config, run: u64, now: Now) -> Site {
        let settings = config.gateway.clone();
        let intake =
            Intake::new(settings.schema.clone(), settings.timezone.clone(), config.all_sources())
                .with_stale_after(settings.stale_after);
        let (gateway, own) = (Gateway::new(settings, run, now), OwnProfiles::default());
        Site {
            intake,
            core: Core { config, gateway, own, budgets: Default::default() },
            holders: Holders::default(),
            portal: Default::default(),
            portal_keys: None,
            calendar: None,
            has_turnover: false,
            next_sweep: None,
        }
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
        self.core.own.prepare_for(&self.core.config, &config);
        let postponed = self.core.config.adopt(config)?;
        let schema = self.core.config.gateway.schema.clone();
        if schema != self.core.gateway.settings().schema {
            self.intake.end_all_gathering(now, &mut self.core.sink());
            self.intake.set_schema(schema.clone());
            self.core.gateway.set_schema(now, schema);
        }
        self.intake.set_sources(self.core.config.all_sources());
        self.reconcile(now, profiles);
        self.core.gateway.retain_outages(now, |cause| {
            !matches!(cause.kind, CauseKind::Port | CauseKind::Bus | CauseKind::Device)
                || self.intake.has_source_behind(cause)
        });
        Ok(postponed)
    }

    /// Brings sensors and profiles in line with the configuration, at a start and a reload alike.
    fn reconcile(&mut self, now: Now, profiles: Vec<Arc<Profile>>) {
        let Core { config, gateway, .. } = &mut self.core;
        let outcome = self.intake.reconcile(&config.sensors, gateway.registry_mut());
        let turns = self.holders.review_files(now, config);
        self.install_profiles(now, &outcome.moves, profiles);
        self.follow_devices(now, outcome);
        self.take_turns(now, turns);
    }

    /// Retires the names that no device has any more, and gives a device's values to its new name.
    fn follow_devices(&mut self, now: Now, outcome: Reconciliation) {
        let gateway = &mut self.core.gateway;
        let (mut retired, mut replaced) =
            (BTreeSet::from_iter(outcome.abandoned), BTreeSet::from_iter(outcome.replaced));
        retired.extend(gateway.never_heard_leftovers());
        let mut handed_over = Vec::new();
        for Renaming { former, declared, is_new } in outcome.renamings {
            if !gateway.is_unheard(declared) {
                if !is_new {
                    continue;
                }
                replaced.insert(declared);
            }
            retired.insert(former);
            let values = values_to_hand_over(now, gateway, former, declared);
            handed_over.extend(values.map(|event| (declared, event)));
        }
        for id in replaced {
            // It stays declared and where it is, so occupants' profiles that name it go on.
            self.intake.forget(id, gateway.registry());
            gateway.retire(now, id);
        }
        gateway.expect_declared(now);
        retired.into_iter().for_each(|id| self.retire(now, id));
        for (id, event) in handed_over {
            self.core.gateway.apply_to(now, id, &event, None);
        }
    }

    /// Takes note of a configuration that is not in force yet, as it may turn out to be a slip.
    pub fn note_pending(&mut self, now: Now, config: &Config) {
        self.holders.note_removals(now.tick, config);
    }

    /// Takes in whose the embedded broker's accounts are, by occupant.
    pub fn review_accounts(&mut self, now: Now, accounts: BTreeMap<Name, OccupantAccounts>) {
        self.advance(now);
        for occupant in self.holders.review_accounts(now, accounts, &mut self.core.config) {
            self.hand_over_without_edit(now, &occupant);
        }
    }

    /// How many profiles of their own an occupant has, those that have ended included.
    pub fn count_own_profiles(&self, occupant: &str) -> usize {
        self.core.own.keys_of(occupant).count()
    }

    /// How an occupant wants to be told: their own choices, or else the operator's.
    pub fn preferences(&self, occupant: &str) -> Preferences {
        let operators = self.config().occupants.preferences(occupant);
        match self.portal_account(occupant) {
            Some(account) => account.preferences.clone().or(&operators),
            None => operators,
        }
    }

    pub fn locale(&self, occupant: &str) -> Locale {
        let Preferences { language, units, .. } = self.preferences(occupant);
        self.config().catalogue.locale(language.as_ref(), units)
    }

    pub fn suspended(&self) -> &[Suspension] {
        self.holders.suspended()
    }

    /// An MQTT message for the sources.
    pub fn message(&mut self, now: Now, topic: &str, payload: &[u8], retained: bool) {
        self.message_from(now, None, topic, payload, retained);
    }

    /// The same from the broker of this name, or with none from the gateway's own.
    pub fn message_from(
        &mut self,
        now: Now,
        broker: Option<&str>,
        topic: &str,
        payload: &[u8],
        retained: bool,
    ) {
        self.intake.advance(now, &mut self.core.sink());
        self.intake.message_from(now, broker, topic, payload, retained, &mut self.core.sink());
    }

    /// Something from a wired source.
    pub fn arrival(&mut self, now: Now, arrival: Arrival) {
        self.intake.advance(now, &mut self.core.sink());
        self.intake.arrival(now, arrival, &mut self.core.sink());
    }

    /// A row of a recording. `refused` is told if its rain cannot be booked.
    pub fn recorded(&mut self, now: Now, event: &mut Event, refused: impl FnMut(&Refusal)) {
        self.follow_calendar(now);
        self.intake.advance(now, &mut self.core.sink());
        self.intake.recorded(now, event, &mut self.core.sink_with(refused));
    }

    /// Does all that is due by `now`.
    pub fn advance(&mut self, now: Now) {
        self.follow_calendar(now);
        self.intake.advance(now, &mut self.core.sink());
        self.core.gateway.advance(now);
        if self.next_sweep.is_some_and(|due| due <= now.tick) {
            self.next_sweep = Some(now.tick + SWEEP_EVERY);
            for id in self.core.gateway.expired_strays(now) {
                self.retire(now, id);
            }
            self.core.release_held_profiles(now);
        }
    }

    /// All that a broker had queued has come; see [`Gateway::await_backlog`].
    pub fn backlog_taken(&mut self, now: Now, feed: &Feed) {
        if self.core.gateway.awaits_backlog() {
            self.intake.end_all_gathering(now, &mut self.core.sink());
            self.core.gateway.backlog_taken(now, feed);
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
        let registry = self.core.gateway.registry();
        if registry.identity(id).is_local() {
            self.intake.forget(id, registry);
        }
        self.core.retire(now, id);
    }

    /// Adds to `changes` what has changed since the last save.
    pub fn save(&mut self, depth: Depth, changes: &mut Changes) {
        self.core.own.save(changes);
        self.holders.save(changes);
        self.portal.save(changes);
        self.intake.save(depth, self.core.gateway.registry(), changes);
        self.core.gateway.save(depth, changes);
    }

    /// Replaces what `reader` holds by all that has changed since the last call.
    pub fn take_changes(&mut self, reader: &mut ChangeStream) {
        for (profile, why) in self.core.own.take_newly_ended() {
            self.core.gateway.report_ended(profile, why);
        }
        self.core.gateway.take_changes(reader);
        self.core.charge_for(reader);
    }

    pub fn config(&self) -> &Config {
        &self.core.config
    }

    /// Whether the topics that announcements name have changed since the last call.
    pub fn take_topic_change(&mut self) -> bool {
        self.intake.take_topic_change()
    }

    pub fn intake(&self) -> &Intake {
        &self.intake
    }

    pub fn gateway(&self) -> &Gateway {
        &self.core.gateway
    }

    /// Call [`Site::advance`] before giving the gateway input directly, so that events which are
    /// due come first.
    pub fn gateway_mut(&mut self) -> &mut Gateway {
        &mut self.core.gateway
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
