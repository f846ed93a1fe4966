//! Finding the devices on a network, and listing their points.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bacnet_types::enums::{ObjectType, PropertyIdentifier as Property};
use bacnet_types::primitives::ObjectIdentifier;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::client::{Client, Notice};
use super::exports::device_name;
use super::object::{MAX_STATES, Object, object_id, text};
use super::peer::{Peer, Silent};
use super::settings::{Settings, USUAL_TIMEOUT};
use super::units;
use super::wire::{Address, Ask};
use crate::event::Kind;
use crate::sources::host::Host;
use crate::sources::points::Offer;

const MAX_DEVICES: usize = 10_000;
const MAX_OBJECTS: u32 = 100_000;
const DEVICES_AT_ONCE: usize = 8;
/// How many objects are read between two reports of progress.
const STEP: usize = 50;

pub struct Search {
    pub settings: Settings,
    /// The one device or router to ask, in place of a broadcast.
    pub host: Option<Host>,
    pub devices: RangeInclusive<u32>,
    /// How long to wait for devices to announce themselves.
    pub wait: Duration,
}

pub enum ScanEvent {
    /// A device has this many points, of which [`ScanEvent::Points`] follow.
    Device {
        number: u32,
        name: String,
        address: String,
        points: usize,
    },
    Points(Vec<Offer<Object>>),
    Trouble(String),
}

/// A scan in progress, which ends when this is dropped.
pub struct Scan {
    events: mpsc::UnboundedReceiver<ScanEvent>,
    _tasks: JoinSet<()>,
}

impl Scan {
    /// Returns once the devices are known.
    pub async fn start(search: &Search) -> io::Result<Scan> {
        let client = Arc::new(Client::open(&search.settings).await?);
        let (sender, events) = mpsc::unbounded_channel();
        let (permits, mut tasks) = (Arc::new(Semaphore::new(DEVICES_AT_ONCE)), JoinSet::new());
        let found = discover(&client, search).await?;
        if let Some(trouble) = client.discovery_trouble().filter(|_| search.host.is_none()) {
            _ = sender.send(ScanEvent::Trouble(trouble));
        }
        for (number, places) in found {
            let Ok(id) = ObjectIdentifier::new(ObjectType::DEVICE, number) else { continue };
            let (address, max_apdu) = places[0].clone();
            if let Some((other, _)) = places.get(1) {
                let text = format!(
                    "device {number} is at {address} and also at {other}; only the first is listed"
                );
                _ = sender.send(ScanEvent::Trouble(text));
            }
            let mut peer = Peer::new(client.clone(), address, id, USUAL_TIMEOUT.to_std())
                .with_max_apdu(max_apdu);
            let (permits, sender) = (permits.clone(), sender.clone());
            tasks.spawn(async move {
                let _permit = permits.acquire().await;
                if list(&mut peer, id, &sender).await.is_err() {
                    let text = format!(
                        "device {number} at {} stopped answering, so points of it are missing",
                        peer.address
                    );
                    _ = sender.send(ScanEvent::Trouble(text));
                }
            });
        }
        Ok(Scan { events, _tasks: tasks })
    }

    pub async fn next(&mut self) -> Option<ScanEvent> {
        self.events.recv().await
    }
}

/// Asks twice, since a crowd of answers loses some. Each device comes with all its addresses.
async fn discover(
    client: &Arc<Client>,
    search: &Search,
) -> io::Result<BTreeMap<u32, Vec<(Address, u16)>>> {
    let host = match &search.host {
        Some(host) => Some(host.resolve_v4().await?),
        None => None,
    };
    let (mut notices, mut found) =
        (client.watch(None, MAX_DEVICES), BTreeMap::<_, Vec<(Address, u16)>>::new());
    for _ in 0..2 {
        client.who_is(&search.devices, host).await;
        let end = Instant::now() + search.wait / 2;
        while let Ok(Some(Notice::IAm { device, address, max_apdu })) =
            timeout_at(end, notices.recv()).await
        {
            if search.devices.contains(&device)
                && host.is_none_or(|it| it == address.host)
                && found.len() < MAX_DEVICES
            {
                let places = found.entry(device).or_default();
                if places.len() < 2 && places.iter().all(|known| known.0 != address) {
                    places.push((address, max_apdu));
                }
            }
        }
    }
    // On another subnet, a host's I-Am may be a broadcast that does not reach us.
    if let Some(host) = host.filter(|_| found.is_empty()) {
        let address = Address { host, route: None };
        let identified = Peer::identify(client, &address, USUAL_TIMEOUT.to_std()).await;
        let wanted = identified.filter(|(number, _)| search.devices.contains(number));
        found.extend(wanted.map(|(number, max_apdu)| (number, vec![(address, max_apdu)])));
    }
    Ok(found)
}

async fn list(
    peer: &mut Peer,
    id: ObjectIdentifier,
    events: &mpsc::UnboundedSender<ScanEvent>,
) -> Result<(), Silent> {
    let (number, stated) =
        (id.instance_number(), peer.read(&[Ask::of(id, Property::OBJECT_NAME)]).await?);
    let name = device_name(number, stated.first().and_then(text).as_deref());
    let listed = peer.read_array(id, Property::OBJECT_LIST, MAX_OBJECTS).await?;
    if listed.is_empty() || listed.iter().any(Result::is_err) {
        _ = events
            .send(ScanEvent::Trouble(format!("device {number} does not list all its objects")));
    }
    let objects = Vec::from_iter(listed.iter().filter_map(object_id).filter_map(Object::new));
    let address = peer.address.to_string();
    _ = events.send(ScanEvent::Device {
        number,
        name: name.clone(),
        address,
        points: objects.len(),
    });
    for some in objects.chunks(STEP) {
        let asks = |object: &Object| {
            let name = Ask::of(object.id, Property::OBJECT_NAME);
            [name].into_iter().chain(object.value_asks()).chain(object.description_asks(Kind::Text))
        };
        let mut answers = peer.read(&Vec::from_iter(some.iter().flat_map(asks))).await?.into_iter();
        let mut offers = Vec::new();
        for object in some {
            let own = Vec::from_iter(answers.by_ref().take(asks(object).count()));
            let [own_name, value, flags, rest @ ..] = &own[..] else { continue };
            let about = match object.needs_state_text(Kind::Text) {
                true => object
                    .describe(&peer.read_array(object.id, Property::STATE_TEXT, MAX_STATES).await?),
                false => object.describe(rest),
            };
            let about = about.unwrap_or_default();
            let states = about.states.iter().filter(|state| !state.is_empty());
            let mut offer = Offer {
                device: Some((number, name.clone())),
                unit: about.unit(),
                meaning: about.units.and_then(units::meaning),
                note: Vec::from_iter(states.map(|state| &**state)).join(" / "),
                ..Offer::new(*object, &text(own_name).unwrap_or_default())
            };
            offer.show(&object.value(Kind::Text, &about, value, flags));
            offers.push(offer);
        }
        _ = events.send(ScanEvent::Points(offers));
    }
    Ok(())
}
