//! Finding where a device is, by its instance.

use std::sync::Arc;

use bacnet_types::enums::ObjectType;
use bacnet_types::primitives::ObjectIdentifier;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::client::{Client, Notice};
use super::peer::Peer;
use super::settings::Bacnet;
use super::wire::{Address, Lack};

/// Where the device says that it is, and the longest message that it takes.
pub(super) async fn announcement(
    notices: &mut mpsc::Receiver<Notice>,
    until: Instant,
) -> Option<(Address, u16)> {
    loop {
        if let Notice::IAm { address, max_apdu, .. } =
            timeout_at(until, notices.recv()).await.ok()??
        {
            return Some((address, max_apdu));
        }
    }
}

/// With a `host`, that is asked first, since its I-Am may be a broadcast that does not reach us.
pub(super) async fn locate(
    device: &Bacnet,
    client: &Arc<Client>,
    notices: &mut mpsc::Receiver<Notice>,
    mut announced: Option<(Address, u16)>,
    tries: u32,
) -> Result<Peer, String> {
    let (number, limit) = (device.instance, device.timeout.to_std());
    let id =
        ObjectIdentifier::new(ObjectType::DEVICE, number).map_err(|error| error.to_string())?;
    let peer = |address| Peer::new(client.clone(), address, id, limit);
    let (mut host, mut why) = (
        None,
        "it does not answer Who-Is; on another subnet it needs `host`, or `bbmd` under [bacnet]"
            .to_owned(),
    );
    if let Some(named) = &device.host {
        let resolved = named.resolve_v4().await.map_err(|error| format!("{named}: {error}"))?;
        let direct = peer(Address { host: *host.insert(resolved), route: device.route.clone() });
        why = match direct.greet(tries).await {
            Ok(length) => return Ok(direct.with_max_apdu(length)),
            Err(Lack::NoObject) => format!(
                "another device is at {}, and this one does not answer behind it",
                direct.address
            ),
            Err(_) => format!("it does not answer at {}", direct.address),
        };
    }
    let is_expected = |(address, _): &(Address, u16)| host.is_none_or(|host| host == address.host);
    for _ in 0..tries {
        if !announced.as_ref().is_some_and(is_expected) {
            client.who_is(&(number..=number), host).await;
            announced = announcement(notices, Instant::now() + limit).await;
        }
    }
    let unfound = || client.discovery_trouble().filter(|_| host.is_none()).unwrap_or(why);
    let (address, length) = announced.filter(is_expected).ok_or_else(unfound)?;
    let found = peer(address).with_max_apdu(length);
    // A router may go on announcing a device that is gone.
    match found.greet(2).await {
        Ok(_) => Ok(found),
        Err(_) => Err(format!("it is announced at {}, and does not answer there", found.address)),
    }
}
