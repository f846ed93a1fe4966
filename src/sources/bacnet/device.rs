//! The task of one device: it finds the device, describes its points, polls them and subscribes.
//!
//! A device that restarts forgets its subscriptions and does not say so. They are therefore renewed
//! at half their lifetime and when it announces itself, and the points are polled all the same.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bacnet_types::enums::PropertyIdentifier as Property;
use tokio::sync::{OnceCell, mpsc};
use tokio::time::{Instant, sleep, sleep_until};

use super::client::{Client, Notice};
use super::locate::{announcement, locate};
use super::object::MAX_STATES;
use super::peer::{Peer, Silent, Subscription};
use super::points::Points;
use super::settings::{Bacnet, Settings};
use super::wire::{Address, Ask, Lack, Route};
use crate::backoff::Backoff;
use crate::decode::{Received, Sample};
use crate::sources::outlet::{Liveness, Outlet};

/// How often units and state names are read again, in case the device has been set up anew.
const DESCRIBE_EVERY: Duration = Duration::from_secs(600);
/// Any tool's Who-Is makes a device announce itself, so only one I-Am in this time renews.
const ANNOUNCEMENT_PAUSE: Duration = Duration::from_secs(120);

/// The client that the devices' tasks share. It closes with the last of them.
#[derive(Default)]
pub(in crate::sources) struct Sharing {
    settings: Settings,
    client: Weak<OnceCell<Arc<Client>>>,
}

/// One spell in which a device answers.
struct Session<'a> {
    device: &'a Bacnet,
    peer: Peer,
    listener: Listener<'a>,
}

/// Takes in what the device says by itself, also while a request waits for its reply.
struct Listener<'a> {
    address: Address,
    points: Points,
    notices: &'a mut mpsc::Receiver<Notice>,
    outlet: &'a Outlet,
    /// When an announcement is next taken for a restart, and whether one has been.
    heeds_announcements: Instant,
    has_restarted: bool,
}

impl Sharing {
    pub fn serve(&mut self, device: Bacnet, outlet: Outlet) -> impl Future<Output = ()> + use<> {
        let open = self.client.upgrade().filter(|_| self.settings == device.settings);
        let client = open.unwrap_or_default();
        *self = Sharing { settings: device.settings.clone(), client: Arc::downgrade(&client) };
        async move { _ = run(&device, &outlet, &client).await }
    }
}

async fn run(
    device: &Bacnet,
    outlet: &Outlet,
    shared: &OnceCell<Arc<Client>>,
) -> std::io::Result<Infallible> {
    let mut liveness = Liveness::new(device.to_string(), outlet.clone());
    let client = loop {
        match shared
            .get_or_try_init(async || Client::open(&device.settings).await.map(Arc::new))
            .await
        {
            Ok(client) => break client,
            Err(error) => liveness.missed(&error.to_string()).await?,
        }
        sleep(Duration::from_secs(5)).await;
    };
    outlet.send(located(device.route.as_ref())).await?;
    let mut notices = client.watch(Some(device.instance), 256);
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
    let (mut announced, mut is_first) = (None, true);
    loop {
        let tries = if std::mem::take(&mut is_first) { 2 } else { 1 };
        let why = match locate(device, client, &mut notices, announced.take(), tries).await {
            Ok(peer) => {
                outlet.send(located(peer.address.route.as_ref())).await?;
                let (address, points) = (peer.address.clone(), Points::new(&device.points));
                let heeds_announcements = Instant::now() + Duration::from_secs(1);
                let listener = Listener {
                    address,
                    points,
                    notices: &mut notices,
                    outlet,
                    heeds_announcements,
                    has_restarted: false,
                };
                let mut session = Session { device, peer, listener };
                let Err(Silent) = session.run(&mut liveness).await;
                format!("it does not answer at {}", session.peer.address)
            }
            Err(why) => why,
        };
        liveness.missed(&why).await?;
        let pause = backoff.failed(Instant::now().into_std());
        // Whatever it announces, a device that fails each time is not asked at full speed.
        sleep(Duration::from_millis(500)).await;
        announced = announcement(&mut notices, Instant::now() + pause).await;
    }
}

fn located(route: Option<&Route>) -> Received {
    Received::Located(route.map(|route| format!("BACnet network {}", route.network)))
}

impl Session<'_> {
    async fn run(&mut self, liveness: &mut Liveness) -> Result<Infallible, Silent> {
        let (device, start) = (self.device, Instant::now());
        let (mut poll_due, mut slow_poll_due, mut description_due) = (start, start, start);
        let mut renewal_due = device.cov_lifetime.map(|_| start);
        // The points that the present round of subscriptions has yet to come to.
        let mut unsubscribed = 0..0;
        _ = liveness.answered().await;
        loop {
            let now = Instant::now();
            if std::mem::take(&mut self.listener.has_restarted) {
                (poll_due, slow_poll_due, description_due) = (now, now, now);
                renewal_due = renewal_due.map(|_| now);
                unsubscribed = 0..0;
            }
            if now >= poll_due {
                self.describe(now >= description_due).await?;
                self.poll(now >= slow_poll_due).await?;
                if now >= description_due {
                    description_due = now + DESCRIBE_EVERY;
                }
                if now >= slow_poll_due {
                    slow_poll_due = now + device.slow_poll.to_std();
                }
                // Even a poll that takes all its time leaves the device some for other things.
                poll_due = (now + device.poll.to_std()).max(Instant::now() + now.elapsed() / 4);
            } else if let Some((lifetime, point)) = device.cov_lifetime.zip(unsubscribed.next()) {
                if self.subscribe(point, lifetime.to_std()).await? == Subscription::Unsupported {
                    self.listener.points.all.iter_mut().for_each(|it| it.is_subscribed = false);
                    unsubscribed = 0..0;
                }
            } else if renewal_due.is_some_and(|due| now >= due) {
                renewal_due = device.cov_lifetime.map(|lifetime| now + lifetime.to_std() / 2);
                unsubscribed = 0..device.points.len();
            } else {
                let due = renewal_due.map_or(poll_due, |due| due.min(poll_due));
                tokio::select! {
                    () = sleep_until(due) => {}
                    Some(notice) = self.listener.notices.recv() => self.listener.take(notice).await,
                }
            }
        }
    }

    /// Reads the units and state names of all points, or of those that have not answered yet.
    async fn describe(&mut self, all: bool) -> Result<(), Silent> {
        let states = self.listener.points.all.iter().enumerate();
        let wanted = states.filter(|(_, it)| {
            all || it.description.as_ref().is_err_and(|lack| *lack != Lack::NoObject)
        });
        let wanted = Vec::from_iter(wanted.map(|(at, it)| (at, it.object, it.kind)));
        let asks = Vec::from_iter(
            wanted.iter().flat_map(|(_, object, kind)| object.description_asks(*kind)),
        );
        let mut answers = self.listener.during(self.peer.read(&asks)).await?.into_iter();
        for (at, object, kind) in wanted {
            let own = match object.needs_state_text(kind) {
                true => {
                    self.listener
                        .during(self.peer.read_array(object.id, Property::STATE_TEXT, MAX_STATES))
                        .await?
                }
                false => answers.by_ref().take(object.description_asks(kind).count()).collect(),
            };
            self.listener.points.all[at].description = object.describe(&own);
        }
        Ok(())
    }

    /// Reads all points, or those without a subscription.
    async fn poll(&mut self, all: bool) -> Result<(), Silent> {
        let (mut wanted, mut asks) = (Vec::new(), Vec::<Ask>::new());
        let states = self.listener.points.all.iter_mut().enumerate();
        for (at, state) in states.filter(|(_, it)| all || !it.is_subscribed) {
            state.was_notified = false;
            wanted.push(at);
            asks.extend(state.description.iter().flat_map(|_| state.object.value_asks()));
        }
        let mut answers = self.listener.during(self.peer.read_verified(&asks)).await?.into_iter();
        let samples = Vec::from_iter(wanted.into_iter().map(|point| {
            let state = &mut self.listener.points.all[point];
            let was_asked = state.description.is_ok();
            let mut next =
                || was_asked.then(|| answers.next()).flatten().unwrap_or(Err(Lack::Unanswered));
            let (value, flags) = (next(), next());
            Sample {
                point,
                value: if state.was_notified { state.last() } else { state.take(&value, &flags) },
            }
        }));
        self.listener.deliver(samples).await;
        Ok(())
    }

    async fn subscribe(
        &mut self,
        point: usize,
        lifetime: Duration,
    ) -> Result<Subscription, Silent> {
        let state = &self.listener.points.all[point];
        let (object, is_described) = (state.object.id, state.description.is_ok());
        let outcome = match is_described {
            true => self.listener.during(self.peer.subscribe(object, lifetime)).await?,
            false => Subscription::Declined,
        };
        self.listener.points.all[point].is_subscribed = outcome == Subscription::Accepted;
        Ok(outcome)
    }
}

impl Listener<'_> {
    async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                // A notification that came before a reply must not be taken after it.
                biased;
                Some(notice) = self.notices.recv() => self.take(notice).await,
                done = &mut work => return done,
            }
        }
    }

    async fn take(&mut self, notice: Notice) {
        match notice {
            Notice::Change { from, change, invoke_id } if from == self.address => {
                let samples = self.points.changed(&change, invoke_id);
                self.deliver(samples).await;
            }
            Notice::IAm { address, .. }
                if address == self.address && Instant::now() >= self.heeds_announcements =>
            {
                (self.has_restarted, self.heeds_announcements) =
                    (true, Instant::now() + ANNOUNCEMENT_PAUSE);
            }
            _ => {}
        }
    }

    /// Sending fails only once the gateway has stopped, which ends this task too.
    async fn deliver(&mut self, samples: Vec<Sample>) {
        if !samples.is_empty() {
            _ = self.outlet.send(Received::Points(samples)).await;
        }
    }
}
