//! A mail server on loopback that takes every mail.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use crate::support::PATIENCE;

pub struct Mailbox {
    pub port: u16,
    mails: mpsc::Receiver<Mail>,
}

pub struct Mail {
    pub to: String,
    /// With its headers, and with quoted-printable's breaks undone.
    pub text: String,
}

impl Mailbox {
    pub fn start() -> Mailbox {
        let (listener, (record, mails)) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let record = record.clone();
                std::thread::spawn(move || serve(&stream, &record));
            }
        });
        Mailbox { port, mails }
    }

    #[track_caller]
    pub fn next(&self) -> Mail {
        self.mails.recv_timeout(PATIENCE).expect("no mail came")
    }
}

impl Mail {
    /// Its first link.
    pub fn link(&self) -> &str {
        self.text.split_whitespace().find(|word| word.starts_with("http")).expect(&self.text)
    }
}

fn serve(mut stream: &TcpStream, record: &mpsc::Sender<Mail>) -> Option<()> {
    let (mut lines, mut to) = (BufReader::new(stream).lines().map_while(Result::ok), String::new());
    stream.write_all(b"220 ready\r\n").ok()?;
    loop {
        let line = lines.next().filter(|line| line != "QUIT")?;
        if let Some(address) = line.strip_prefix("RCPT TO:") {
            to = address.trim_matches(['<', '>']).to_owned();
        } else if line == "DATA" {
            stream.write_all(b"354 go on\r\n").ok()?;
            let text = Vec::from_iter(lines.by_ref().take_while(|line| line != ".")).join("\n");
            let text = text.replace("=\n", "").replace("=3D", "=");
            record.send(Mail { to: to.clone(), text }).ok()?;
        }
        stream.write_all(b"250 ok\r\n").ok()?;
    }
}
