//! Controllers that answer at once, with values that drift. Device N is at 127.0.1.N.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::{Arc, OnceLock};

const PRESENT_VALUE: u8 = 85;
const STATUS_FLAGS: u8 = 111;
const UNITS: u8 = 117;

/// A BACnet device that has every analog input, and reports changes to its first subscriber.
pub struct Controller {
    number: u8,
    socket: Arc<UdpSocket>,
    subscriber: Arc<OnceLock<SocketAddr>>,
}

fn tenths() -> u16 {
    fastrand::u16(200..220)
}

fn real(number: f32) -> Vec<u8> {
    [&[0x44][..], &number.to_be_bytes()].concat()
}

fn value(property: u8) -> Vec<u8> {
    match property {
        PRESENT_VALUE => real(f32::from(tenths()) / 10.0),
        STATUS_FLAGS => vec![0x82, 4, 0],
        UNITS => vec![0x91, 62],
        // The longest message that it takes.
        _ => vec![0x22, 0x05, 0xc4],
    }
}

fn datagram(apdu: &[u8]) -> Vec<u8> {
    [&[0x81, 0x0a], &(apdu.len() as u16 + 6).to_be_bytes()[..], &[1, 0], apdu].concat()
}

/// The reply to ReadProperty, ReadPropertyMultiple or SubscribeCOV.
fn reply(invoke_id: u8, service: u8, mut request: &[u8]) -> Vec<u8> {
    let mut apdu = vec![0x30, invoke_id, service];
    match service {
        12 => apdu.extend([request, &[0x3e], &value(request[6]), &[0x3f]].concat()),
        14 => {
            while let Some(tag) = request.first() {
                let (part, rest) = request.split_at(match tag {
                    0x0c => 5,
                    0x09 => 2,
                    _ => 1,
                });
                match *part {
                    [0x09, property] => apdu
                        .extend([&[0x29, property, 0x4e], &value(property)[..], &[0x4f]].concat()),
                    _ => apdu.extend(part),
                }
                request = rest;
            }
        }
        _ => apdu[0] = 0x20,
    }
    datagram(&apdu)
}

impl Controller {
    pub fn start(number: u8) -> Controller {
        let socket = Arc::new(UdpSocket::bind(format!("127.0.1.{number}:47808")).unwrap());
        let controller = Controller { number, socket: socket.clone(), subscriber: Arc::default() };
        let (subscriber, mut buffer) = (controller.subscriber.clone(), [0; 1500]);
        std::thread::spawn(move || {
            while let Ok((length, sender)) = socket.recv_from(&mut buffer) {
                if let [1, 4, _, _, invoke_id, service, ref request @ ..] = buffer[4..length] {
                    if service == 5 {
                        _ = subscriber.set(sender);
                    }
                    _ = socket.send_to(&reply(invoke_id, service, request), sender);
                }
            }
        });
        controller
    }

    pub fn has_subscriber(&self) -> bool {
        self.subscriber.get().is_some()
    }

    /// Tells its subscriber of a new value of analog-input:0.
    pub fn change(&self, number: f32) {
        let head = [0x10, 2, 0x09, 1, 0x1c, 2, 0, 0, self.number, 0x2c, 0, 0, 0, 0, 0x39, 60, 0x4e];
        let flags =
            [&[0x2f, 0x09, STATUS_FLAGS, 0x2e], &value(STATUS_FLAGS)[..], &[0x2f, 0x4f]].concat();
        let apdu = [&head[..], &[0x09, PRESENT_VALUE, 0x2e], &real(number), &flags].concat();
        self.socket.send_to(&datagram(&apdu), self.subscriber.get().unwrap()).unwrap();
    }
}

/// A Modbus device that has every holding register.
pub fn start_modbus(number: u8) {
    let listener = TcpListener::bind(format!("127.0.1.{number}:502")).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let mut request = [0; 12];
                while stream.read_exact(&mut request).is_ok() {
                    let [high, low, .., address, function, _, _, _, count] = request;
                    let mut reply =
                        vec![high, low, 0, 0, 0, 3 + 2 * count, address, function, 2 * count];
                    reply.extend((0..count).flat_map(|_| tenths().to_be_bytes()));
                    _ = stream.write_all(&reply);
                }
            });
        }
    });
}
