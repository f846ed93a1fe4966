//! A TCP proxy on loopback whose connections a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    ToServer,
    ToClient,
}

#[derive(Default)]
struct State {
    streams: Vec<TcpStream>,
    swallowing: Option<Direction>,
    swallowed: usize,
    blocked: bool,
    ended: bool,
}

impl Proxy {
    pub fn to(server: u16) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Proxy { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let shared = proxy.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                if state.ended {
                    return;
                }
                if !state.blocked
                    && let Ok(server) = TcpStream::connect(("127.0.0.1", server))
                {
                    pipe(&client, &server, Direction::ToServer, shared.clone());
                    pipe(&server, &client, Direction::ToClient, shared.clone());
                    state.streams.extend([client, server]);
                }
            }
        });
        proxy
    }

    /// Loses all that goes one way until the next cut, and returns once some of it is lost.
    pub fn swallow(&self, direction: Direction, meanwhile: impl FnOnce()) {
        self.state.lock().unwrap().swallowing = Some(direction);
        meanwhile();
        super::wait_until("the proxy has lost bytes", || self.state.lock().unwrap().swallowed > 0);
    }

    /// Breaks every connection.
    pub fn cut(&self) {
        let mut state = self.state.lock().unwrap();
        state.streams.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        (state.swallowing, state.swallowed) = (None, 0);
    }

    /// Whether to hang up on new connections.
    pub fn block(&self, blocked: bool) {
        self.state.lock().unwrap().blocked = blocked;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        self.state.lock().unwrap().ended = true;
        TcpStream::connect(("127.0.0.1", self.port)).ok();
    }
}

fn pipe(from: &TcpStream, to: &TcpStream, direction: Direction, state: Arc<Mutex<State>>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).ok();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let mut state = state.lock().unwrap();
            if state.swallowing == Some(direction) {
                state.swallowed += length;
                continue;
            }
            drop(state);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    });
}
