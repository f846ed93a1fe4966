//! The running gateway: one loop that owns the [`Site`] and carries bytes to and from it.
//!
//! Each turn of the loop takes a batch of input, lets the site act on it, and commits all that
//! followed from it together. Other tasks reach the loop only through the [`service`].

mod broker_outages;
mod chores;
pub mod control;
pub mod delivery;
mod find;
#[cfg(feature = "webhooks")]
mod heartbeat;
mod home_assistant;
#[cfg(feature = "web")]
mod http;
#[cfg(feature = "webhooks")]
mod influxdb;
mod links;
mod logbook;
mod past;
#[cfg(feature = "portal")]
pub mod portal;
mod publisher;
mod recorder;
mod reload;
pub mod service;
mod states;
mod status;
mod topics;
mod watchers;
#[cfg(feature = "web")]
mod web;

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use find::Found;
pub use logbook::note_restore;
pub use recorder::Recorder;
pub use reload::{ReloadStatus, wait_for_whole_files};
pub use status::Status;
pub use topics::will;

use crate::archive::Archivist;
use crate::config::{Loaded, Problems};
use crate::gateway::ChangeStream;
use crate::io::alarm::Alarm;
use crate::io::clock::Clock;
use crate::io::mqtt::Message;
use crate::log::Interface;
use crate::saved::Depth;
use crate::sensors::Feed;
use crate::site::Site;
use crate::sources::Tasks;
use crate::time::{Now, Tick};
use chores::Chores;
use delivery::{Delivery, Input, Setup, SourceBroker};
use find::Lookups;
use links::{Links, Via};
use logbook::{Digests, Logbook};
use past::PastReader;
use publisher::Publisher;
use reload::{Edit, Reloaded};
use service::{Asker, Calls, Parts};
use status::Monitor;
use topics::{Inbound, Topics};

/// The most messages in one batch, so that a flood leaves other sources their turn. As many
/// notifications also end a batch, so that input can be held back while the broker catches up.
const BATCH: usize = 256;

pub struct Daemon {
    clock: Clock,
    site: Site,
    /// The site's latest changes, which [`Daemon::show_changes`] shows to each follower.
    changes: ChangeStream,
    /// How many notifications the followers have been shown in this batch.
    batch_notifications: usize,
    delivery: Delivery,
    /// The tasks of the wired sources.
    wired: Tasks,
    publisher: Publisher,
    links: Option<Links>,
    archivist: Archivist,
    past: PastReader,
    recorder: Option<Recorder>,
    #[cfg(feature = "web")]
    page: Option<web::Memory>,
    lookups: Lookups,
    monitor: Monitor,
    logbook: Logbook,
    calls: Calls,
    edits: mpsc::Receiver<Edit>,
    tasks: JoinSet<()>,
    chores: Chores,
    alarm: Alarm,
}

impl Daemon {
    /// Takes the state directory, restores the site and opens its sockets.
    pub async fn start(loaded: Loaded, recorder: Option<Recorder>) -> anyhow::Result<Daemon> {
        let Loaded { config, files, warnings, stamp } = loaded;
        reload::log_warnings(&warnings);
        let topics = Topics::new(&config);
        let (mut delivery, saved, clock) = Delivery::open(Setup {
            mqtt: config.mqtt.clone(),
            broker: config.broker.clone(),
            state_dir: config.state_dir.clone(),
            subscriptions: topics.subscriptions(&config),
            status_topic: topics.status.clone(),
        })
        .await?;

        let (calls, mut tasks, now) = (Calls::default(), JoinSet::new(), clock.now());
        let edits = reload::watch_files(&config, &files, stamp, &mut tasks)?;
        control::start(
            &config.state_dir,
            calls.handle(Asker::Operator, Interface::Command),
            &mut tasks,
        );
        let logbook = Logbook::start(now, &Digests::of(&files.profiles), &saved, &mut delivery);
        #[cfg(feature = "web")]
        let page =
            config.web.as_ref().map(|_| web::Memory::new(crate::config::Origins::of(&files)));
        let mut site = Site::restore(config, files.profiles, fastrand::u64(..), now, &saved);
        if let Some(accounts) = delivery.take_new_accounts() {
            site.review_accounts(now, accounts.by_occupant());
        }
        reload::log_suspensions(&site);
        #[cfg(feature = "portal")]
        portal::start(&mut site, &saved, delivery.changes(), &calls)?;
        let publisher = Publisher::restore(topics, &site, &saved, &mut delivery);
        let links = Links::open(&site.config().clone(), &saved, now, site.gateway_mut())?;
        let (id, profiles) = (&site.config().gateway.id, site.gateway().view().counts().profiles);
        tracing::info!("gateway {id} is running; profiles in force: {profiles}");
        #[cfg(feature = "web")]
        web::start(site.config(), calls.handle(Asker::Operator, Interface::Page))?;
        site.take_turnover();
        delivery.lock_out(site.lock_out());
        let mut daemon = Daemon {
            clock,
            #[cfg(feature = "web")]
            page,
            past: PastReader::default(),
            archivist: Archivist::start(&site.config().state_dir, &site.config().archive),
            site,
            changes: ChangeStream::default(),
            batch_notifications: 0,
            recorder,
            delivery,
            wired: Tasks::start(&[]),
            publisher,
            links,
            lookups: Lookups::default(),
            monitor: Monitor::new(now.tick),
            logbook,
            calls,
            edits,
            tasks,
            chores: Chores::new(now.tick),
            alarm: Alarm::after(Duration::ZERO)?,
        };
        // A start can raise and end alerts. As in any batch, messages and records commit together.
        daemon.end_batch(now);
        Ok(daemon)
    }

    /// Where the embedded broker listens, if that is the one in use.
    pub fn broker_address(&self) -> Option<SocketAddr> {
        self.delivery.broker_address()
    }

    /// Runs until `stop`, then saves everything and disconnects from the broker.
    pub async fn run(mut self, stop: impl Future<Output = ()>) {
        self.update_sources();
        self.configure_archive();
        let (mut stop, mut alarm_due) = (pin!(stop), Some(self.chores.next_round()));
        tell_systemd(NotifyState::Ready);
        loop {
            let now = tokio::select! {
                input = self.delivery.next() => {
                    let now = self.read_clock();
                    self.take_batch(now, input);
                    now
                }
                arrival = self.wired.next() => {
                    let now = self.read_clock();
                    self.site.arrival(now, arrival);
                    while let Some(arrival) = self.wired.try_next() {
                        self.site.arrival(now, arrival);
                    }
                    now
                }
                event = Links::next(&mut self.links) => {
                    let now = self.catch_up();
                    self.show_changes(now);
                    if let Some(links) = &mut self.links {
                        links.take_batch(now, event, self.site.gateway_mut());
                    }
                    now
                }
                Some(call) = self.calls.next() => {
                    let now = self.catch_up();
                    call(now, self.parts());
                    now
                }
                Some(edit) = self.edits.recv() => {
                    let now = self.catch_up();
                    match edit {
                        Edit::Pending(config) => self.site.note_pending(now, &config),
                        Edit::Slice(edits, all) => {
                            self.site.gateway_mut().track_edits();
                            self.site.edit_profiles(now, edits, &all);
                            let edited = self.site.gateway_mut().take_edits();
                            self.logbook.note_edits(now, edited, &mut self.delivery);
                        }
                        Edit::Final(loaded) => self.reload(now, *loaded),
                    }
                    now
                }
                Some(past) = self.past.next() => {
                    let now = self.catch_up();
                    self.site.gateway_mut().adopt_past(now, past);
                    now
                }
                () = self.alarm.ring() => {
                    alarm_due = None;
                    self.read_clock()
                }
                () = &mut stop => break,
            };
            if alarm_due.is_some() {
                self.chores.note_input(now.tick);
            }
            self.end_batch(now);
            // The alarm is moved only to an earlier time, because a needless turn of the loop
            // costs less than setting it after every batch.
            let due = self.next_due();
            if alarm_due.is_none_or(|set| due < set) {
                alarm_due = Some(due);
                self.alarm.set((due - self.clock.tick()).to_std());
            }
        }
        self.wired.update(&[]);
        self.stop().await;
    }

    /// The loop turns at least once for each round of chores, so a later time means that the
    /// process has been stopped or held up, and that input may be waiting.
    fn read_clock(&mut self) -> Now {
        let now = self.clock.now();
        if self.chores.has_stalled(now.tick) {
            self.site.gateway_mut().stalled(now);
        }
        now
    }

    /// Reads the clock, and lets the site do what has become due.
    fn catch_up(&mut self) -> Now {
        let now = self.read_clock();
        self.site.advance(now);
        now
    }

    fn next_due(&self) -> Tick {
        let dues = [self.site.next_due(), self.links.as_ref().and_then(Links::next_due)];
        dues.into_iter().flatten().fold(self.chores.next_round(), Tick::min)
    }

    /// What the service works on.
    fn parts(&mut self) -> Parts<'_> {
        let Daemon { site, delivery, publisher, links, lookups, monitor, logbook, .. } = self;
        Parts {
            site,
            delivery,
            publisher,
            links: links.as_mut(),
            lookups,
            monitor,
            logbook,
            archive: self.archivist.archive(),
            #[cfg(feature = "web")]
            page: self.page.as_ref(),
        }
    }

    /// Takes `first` and whatever else has already come from the broker.
    fn take_batch(&mut self, now: Now, first: Input) {
        self.take(now, first);
        for _ in 1..BATCH {
            if self.batch_notifications + self.site.gateway().waiting_notifications() > BATCH {
                break;
            }
            let Some(input) = self.delivery.try_next() else { break };
            self.take(now, input);
        }
    }

    fn take(&mut self, now: Now, input: Input) {
        match input {
            Input::Message(message) => self.route(now, &message),
            Input::Ready => {
                self.site.gateway_mut().await_backlog(now, Feed::OwnBroker);
                self.publisher.connected(now);
                self.monitor.connected();
                self.announce(now);
                if let Some(links) = &mut self.links {
                    let refused = self.delivery.status().connection.refused_subscriptions;
                    links.connected(now, Via::OwnBroker, &refused, self.site.gateway_mut());
                }
            }
            Input::BacklogTaken => self.site.backlog_taken(now, &Feed::OwnBroker),
            Input::Source(broker, input) => self.take_from_source_broker(now, &broker, *input),
            Input::Accounts(accounts) => {
                self.site.review_accounts(now, accounts.by_occupant());
                self.reconfigure_publisher(now);
            }
            Input::Down => {
                self.site.gateway_mut().await_backlog(now, Feed::OwnBroker);
                self.monitor.disconnected();
                if let Some(links) = &mut self.links {
                    let why = "no connection to this gateway's broker";
                    links.disconnected(now, Via::OwnBroker, why, self.site.gateway_mut());
                }
            }
        }
    }

    /// A source's own broker brings readings only: no requests, and no frames of links.
    fn take_from_source_broker(&mut self, now: Now, broker: &str, input: Input) {
        let feed = || Feed::SourceBroker(broker.into());
        match input {
            Input::Message(Message { topic, payload, retained }) => {
                self.site.message_from(now, Some(broker), &topic, &payload, retained);
            }
            Input::Ready | Input::Down => self.site.gateway_mut().await_backlog(now, feed()),
            Input::BacklogTaken => self.site.backlog_taken(now, &feed()),
            Input::Source(..) | Input::Accounts(_) => (),
        }
    }

    /// Brings the wired tasks and the subscriptions in line with the sources. What has not changed
    /// is not disturbed.
    fn update_sources(&mut self) {
        self.wired.update(&self.site.config().devices);
        self.update_subscriptions();
    }

    fn update_subscriptions(&mut self) {
        let config = self.site.config();
        let with_announced = |mut filters: Vec<String>, broker| {
            filters.extend(self.site.intake().announced_topics(broker).map(str::to_owned));
            filters
        };
        self.delivery
            .resubscribe(with_announced(self.publisher.topics().subscriptions(config), None));
        let brokers = config.source_brokers.iter().map(|broker| SourceBroker {
            name: broker.name.clone(),
            endpoint: broker.endpoint.clone(),
            client_id: broker.client_id.clone(),
            filters: with_announced(config.source_filters(Some(&broker.name)), Some(&broker.name)),
        });
        self.delivery.set_source_brokers(brokers.collect());
    }

    /// Hands a message from the broker to the part that its topic is for.
    fn route(&mut self, now: Now, message: &Message) {
        if self.publisher.home_assistant().receive(now, message) {
            return;
        }
        let Message { topic, payload, retained } = message;
        match self.publisher.topics().classify(topic) {
            Inbound::Reading => self.site.message(now, topic, payload, *retained),
            Inbound::Request { verb, subject } => {
                if let Some(result) = service::answer(now, self.parts(), verb, subject, message) {
                    // The notifications that a request causes are published before its reply.
                    self.show_changes(now);
                    self.publisher.reply(subject, result, &mut self.delivery);
                }
            }
            Inbound::Link => {
                self.show_changes(now);
                if let Some(links) = &mut self.links {
                    links.receive(now, Via::OwnBroker, message, self.site.gateway_mut());
                }
            }
            Inbound::StatusOf(gateway) => self.monitor.receive_status(gateway, payload),
            Inbound::OwnOutput => (),
        }
    }

    fn reload(&mut self, now: Now, mut loaded: Result<Reloaded, Problems>) {
        self.site.gateway_mut().track_edits();
        let outcome = reload::apply(now, loaded.as_mut(), &mut self.site);
        let edited = self.site.gateway_mut().take_edits();
        if let (Ok(reloaded), Ok(_)) = (loaded, &outcome) {
            #[cfg(feature = "web")]
            if let Some((page, origins)) = self.page.as_mut().zip(reloaded.origins) {
                page.origins = origins.into();
            }
            self.logbook.note_edits(now, edited, &mut self.delivery);
            self.logbook.end_reload(now, &reloaded.digests, &mut self.delivery);
            if let Some(links) = &mut self.links {
                let share = self.site.config().federation.share.clone();
                links.federation_mut().set_share(share, self.site.gateway_mut());
            }
            self.reconfigure_publisher(now);
            self.update_sources();
            self.configure_archive();
        }
        self.monitor.reloaded(now, outcome);
    }

    fn configure_archive(&mut self) {
        self.archivist.configure(&self.site.config().archive);
        #[cfg(feature = "webhooks")]
        self.publisher.influx().configure(self.site.config(), self.archivist.archive());
    }

    fn reconfigure_publisher(&mut self, now: Now) {
        self.publisher.configure(&self.site, &mut self.delivery);
        // If a name has passed on, the last holder's retained states must go in this same batch.
        self.chores.hasten(now.tick);
    }

    /// Shows all that has changed in the site to each follower. The links may change it again.
    fn show_changes(&mut self, now: Now) {
        if self.site.take_turnover() {
            self.delivery.lock_out(self.site.lock_out());
            self.reconfigure_publisher(now);
        }
        for occupant in self.site.take_rerouted() {
            self.delivery.configure_occupant(&self.site, &occupant);
        }
        loop {
            self.site.take_changes(&mut self.changes);
            if self.changes.is_empty() {
                return;
            }
            self.batch_notifications += self.changes.notification_count();
            let gateway = self.site.gateway();
            self.logbook.follow(now, &self.changes, gateway.view(), &mut self.delivery);
            self.publisher.follow(&self.changes, &self.site, &mut self.delivery);
            self.archivist.follow(&self.changes, &gateway.settings().schema);
            if let Some(recorder) = &mut self.recorder {
                recorder.follow(&self.changes, &gateway.settings().schema);
            }
            #[cfg(feature = "web")]
            if let Some(page) = &mut self.page {
                page.follow(&self.changes);
            }
            if let Some(links) = &mut self.links {
                links.federation_mut().follow(now, &self.changes, self.site.gateway_mut());
            }
        }
    }

    /// Commits all that followed from a batch of input. Only then is any of it published.
    fn end_batch(&mut self, now: Now) {
        self.site.advance(now);
        self.show_changes(now);
        if let Some(links) = &mut self.links {
            links.advance(now, self.site.gateway_mut());
            self.lookups.hand_out_findings(links);
            self.show_changes(now);
        }
        self.past.follow(now, self.site.gateway_mut(), self.archivist.archive());
        if self.site.take_topic_change() {
            self.update_subscriptions();
        }
        self.batch_notifications = 0;
        if now.tick >= self.chores.next_round() {
            self.do_chores(now);
        }
        let save = |links: &mut Links| links.save(now, &mut self.delivery);
        let has_reports = self.links.as_mut().is_some_and(save);
        self.site.save(Depth::Essential, self.delivery.changes());
        self.delivery.commit();
        if let Some(links) = &mut self.links {
            links.flush(now, has_reports, &mut self.delivery);
        }
    }

    async fn stop(mut self) {
        tell_systemd(NotifyState::Stopping);
        self.tasks.shutdown().await;
        let now = self.read_clock();
        self.chores.finish(now.tick);
        self.site.advance(now);
        self.site.gateway_mut().save_windows(self.delivery.changes());
        self.end_batch(now);
        if let Some(links) = self.links.take() {
            links.close(now, &mut self.delivery).await;
        }
        self.logbook.stop(now, &mut self.delivery);
        // The archive is written while this gateway still holds the directory.
        drop(self.archivist);
        control::remove_socket(&self.site.config().state_dir);
        match self.delivery.close().await.outbox {
            0 => tracing::info!("stopped"),
            waiting => tracing::info!("stopped; {waiting} messages wait for the next start"),
        }
    }
}

fn tell_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::debug!("cannot reach systemd: {error}");
    }
}
