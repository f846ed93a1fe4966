//! The floor: a bare rumqttc subscriber that only parses, and answers the probes.

use rumqttc::{AsyncClient, Event, MqttOptions, NetworkOptions, Packet, QoS};
use serde::Deserialize;

use crate::workload::{PROBE_ANSWER, PROBE_TOPIC};

#[derive(Deserialize)]
#[allow(dead_code, reason = "parsing is the work")]
struct Reading<'a> {
    sensor: &'a str,
    zone: &'a str,
    temperature: f64,
    humidity: f64,
    co2: f64,
    rain_rate: f64,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(port: u16) {
    let (client, mut events) = AsyncClient::new(MqttOptions::new("floor", "127.0.0.1", port), 1024);
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    events.set_network_options(network);
    client.try_subscribe("eaves/in/+", QoS::AtLeastOnce).unwrap();
    while let Ok(event) = events.poll().await {
        match event {
            Event::Incoming(Packet::SubAck(_)) => eprintln!("connected to mqtt"),
            Event::Incoming(Packet::Publish(probe)) if probe.topic == PROBE_TOPIC => {
                client.try_publish(PROBE_ANSWER, QoS::AtLeastOnce, false, probe.payload).unwrap();
            }
            Event::Incoming(Packet::Publish(reading)) => {
                std::hint::black_box(serde_json::from_slice::<Reading>(&reading.payload).unwrap());
            }
            _ => {}
        }
    }
}
