//! An MQTT 3.1.1 client that does only what it is told: no thread, no redialling, and no
//! acknowledgement of its own accord. A test can afford thousands.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BytesMut;
use rumqttc::{
    Connect, ConnectReturnCode, Packet, PubAck, Publish, QoS, Subscribe, SubscribeFilter,
};

use super::PATIENCE;

pub struct Peer {
    pub stream: TcpStream,
    /// What has been read beyond the last packet.
    pub unread: BytesMut,
    last_id: u16,
}

impl Peer {
    /// The CONNECT packet of a client whose session is kept, and which never has to ping.
    pub fn persistent(client_id: &str) -> Connect {
        Connect { clean_session: false, keep_alive: 0, ..Connect::new(client_id) }
    }

    /// Opens a connection, and sends nothing.
    pub fn dial(port: u16) -> Peer {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Peer { stream, unread: BytesMut::new(), last_id: 0 }
    }

    /// Logs in, and also says whether the broker still had the session.
    pub fn try_connect(port: u16, connect: Connect) -> Result<(Peer, bool), ConnectReturnCode> {
        let mut peer = Peer::dial(port);
        peer.send(Packet::Connect(connect));
        match peer.next() {
            Packet::ConnAck(ack) if ack.code == ConnectReturnCode::Success => {
                Ok((peer, ack.session_present))
            }
            Packet::ConnAck(ack) => Err(ack.code),
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub fn connect(port: u16, connect: Connect) -> Peer {
        Peer::try_connect(port, connect).unwrap().0
    }

    /// Subscribes with QoS 1, and waits for the answer.
    pub fn subscribe(self, filters: &[&str]) -> Peer {
        self.begin_subscribing(filters).subscribed()
    }

    /// The answer waits for a commit, which a crowd shares if all ask before any waits.
    pub fn begin_subscribing(mut self, filters: &[&str]) -> Peer {
        let each = filters.iter().map(|it| SubscribeFilter::new(it.to_string(), QoS::AtLeastOnce));
        let subscribe = Subscribe { pkid: self.next_id(), filters: each.collect() };
        self.send(Packet::Subscribe(subscribe));
        self
    }

    pub fn subscribed(mut self) -> Peer {
        assert!(matches!(self.next(), Packet::SubAck(_)));
        self
    }

    /// Publishes with QoS 1, and waits for the answer, which must be the next packet.
    pub fn publish(&mut self, topic: &str, payload: impl Into<Vec<u8>>) {
        let publish = self.numbered(topic, payload);
        self.send(Packet::Publish(publish));
        assert!(matches!(self.next(), Packet::PubAck(_)));
    }

    /// A message with QoS 1 and the next packet id.
    pub fn numbered(&mut self, topic: &str, payload: impl Into<Vec<u8>>) -> Publish {
        Publish { pkid: self.next_id(), ..Publish::new(topic, QoS::AtLeastOnce, payload) }
    }

    /// The next packet, which must be a message. It is acknowledged.
    #[track_caller]
    pub fn take(&mut self) -> Publish {
        let publish = match self.next() {
            Packet::Publish(publish) => publish,
            other => panic!("{other:?} is no message"),
        };
        if publish.qos == QoS::AtLeastOnce {
            self.send(Packet::PubAck(PubAck::new(publish.pkid)));
        }
        publish
    }

    /// Fails unless the broker has nothing to send before it answers a ping.
    #[track_caller]
    pub fn ping(&mut self) {
        self.send(Packet::PingReq);
        assert_eq!(self.next(), Packet::PingResp);
    }

    pub fn send(&mut self, packet: Packet) {
        self.stream.write_all(&encoded(&packet)).unwrap();
    }

    #[track_caller]
    pub fn next(&mut self) -> Packet {
        self.try_next().expect("no packet came")
    }

    /// `None` if the connection ends, or the stream's timeout passes.
    pub fn try_next(&mut self) -> Option<Packet> {
        loop {
            if let Ok(packet) = Packet::read(&mut self.unread, usize::MAX) {
                return Some(packet);
            }
            let mut buffer = [0; 4096];
            let length = self.stream.read(&mut buffer).ok().filter(|length| *length > 0)?;
            self.unread.extend_from_slice(&buffer[..length]);
        }
    }

    fn next_id(&mut self) -> u16 {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.last_id
    }
}

pub fn encoded(packet: &Packet) -> BytesMut {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, usize::MAX).unwrap();
    bytes
}
