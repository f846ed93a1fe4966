//! QoS 2 on the embedded broker, from a client that releases its messages late or never.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BytesMut;
use rumqttc::{Connect, Packet, PubRel, Publish, QoS};

use crate::support::{Gateway, PATIENCE, memory};
use crate::{COOL, PROFILES, WARM};

struct Device(TcpStream);

impl Device {
    fn connect(gateway: &Gateway) -> Device {
        let mut device = Device(TcpStream::connect(("127.0.0.1", gateway.port)).unwrap());
        device.0.set_read_timeout(Some(PATIENCE)).unwrap();
        let connect = Connect { clean_session: false, keep_alive: 600, ..Connect::new("device") };
        assert!(device.is_answered(Packet::Connect(connect), 0x20));
        device
    }

    fn publish(&mut self, pkid: u16, topic: &str, payload: impl Into<Vec<u8>>) -> bool {
        let publish = Publish { pkid, ..Publish::new(topic, QoS::ExactlyOnce, payload) };
        self.is_answered(Packet::Publish(publish), 0x50)
    }

    fn release(&mut self, pkid: u16) -> bool {
        self.is_answered(Packet::PubRel(PubRel::new(pkid)), 0x70)
    }

    /// Each of the answers has four bytes, of which the first is its kind.
    fn is_answered(&mut self, packet: Packet, kind: u8) -> bool {
        let (mut bytes, mut answer) = (BytesMut::new(), [0; 4]);
        packet.write(&mut bytes, usize::MAX).unwrap();
        let exchange = self.0.write_all(&bytes).and_then(|()| self.0.read_exact(&mut answer));
        exchange.is_ok() && answer[0] == kind
    }
}

#[test]
fn messages_that_are_never_released_fill_no_memory_and_end_their_connection() {
    let gateway = Gateway::start(PROFILES);
    let (mut device, client) = (Device::connect(&gateway), gateway.client(&["eaves/notify/ada/#"]));
    let usual = memory(gateway.pid()).peak;
    let taken = (1..2000).take_while(|id| device.publish(*id, "junk", vec![0; 100_000])).count();
    assert_eq!(taken, 1024);
    assert!(memory(gateway.pid()).peak < usual + (20 << 20));
    client.publish("eaves/in/desk", WARM);
    assert_eq!(client.next_json()["sensor"], "desk");
}

#[test]
fn a_message_that_is_sent_again_before_its_release_is_delivered_once() {
    let gateway = Gateway::start(PROFILES);
    let [all, ada] = ["#", "eaves/notify/ada/#"].map(|filter| gateway.client(&[filter]));
    let mut device = Device::connect(&gateway);
    assert!(device.publish(1, "eaves/in/desk", WARM) && device.publish(2, "eaves/in/desk", COOL));
    let mut device = Device::connect(&gateway);
    assert!(device.publish(1, "eaves/in/desk", WARM) && device.release(1) && device.release(2));
    assert!(device.publish(1, "eaves/in/hall", WARM) && device.release(1));
    assert!(device.publish(1, "end", "end"));

    let told =
        [(); 3].map(|()| ada.next_json()).map(|it| format!("{} {}", it["sensor"], it["kind"]));
    assert_eq!(told, [r#""desk" "raised""#, r#""desk" "cleared""#, r#""hall" "raised""#]);
    let passed = std::iter::repeat_with(|| all.next()).take_while(|message| message.topic != "end");
    let is_devices = |topic: &str| topic.starts_with("eaves/in/") || !topic.starts_with("eaves/");
    let passed: Vec<_> = passed.filter(|it| is_devices(&it.topic)).map(|it| it.payload).collect();
    assert_eq!(passed, [WARM, COOL, WARM]);
}
