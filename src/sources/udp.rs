//! UDP ports that other programs on this machine may use too.

use std::io;
use std::net::{SocketAddr, SocketAddrV4};

use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;

/// For a broadcast or multicast address, whose datagrams every socket that is bound to it gets.
pub(super) fn bind_shared(address: SocketAddrV4) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    // Programs ask for sharing in either way, and both sides must have asked in the same.
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    UdpSocket::from_std(socket.into())
}

/// The next datagram and its sender. An error only tells of an earlier datagram that was refused.
pub(super) async fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> (usize, SocketAddrV4) {
    loop {
        match socket.recv_from(buffer).await {
            Ok((length, SocketAddr::V4(sender))) => return (length, sender),
            _ => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
        }
    }
}
