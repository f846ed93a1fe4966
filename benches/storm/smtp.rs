//! A mail server on loopback that takes everything, at a real server's pace.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;

use crate::SERVER_TAKES;

pub struct Arrival {
    pub time: Instant,
    pub is_urgent: bool,
}

pub fn listen(port: u16) -> Receiver<Arrival> {
    let (listener, (record, arrivals)) =
        (TcpListener::bind(("127.0.0.1", port)).unwrap(), channel());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let record = record.clone();
            std::thread::spawn(move || serve(&stream, &record));
        }
    });
    arrivals
}

fn serve(mut stream: &TcpStream, record: &Sender<Arrival>) -> Option<()> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    stream.write_all(b"220 ready\r\n").ok()?;
    loop {
        if lines.next()? == "DATA" {
            stream.write_all(b"354 go on\r\n").ok()?;
            let mail = Vec::from_iter(lines.by_ref().take_while(|line| line != "."));
            std::thread::sleep(SERVER_TAKES);
            let is_urgent = mail.iter().any(|line| line == "Importance: high");
            record.send(Arrival { time: Instant::now(), is_urgent }).ok()?;
        }
        stream.write_all(b"250 ok\r\n").ok()?;
    }
}
