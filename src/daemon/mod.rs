//! The running gateway: one loop that owns the [`Site`] and carries bytes to and from it.
//!
//! Each turn takes a batch of input, then hands all that followed from it to the [`Courier`] to be
//! stored together and published. Other tasks reach the loop through a [`Handle`].

pub mod control;
pub mod courier;
mod find;
mod home_assistant;
mod links;
mod observers;
mod recorder;
mod reload;
mod states;
mod status;
mod topics;
#[cfg(feature = "web")]
mod web;
mod webhooks;

use std::future::Future;
use std::pin::pin;

use sd_notify::NotifyState;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use find::Found;
pub use observers::Observers;
pub use recorder::Recorder;
pub use reload::ReloadReport;
pub use status::Status;
pub use webhooks::WebhookReport;

use crate::config::Loaded;
use crate::io::clock::Clock;
use crate::io::wired;
use crate::saved::Depth;
use crate::site::Site;
use crate::time::{Now, Span, Tick};
use courier::{Courier, Input, Setup};
use links::Links;
use states::States;
use topics::Topics;

/// The most messages in one batch, so that a flood leaves other sources their turn. As many
/// notifications end it too, so that the courier can hold input back while the broker catches up.
const BATCH: usize = 256;
const CHORES_EVERY: Span = Span::seconds(1);
const EXACT_SAVE_EVERY: Span = Span::minutes(5);

pub struct Daemon {
    site: Site<Observers>,
    courier: Courier,
    clock: Clock,
    topics: Topics,
    states: States,
    links: Option<Links>,
    lookups: find::Lookups,
    webhooks: webhooks::Hooks,
    home_assistant: Option<home_assistant::Mirror>,
    announced: status::Announced,
    rivals: status::Rivals,
    reload: ReloadReport,
    started: Tick,
    next_chores: Tick,
    next_exact_save: Tick,
    is_watched_by_systemd: bool,
    watchers: control::Watchers,
    handle: Handle,
    jobs: mpsc::Receiver<Job>,
    tasks: JoinSet<()>,
    payload: Vec<u8>,
    page_address: Option<std::net::SocketAddr>,
}

type Job = Box<dyn FnOnce(&mut Daemon, Now) + Send>;

/// A way into the loop from another task or thread.
#[derive(Clone)]
pub struct Handle(mpsc::Sender<Job>);

#[derive(Debug, thiserror::Error)]
#[error("the gateway is stopping")]
pub struct Stopped;

impl Handle {
    /// Runs `job` in the loop, between two batches of input.
    pub async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Daemon, Now) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let (answer, answered) = oneshot::channel();
        let job: Job = Box::new(|daemon, now| _ = answer.send(job(daemon, now)));
        self.0.send(job).await.map_err(|_| Stopped)?;
        answered.await.map_err(|_| Stopped)
    }

    /// Like [`Handle::ask`] for a job that changes something: it returns once that is stored.
    pub async fn change<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Daemon, Now) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let answer = self.ask(job).await?;
        let commit = self.ask(|daemon, _| daemon.courier.latest_commit()).await?;
        while !self.ask(move |daemon, _| daemon.courier.is_stored(commit)).await? {
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
        Ok(answer)
    }
}

impl Daemon {
    /// Takes the state directory, restores the site and opens its sockets.
    pub async fn start(loaded: Loaded, recorder: Option<Recorder>) -> anyhow::Result<Daemon> {
        let Loaded { config, files, warnings, stamp } = loaded;
        reload::log_warnings(&warnings);
        let topics = Topics::new(&config);
        let (mut courier, saved, clock) = Courier::open(Setup {
            mqtt: config.mqtt.clone(),
            broker: config.broker.clone(),
            state_dir: config.state_dir.clone(),
            subscriptions: topics.subscriptions(&config),
            status_topic: topics.status.clone(),
        })
        .await?;

        let (sender, jobs) = mpsc::channel(64);
        let (handle, mut tasks, now) = (Handle(sender), JoinSet::new(), clock.now());
        tasks.spawn(reload::follow(handle.clone(), &config, stamp)?);
        match control::listen(&config.state_dir) {
            Ok(listener) => _ = tasks.spawn(control::serve(listener, handle.clone())),
            // On a full or read-only disk, notifying matters more.
            Err(error) => tracing::error!("`eaves status` and the like will not work: {error}"),
        }
        let mut webhooks = webhooks::Hooks::default();
        webhooks.configure(&config, &mut courier);
        let observers = Observers::new(&config, recorder);
        let mut site =
            Site::restore(config, files.profiles, observers, fastrand::u64(..), now, &saved);
        let links = Links::open(&site.config().clone(), &saved, now, site.gateway_mut())?;
        let mut states = States::restored(&saved);
        states.note(site.gateway_mut(), courier.changes());
        let counts = site.gateway().counts();
        tracing::info!(
            "gateway {} is running; profiles in force: {}",
            site.config().gateway.id,
            counts.profiles
        );
        let daemon = Daemon {
            site,
            courier,
            clock,
            topics,
            states,
            links,
            lookups: Default::default(),
            webhooks,
            home_assistant: home_assistant::Mirror::restored(&saved),
            announced: Default::default(),
            rivals: Default::default(),
            reload: ReloadReport::default(),
            started: now.tick,
            next_chores: now.tick,
            next_exact_save: now.tick + EXACT_SAVE_EVERY,
            is_watched_by_systemd: sd_notify::watchdog_enabled().is_some(),
            watchers: Default::default(),
            handle,
            jobs,
            tasks,
            payload: Vec::new(),
            page_address: None,
        };
        #[cfg(feature = "web")]
        let daemon = web::start(daemon)?;
        Ok(daemon)
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Where the page is served, if it is.
    pub fn page_address(&self) -> Option<std::net::SocketAddr> {
        self.page_address
    }

    pub fn site(&self) -> &Site<Observers> {
        &self.site
    }

    pub fn courier(&self) -> &Courier {
        &self.courier
    }

    /// Runs until `stop`, then saves all and says goodbye to the broker.
    pub async fn run(mut self, stop: impl Future<Output = ()>) {
        let (sender, mut arrivals) = mpsc::channel(BATCH);
        let wired = wired::spawn(&self.site.config().sources, sender);
        let (mut stop, mut alarm) = (pin!(stop), pin!(tokio::time::sleep(Default::default())));
        let mut alarm_at = self.started;
        tell_systemd(&[NotifyState::Ready]);
        loop {
            let now = tokio::select! {
                input = self.courier.next() => {
                    let now = self.clock.now();
                    self.take(now, input);
                    for _ in 1..BATCH {
                        if self.site.gateway().waiting_notifications() > BATCH {
                            break;
                        }
                        let Some(input) = self.courier.try_next() else { break };
                        self.take(now, input);
                    }
                    now
                }
                Some(arrival) = arrivals.recv() => {
                    let (now, more) = (self.clock.now(), std::iter::from_fn(|| arrivals.try_recv().ok()));
                    std::iter::once(arrival).chain(more).for_each(|arrival| self.site.arrival(now, arrival));
                    now
                }
                news = Links::next(&mut self.links) => {
                    let now = self.clock.now();
                    self.site.advance(now);
                    if let Some(links) = &mut self.links {
                        links.hear(now, news, self.site.gateway_mut());
                    }
                    now
                }
                Some(job) = self.jobs.recv() => {
                    let now = self.clock.now();
                    self.site.advance(now);
                    job(&mut self, now);
                    now
                }
                () = &mut alarm => {
                    alarm_at = Tick(i64::MAX);
                    self.clock.now()
                }
                () = &mut stop => break,
            };
            self.end_batch(now);
            // An alarm that has become too early is left to ring, which is cheaper than moving it.
            let dues = [self.site.next_due(), self.links.as_ref().and_then(Links::next_due)];
            let due = dues.into_iter().flatten().fold(self.next_chores, Tick::min);
            if due < alarm_at {
                alarm_at = due;
                alarm.as_mut().reset(Instant::now() + (due - self.clock.tick()).to_std());
            }
        }
        drop(wired);
        self.stop().await;
    }

    fn take(&mut self, now: Now, input: Input) {
        match input {
            Input::Message(message) => self.route(now, &message),
            Input::Ready => {
                self.states.repeat_all();
                self.home_assistant.iter_mut().for_each(|mirror| mirror.repeat_soon(now.tick));
                self.announce(now, true);
                if let Some(links) = &mut self.links {
                    let refused = self.courier.report().refused_subscriptions;
                    links.connected(now, None, &refused, self.site.gateway_mut());
                }
            }
            Input::Down => {
                self.rivals = Default::default();
                if let Some(links) = &mut self.links {
                    let why = "no connection to this gateway's broker";
                    links.disconnected(now, None, why, self.site.gateway_mut());
                }
            }
        }
    }

    fn end_batch(&mut self, now: Now) {
        self.site.advance(now);
        self.links.iter_mut().for_each(|links| links.advance(now, self.site.gateway_mut()));
        self.end_lookups();
        self.send_output();
        self.states.note(self.site.gateway_mut(), self.courier.changes());
        if now.tick >= self.next_chores {
            self.do_chores(now);
        }
        let save = |links: &mut Links| links.save(now, &mut self.courier);
        let has_reports = self.links.as_mut().is_some_and(save);
        self.site.save(Depth::Essential, self.courier.changes());
        self.courier.commit();
        self.links.iter_mut().for_each(|links| links.flush(now, has_reports, &mut self.courier));
    }

    fn do_chores(&mut self, now: Now) {
        self.next_chores = now.tick + CHORES_EVERY;
        if now.tick >= self.next_exact_save {
            self.next_exact_save = now.tick + EXACT_SAVE_EVERY;
            self.site.save(Depth::Exact, self.courier.changes());
            self.states.prune(self.site.gateway(), &mut self.courier);
        }
        self.states.publish(now, self.site.gateway(), &self.topics, &mut self.courier);
        self.update_home_assistant(now);
        self.announce(now, false);
        self.site.tap_mut().flush();
        if self.is_watched_by_systemd {
            tell_systemd(&[NotifyState::Watchdog]);
        }
    }

    async fn stop(mut self) {
        tell_systemd(&[NotifyState::Stopping]);
        self.tasks.shutdown().await;
        let now = self.clock.now();
        (self.next_chores, self.next_exact_save) = (now.tick, now.tick);
        self.end_batch(now);
        if let Some(links) = self.links.take() {
            links.close(now, &mut self.courier).await;
        }
        control::remove_socket(&self.site.config().state_dir);
        match self.courier.close().await.outbox {
            0 => tracing::info!("stopped"),
            waiting => tracing::info!("stopped; {waiting} messages wait for the next start"),
        }
    }
}

fn tell_systemd(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!("cannot reach systemd: {error}");
    }
}
