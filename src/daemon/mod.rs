//! The running gateway: the logic, wired to ports, the broker and the store.

pub mod courier;
