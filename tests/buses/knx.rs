//! KNX against knxd with xknx, and against an interface that misbehaves.

use std::net::{SocketAddr, UdpSocket};
use std::process::Command;

use crate::network::{Python, isolated};
use crate::support::{Gateway, PATIENCE, Process, wait_until};
use crate::{damaged, expect, points, printed, several, start, values};

/// An interface and router with two tunnels, of which the sensors take one.
fn line() -> (Python, Process) {
    let options = "-e 1.1.250 -E 1.1.251:2 -D -T -R -I lo --multi-port -S -b dummy:";
    let knxd = Process(Command::new("knxd").args(options.split(' ')).spawn().unwrap());
    wait_until("knxd listens", || {
        std::fs::read_to_string("/proc/net/udp").unwrap().contains(":0E57")
    });
    (Python::start("tests/buses/peers/knx_sensors.py", &[]), knxd)
}

/// Each line has its type in place of further keys.
fn source(access: &str, keys: &str, lines: &[&str]) -> String {
    let typed = Vec::from_iter(lines.iter().map(|line| {
        let (rest, dpt) = line.rsplit_once(' ').unwrap();
        format!("{rest} dpt = '{dpt}'")
    }));
    format!(
        "[[source]]\nknx = '{access}'\n{keys}\n{}",
        points("group", &Vec::from_iter(typed.iter().map(String::as_str)))
    )
}

#[test]
#[ignore = "needs unshare, ip, knxd and xknx"]
fn the_usual_types_are_read_by_tunnel_and_by_routing_and_fault_values_are_not() {
    isolated(|| {
        let (mut sensors, _knxd) = line();
        let lines = [
            "1/2/3 room temperature 9.001",
            "1/2/4 room open 1.019",
            "31/7/255 room battery 5.001",
            "1/2/4 valve open 1.009",
            "1/2/5 room illuminance 7.013",
            "1/2/6 room energy 13.010",
            "1/2/7 roof temperature 9.027",
            "1/2/8 room co2 14",
            "3/0/1 quiet temperature 9.001",
        ];
        let gateways = ["127.0.0.1", "routing"].map(|access| {
            start(&(source(access, "", &lines) + "[attribute.energy]\nunit = 'kWh'"))
        });
        gateways.iter().for_each(|gateway| expect(gateway, "quiet", "temperature", 19.5));
        for line in [
            "1/2/3 9.001 21.5",
            "1/2/3 raw 7fff",
            "1/2/3 raw a830",
            "1/2/3 raw 0c",
            "1/2/3 bit 1",
            "1/2/3 9.001 -5.5",
            "1/2/4 bit 1",
            "31/7/255 5.001 100",
            "1/2/5 7.013 40000",
            "1/2/6 13.010 -1500",
            "1/2/7 9.027 50",
            "1/2/8 14.057 612.5",
        ] {
            sensors.tell(line);
        }
        for gateway in &gateways {
            expect(gateway, "room", "co2", 612.5);
            assert_eq!(values(gateway, "room", "temperature"), [21.5, -5.5]);
            expect(gateway, "room", "open", true);
            expect(gateway, "valve", "open", false);
            expect(gateway, "room", "battery", 100);
            expect(gateway, "room", "illuminance", 40000);
            expect(gateway, "room", "energy", -1.5);
            expect(gateway, "roof", "temperature", 10);
            gateway.wait_for_log("length does not fit the `dpt`");
        }
    });
}

#[test]
#[ignore = "needs unshare, ip, knxd and xknx"]
fn the_last_tunnel_is_given_back_at_a_reload_and_a_stop_and_retaken_after_a_restart() {
    isolated(|| {
        let first = line();
        let config =
            |sensor| source("127.0.0.1", "", &[&format!("3/0/1 {sensor} temperature 9.001")]);
        let mut holder = start(&config("a"));
        expect(&holder, "a", "temperature", 19.5);
        holder.configure(&config("b"));
        expect(&holder, "b", "temperature", 19.5);
        let waiter = start(&config("c"));
        waiter.wait_for_log("all its tunnels are in use");
        holder.stop();
        expect(&waiter, "c", "temperature", 19.5);
        drop(first);
        let (mut sensors, _knxd) = line();
        wait_until("it is connected again", || waiter.log().matches("reading KNX").count() == 2);
        sensors.tell("3/0/1 9.001 22");
        wait_until("it hears again", || values(&waiter, "c", "temperature").contains(&22.into()));
    });
}

#[test]
#[ignore = "needs unshare, ip, knxd and xknx"]
fn a_quiet_sensor_that_answers_stays_online_and_one_that_does_not_goes_silent() {
    isolated(|| {
        let (mut sensors, _knxd) = line();
        let lines = ["3/0/1 quiet temperature 9.001", "3/0/2 dead temperature 9.001"];
        let gateway = start(&source("127.0.0.1", "stale_after = '6s'", &lines));
        expect(&gateway, "quiet", "temperature", 19.5);
        sensors.tell("3/0/2 9.001 20");
        several(&gateway, "quiet", "temperature", 6);
        let (list, _) = printed(&gateway, &["sensor", "list"]);
        let row = |name| list.lines().find(|row| row.starts_with(name)).unwrap();
        assert!(row("quiet").contains("online") && row("dead").contains("silent"), "{list}");
    });
}

#[test]
#[ignore = "needs unshare, ip, knxd and xknx"]
fn a_scan_finds_the_interface_and_never_guesses_a_type() {
    isolated(|| {
        let ((mut sensors, _knxd), mut gateway) = (line(), Gateway::new(""));
        gateway.spawn(gateway.command(&["scan", "knx", "--wait", "3s"]));
        gateway.wait_for_log("listening to KNX 127.0.0.1");
        wait_until("the scan is over", || {
            sensors.tell("1/2/3 9.001 21.5") == "done" && !gateway.is_running()
        });
        let sheet = gateway.stdout();
        assert!(
            sheet.contains(
                "1/2/3,,1-2-3,,,,,0x0c33,it has no datapoint type; as type 9 it would be 21.5"
            ),
            "{sheet}"
        );
        gateway.write("ets.csv", "Hall;3/0/1;;;;DPST-9-1;Auto\n");
        let (sheet, _) =
            printed(&gateway, &["scan", "knx", "127.0.0.1", "--from", "ets.csv", "--wait", "3s"]);
        assert!(sheet.contains("3/0/1,9.001,Hall,temperature,,°C,Hall,19.5,"), "{sheet}");
    });
}

/// An interface on loopback that the test plays by hand.
struct Interface(UdpSocket, Option<SocketAddr>);

impl Interface {
    fn new() -> (Interface, Gateway) {
        Interface::with("ask = false", "")
    }

    fn with(keys: &str, tables: &str) -> (Interface, Gateway) {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let address = socket.local_addr().unwrap().to_string();
        let source = source(&address, keys, &["1/2/3 room temperature 9.001"]);
        (Interface(socket, None), start(&format!("{tables}\n{source}")))
    }

    /// The body of the next frame of this service. Heartbeats are answered meanwhile.
    fn expect(&mut self, service: u16) -> Vec<u8> {
        let mut buffer = [0; 100];
        loop {
            let (length, sender) = self.0.recv_from(&mut buffer).unwrap();
            self.1 = Some(sender);
            match u16::from_be_bytes([buffer[2], buffer[3]]) {
                found if found == service => return buffer[6..length].to_vec(),
                0x0207 => self.send(0x0208, &[7, 0]),
                found => assert_ne!(found, 0x0420, "with `ask = false` nothing is sent to the bus"),
            }
        }
    }

    fn send(&self, service: u16, body: &[u8]) {
        let frame =
            [&[6, 0x10], &service.to_be_bytes()[..], &[0, body.len() as u8 + 6], body].concat();
        self.0.send_to(&frame, self.1.unwrap()).unwrap();
    }

    fn accept(&mut self) {
        self.expect(0x0205);
        self.send(0x0206, &[7, 0, 8, 1, 0, 0, 0, 0, 0, 0, 4, 4, 0x11, 0xfb]);
    }

    /// Sends a telegram for 1/2/3 from its command on, and waits for the acknowledgement.
    fn telegram(&mut self, sequence: u8, command: &[u8]) {
        self.send(0x0420, &[&[4, 7, sequence, 0][..], &cemi(command)].concat());
        assert_eq!(self.expect(0x0421), [4, 7, sequence, 0]);
    }
}

fn cemi(command: &[u8]) -> Vec<u8> {
    [&[0x29, 0, 0xbc, 0xd0, 0x11, 0x01, 0x0a, 0x03, command.len() as u8 - 1], command].concat()
}

#[test]
fn repeated_late_and_lost_frames_keep_the_values_in_order() {
    let (mut interface, mut gateway) = Interface::new();
    // The first request is lost.
    interface.expect(0x0205);
    interface.accept();
    for (sequence, hundredths) in [(0, 100), (0, 100), (1, 200), (0, 100), (3, 250)] {
        interface.telegram(sequence, &[0, 0x80, 0, hundredths]);
    }
    interface.telegram(4, &[0, 0]);
    interface.send(0x0209, &[7, 0]);
    interface.accept();
    interface.telegram(0, &[0, 0x40, 0, 50]);
    expect(&gateway, "room", "temperature", 0.5);
    assert_eq!(values(&gateway, "room", "temperature"), [1.0, 2.0, 2.5, 0.5]);
    gateway.stop();
    assert_eq!(interface.expect(0x0209)[0], 7);
}

#[test]
fn a_quiet_group_gets_nothing_but_reads_and_within_its_sensors_limit() {
    for tables in ["[gateway]\nstale_after = '1s'", "[sensor.room]\nstale_after = '1s'"] {
        let (mut interface, _gateway) = Interface::with("", tables);
        interface.accept();
        for sequence in 0..3 {
            let read = [4, 7, sequence, 0, 0x11, 0, 0xbc, 0xe0, 0, 0, 0x0a, 0x03, 1, 0, 0];
            // A read comes again if this thread was too slow to acknowledge it.
            while interface.expect(0x0420) != read {}
            interface.send(0x0421, &[4, 7, sequence, 0]);
        }
    }
}

#[test]
fn an_interface_that_has_lost_its_bus_is_disconnected_until_a_telegram_comes() {
    let (mut interface, gateway) = Interface::new();
    interface.accept();
    interface.send(0x0208, &[7, 0x27]);
    gateway.wait_for_log("no connection to the bus");
    interface.accept();
    interface.telegram(0, &[0, 0]);
    assert_eq!(gateway.log().matches("reading KNX").count(), 1);
    interface.telegram(1, &[0, 0x80, 0, 50]);
    wait_until("it is connected again", || gateway.log().matches("reading KNX").count() == 2);
}

#[test]
fn knx_secure_is_named_for_a_tunnel_and_for_a_group() {
    let (mut interface, gateway) = Interface::new();
    interface.expect(0x0205);
    interface.send(0x0206, &[0, 0x22]);
    interface.expect(0x020b);
    interface.send(0x020c, &[8, 1, 127, 0, 0, 1, 0x0e, 0x57, 4, 2, 9, 1, 6, 6, 3, 1, 4, 1]);
    gateway.wait_for_log("it uses KNX Secure");
    interface.accept();
    interface.telegram(0, &[3, 0xf1, 0x10, 0, 0, 0, 0, 0, 1, 9, 9, 9, 9, 9, 9, 9, 9]);
    gateway.wait_for_log("the group is encrypted with KNX Secure");
}

#[test]
#[ignore = "needs unshare and ip"]
fn secure_routing_is_named() {
    isolated(|| {
        let gateway = start(&source("routing", "", &["1/2/3 room temperature 9.001"]));
        let router = UdpSocket::bind("127.0.0.1:0").unwrap();
        wait_until("the log says so", || {
            router.send_to(&[6, 0x10, 9, 0x55, 0, 8, 0, 0], "224.0.23.12:3671").unwrap();
            gateway.log().contains("the routers use KNX Secure")
        });
    });
}

#[test]
#[ignore = "needs unshare and ip"]
fn routing_hears_only_the_network_of_its_interface() {
    isolated(|| {
        for line in [
            "link add name west type veth peer name far",
            "address add 10.9.0.1/24 dev west",
            "link set dev west up",
        ] {
            assert!(Command::new("ip").args(line.split(' ')).status().unwrap().success());
        }
        let on = |interface: &str, sensor: &str| {
            let keys = format!("interface = '{interface}'\nask = false");
            source("routing", &keys, &[&format!("1/2/3 {sensor} temperature 9.001")])
        };
        let gateway = start(&(on("127.0.0.1", "east") + &on("10.9.0.1", "west")));
        gateway.wait_for_log("reading KNX routing on 10.9.0.1");
        let router = UdpSocket::bind("127.0.0.1:0").unwrap();
        let frame = [vec![6, 0x10, 5, 0x30, 0, 19], cemi(&[0, 0x80, 0x0c, 0x33])].concat();
        wait_until("east has heard some", || {
            router.send_to(&frame, "224.0.23.12:3671").unwrap();
            values(&gateway, "east", "temperature").len() > 2
        });
        assert!(values(&gateway, "west", "temperature").is_empty());
    });
}

#[test]
fn damaged_telegrams_never_stop_the_gateway() {
    let ((mut interface, gateway), mut rng) = (Interface::new(), fastrand::Rng::with_seed(6));
    interface.accept();
    for sequence in (0..=255).cycle().take(256 * 12) {
        let service = *rng.choice(&[0x0202, 0x020c, 0x0530, 0x0421, 0x0950]).unwrap();
        interface
            .send(service, &damaged(&[8, 1, 0, 0, 0, 0, 0, 0, 4, 2, 9, 1, 4, 6, 4, 1], &mut rng));
        interface.send(
            0x0420,
            &[vec![4, 7, sequence, 0], damaged(&cemi(&[0, 0x80, 0x0c, 0x33]), &mut rng)].concat(),
        );
        interface.expect(0x0421);
    }
    interface.telegram(0, &[0, 0x80, 0, 77]);
    expect(&gateway, "room", "temperature", 0.77);
}
