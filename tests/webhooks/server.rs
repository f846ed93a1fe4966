//! A web server on loopback that records what is posted to it, and answers as the test says.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use serde_json::Value;

use crate::support::{PATIENCE, free_port};

pub struct Post {
    pub path: String,
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
    /// How it was answered.
    pub status: u16,
    pub received: Instant,
}

pub struct Reply {
    pub status: u16,
    /// Each ends in CRLF.
    pub headers: String,
    pub body: String,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Reply {
        Reply { status, headers: "location: /moved\r\n".into(), body: body.to_string() }
    }
}

impl From<u16> for Reply {
    fn from(status: u16) -> Reply {
        Reply::new(status, "{}")
    }
}

pub struct Server {
    pub port: u16,
    posts: mpsc::Receiver<Post>,
    connections: Arc<AtomicUsize>,
}

/// In place of a status: the request is never answered.
pub const HANG: u16 = 0;

impl Server {
    /// `status` is given the path and the body.
    pub fn start(status: impl Fn(&str, &Value) -> u16 + Send + Sync + 'static) -> Server {
        Server::on(free_port(), status)
    }

    pub fn on(port: u16, status: impl Fn(&str, &Value) -> u16 + Send + Sync + 'static) -> Server {
        Server::behind(|stream| stream, port, status)
    }

    /// `wrap` may put TLS around each connection.
    pub fn behind<S: Read + Write + Send + 'static>(
        wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static,
        port: u16,
        status: impl Fn(&str, &Value) -> u16 + Send + Sync + 'static,
    ) -> Server {
        Server::serving(wrap, port, move |path, body| status(path, body).into())
    }

    /// For answers with a body and headers of their own.
    pub fn replying(reply: impl Fn(&str, &Value) -> Reply + Send + Sync + 'static) -> Server {
        Server::serving(|stream| stream, free_port(), reply)
    }

    fn serving<S: Read + Write + Send + 'static>(
        wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static,
        port: u16,
        status: impl Fn(&str, &Value) -> Reply + Send + Sync + 'static,
    ) -> Server {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let ((record, posts), status) = (mpsc::channel(), Arc::new(status));
        let connections = Arc::new(AtomicUsize::new(0));
        let counter = connections.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().map(wrap) {
                counter.fetch_add(1, Ordering::SeqCst);
                let (record, status) = (record.clone(), status.clone());
                std::thread::spawn(move || serve(stream, &record, &*status));
            }
        });
        Server { port, posts, connections }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    #[track_caller]
    pub fn next(&self) -> Post {
        self.posts.recv_timeout(PATIENCE).expect("nothing was posted")
    }

    /// The next one that was answered with 200.
    pub fn next_accepted(&self) -> Post {
        std::iter::repeat_with(|| self.next()).find(|post| post.status == 200).unwrap()
    }

    /// All that have come and were not yet taken.
    pub fn drain(&self) -> Vec<Post> {
        self.posts.try_iter().collect()
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn serve(
    stream: impl Read + Write,
    record: &mpsc::Sender<Post>,
    reply: &impl Fn(&str, &Value) -> Reply,
) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let path = lines.first()?.split(' ').nth(1)?.to_owned();
        let head = lines.join("\n").to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let Reply { status, headers, body: text } = reply(&path, &body);
        record.send(Post { path, head, body, status, received: Instant::now() }).ok()?;
        if status != HANG {
            let length = text.len();
            let answer = format!(
                "HTTP/1.1 {status} X
{headers}content-length: {length}

{text}"
            );
            reader.get_mut().write_all(answer.as_bytes()).ok()?;
        }
    }
}
