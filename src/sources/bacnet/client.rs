//! The socket that all devices share, and who gets what arrives on it.

use std::io;
use std::net::SocketAddrV4;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bacnet_services::cov::COVNotificationRequest;
use foldhash::{HashMap, HashSet};
use tokio::net::UdpSocket;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::settings::Settings;
use super::sockets;
use super::wire::{self, Address, Delivery, Incoming, Reply, Request};
use crate::sources::host::Host;
use crate::sources::udp::{bind_shared, receive};

/// How long a request keeps the others on its network waiting. A dead device costs them no more.
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// A BBMD forgets us when it restarts, so the registration is renewed long before it ends.
const REGISTRATION_SECONDS: u16 = 120;
const REGISTRATION_RENEWAL: Duration = Duration::from_secs(30);
const REGISTRATION_RETRY: Duration = Duration::from_secs(3);

pub(super) struct Client {
    hub: Arc<Hub>,
    settings: Settings,
    listening: Mutex<Listening>,
}

#[derive(Default)]
struct Listening {
    /// They end when this is dropped.
    tasks: JoinSet<()>,
    broadcasts: HashSet<SocketAddrV4>,
    /// The port of the broadcasts, if another program does not share it.
    taken_port: Option<u16>,
}

struct Hub {
    socket: Arc<UdpSocket>,
    state: Mutex<State>,
    /// The BBMD's last word on our registration.
    is_registered: watch::Sender<Option<bool>>,
}

#[derive(Default)]
struct State {
    waiting: HashMap<(Address, u8), oneshot::Sender<Reply>>,
    /// Who wants to hear from each device, and under `None` from all.
    watchers: HashMap<Option<u32>, Vec<mpsc::Sender<Notice>>>,
    turns: HashMap<Wire, Turn>,
    bbmd: Option<SocketAddrV4>,
}

/// What takes one request at a time: a network behind a router, or else a single device.
#[derive(PartialEq, Eq, Hash)]
enum Wire {
    Network(u16),
    Host(SocketAddrV4),
}

/// The right to send a request on a [`Wire`]. It holds the invoke id that was last used there.
type Turn = Arc<tokio::sync::Mutex<u8>>;

/// What a device says without being asked.
#[derive(Clone)]
pub(super) enum Notice {
    IAm { device: u32, address: Address, max_apdu: u16 },
    Change { from: Address, change: COVNotificationRequest, invoke_id: Option<u8> },
}

/// Forgets a request when its caller stops waiting.
struct Waiting<'a>(&'a Hub, (Address, u8));

impl Client {
    pub async fn open(settings: &Settings) -> io::Result<Client> {
        let socket = Arc::new(sockets::open(settings).await?);
        let is_registered = watch::Sender::new(None);
        let hub = Arc::new(Hub { socket: socket.clone(), state: Mutex::default(), is_registered });
        let mut tasks = JoinSet::new();
        tasks.spawn(hub.clone().listen(socket));
        if let Some(bbmd) = settings.bbmd.clone() {
            let mut answer = hub.is_registered.subscribe();
            tasks.spawn(hub.clone().stay_registered(bbmd));
            // A BBMD passes on no Who-Is before that.
            _ = timeout(Duration::from_secs(1), answer.changed()).await;
        }
        let listening = Mutex::new(Listening { tasks, ..Listening::default() });
        let client = Client { hub, settings: settings.clone(), listening };
        client.listen_for_broadcasts();
        Ok(client)
    }

    /// Each Who-Is does this again, since a network may come up long after the gateway has started.
    fn listen_for_broadcasts(&self) {
        let Ok(own) = self.hub.socket.local_addr() else { return };
        let mut listening = locked(&self.listening);
        listening.taken_port = None;
        for address in sockets::to_listen_on(&self.settings, own) {
            if listening.broadcasts.contains(&address) {
                continue;
            }
            match bind_shared(address) {
                Ok(socket) => {
                    listening.broadcasts.insert(address);
                    listening.tasks.spawn(self.hub.clone().listen(Arc::new(socket)));
                }
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    listening.taken_port = Some(address.port());
                }
                Err(error) => tracing::debug!("no broadcasts on {address}: {error}"),
            }
        }
    }

    /// The notices of one device, or of all. Past `room`, those that are not taken are dropped.
    pub fn watch(&self, device: Option<u32>, room: usize) -> mpsc::Receiver<Notice> {
        let (sender, receiver) = mpsc::channel(room);
        let mut state = self.hub.state();
        let watchers = state.watchers.entry(device).or_default();
        watchers.retain(|watcher| !watcher.is_closed());
        watchers.push(sender);
        receiver
    }

    /// Asks one host and the networks behind it, or else everyone. A network that is down is passed over.
    pub async fn who_is(&self, devices: &RangeInclusive<u32>, host: Option<SocketAddrV4>) {
        self.listen_for_broadcasts();
        let mut targets = Vec::from_iter(host.map(|host| (host, Delivery::Unicast)));
        if host.is_none() {
            let local = sockets::broadcast_addresses(&self.settings).into_iter();
            targets.extend(local.map(|address| (address, Delivery::Broadcast)));
            targets.extend(self.hub.state().bbmd.map(|bbmd| (bbmd, Delivery::Distribute)));
        }
        for (target, delivery) in targets {
            _ = self.hub.socket.send_to(&wire::who_is(devices, delivery), target).await;
        }
    }

    /// What keeps the answers to Who-Is from reaching us, as far as we can tell.
    pub fn discovery_trouble(&self) -> Option<String> {
        let Some(bbmd) = &self.settings.bbmd else {
            let port = locked(&self.listening).taken_port?;
            return Some(format!(
                "another program holds port {port}, so devices that answer Who-Is with a broadcast \
                 are not heard; give their address as the host"
            ));
        };
        match *self.hub.is_registered.borrow() {
            Some(true) => None,
            Some(false) => Some(format!("the BBMD {bbmd} refuses foreign devices")),
            None => Some(format!("the BBMD {bbmd} does not answer")),
        }
    }

    /// Sends a request up to `tries` times, each under the same invoke id, so that a late reply
    /// to one try serves for the next.
    pub async fn request(
        &self,
        to: &Address,
        request: Request<'_>,
        limit: Duration,
        tries: u32,
    ) -> Option<Reply> {
        let wire =
            to.route.as_ref().map_or(Wire::Host(to.host), |route| Wire::Network(route.network));
        let new_turn = || Arc::new(fastrand::u8(..).into());
        let turn = self.hub.state().turns.entry(wire).or_insert_with(new_turn).clone();
        let (sender, mut reply) = oneshot::channel();
        let mut first = turn.lock().await;
        *first = first.wrapping_add(1);
        let (datagram, waiting) =
            (request.encode(to, *first), Waiting(&self.hub, (to.clone(), *first)));
        self.hub.state().waiting.insert(waiting.1.clone(), sender);
        let mut first = Some(first);
        for _ in 0..tries {
            let held = match first.take() {
                Some(held) => held,
                None => turn.lock().await,
            };
            let sent = Instant::now();
            _ = self.hub.socket.send_to(&datagram, to.host).await;
            if let Ok(reply) = timeout_at(sent + limit.min(LONGEST_TURN), &mut reply).await {
                return reply.ok();
            }
            drop(held);
            if let Ok(reply) = timeout_at(sent + limit, &mut reply).await {
                return reply.ok();
            }
        }
        None
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hub {
    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    async fn listen(self: Arc<Hub>, socket: Arc<UdpSocket>) {
        let mut buffer = vec![0; 2048];
        loop {
            let (length, sender) = receive(&socket, &mut buffer).await;
            match wire::decode(&buffer[..length], sender) {
                Some((from, Incoming::Reply(invoke_id, reply))) => {
                    if let Some(waiting) = self.state().waiting.remove(&(from, invoke_id)) {
                        _ = waiting.send(reply);
                    }
                }
                Some((address, Incoming::IAm { device, max_apdu })) => {
                    let notice = Notice::IAm { device, address, max_apdu };
                    self.tell(None, &notice);
                    self.tell(Some(device), &notice);
                }
                Some((from, Incoming::Change(change, invoke_id))) => {
                    let ack = invoke_id.map(|id| (wire::acknowledgement(&from, id), from.host));
                    let device = change.initiating_device_identifier.instance_number();
                    // Unacknowledged, a notification that found no room comes again.
                    if self.tell(Some(device), &Notice::Change { from, change, invoke_id })
                        && let Some((ack, host)) = ack
                    {
                        _ = self.socket.send_to(&ack, host).await;
                    }
                }
                Some((from, Incoming::Registration { is_accepted }))
                    if self.state().bbmd == Some(from.host) =>
                {
                    self.is_registered.send_replace(Some(is_accepted));
                }
                _ => {}
            }
        }
    }

    /// Returns false if a watcher had no room for it.
    fn tell(&self, device: Option<u32>, notice: &Notice) -> bool {
        let state = self.state();
        let sent =
            state.watchers.get(&device).into_iter().flatten().map(|it| it.try_send(notice.clone()));
        sent.filter(|sent| matches!(sent, Err(mpsc::error::TrySendError::Full(_)))).count() == 0
    }

    async fn stay_registered(self: Arc<Hub>, bbmd: Host) {
        loop {
            let mut answer = self.is_registered.subscribe();
            if let Ok(address) = bbmd.resolve_v4().await {
                self.state().bbmd = Some(address);
                _ = self.socket.send_to(&wire::registration(REGISTRATION_SECONDS), address).await;
            }
            match timeout(REGISTRATION_RETRY, answer.changed()).await {
                Ok(_) => sleep(REGISTRATION_RENEWAL).await,
                Err(_) => _ = self.is_registered.send_if_modified(|it| it.take().is_some()),
            }
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state().waiting.remove(&self.1);
    }
}
