//! Just enough HTTP to send exactly the headers that a test wants.

#![allow(dead_code, reason = "each user takes a part")]

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

/// The token of every gateway that the tests configure with a page.
pub const TOKEN: &str = "0123456789abcdef";

pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
    /// The head as it came.
    exact_head: String,
}

/// The page of a gateway on loopback.
#[derive(Clone, Copy)]
pub struct Page {
    pub port: u16,
}

impl Page {
    /// `line` is a method and a path. `Host` is added unless `headers` has it.
    pub fn send(self, line: &str, headers: &[&str], body: &str) -> Response {
        let mut request = format!("{line} HTTP/1.1\r\nConnection: close\r\n");
        if !headers.iter().any(|header| header.starts_with("Host:")) {
            request += &format!("Host: 127.0.0.1:{}\r\n", self.port);
        }
        request.extend(headers.iter().flat_map(|header| [header, "\r\n"]));
        request += &format!("Content-Length: {}\r\n\r\n{body}", body.len());
        let (mut stream, mut bytes) =
            (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), Vec::new());
        // A refusal may come, and the connection end, before all of a request is sent.
        _ = stream.write_all(request.as_bytes());
        _ = stream.read_to_end(&mut bytes);
        let (head, body) = bytes.split_at(memchr::memmem::find(&bytes, b"\r\n\r\n").unwrap());
        let (head, body) = (String::from_utf8_lossy(head), &body[4..]);
        let status = head[9..12].parse().unwrap();
        let body = if head.contains("encoding: chunked") { &unchunked(body) } else { body };
        let (exact_head, body) = (head.to_string(), String::from_utf8_lossy(body).into_owned());
        Response { status, head: head.to_lowercase(), body, exact_head }
    }

    /// Like [`Page::post`], it is logged in.
    pub fn get(self, path: &str) -> Response {
        self.send(&format!("GET {path}"), &[&format!("Authorization: Bearer {TOKEN}")], "")
    }

    pub fn post(self, path: &str, body: &Value) -> Response {
        let headers = ["Content-Type: application/json", &format!("Authorization: Bearer {TOKEN}")];
        self.send(&format!("POST {path}"), &headers, &body.to_string())
    }
}

/// Panics if the answer has broken off.
fn unchunked(mut rest: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    loop {
        let (line, data) = rest.split_at(memchr::memchr(b'\n', rest).unwrap() + 1);
        match usize::from_str_radix(str::from_utf8(line).unwrap().trim(), 16).unwrap() {
            0 => return body,
            length => {
                body.extend(&data[..length]);
                rest = &data[length + 2..];
            }
        }
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.exact_head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}
