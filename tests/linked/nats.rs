//! A cluster of three NATS servers that speak MQTT, on loopback.

use std::fs::{self, File};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Client, Process, free_port, wait_until};

pub struct Cluster {
    nodes: [Option<Process>; 3],
    directory: TempDir,
    /// Each node's port for MQTT.
    pub ports: [u16; 3],
}

impl Cluster {
    pub fn start() -> Cluster {
        let [ports, routes, clients] = [(); 3].map(|()| [(); 3].map(|()| free_port()));
        let directory = tempfile::tempdir().unwrap();
        let peers = routes.map(|port| format!("nats://127.0.0.1:{port}"));
        for node in 0..3 {
            let store = directory.path().join(node.to_string());
            let config = format!(
                "server_name: n{node}\nlisten: \"127.0.0.1:{}\"\njetstream {{ store_dir: {store:?} }}\n\
                 mqtt {{ listen: \"127.0.0.1:{}\", ack_wait: \"2s\" }}\n\
                 cluster {{ name: campus, listen: \"127.0.0.1:{}\", routes: {peers:?} }}\n",
                clients[node], ports[node], routes[node]
            );
            fs::write(store.with_extension("conf"), config).unwrap();
        }
        let mut cluster = Cluster { nodes: [None, None, None], directory, ports };
        (0..3).for_each(|node| cluster.run(node));
        (0..3).for_each(|node| cluster.wait_until_serving(node));
        cluster
    }

    pub fn run(&mut self, node: usize) {
        let path = |extension| self.directory.path().join(format!("{node}.{extension}"));
        let log = File::options().create(true).append(true).open(path("log")).unwrap();
        let installed = "/usr/sbin/nats-server";
        let program = if fs::exists(installed).unwrap() { installed } else { "nats-server" };
        let child = Command::new(program).arg("-c").arg(path("conf")).stderr(log).spawn();
        self.nodes[node] = Some(Process(child.expect("nats-server must be installed")));
    }

    /// A node takes MQTT clients only while the cluster has a leader.
    pub fn wait_until_serving(&self, node: usize) {
        let connect = || Client::with(Client::options(self.ports[node], &["probe"]));
        wait_until("the node takes clients", || connect().is_ok_and(|it| it.refused.is_empty()));
    }

    pub fn kill(&mut self, node: usize) {
        self.nodes[node] = None;
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for node in (0..3).filter(|_| std::thread::panicking()) {
            let log = fs::read_to_string(self.directory.path().join(format!("{node}.log")));
            eprintln!("--- the log of node {node} ---\n{}", log.unwrap_or_default());
        }
    }
}
