//! The broker's thread: mqtt5 with safe limits, and the loop that serves the gateway beside it.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use mqtt5::QoS;
use mqtt5::broker::config::{StorageBackend, StorageConfig, TlsConfig};
use mqtt5::broker::router::MessageRouter;
use mqtt5::broker::{BrokerConfig, DynamicStorage, MqttBroker, StorageBackend as _};
use mqtt5::packet::publish::PublishPacket;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};

use super::door::Door;
use super::inlet::Inlet;
use super::ledger::{self, Ledger};
use super::{Command, MAX_WAITING, Setup, StartError};
use crate::config::{BrokerSettings, ServerTls};
use crate::io::mqtt::{Delivery, MAX_MESSAGE_BYTES, Message, dial};

const MAX_CLIENTS: usize = 4096;
/// For one client. Home Assistant makes one for each sensor and each profile that it is shown.
const MAX_SUBSCRIPTIONS: usize = 8192;
/// A client with more QoS 2 messages than this that await their release is disconnected.
const MAX_UNRELEASED: u16 = 1024;
const SESSION_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// How often the accounts file is looked at.
const ACCOUNTS_INTERVAL: Duration = Duration::from_secs(2);

type Addresses = (SocketAddr, Option<SocketAddr>);

/// The parts of a running mqtt5 broker that can be reached from outside.
#[derive(Clone)]
pub(super) struct Core {
    pub router: Arc<MessageRouter>,
    pub storage: Arc<DynamicStorage>,
}

impl Core {
    pub async fn end_session(&self, client: &str) {
        let slot = self.router.lock_session(client).await;
        self.storage.remove_session(client).await.ok();
        self.router.set_client_subscriptions(&slot, None).await.ok();
        self.storage.remove_all_inflight_messages(client).await.ok();
        self.router.queue_handle(client).clear(None);
    }
}

pub(super) async fn spawn(
    setup: Setup,
    inlet: Inlet,
    ledger: Ledger,
    commands: mpsc::UnboundedReceiver<Command>,
) -> Result<Addresses, StartError> {
    let (started, outcome) = oneshot::channel();
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(other)?;
    let run = async move {
        let inlet = Arc::new(inlet);
        let (mut broker, core, door, addresses) = match bind(&setup, &inlet).await {
            Ok(parts) => parts,
            Err(error) => return drop(started.send(Err(error))),
        };
        ledger.install(&core).await;
        let (mut ready, shutdown) = (broker.ready_receiver(), broker.shutdown_handle());
        let running = tokio::spawn(async move { broker.run().await });
        let listening = ready.wait_for(|ready| *ready).await.map(|_| addresses).map_err(other);
        started.send(listening).ok();
        serve(&core, &door, &inlet, ledger, commands).await;
        shutdown.shutdown();
        timeout(Duration::from_millis(500), running).await.ok();
    };
    let thread = std::thread::Builder::new().name("broker".to_owned());
    thread.spawn(move || runtime.block_on(run)).map_err(other)?;
    outcome.await.map_err(other)?
}

async fn bind(
    setup: &Setup,
    inlet: &Arc<Inlet>,
) -> Result<(MqttBroker, Core, Arc<Door>, Addresses), StartError> {
    let settings = &setup.settings;
    let door = Arc::new(Door::new(setup)?);
    // mqtt5 names no file in its errors, and reports a failure to bind only as text.
    if let Some(ServerTls { identity, client_ca_file, .. }) = &settings.tls {
        for file in client_ca_file.iter().chain([&identity.cert_file]) {
            dial::certificates(file).map_err(other)?;
        }
        dial::private_key(&identity.key_file).map_err(other)?;
    }
    for address in [settings.listen].into_iter().chain(settings.tls.as_ref().map(|tls| tls.listen))
    {
        TcpListener::bind(address).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => StartError::PortTaken(address),
            _ => StartError::Listen(address, error),
        })?;
    }
    let config = BrokerConfig { event_handler: Some(inlet.clone()), ..config(settings) };
    let broker = MqttBroker::with_config(config).await.map_err(other)?;
    let broker = broker.with_auth_provider(door.clone());
    let (storage, address) =
        broker.storage().zip(broker.local_addr()).ok_or_else(|| other("it has no listener"))?;
    let core = Core { router: broker.router(), storage };
    door.attach(&core);
    inlet.attach(&door, &core);
    let addresses = (address, broker.tls_local_addr());
    Ok((broker, core, door, addresses))
}

fn config(settings: &BrokerSettings) -> BrokerConfig {
    let tls_config = settings.tls.clone().map(|tls| TlsConfig {
        cert_file: tls.identity.cert_file,
        key_file: tls.identity.key_file,
        require_client_cert: tls.client_ca_file.is_some(),
        ca_file: tls.client_ca_file,
        bind_addresses: vec![tls.listen],
    });
    BrokerConfig {
        bind_addresses: vec![settings.listen],
        tls_config,
        max_clients: MAX_CLIENTS,
        max_packet_size: MAX_MESSAGE_BYTES,
        max_subscriptions_per_client: MAX_SUBSCRIPTIONS,
        server_receive_maximum: Some(MAX_UNRELEASED),
        topic_alias_maximum: 64,
        session_expiry_interval: SESSION_LIFETIME,
        sys_topics_enabled: false,
        storage_config: StorageConfig::new()
            .with_backend(StorageBackend::Memory)
            .with_max_queued_messages_per_client(2 * ledger::MAX_OWED)
            .with_max_queued_bytes_per_client(64 << 20),
        ..BrokerConfig::default()
    }
}

async fn serve(
    core: &Core,
    door: &Door,
    inlet: &Arc<Inlet>,
    mut ledger: Ledger,
    mut commands: mpsc::UnboundedReceiver<Command>,
) {
    let mut accounts = interval(ACCOUNTS_INTERVAL);
    accounts.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut audited, mut routed) = (Instant::now(), 0_usize);
    loop {
        tokio::select! {
            command = commands.recv() => match command {
                Some(Command::Publish(message, delivery, _place)) => {
                    ledger.note(&message, delivery);
                    // A deadline that has passed: a slow subscriber's copy goes to its queue.
                    let packet = packet(message, delivery);
                    core.router.route_message_with_deadline(&packet, None, audited).await;
                    routed = routed.wrapping_add(1);
                    if routed.is_multiple_of(MAX_WAITING / 4) {
                        ledger.announce_room();
                    }
                    // Subscribers' tasks must keep up, or those with QoS 0 lose part of a storm.
                    if routed.is_multiple_of(16) {
                        tokio::task::yield_now().await;
                    }
                }
                Some(Command::Review { client, clean_start }) => {
                    ledger.review(core, &client, clean_start).await;
                    ledger.evict_excess(core).await;
                }
                Some(Command::Recall(filters)) => {
                    tokio::spawn(inlet.clone().recall(core.clone(), filters));
                }
                Some(Command::Stop) | None => break,
            },
            () = sleep_until(audited + ledger.interval()) => {
                ledger.audit(core).await;
                audited = Instant::now();
            }
            _ = accounts.tick() => door.turn_out(inlet.clients()).await,
        }
    }
    // Subscribers get a moment for the last messages; what they have not acknowledged is saved.
    ledger.audit(core).await;
    sleep(Duration::from_millis(50)).await;
    ledger.audit(core).await;
}

pub(super) fn packet(message: Message, delivery: Delivery) -> PublishPacket {
    let qos = if delivery == Delivery::Once { QoS::AtMostOnce } else { QoS::AtLeastOnce };
    PublishPacket::new(message.topic, message.payload, qos).with_retain(message.retained)
}

fn other(error: impl ToString) -> StartError {
    StartError::Other(error.to_string())
}
