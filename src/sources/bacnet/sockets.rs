//! The sockets for BACnet/IP.
//!
//! Devices answer a request at the port that it came from, but many broadcast their I-Am to the
//! BACnet port, which another program may hold. So requests leave from any free port, and further
//! sockets are bound to the broadcast addresses. Those take no datagram away from anyone.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

use tokio::net::UdpSocket;

use super::settings::{PORT, Settings};

/// The socket that requests leave from.
pub(super) async fn open(settings: &Settings) -> io::Result<UdpSocket> {
    let wanted = settings.listen.unwrap_or(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));
    let is_taken = |bound: &io::Result<_>| {
        bound.as_ref().is_err_and(|it| it.kind() == io::ErrorKind::AddrInUse)
    };
    let mut main = UdpSocket::bind(wanted).await;
    if is_taken(&main) {
        // After a reload, the holder may be our own earlier socket, which is about to close.
        tokio::time::sleep(Duration::from_millis(200)).await;
        main = UdpSocket::bind(wanted).await;
    }
    if is_taken(&main) {
        tracing::warn!(
            "another program holds {wanted}, so BACnet requests leave from another port"
        );
        main = UdpSocket::bind((*wanted.ip(), 0)).await;
    }
    let main =
        main.map_err(|error| io::Error::other(format!("cannot listen on {wanted}: {error}")))?;
    main.set_broadcast(true)?;
    Ok(main)
}

/// The broadcast addresses that need a socket of their own, beside the one that is bound to `own`.
pub(super) fn to_listen_on(settings: &Settings, own: SocketAddr) -> Vec<SocketAddrV4> {
    let mut addresses = broadcast_addresses(settings);
    let port = addresses.first().map_or(PORT, SocketAddrV4::port);
    addresses.push(SocketAddrV4::new(Ipv4Addr::BROADCAST, port));
    addresses.retain(|_| !(own.ip().is_unspecified() && own.port() == port));
    addresses
}

/// The broadcast address of the network that `listen` is on, or else of every network that this machine is on.
pub(super) fn broadcast_addresses(settings: &Settings) -> Vec<SocketAddrV4> {
    if let Some(address) = settings.broadcast {
        return vec![address];
    }
    // Sixteen ports are set aside for separate BACnet networks on one wire.
    let port = settings.listen.map(|it| it.port()).filter(|port| (PORT..PORT + 16).contains(port));
    let table = std::fs::read_to_string("/proc/self/net/fib_trie").unwrap_or_default();
    let (mut all, mut last) = (Vec::new(), None);
    for line in table.lines() {
        match line.split_once("|-- ") {
            Some((_, address)) => last = address.trim().parse::<Ipv4Addr>().ok(),
            // Older kernels list each network's own address too, which is even.
            None if line.ends_with("BROADCAST") => {
                all.extend(last.filter(|it| it.to_bits() & 1 == 1))
            }
            None => {}
        }
    }
    all.sort();
    all.dedup();
    if let Some(own) = settings.listen.map(|it| *it.ip()).filter(|ip| !ip.is_unspecified()) {
        all = Vec::from_iter(all.into_iter().min_by_key(|it| it.to_bits() ^ own.to_bits()));
    }
    all.into_iter().map(|ip| SocketAddrV4::new(ip, port.unwrap_or(PORT))).collect()
}
