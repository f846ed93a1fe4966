//! The way onto the bus: a tunnel that is kept alive, or the routers' multicast group.

use std::io;
use std::net::{SocketAddr, SocketAddrV4};
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::group::GroupAddress;
use super::settings::Access;
use super::wire::{self, Frame, MULTICAST, SENDER, Telegram};
use crate::sources::udp::{bind_shared, receive};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// An interface that has restarted says nothing by itself, so this bounds the deaf time.
const HEARTBEAT_EVERY: Duration = Duration::from_secs(10);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(2);
const HEARTBEAT_TRIES: u8 = 3;
const ACK_TIMEOUT: Duration = Duration::from_secs(1);
/// The pause between two group reads. A twisted pair carries some forty telegrams a second.
pub(super) const READ_PACE: Duration = Duration::from_millis(250);

const SECURE: &str = "it uses KNX Secure, which eaves cannot read; in ETS, turn off secure tunnelling for this interface, or use another";
const SECURE_ROUTING: &str =
    "the routers use KNX Secure, which eaves cannot read; use a plain tunnel instead";
pub(super) const NO_BUS: &str = "it has no connection to the bus; check the bus's power and cable";

pub(super) struct Link {
    socket: UdpSocket,
    tunnel: Option<Tunnel>,
    has_heard_plain_routing: bool,
}

struct Tunnel {
    channel: u8,
    own: SocketAddrV4,
    control: SocketAddrV4,
    data: SocketAddrV4,
    /// The sequence numbers of the next telegram from the interface, and of our next one.
    expected: u8,
    next: u8,
    heartbeat_due: Instant,
    unanswered_heartbeats: u8,
    unacknowledged: Option<Unacknowledged>,
}

struct Unacknowledged {
    group: GroupAddress,
    due: Instant,
    is_repeated: bool,
}

pub(super) async fn next_frame(socket: &UdpSocket) -> (Frame, SocketAddrV4) {
    let mut buffer = [0; 576];
    loop {
        let (length, sender) = receive(socket, &mut buffer).await;
        if let Some(frame) = wire::decode(&buffer[..length]) {
            return (frame, sender);
        }
    }
}

/// A socket on the address from which this machine reaches `peer`, and that address.
pub(super) async fn socket_towards(peer: SocketAddrV4) -> io::Result<(UdpSocket, SocketAddrV4)> {
    let probe = UdpSocket::bind(SENDER).await?;
    probe.connect(peer).await?;
    let socket = UdpSocket::bind((probe.local_addr()?.ip(), 0)).await?;
    match socket.local_addr()? {
        SocketAddr::V4(own) => Ok((socket, own)),
        SocketAddr::V6(_) => Ok((socket, SENDER)),
    }
}

impl Link {
    pub async fn open(access: &Access) -> io::Result<Link> {
        match access {
            Access::Tunnel(host) => Link::connect(host.resolve_v4().await?).await,
            Access::Routing { interface } => {
                let socket = bind_shared(MULTICAST)?;
                let joined = socket.join_multicast_v4(*MULTICAST.ip(), *interface);
                joined.map_err(|error| {
                    io::Error::other(format!("cannot join {MULTICAST}: {error}; set `interface`"))
                })?;
                socket2::SockRef::from(&socket).set_multicast_if_v4(interface)?;
                // Linux would also deliver what any other socket has joined on another network.
                #[cfg(target_os = "linux")]
                socket2::SockRef::from(&socket).set_multicast_all_v4(false)?;
                Ok(Link { socket, tunnel: None, has_heard_plain_routing: false })
            }
        }
    }

    /// Older interfaces cannot answer to the sender, so the second try names our address.
    async fn connect(control: SocketAddrV4) -> io::Result<Link> {
        let ((socket, local), mut why) =
            (socket_towards(control).await?, "it does not answer".to_owned());
        'tries: for own in [SENDER, local] {
            socket.send_to(&wire::connect(own), control).await?;
            let end = Instant::now() + CONNECT_TIMEOUT;
            while let Ok((frame, sender)) = timeout_at(end, next_frame(&socket)).await {
                match frame {
                    _ if sender.ip() != control.ip() => {}
                    Frame::Connected { channel, data_endpoint } => {
                        let is_stated = own != SENDER && data_endpoint.port() != 0;
                        let data = SocketAddrV4::new(
                            *control.ip(),
                            if is_stated { data_endpoint } else { control }.port(),
                        );
                        let heartbeat_due = Instant::now() + HEARTBEAT_EVERY;
                        let tunnel = Tunnel {
                            channel,
                            own,
                            control,
                            data,
                            expected: 0,
                            next: 0,
                            heartbeat_due,
                            unanswered_heartbeats: 0,
                            unacknowledged: None,
                        };
                        return Ok(Link {
                            socket,
                            tunnel: Some(tunnel),
                            has_heard_plain_routing: false,
                        });
                    }
                    Frame::Refused { status: 0x24 | 0x25 } => {
                        return Err(io::Error::other(
                            "all its tunnels are in use; close one, such as that of ETS",
                        ));
                    }
                    Frame::Refused { status: 0x22 } => {
                        why =
                            "it offers no plain tunnel, as an interface that uses KNX Secure does"
                                .to_owned();
                        break 'tries;
                    }
                    Frame::Refused { status } => {
                        why = format!("it refuses a tunnel, with the code {status:#04x}");
                        break 'tries;
                    }
                    Frame::Secure => return Err(io::Error::other(SECURE)),
                    _ => {}
                }
            }
        }
        socket.send_to(&wire::search_for_security(SENDER), control).await?;
        Err(io::Error::other(
            match timeout_at(Instant::now() + ACK_TIMEOUT, next_frame(&socket)).await {
                Ok((Frame::Secure | Frame::Interface { needs_secure_tunnel: true, .. }, _)) => {
                    SECURE.to_owned()
                }
                _ => why,
            },
        ))
    }

    pub fn is_tunnel(&self) -> bool {
        self.tunnel.is_some()
    }

    /// Asks a group for its value. Returns false if the last question has yet to be acknowledged.
    pub fn ask(&mut self, group: GroupAddress) -> bool {
        match &mut self.tunnel {
            Some(tunnel) if tunnel.unacknowledged.is_some() => return false,
            Some(tunnel) => tunnel.send_read(
                &self.socket,
                Unacknowledged { group, due: Instant::now(), is_repeated: false },
            ),
            None => send(&self.socket, &wire::routed_read(group), MULTICAST),
        }
        true
    }

    /// The next value on the bus. Cancelling this loses nothing.
    pub async fn next(&mut self) -> io::Result<Telegram> {
        loop {
            let Some(tunnel) = &mut self.tunnel else {
                match next_frame(&self.socket).await.0 {
                    Frame::Routed(telegram) => {
                        self.has_heard_plain_routing = true;
                        return Ok(telegram);
                    }
                    Frame::Secure if !self.has_heard_plain_routing => {
                        return Err(io::Error::other(SECURE_ROUTING));
                    }
                    _ => continue,
                }
            };
            let due = tunnel
                .unacknowledged
                .iter()
                .map(|it| it.due)
                .fold(tunnel.heartbeat_due, Instant::min);
            let heard = tokio::select! {
                biased;
                (frame, sender) = next_frame(&self.socket) => match sender.ip() == tunnel.control.ip() {
                    true => tunnel.take(&self.socket, frame),
                    false => Ok(None),
                },
                () = sleep_until(due) => tunnel.keep_alive(&self.socket).map(|()| None),
            };
            if let Some(telegram) = heard.map_err(io::Error::other)? {
                return Ok(telegram);
            }
        }
    }
}

/// Sends at once, even while the runtime stops. A datagram that fails is like one that is lost.
fn send(socket: &UdpSocket, datagram: &[u8], to: SocketAddrV4) {
    _ = socket2::SockRef::from(socket).send_to(datagram, &to.into());
}

impl Tunnel {
    fn take(&mut self, socket: &UdpSocket, frame: Frame) -> Result<Option<Telegram>, &'static str> {
        match frame {
            Frame::Tunnelled { channel, sequence, telegram } if channel == self.channel => {
                // One from before is a repeat, since our acknowledgement was lost, or came late.
                let is_new = sequence.wrapping_sub(self.expected) < 128;
                send(socket, &wire::ack(channel, sequence), self.data);
                if is_new {
                    self.expected = sequence.wrapping_add(1);
                    return Ok(telegram);
                }
            }
            Frame::Ack { channel, sequence }
                if (channel, sequence) == (self.channel, self.next) =>
            {
                self.next = self.next.wrapping_add(self.unacknowledged.take().is_some().into());
            }
            Frame::HeartbeatReply { status: 0x27, .. } => return Err(NO_BUS),
            Frame::HeartbeatReply { status: 1.., .. } => {
                return Err("it has forgotten the tunnel");
            }
            Frame::HeartbeatReply { channel, .. } if channel == self.channel => {
                (self.unanswered_heartbeats, self.heartbeat_due) =
                    (0, Instant::now() + HEARTBEAT_EVERY);
            }
            Frame::Disconnect { channel } if channel == self.channel => {
                send(socket, &wire::disconnect_reply(channel), self.control);
                return Err("it has closed the tunnel");
            }
            // The late answer to an earlier try, whose tunnel would otherwise stay taken.
            Frame::Connected { channel, .. } if channel != self.channel => {
                send(socket, &wire::disconnect(channel, self.own), self.control);
            }
            _ => {}
        }
        Ok(None)
    }

    fn keep_alive(&mut self, socket: &UdpSocket) -> Result<(), &'static str> {
        let now = Instant::now();
        match self.unacknowledged.take_if(|it| it.due <= now) {
            Some(read) if !read.is_repeated => {
                self.send_read(socket, Unacknowledged { is_repeated: true, ..read })
            }
            None if self.unanswered_heartbeats < HEARTBEAT_TRIES => {
                send(socket, &wire::heartbeat(self.channel, self.own), self.control);
                (self.unanswered_heartbeats, self.heartbeat_due) =
                    (self.unanswered_heartbeats + 1, now + HEARTBEAT_TIMEOUT);
            }
            _ => return Err("it does not answer"),
        }
        Ok(())
    }

    fn send_read(&mut self, socket: &UdpSocket, read: Unacknowledged) {
        send(socket, &wire::tunnelled_read(self.channel, self.next, read.group), self.data);
        self.unacknowledged = Some(Unacknowledged { due: Instant::now() + ACK_TIMEOUT, ..read });
    }
}

/// An interface has few tunnels, and one that is not given back locks ETS out for minutes.
impl Drop for Link {
    fn drop(&mut self) {
        if let Some(Tunnel { channel, own, control, .. }) = self.tunnel {
            send(&self.socket, &wire::disconnect(channel, own), control);
        }
    }
}
