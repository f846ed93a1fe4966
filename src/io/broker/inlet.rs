//! What clients do, as the gateway needs to know it.

use std::future::{pending, ready};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use bytes::Bytes;
use foldhash::HashMap;
use mqtt5::QoS;
use mqtt5::broker::events::{
    BrokerEventHandler, ClientConnectEvent, ClientDisconnectEvent, ClientPublishEvent,
    ClientSubscribeEvent, ClientUnsubscribeEvent, PublishAction,
};
use mqtt5::broker::router::MessageRouter;
use mqtt5::broker::storage::InflightDirection;
use mqtt5::broker::{DynamicStorage, StorageBackend};
use mqtt5::packet::publish::PublishPacket;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use super::door::{Door, Right};
use super::server::Core;
use super::{CATCHING_UP, Command, Report};
use crate::io::mqtt::{Message, Receipt, topic};

/// Bytes that may wait for the gateway. Past them publishers wait, and take turns.
const MAX_WAITING_BYTES: usize = 2 << 20;
/// Bytes of clients' retained messages. Past them a message is delivered but not retained.
const MAX_RETAINED_BYTES: usize = 16 << 20;
/// What a message is reckoned to take beside its topic and payload.
const OVERHEAD_BYTES: usize = 512;
/// A topic that no filter matches.
const NOWHERE: &str = "$#";

type Hook<'a, T = ()> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub(super) struct Inlet {
    wanted: watch::Receiver<Vec<String>>,
    commands: mpsc::UnboundedSender<Command>,
    reports: mpsc::UnboundedSender<Report>,
    room: Arc<Semaphore>,
    /// Weak, because the door holds the router, which holds this.
    door: OnceLock<Weak<Door>>,
    router: OnceLock<Weak<MessageRouter>>,
    storage: OnceLock<Arc<DynamicStorage>>,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    clients: HashMap<Arc<str>, Client>,
    /// The size of each retained message, by the hash of its topic.
    retained: HashMap<u64, usize>,
    retained_bytes: usize,
}

struct Client {
    user: Option<Arc<str>>,
    /// Only a client that keeps its session sends an unacknowledged message again.
    repeats: bool,
    will: Option<Message>,
    /// Above one while a new connection is taking over from an old one.
    connections: u32,
}

impl Inlet {
    pub fn new(
        wanted: watch::Receiver<Vec<String>>,
        commands: mpsc::UnboundedSender<Command>,
        reports: mpsc::UnboundedSender<Report>,
    ) -> Inlet {
        let (room, started) = (Arc::new(Semaphore::new(MAX_WAITING_BYTES)), Instant::now());
        let (door, router, storage, state) = Default::default();
        Inlet { wanted, commands, reports, room, door, router, storage, started, state }
    }

    pub fn attach(&self, door: &Arc<Door>, core: &Core) {
        self.storage.get_or_init(|| core.storage.clone());
        self.router.get_or_init(|| Arc::downgrade(&core.router));
        self.door.get_or_init(|| Arc::downgrade(door));
    }

    /// The connected clients and their accounts.
    pub fn clients(&self) -> impl FnOnce() -> Vec<(Arc<str>, Option<Arc<str>>)> {
        || self.state().clients.iter().map(|(id, c)| (id.clone(), c.user.clone())).collect()
    }

    pub async fn recall(self: Arc<Self>, core: Core, filters: Vec<String>) {
        for filter in filters {
            for found in core.router.get_retained_messages(&filter).await {
                let message =
                    Message { topic: found.topic_name, payload: found.payload, retained: true };
                self.hand_over(message, None).await;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_wanted(&self, name: &str) -> bool {
        self.wanted.borrow().iter().any(|filter| topic::covers(filter, name))
    }

    /// With a receipt, returns only once the message's effect is safe.
    async fn hand_over(&self, message: Message, receipt: Option<Receipt>) {
        let bytes = message.topic.len() + message.payload.len() + OVERHEAD_BYTES;
        let Ok(place) = self.room.clone().acquire_many_owned(bytes as u32).await else { return };
        let (assurance, safe) = receipt
            .map(|receipt| {
                let (publisher, safe) = oneshot::channel();
                ((receipt, publisher), safe)
            })
            .unzip();
        self.reports.send(Report::Message(message, assurance, place)).ok();
        if let Some(safe) = safe
            && safe.await.is_err()
        {
            // The gateway is stopping: the publisher must keep the message.
            pending::<()>().await;
        }
    }

    /// Whether a QoS 2 message has come before and awaits its release.
    async fn is_resent(&self, event: &ClientPublishEvent) -> bool {
        let Some(storage) = self.storage.get().filter(|_| event.qos == QoS::ExactlyOnce) else {
            return false;
        };
        let held = storage.get_inflight_messages(&event.client_id).await.unwrap_or_default();
        held.iter().any(|held| {
            held.direction == InflightDirection::Inbound && Some(held.packet_id) == event.packet_id
        })
    }

    fn receipt(&self, event: &ClientPublishEvent) -> Option<Receipt> {
        let packet_id = event.packet_id.filter(|_| event.qos != QoS::AtMostOnce)?;
        let repeats = self.state().clients.get(&event.client_id).is_some_and(|c| c.repeats);
        let sender = repeats.then(|| xxh3_64(event.client_id.as_bytes()) as u32);
        // mqtt5 does not show the DUP flag, so anything soon after a start may be a repeat.
        Some(Receipt { packet_id, sender, again: self.started.elapsed() < CATCHING_UP })
    }

    fn may_retain(&self, event: &ClientPublishEvent) -> bool {
        let (key, mut state) = (xxh3_64(event.topic.as_bytes()), self.state());
        let others = state.retained_bytes - state.retained.get(&key).unwrap_or(&0);
        let bytes = event.topic.len() + event.payload.len() + OVERHEAD_BYTES;
        if event.payload.is_empty() {
            state.retained.remove(&key);
            state.retained_bytes = others;
        } else if others + bytes <= MAX_RETAINED_BYTES {
            state.retained.insert(key, bytes);
            state.retained_bytes = others + bytes;
        } else {
            return false;
        }
        true
    }

    fn review(&self, client: Arc<str>, clean_start: bool) -> Hook<'_> {
        self.commands.send(Command::Review { client, clean_start }).ok();
        Box::pin(ready(()))
    }
}

/// The message, not retained, with those of its properties that mqtt5 shows.
fn rebuilt(event: &ClientPublishEvent) -> PublishPacket {
    let mut packet = PublishPacket::new(&*event.topic, event.payload.clone(), event.qos);
    packet.packet_id = event.packet_id;
    if let Some(topic) = &event.response_topic {
        packet.properties.set_response_topic(topic.to_string());
    }
    if let Some(data) = &event.correlation_data {
        packet.properties.set_correlation_data(data.clone());
    }
    packet
}

impl BrokerEventHandler for Inlet {
    fn on_client_publish(&self, event: ClientPublishEvent) -> Hook<'_, PublishAction> {
        Box::pin(async move {
            let is_new = !self.is_resent(&event).await;
            if is_new && self.is_wanted(&event.topic) {
                let (topic, payload) = (event.topic.to_string(), event.payload.clone());
                self.hand_over(Message { topic, payload, retained: false }, self.receipt(&event))
                    .await;
            }
            let retain = is_new && event.retain && self.may_retain(&event);
            if event.qos != QoS::ExactlyOnce {
                return match retain == event.retain {
                    true => PublishAction::Continue,
                    false => PublishAction::Transform(rebuilt(&event)),
                };
            }
            // mqtt5 would hold the message until the client releases it, which may be never. So
            // it is delivered now, and mqtt5 gets an empty one to remember the packet id by.
            if is_new && let Some(router) = self.router.get().and_then(Weak::upgrade) {
                let mut packet = rebuilt(&event).with_retain(retain);
                packet.packet_id = None;
                router.route_message(&packet, Some(&event.client_id)).await;
            }
            let mut marker = PublishPacket::new(NOWHERE, Bytes::new(), event.qos);
            marker.packet_id = event.packet_id;
            PublishAction::Transform(marker)
        })
    }

    fn on_client_connect(&self, event: ClientConnectEvent) -> Hook<'_> {
        let will = (event.will_topic.zip(event.will_payload)).map(|(topic, payload)| Message {
            topic: topic.to_string(),
            payload,
            retained: false,
        });
        let mut state = self.state();
        let connections = 1 + state.clients.get(&event.client_id).map_or(0, |c| c.connections);
        let client = Client { user: event.user_id, repeats: !event.clean_start, will, connections };
        state.clients.insert(event.client_id.clone(), client);
        self.review(event.client_id, event.clean_start)
    }

    fn on_client_disconnect(&self, event: ClientDisconnectEvent) -> Hook<'_> {
        let mut state = self.state();
        let last = state.clients.get_mut(&event.client_id).is_some_and(|client| {
            client.connections -= 1;
            client.connections == 0
        });
        let gone = last.then(|| state.clients.remove(&event.client_id)).flatten();
        let will = gone.and_then(|client| client.will).filter(|will| {
            let user = event.user_id.as_deref();
            event.unexpected
                && self.is_wanted(&will.topic)
                && self
                    .door
                    .get()
                    .and_then(Weak::upgrade)
                    .is_some_and(|door| door.allows(user, Right::Publish, &will.topic))
        });
        drop(self.review(event.client_id, false));
        Box::pin(async move {
            if let Some(will) = will {
                self.hand_over(will, None).await;
            }
        })
    }

    fn on_client_subscribe(&self, event: ClientSubscribeEvent) -> Hook<'_> {
        self.review(event.client_id, false)
    }

    fn on_client_unsubscribe(&self, event: ClientUnsubscribeEvent) -> Hook<'_> {
        self.review(event.client_id, false)
    }
}
