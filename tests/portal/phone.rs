//! A browser at the portal, with or without a session.

#![allow(dead_code, reason = "the benchmark uses a part")]

use serde_json::{Value, json};

use crate::http::{Page, Response};

#[derive(Clone)]
pub struct Phone {
    pub portal: Page,
    /// Its `Cookie` header.
    pub cookie: Option<String>,
}

/// The secret in a link of an invitation or a confirmation.
pub fn token(link: &str) -> &str {
    link.rsplit_once('=').unwrap().1
}

impl Phone {
    pub fn new(portal: Page) -> Phone {
        Phone { portal, cookie: None }
    }

    /// Follows an invitation, and keeps the cookie if it gets one.
    pub fn follow(&mut self, link: &str) -> Response {
        let response = self.post("login", json!({"token": token(link)}));
        if let Some(set) = response.header("set-cookie") {
            self.cookie = Some(format!("Cookie: {}", set.split(';').next().unwrap()));
        }
        response
    }

    pub fn send(&self, line: &str, headers: &[&str], body: &str) -> Response {
        let cookie = self.cookie.as_deref().into_iter();
        self.portal.send(line, &Vec::from_iter(cookie.chain(headers.iter().copied())), body)
    }

    pub fn get(&self, path: &str) -> Response {
        self.send(&format!("GET /api/{path}"), &[], "")
    }

    pub fn post(&self, path: &str, body: Value) -> Response {
        let json = ["Content-Type: application/json"];
        self.send(&format!("POST /api/{path}"), &json, &body.to_string())
    }

    /// A POST that must succeed.
    #[track_caller]
    pub fn ask(&self, path: &str, body: Value) -> Value {
        self.post(path, body).json()
    }

    #[track_caller]
    pub fn home(&self) -> Value {
        self.get("home").json()
    }

    #[track_caller]
    pub fn settings(&self) -> Value {
        self.get("settings").json()
    }

    pub fn is_logged_in(&self) -> bool {
        self.get("home").status != 401
    }
}
